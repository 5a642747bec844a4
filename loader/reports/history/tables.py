"""Defines the warehouse table that holds the load history, and the views `loads` and `bad_rows` on it.

Rows are only added, blanked or expired, so writers need no lock, and a row that is added twice does no harm.
The views show each outcome once, and leave out what a later retry or rebuild has replaced.
"""

from functools import cached_property, partial

from loader.config.settings.top import Config
from loader.loading.destination import HISTORY_TABLE
from loader.model.errors import LoaderError
from loader.model.frozen import frozen
from loader.model.ports import Warehouse
from loader.model.sql.quoting import table_name
from loader.model.values import Field, TableInfo, TableRef, TableSpec
from loader.runtime.retrying import Retrier

_DELIVERY = (Field("table_name", "STRING"), Field("file", "STRING"), Field("generation", "STRING"))
_OUTCOME = (
    *(Field(name, "STRING") for name in ("state", "code", "reason")),
    *(Field(name, "TIMESTAMP") for name in ("as_of", "created", "finished")),
    *(Field(name, "INT64") for name in ("row_count", "bad_row_count")),
    Field("batch", "STRING"),
    Field("remarks", "STRING", "REPEATED"),
    *(
        Field(name, "INT64")
        for name in ("file_bytes", "batch_files", "inserted", "updated", "deleted", "bytes_billed")
    ),
    Field("schema_changes", "STRING", "REPEATED"),
)
# The columns that the last release made. A table that lacks any of them belongs to someone else.
_RELEASED_FIELDS = (
    *_DELIVERY,
    *_OUTCOME,
    # Only a bad row has these. `place` is its number among the bad rows of its delivery.
    *(Field(name, "STRING") for name in ("place", "source_file", "column_name", "value")),
    Field("line", "INT64"),
    # A row with no `file` says that its table has reached this series and epoch. If it has a `batch`, it
    # also records an undo, a migration or a rebuild, with the command as its `state`.
    Field("series", "TIMESTAMP"),
    Field("epoch", "INT64"),
    Field("round", "INT64"),
)
FIELDS = (*_RELEASED_FIELDS, Field("failed_checks", "STRING", "REPEATED"))
LOADS = tuple(field.name for field in (*_DELIVERY, *_OUTCOME))
BAD_ROWS = ("table_name", "file", "generation", "line", "column_name", "value", "reason", "delivery")

# This defines `latest`: each upload's last outcome, in its table's newest series and epoch.
LATEST = """WITH epochs AS (
  SELECT DISTINCT table_name, series, epoch FROM {rows}
), live AS (
  SELECT table_name, series, epoch FROM epochs WHERE TRUE
  QUALIFY ROW_NUMBER() OVER (PARTITION BY table_name ORDER BY series DESC, epoch DESC) = 1
), latest AS (
  SELECT h.* FROM {rows} AS h JOIN live USING (table_name, series, epoch)
  WHERE h.file IS NOT NULL AND h.place IS NULL
  QUALIFY ROW_NUMBER() OVER (PARTITION BY h.table_name, h.file, h.generation ORDER BY h.round DESC) = 1
)
"""
_LOADS = f"{LATEST}SELECT {', '.join(LOADS)} FROM latest"
_BAD_ROWS = f"""{LATEST}SELECT
  b.table_name, b.source_file AS file, b.generation, b.line, b.column_name, b.value, b.reason,
  b.file AS delivery
FROM {{rows}} AS b JOIN latest USING (table_name, series, epoch, file, generation, round)
WHERE b.place IS NOT NULL
QUALIFY ROW_NUMBER() OVER (PARTITION BY b.table_name, b.file, b.generation, b.place ORDER BY b.line) = 1"""
_VIEWS = {"loads": (LOADS, _LOADS), "bad_rows": (BAD_ROWS, _BAD_ROWS)}


@frozen
class HistoryTables:
    config: Config
    warehouse: Warehouse
    retrier: Retrier

    @cached_property
    def spec(self) -> TableSpec:
        return TableSpec(self._ref(HISTORY_TABLE), FIELDS, clustering=("table_name",))

    @property
    def refs(self) -> set[TableRef]:
        return {self.spec.ref, *map(self._ref, _VIEWS)}

    def find(self) -> TableInfo | None:
        """Returns the history table, or None if it is missing or lacks columns. `create` mends both."""
        found = self._find_own(self.spec.ref, tuple(field.name for field in _RELEASED_FIELDS))
        return None if found is None or _lacking(found) else found

    def create(self) -> None:
        self.retrier.call(lambda: self.warehouse.create_table(self.spec))
        found = self.retrier.call(lambda: self.warehouse.table(self.spec.ref))
        if found and (lacking := _lacking(found)):
            self.retrier.call(lambda: self.warehouse.set_fields(found, (*found.spec.fields, *lacking)))

    def create_missing_views(self) -> None:
        # BigQuery wants a view to name the project of each table that it reads.
        rows = table_name(TableRef(self.config.state_dataset, HISTORY_TABLE, self.config.project))
        for name, (columns, sql) in _VIEWS.items():
            if not self._find_own(ref := self._ref(name), columns):
                self.retrier.call(partial(self.warehouse.create_view, ref, sql.format(rows=rows)))

    def _find_own(self, ref: TableRef, columns: tuple[str, ...]) -> TableInfo | None:
        """Returns the table or view if it exists. Raises if it lacks `columns`, and so is someone else's."""
        found = self.retrier.call(lambda: self.warehouse.table(ref))
        if found and not {field.name for field in found.spec.fields}.issuperset(columns):
            raise LoaderError(
                f"{ref} is not the loader's, and is left as it is. "
                "Rename or drop it, as the history needs its name."
            )
        return found

    def _ref(self, name: str) -> TableRef:
        return TableRef(self.config.state_dataset, name)


def _lacking(table: TableInfo) -> list[Field]:
    names = {it.name for it in table.spec.fields}
    return [it for it in FIELDS if it.name not in names]
