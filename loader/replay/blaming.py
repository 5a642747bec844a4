"""`loader blame`: says where each value of some rows came from.

Each row is compared with a replay of the ledger, which records each delivered row, and with the baseline, a
copy of the table from before the ledger began. A value that the replay does not give was written by somebody
else.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from loader.model.columns import staged
from loader.model.columns.names import find_field, match_key
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.sql.comparing import as_text, fingerprint
from loader.model.sql.quoting import concealed_string
from loader.model.sql.statements import INPUT, all_of, column, columns, select, select_all
from loader.model.values import Field, Row, TableSpec
from loader.planning.ledger.layout import STAGED_KEPT, STAGED_PASSES, STAGED_REMOVES, STAGED_SINCE, token
from loader.planning.ledger.recording import stores_snapshots
from loader.planning.modes.keys import Key
from loader.replay.drawn_defaults import DrawnDefaults
from loader.replay.matching import texts_to_match
from loader.replay.past.gathering import replay_with_files
from loader.replay.past.ledger_reader import Recorded, Selection
from loader.replay.past.replaying import runs_of
from loader.replay.past.table_past import Past
from loader.replay.sql.row_sets import Rows

MOST_ROWS = 100
_KEY = "_loader_key_text"


@frozen
class RecordedRow:
    """One recorded row of one delivery."""

    delivery: Recorded
    file: str
    line: int | None
    values: Mapping[str, str | None]
    """The row's values as text. A column that the row leaves out is absent."""
    deletes: bool
    order: tuple[object, ...]
    """The sort key among the recorded rows of one key, by which the winning row comes last."""
    stored_as: tuple[object, ...]
    """Equal among the snapshots that share one row of the ledger. Only the first of them has a `line`."""


@frozen
class ValueOrigin:
    """Where one value came from: a file, the baseline, or somebody else."""

    column: str
    value: object
    source: Literal["file", "baseline", "other"]
    file: str | None = None
    """None unless the source is "file", and also if no single row gave the value, as with a default."""
    line: int | None = None
    loaded: datetime | None = None


@frozen
class Blamed:
    """One row of the table, with the origin of each of its values."""

    values: tuple[ValueOrigin, ...]
    entries: tuple[RecordedRow, ...]
    """The recorded rows for its key, oldest first, with those that lost or were undone."""


def pick(past: Past, table: TableSpec, values: Mapping[str, str]) -> TableSpec:
    """Copies the rows that have all of `values`, so that they stay as they are while the ledger is read.

    It takes at most one row more than `MOST_ROWS`, which lets `blame` see that there are too many.
    """
    asked = texts_to_match(past.settings, table, values, past.scratch.queries.jobs.warehouse)
    tests = (
        f"{as_text(column(INPUT, it.name), it)} IN ({', '.join(map(concealed_string, asked[it.name]))})"
        for it in table.fields
        if it.name in asked
    )
    matching = Rows.of(table).where(all_of(tests))
    return past.scratch.keep_current("picked", Rows(f"{matching.query}\nLIMIT {MOST_ROWS + 1}", table.fields))


def blame(past: Past, table: TableSpec, picked: TableSpec, names: Sequence[str]) -> list[Blamed]:
    """Returns the origin of each value in `picked`, the copy that `pick` made of some rows of `table`.

    `names` are the columns by which they were picked. Raises `ConfigError` if there are more than
    `MOST_ROWS`.
    """
    settings, live = past.settings, Rows.of(picked)
    only_adds = settings.traits.only_adds_rows and past.has_one_matching_rule
    # The replay can be limited to the picked rows' values of this key. If it is None, all is replayed.
    independent = past.key_of(names, table) if only_adds else past.independent_key(table)
    # `key` pairs a row with its recorded rows. If the mode has no key, the columns `names` serve as one.
    key = independent if independent and not (stores_snapshots(settings) and not settings.key) else None
    key = key or past.key_of((*settings.scope, *settings.key) if settings.key else names, table)
    shown = past.select(key, [live])
    rows = _fetch(past, live, key, with_values=True)
    if len(rows) > MOST_ROWS:
        raise ConfigError(f"More than {MOST_ROWS} rows match. Name further columns, to pick fewer.")
    if not rows:
        return []
    deliveries, made = _replayed(past, table, past.select(independent, [live]) if independent else None)
    defaults = DrawnDefaults(past, table.fields, deliveries)
    made = defaults.aligned(made, live)
    baseline = (
        _fetch(past, shown.of(Rows.of(past.baseline, table.fields)), key)
        if past.ledger and past.baseline
        else []
    )
    entries, replayed = _entries(past, deliveries, table, shown), _fetch(past, shown.of(made), key)
    explainer = _Explainer(past, table, defaults.columns)

    def explain(row: Row) -> Blamed:
        made_rows, adopted = ([it for it in found if it[_KEY] == row[_KEY]] for found in (replayed, baseline))
        return explainer.explain(row, made_rows, adopted, entries.get(row[_KEY], []))

    return [
        explain(row) for row in sorted(rows, key=lambda it: [str(it[name]) for name in explainer.identity])
    ]


