"""The tables and files that the simulation loads."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from loader.config.loading import load_config
from loader.intake.routing import Router
from loader.model.values import TableRef

MARKER = "_SUCCESS"
ERASED = 4
"""The id that an erasure is for."""
_MODES = {
    "append": "",
    "upsert": "key: [id],",
    "replace": "",
    "merge": """key: [id], clauses: [
        {when: matched, then: update, set: {qty: "$target.qty + $input.qty"}},
        {when: not_matched, then: insert}],""",
    "scd2": "key: [id],",
    # A file has two rows of one identity, which tells this mode from `upsert`.
    "delete_insert": 'identity: "DIV(id, 3)",',
    # Applying two files in the other order, or one of them twice, gives another qty.
    "sql": """sql: "MERGE $target AS t USING $input AS i ON t.id = i.id
        WHEN MATCHED THEN UPDATE SET qty = 10 * t.qty + i.qty, src = i.src
        WHEN NOT MATCHED THEN INSERT ROW",""",
}
MODES = tuple(_MODES)
ORDERED_MODES = ("merge", "sql")
"""Their result depends on the order in which deliveries are applied."""
SNAPSHOTS = "scd2 of snapshots"
"""Counts as one more mode, which only the real engine has."""
CHANGES = ("computed", "clustered", "partitioned", "widened", "retyped", "rekeyed")
"""What a migration may be for. Only `retyped` needs the files, and only `upsert` can be `rekeyed`.

One more change, `remoded`, gives the table any other of `MODES`.
"""
_COLUMNS = {
    "computed": 'src: INT64, twice: {type: INT64, expr: "2 * $input.qty"}',
    "widened": "src: NUMERIC",
    "retyped": "src: STRING",
}
_LAYOUTS = {
    "clustered": "cluster_by: [src],",
    "partitioned": "partition_by: {column: id, range: [0, 10, 5]},",
}
_NO_DEBT = 'no_debt: {result: "SELECT id FROM $target WHERE qty < 0", on_fail: reject}'


def has_debt(rows):
    return any(qty < 0 for _, qty, *_ in rows)


@dataclass(frozen=True)
class Target:
    mode: str
    name: str = "orders"
    files: str = "in/*.csv"
    folders: bool = False
    manifests: bool = False
    """Its folders' markers list their files."""
    max_files: int = 1000
    lenient: bool = False
    """It sets a bad row aside, where it would otherwise reject the file."""
    give_up_after: str = "24h"
    resent: str = "none"
    change: str | None = None
    checked: bool = False
    """A `result` check rolls back a write that leaves a qty below zero."""
    owners: str | None = None
    """The table that must have each row's `src`, if it is `checked`."""
    group: str = "none"
    keep_for: str = "90d"
    dated: bool = False
    """The names of its files or folders give their `as_of`, in another order than that of their uploads."""

    def file_name(self, src):
        return f"in/2025-03-{10 + src * 3 % 8}.csv" if self.dated else f"in/{src}.csv"

    def folder_name(self, number):
        return f"in/2025-03-{11 - number}/" if self.dated else f"in/{number}/"

    def date_of(self, name):
        """None unless the name gives an `as_of`. Adopted rows have no name."""
        return datetime.fromisoformat(name[3:13]).replace(tzinfo=UTC) if self.dated and name else None

    def position(self, created, name):
        """Sorts deliveries from old to new."""
        return self.date_of(name) or created, (created, name)

    @property
    def ref(self):
        return TableRef("shop", self.name)

    @property
    def possible_modes(self):
        """A folder's files repeat keys, which the ordered modes would reject."""
        return [it for it in MODES if not (self.folders and it in ORDERED_MODES)]

    def as_yaml(self):
        files = '"in/{day}.csv"' if self.dated else f'"{self.files}"'
        if self.folders:
            files = f'"in/{"{day}" if self.dated else "*"}/*.csv", wait_for: {MARKER}'
        files += ", manifest: {file: file}" if self.manifests else ""
        files += ', as_of: "{day}"' if self.dated else ""
        mode = f"{self.mode}, {_MODES.get(self.mode)}"
        if self.mode == SNAPSHOTS:
            mode = "scd2, key: [id], snapshot: true, duplicates: last, max_delete_percent: 100,"
        elif self.change == "rekeyed":
            mode = "upsert, key: [id, src],"
        checks = [_NO_DEBT] if self.checked else []
        checks += [f"owned: {{references: {{columns: src, table: {self.owners}}}}}"] if self.owners else []
        return f"""
  {self.ref}: {{files: {files}, mode: {mode}
    columns: {{id: INT64, qty: INT64, {_COLUMNS.get(self.change, "src: INT64")},
      share: {{type: INT64, expr: "DIV(100, $input.qty)"}}}},
    checks: {{{", ".join(checks)}}},
    resent: {self.resent}, group: {self.group}, keep_for: {self.keep_for}, {_LAYOUTS.get(self.change, "")}
    max_bad_rows: {int(self.lenient and self.mode not in ("replace", SNAPSHOTS))},
    batch: {{max_files: {self.max_files}}},
    retry: {{give_up_after: {self.give_up_after}}},
    notify: projects/simulated/topics/loads}}"""


@cache
def revision(*targets):
    text = "tables:" + "".join(target.as_yaml() for target in targets)
    config = load_config("loader.yaml", lambda path: text.encode(), {})
    router = Router(config, lambda path: b"")
    router.routes, router.settings_of = cache(router.routes), cache(router.settings_of)
    return config, router


@dataclass(frozen=True)
class Content:
    """A file's bytes, which `src` makes unlike any other's.

    good: three rows. wide: brings a new column. bad: one row cannot be read. poison: one row makes the
    statement fail. tiny: trips the brake of `replace`. deadly: kills the process that reads it.
    debt: one row fails the `result` check.
    """

    src: int
    kind: str = "good"

    @property
    def rows(self):
        """The good ones, as (id, qty, src)."""
        count = {"tiny": 1, "bad": 2}.get(self.kind, 3)
        rows = [((self.src + 2 * line) % 7, self.src + line + 1, self.src) for line in range(count)]
        qty = {"poison": 0, "debt": -(10**9)}.get(self.kind, rows[0][1])
        return [(rows[0][0], qty, self.src), *rows[1:]]

    @property
    def data(self):
        header, extra = ("id,qty,src,note", ",new") if self.kind == "wide" else ("id,qty,src", "")
        lines = [header, *(",".join(map(str, row)) + extra for row in self.rows)]
        if self.kind == "bad":
            lines.append(f"9,many,{self.src}")
        return "\n".join([*lines, ""]).encode()
