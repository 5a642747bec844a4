"""Reads the load history for the overview page, in six queries however many tables there are."""

from collections import defaultdict
from datetime import date

from loader.loading.destination import HISTORY_TABLE
from loader.model.sql.quoting import string_literal, table_name
from loader.model.values import Row, TableRef
from loader.reports.history.tables import LATEST
from loader.reports.inputs import ReportInputs
from loader.reports.pages.table_history import Cost, TableHistory, Tally

# This selects the rows of every batch that ever changed a table, even if its deliveries were later undone.
# A delivery that a migration or a rebuild loaded again is left out, as that command's own row has its cost.
_BATCHES = r"""(
  SELECT DISTINCT table_name, batch, file, generation, finished, file_bytes, bytes_billed,
    inserted, updated, deleted, ARRAY_TO_STRING(schema_changes, '\n') AS changes,
    IF(file IS NULL, state, NULL) AS command
  FROM {rows} WHERE batch IS NOT NULL AND (file IS NULL OR batch_files > 0)
  QUALIFY file IS NULL OR state != 'loaded'
    OR epoch = MIN(epoch) OVER (PARTITION BY table_name, file, generation)
)"""


def _batch_count(count: str) -> str:
    """Selects a batch's count, such as `inserted`, from an undo's or migration's row, or else any file's."""
    return f"COALESCE(MAX(IF(file IS NULL, {count}, NULL)), MAX({count})) AS {count}"


def _first_of_each_table(order: str) -> str:
    return f"QUALIFY ROW_NUMBER() OVER (PARTITION BY table_name ORDER BY {order}) <= {{most}}"


_DAY_AS_TEXT = ", ' ', ".join(f"CAST({it} AS STRING)" for it in ("day", *(f"`{it}`" for it in Tally._fields)))

# The query `days` may find a day for each delivery. It packs a table's days into one text, which is several
# times quicker to fetch than as rows.
_QUERIES = {
    "days": f"""
        SELECT table_name, STRING_AGG(CONCAT({_DAY_AS_TEXT}), ',') AS days FROM (
          SELECT table_name, DATE(as_of) AS day,
            COUNTIF(state = 'loaded') AS loaded,
            COUNTIF(state = 'loaded' AND (bad_row_count > 0 OR ARRAY_LENGTH(failed_checks) > 0))
              AS warned,
            COUNTIF(state = 'rejected') AS rejected,
            COUNTIF(state = 'held') AS held,
            COUNTIF(state IN ('skipped', 'undone')) AS left_out,
            SUM(IF(state = 'loaded', row_count, 0)) AS `rows`
          FROM {{loads}} GROUP BY table_name, day
        ) GROUP BY table_name""",
    "cost": f"""
        SELECT table_name, COUNT(*) AS batches, SUM(billed) AS billed, SUM(bytes_read) AS bytes_read,
          SUM(inserted) AS inserted, SUM(updated) AS updated, SUM(deleted) AS deleted
        FROM (
          SELECT table_name, MAX(bytes_billed) AS billed, SUM(file_bytes) AS bytes_read,
            {", ".join(map(_batch_count, ("inserted", "updated", "deleted")))}
          FROM {{batches}} GROUP BY table_name, batch
        ) GROUP BY table_name""",
    "latest": f"""
        SELECT table_name, file, state, code, finished, row_count, bad_row_count FROM {{loads}} WHERE TRUE
        {_first_of_each_table("finished DESC, as_of DESC, file")} ORDER BY finished DESC, as_of DESC, file""",
    "checks": """
        SELECT table_name, name, COUNT(DISTINCT CONCAT(file, '#', generation)) AS failures,
          MAX(as_of) AS latest
        FROM {loads} CROSS JOIN UNNEST(failed_checks) AS name
        GROUP BY table_name, name""",
    "schema_changes": f"""
        SELECT *, COUNT(*) OVER (PARTITION BY table_name) AS total FROM (
          SELECT table_name, change, command, MIN(finished) AS made
          FROM {{batches}} CROSS JOIN UNNEST(SPLIT(IFNULL(changes, ''), '\\n')) AS change
          WHERE change != '' OR command IS NOT NULL GROUP BY table_name, batch, change, command
        ) WHERE TRUE {_first_of_each_table("made DESC, change")} ORDER BY made DESC, change""",
    "bad_rows": f"""
        SELECT *, COUNT(*) OVER (PARTITION BY table_name) AS total FROM (
          SELECT table_name, column_name, reason, COUNT(*) AS row_count
          FROM {{bad_rows}} GROUP BY table_name, column_name, reason
        ) WHERE TRUE {_first_of_each_table("row_count DESC, column_name, reason")}
        ORDER BY row_count DESC, column_name, reason""",
}


def read_histories(inputs: ReportInputs, only: TableRef | None, most: int) -> dict[str, TableHistory]:
    """Returns each table's history by its name. `most` caps the length of each list."""

    def source(name: str) -> str:
        view = table_name(TableRef(inputs.catalog.config.state_dataset, name))
        return f"(SELECT * FROM {view} WHERE table_name = {string_literal(str(only))})" if only else view

    parts = {
        "loads": f"({LATEST.format(rows=source(HISTORY_TABLE))}SELECT * FROM latest)",
        "batches": _BATCHES.format(rows=source(HISTORY_TABLE)),
        "bad_rows": source("bad_rows"),
        "most": most,
    }

    def ask(name: str) -> list[Row]:
        sql = _QUERIES[name].format_map(parts)
        return inputs.retrier.call(lambda: list(inputs.ports.warehouse.query(sql)[1]))

    histories: defaultdict[str, TableHistory] = defaultdict(TableHistory)
    for name, rows in zip(_QUERIES, inputs.ports.drainers.map(ask, _QUERIES), strict=True):
        for row in rows:
            _add_row(histories[row["table_name"]], name, row)
    return dict(histories)


def _add_row(history: TableHistory, query: str, row: Row) -> None:
    if query == "days":
        for day, *counts in map(str.split, row["days"].split(",")):
            history.days[date.fromisoformat(day)] = Tally(*map(int, counts))
    elif query == "cost":
        _, *sums = row.values()
        history.cost = Cost(*sums)
    else:
        getattr(history, query).append(row)