def _replayed(past: Past, table: TableSpec, selection: Selection | None) -> tuple[list[Recorded], Rows]:
    """Returns the deliveries and the rows of their replay. Without a ledger, the files are read again."""
    if past.ledger is None:
        return replay_with_files(past, table, past.receipts.loaded, f"{past.ref} has no ledger.")
    # A snapshot also decides the keys that it lacks.
    deliveries = past.recorded_deliveries(None if stores_snapshots(past.settings) else selection)
    return deliveries, past.replayed([it for it in deliveries if not it.undone], table, selection)


def _fetch(
    past: Past, rows: Rows, key: Key, *, with_values: bool = False, more: Sequence[str] = ()
) -> list[Row]:
    """Reads rows into memory, with each value as text under its column's name.

    With `with_values`, the typed value is there too, under `_loader_` and the column's position.

    `more` names further columns to read as they are. `_KEY` has the text of the row's `key`.
    """
    fields = [it for it in rows.fields if not it.name.startswith("_loader_")]
    values = {it.name: as_text(column(INPUT, it.name), it) for it in fields} | columns(INPUT, more)
    values |= {f"_loader_{at}": column(INPUT, it.name) for at, it in enumerate(fields) if with_values}
    values[_KEY] = fingerprint([(it.made_from(key.read(INPUT, it.source)), it.field) for it in key.parts])
    # This is a person's query, whose result the loader does not keep.
    return list(past.scratch.queries.jobs.warehouse.query(select(values, rows.source))[1])


def _entries(
    past: Past, deliveries: Sequence[Recorded], table: TableSpec, shown: Selection
) -> dict[str, list[RecordedRow]]:
    """Maps each shown key to its recorded rows, ordered so that the winning row is last."""
    settings, found = past.settings, dict[str, list[RecordedRow]]()
    in_order_of_applying = settings.traits.order_matters(settings)
    ordered = sorted(deliveries, key=lambda it: it.applied if in_order_of_applying else it.position)
    for run, rows in zip(runs_of(ordered), past.rows_of(ordered, table, shown), strict=True):
        rank = [it.name for name in settings.order_by if (it := find_field(rows.fields, name))]
        rank += [staged.SEQUENCE.name] if settings.is_change_feed else []
        ranked = {f"_loader_rank_{at}": column(INPUT, name) for at, name in enumerate(rank)}
        origin = [
            it.name
            for it in (
                *staged.ORIGIN_FIELDS[:3],
                staged.LINE,
                staged.DELETED,
                STAGED_REMOVES,
                STAGED_KEPT,
                STAGED_SINCE,
            )
        ]
        taken = Rows(select_all(rows.source, [column(INPUT, STAGED_PASSES.name)], plus=ranked), rows.fields)
        for row in _fetch(past, taken, shown.key, more=[*origin, *ranked]):
            number, part, file, line, deleted, removes, kept, since = (row[it] for it in origin)
            values = {
                it.name: row[it.name]
                for it in table.fields
                if it.name in row and token(it.name) not in (kept or "")
                if match_key(it.name) not in settings.excluded_columns
            }
            order = (*((row[it] is not None, row[it]) for it in ranked), number, part, line or 0)
            stored_as = (since, part, *values.values())
            entry = RecordedRow(run[number], file, line, values, bool(deleted or removes), order, stored_as)
            found.setdefault(row[_KEY], []).append(entry)
    return {key: sorted(own, key=lambda it: it.order) for key, own in found.items()}


