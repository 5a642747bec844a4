"""Declares the settings of one table, and the facts that follow from several of them together."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.checks import Checks
from loader.config.settings.kinds import ListOf, Named, OrNone, OrOff, WrittenAs
from loader.config.settings.modes import MODES, Mode
from loader.config.settings.presets import Preset, preset_named
from loader.config.settings.read import ReadSettings
from loader.config.settings.sections import (
    BatchSettings,
    Clause,
    ColumnSettings,
    ExpectSettings,
    FilePattern,
    History,
    Manifest,
    PartitionSettings,
    RetrySettings,
)
from loader.model.columns.names import match_key
from loader.model.values import Field, Partitioning

SECTIONS: dict[str, type[Settings]] = {
    "read": ReadSettings,
    "batch": BatchSettings,
    "retry": RetrySettings,
    "history": History,
}
"""The groups that a table merges with those under `defaults`, setting by setting."""


_Columns = Annotated[
    tuple[ColumnSettings, ...],
    WrittenAs(
        Annotated[dict[str, ColumnSettings], Named(v.COLUMN, match_key)],
        lambda columns: tuple(column.named(name) for name, column in columns.items()),
    ),
]
_Partitioning = Annotated[Partitioning, WrittenAs(PartitionSettings, PartitionSettings.partitioning)]
_Clustering = Annotated[tuple[v.ColumnName, ...] | None, ListOf(0, 4, match_key), OrOff(())]

_Hold = v.Choice[
    Literal[
        "likely_part", "out_of_order", "far_ahead", "below_watermark", "moved_rows", "past_expiry",
        "reused_files", "table_unprotected", "another_state", "private_order",
    ]
]  # fmt: skip
_Allowed = Annotated[tuple[_Hold, ...], ListOf(same=str)]


class TableSettings(Settings):
    misplaced: ClassVar = {
        **{name: f"put it under {parent}" for parent, group in SECTIONS.items() for name in group.declared()},
        **dict.fromkeys(
            ("project", "location", "staging_dataset", "state_dataset", "ledger_dataset"),
            "put it at the top level",
        ),
        **dict.fromkeys(("primary_key", "unique_key", "merge_key"), "it is called key"),
    }

    # A table needs `files` and `mode`, but they may come from `defaults`.
    files: Annotated[tuple[FilePattern, ...], ListOf(1, 100)] = setting(
        (), "The objects that feed the table, relative to the bucket."
    )
    mode: Annotated[str, v.choice(*MODES)] = setting("", "How deliveries are written.")
    since: v.Off[v.Moment] = setting(None, "Files created before this date or time are not the table's.")
    wait_for: v.Off[v.Marker] = setting(None, "A marker that makes its folder's files one delivery.")
    manifest: v.Off[Manifest] = setting(None, "Reads the marker as the list of the delivery's files.")
    as_of: v.Off[v.AsOf] = setting(None, "The delivery's own time.")
    path_columns: v.ColumnNames = setting((), "Captures and name=value folders to store as columns.")
    group: v.Off[v.GroupName] = setting(None, "Tables of one group take a delivery in one transaction.")
    batch: BatchSettings = setting(BatchSettings(), "How many deliveries share one statement.")
    # A file is read by its pattern's `read`, into which this one is merged.
    read: ReadSettings = setting(ReadSettings(), "Overrides what is detected from the file.")

    columns: _Columns = setting((), "Types, aliases and computed columns.")
    # A path without captures is read with the config, into `schema_fields`, and this is then None.
    schema_template: v.Off[v.FilePath] = setting(None, "A BigQuery JSON schema file.", name="schema")
    exclude: v.Headers = setting((), "Columns not to store.")
    where: Annotated[v.Expression | None, OrNone()] = setting(None, "Only rows that meet this are taken.")
    create_table: v.Boolean = setting(True, "Create the table if it is missing.")
    partition_by: v.Off[_Partitioning] = setting(None, "How a new table is partitioned.")
    cluster_by: _Clustering = setting(None, "How a new table is clustered. Without it: by the key.")
    new_columns: v.Choice[Literal["add", "ignore", "reject"]] = setting(
        "add", "For a column that the table lacks."
    )
    missing_columns: v.Choice[Literal["keep", "clear", "reject"]] = setting(
        "keep", "For a column that the file lacks."
    )
    relax_required: v.Boolean = setting(False, "Let a NULL make a REQUIRED column NULLABLE.")
    max_bad_rows: v.BadRows = setting(v.BadRowLimit(), "How many rows of a delivery may be set aside.")
    on_reject: v.Choice[Literal["continue", "pause"]] = setting(
        "continue", "Whether later deliveries pass a stopped one."
    )

    checks: Checks = setting((), "What a delivery must pass before it shows in the table.")
    resent: v.Off[v.Choice[Literal["add", "replace", "hold"]]] = setting(
        None,
        "For new bytes under a name that was loaded. Without it, those that may be a correction are held.",
    )
    keep_for: v.Retention = setting(
        timedelta(days=90), "How long a delivery can be taken back or explained without its file."
    )

    key: v.KeyColumns = setting((), "The columns that identify a row.")
    order_by: v.ColumnNames = setting((), "The columns that tell which change is newer.")
    delete_when: v.Off[v.Expression] = setting(None, "A row that meets this deletes its key.")
    soft_delete: v.Off[v.OwnColumn] = setting(None, "A BOOL column that a delete sets instead.")
    snapshot: v.Boolean = setting(False, "Each delivery is the whole table.")
    scope: v.ColumnNames = setting((), "Path columns. A delivery is the whole of its own part only.")
    duplicates: v.Choice[Literal["last", "reject"]] = setting(
        "last", "For a key that is twice in one delivery."
    )
    max_delete_percent: v.Percent = setting(50, "A delivery that would remove more of the rows is held.")
    allow: _Allowed = setting((), "The codes of holds that are not to stop this table's deliveries.")
    history: History = setting(History(), "The history columns of scd2.")
    clauses: Annotated[tuple[Clause, ...], ListOf(1, 100)] = setting(
        (), "The WHEN clauses of merge. The first match wins."
    )
    identity: v.Identity = setting(
        None, "Columns, or an expression. A delivery replaces all rows of each identity that it holds."
    )
    watermark: v.Off[v.OwnColumn] = setting(None, "Rows below this column's greatest value are not taken.")
    sql: v.StatementOrFile | None = setting(None, "One DML statement, or a .sql file.")
    keys_stay_in_partition: v.Boolean = setting(
        False, "A key never changes partition, so others are not read."
    )
    feed_order: v.Choice[Literal["log", "time"]] = setting(
        "log", "What orders a feed's changes. Choose time if the source's log was reset."
    )

    streaming_buffer: v.Choice[Literal["wait", "try"]] = setting(
        "wait", "What to do while the table has streamed rows."
    )
    retry: RetrySettings = setting(RetrySettings(), "The backoff after an error that may pass.")
    max_bytes_billed: v.Off[v.Size] = setting(None, "A statement that would cost more holds the table.")
    expect: v.Off[ExpectSettings] = setting(None, "When deliveries are due. A late one raises an alert.")
    notify: v.Off[v.Topic] = setting(None, "A Pub/Sub topic that is told of each commit, rejection and hold.")

    schema_fields: v.Unchecked[tuple[Field, ...]] = ()
    """The content of the `schema` file."""
    checks_turned_off: v.Unchecked[tuple[str, ...]] = ()
    """The `match_key` of each check that is written as `NAME: none`."""
    variables: v.Unchecked[tuple[tuple[str, str], ...]] = ()
    """The name and value of each variable in its SQL. A value may be a secret, so output shows the name."""

    @property
    def traits(self) -> Mode:
        """What the table's mode is like. Code asks this, and never compares the mode's name."""
        return MODES[self.mode]

    @property
    def presets(self) -> list[Preset]:
        return [preset_named(pattern.read.preset) for pattern in self.files]

    @property
    def is_change_feed(self) -> bool:
        return any(preset.is_feed for preset in self.presets)

    @property
    def uses_load_jobs(self) -> bool:
        return any(pattern.read.engine == "bigquery" for pattern in self.files)

    @property
    def has_result_checks(self) -> bool:
        return any(check.result for check in self.checks)

    @property
    def may_replay(self) -> bool:
        """True if the loader may choose to load a delivery by a replay, which no `result` check can judge."""
        return not self.has_result_checks

    @property
    def has_references(self) -> bool:
        return any(check.references for check in self.checks)

    @property
    def volumes_kept(self) -> int:
        """How many deliveries' row counts the `volume` checks look back on."""
        return max((check.volume.of_last for check in self.checks if check.volume), default=0)

    @property
    def rows_may_delete(self) -> bool:
        """True if a row of a file may stand for the deletion of its key."""
        return bool(self.delete_when) or self.is_change_feed

    @property
    def may_count_twice(self) -> bool:
        """Says whether the same rows under a second name could double rows or amounts."""
        return self.traits.only_adds_rows or self.traits.writes_by_user_sql

    @property
    def adds_parts_singly(self) -> bool:
        """True if a folder's files are loaded one by one, so a second marker brings only new ones."""
        return self.traits.only_adds_rows and not self.manifest

    @property
    def accumulates_by_sql(self) -> bool:
        """Says whether the config's own SQL may build a row's new values from its old ones."""
        values = (text for clause in self.clauses for _, text in clause.assignments or ())
        return self.sql is not None or any("$target" in text.lower() for text in values)

    @property
    def deletes_absent_rows(self) -> bool:
        """True if each delivery is the whole table or scope, so a row that it lacks may be deleted."""
        by_source = any(clause.when == "not_matched_by_source" for clause in self.clauses)
        return self.snapshot or by_source or self.traits.replaces_all_rows

    @property
    def computed_columns(self) -> dict[str, str]:
        """The `expr` of each column that has one, by the column's `match_key`."""
        return {match_key(column.name): column.expr for column in self.columns if column.expr}

    @property
    def excluded_columns(self) -> set[str]:
        return set(map(match_key, self.exclude))

    @property
    def expressions(self) -> list[tuple[tuple[str, ...], str]]:
        """Every expression over $input and $target, each after the path of its setting."""
        found: list[tuple[tuple[str, ...], str | None]] = [
            (("where",), self.where),
            (("delete_when",), self.delete_when),
            *((("columns", column.name, "expr"), column.expr) for column in self.columns),
        ]
        for index, clause in enumerate(self.clauses):
            found.append((("clauses", str(index), "if"), clause.condition))
            found += [(("clauses", str(index), "set", name), text) for name, text in clause.assignments or ()]
        return [(path, text) for path, text in found if text]

    @property
    def sql_texts(self) -> list[str]:
        """All the SQL that the config has for the table."""
        others = (self.sql, self.identity, *(it.condition or it.result for it in self.checks))
        return [text for _, text in self.expressions] + [it for it in others if isinstance(it, str)]