class _Explainer:
    """Tells the origin of each value, by comparing a row with its replay, the baseline and the ledger."""

    def __init__(self, past: Past, table: TableSpec, aligned: frozenset[str]) -> None:
        """`aligned` are the columns with a volatile default that can be compared all the same."""
        self._settings, self._fields = past.settings, table.fields
        unrepeatable = past.unrepeatable(table.fields, rereads=past.ledger is None).columns - aligned
        self._compared = [it.name for it in table.fields if match_key(it.name) not in unrepeatable]
        self._unshown = past.settings.excluded_columns
        named = (find_field(table.fields, name) for name in past.identity)
        self._explained = Counter[tuple[object, ...]]()
        self.identity = [it.name for it in named if it]

    def explain(
        self, row: Row, replayed: Sequence[Row], baseline: Sequence[Row], entries: Sequence[RecordedRow]
    ) -> Blamed:
        """Explains one row, given the rows with its key in the replay, the baseline and the ledger."""
        made, adopted = self._counterpart(row, replayed), self._counterpart(row, baseline)
        counted = [it for it in entries if not it.delivery.undone]
        with_lines = {it.stored_as: it for it in counted if it.line}
        if made and not self.identity:
            later, counted = self._one_of_equals(made, replayed, counted)
            made, adopted = (made if later >= 0 else None), (None if counted else adopted)
        elif made and all(made[it] == row[it] for it in self._compared):
            made = made if self._one_of_equals(made, replayed, ())[0] >= 0 else None
        if made and self._settings.traits.keeps_history:
            counted = self._of_version(made, counted)
        # A snapshot that only repeats a row leaves the blame with the snapshot that brought it.
        counted = [it if it.line else with_lines.get(it.stored_as, it) for it in counted]
        origins = (
            self._origin(field, row[f"_loader_{at}"], row, made, adopted, counted)
            for at, field in enumerate(self._fields)
            if match_key(field.name) not in self._unshown
        )
        return Blamed(tuple(origins), tuple(entries))

    def _counterpart(self, row: Row, candidates: Sequence[Row]) -> Row | None:
        """Returns the candidate with the row's identity or, without an identity, the closest one."""
        same = [it for it in candidates if all(it[name] == row[name] for name in self.identity)]
        agreeing = max(
            same, key=lambda it: sum(it[name] == row[name] for name in self._compared), default=None
        )
        if agreeing is None or self.identity:
            return agreeing
        # Others may have filled columns of the row, but a changed value makes it a row of their own.
        return agreeing if all(agreeing[name] in (None, row[name]) for name in self._compared) else None

    def _one_of_equals(
        self, made: Row, replayed: Sequence[Row], entries: Sequence[RecordedRow]
    ) -> tuple[int, list[RecordedRow]]:
        """Pairs one of several equal rows in the table with one of the equal rows that were delivered.

        Returns how many replayed rows are still unpaired, and the paired row if there is one. The count is
        negative for an extra copy that somebody else inserted.
        """
        values = tuple(made[name] for name in self._compared)
        self._explained[values] += 1
        later = sum(tuple(it[name] for name in self._compared) == values for it in replayed)
        later -= self._explained[values]
        equal = [
            it
            for it in entries
            if all(made[name] == it.values.get(name, made[name]) for name in self._compared)
        ]
        return later, equal[::-1][later : later + 1]

    def _of_version(self, version: Row, entries: Sequence[RecordedRow]) -> list[RecordedRow]:
        """Returns the recorded rows up to the one that began this version of a history."""
        settings = self._settings
        untracked = set(map(match_key, (*settings.order_by, *settings.history.overwrite)))
        tracked = [it for it in self._compared if match_key(it) not in untracked]
        start = version[self.identity[-1]]
        by_order = find_field(self._fields, settings.order_by[0]) if settings.order_by else None

        def has_values(entry: RecordedRow) -> bool:
            return not entry.deletes and all(
                entry.values.get(it, version[it]) == version[it] for it in tracked
            )

        def starts_then(entry: RecordedRow) -> bool:
            time = (
                entry.values.get(by_order.name) if by_order else f"{entry.delivery.as_of:%Y-%m-%d %H:%M:%S}"
            )
            return bool(time and start and (time.startswith(start) or start.startswith(time)))

        fitting = [at for at, it in enumerate(entries) if has_values(it)]
        began = [at for at in fitting if starts_then(entries[at])] or fitting[:1]
        return list(entries[: began[-1] + 1]) if began else []

    def _ends_version(self, name: str, version: Row) -> bool:
        """True for the columns that say that a version is closed, which its own file did not set."""
        history = self._settings.history
        end = find_field(self._fields, history.valid_to) if self._settings.traits.keeps_history else None
        if not end or match_key(name) not in map(match_key, (history.valid_to, history.current or "")):
            return False
        is_open = version[end.name] is None or (
            history.open_end and version[end.name][:10] == history.open_end[:10]
        )
        return not is_open

    def _origin(
        self,
        field: Field,
        value: object,
        row: Row,
        made: Row | None,
        adopted: Row | None,
        entries: Sequence[RecordedRow],
    ) -> ValueOrigin:
        """Tells one value's origin. `made` and `adopted` are the row in the replay and in the baseline."""
        name = field.name
        if made is None or (name in self._compared and made[name] != row[name]):
            return ValueOrigin(name, value, "other")

        def gives_it(entry: RecordedRow) -> bool:
            return not entry.deletes and name in entry.values and entry.values[name] == made[name]

        giving = list(filter(gives_it, entries))
        if self._settings.deletes_absent_rows:  # Each later snapshot only repeats the value.
            last_other = max(
                (at for at, it in enumerate(entries) if it.values.get(name, made[name]) != made[name]),
                default=-1,
            )
            giving = list(filter(gives_it, entries[last_other + 1 :]))[:1]
        is_adopted = adopted is not None and adopted[name] == row[name]
        if is_adopted and not (giving and self.identity and not self._settings.traits.keeps_history):
            return ValueOrigin(name, value, "baseline")
        # A value that no row has as it is, such as a sum, is the work of the last delivery to touch it.
        is_by_no_row = (field.default and not giving) or self._ends_version(name, made)
        entry = None if is_by_no_row else next(reversed(giving or entries), None)
        return ValueOrigin(
            name, value, "file", *((entry.file, entry.line, entry.delivery.loaded) if entry else ())
        )
