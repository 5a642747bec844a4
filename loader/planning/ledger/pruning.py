"""Deletes the ledger's rows that no longer decide anything, once they have "expired".

A row has expired if it was loaded before `context.prune_before`, which is `keep_for` ago. It may then go if a
newer expired row has replaced it. The rows of a delivery that was undone before that time go too.
"""

from datetime import datetime

from loader.config.settings.tables import TableSettings
from loader.model.sql import statements as sql
from loader.model.sql.quoting import literal, table_name
from loader.model.sql.statements import INPUT, TARGET, column, nested, select
from loader.model.values import TableSpec
from loader.planning.ledger import snapshot_rows
from loader.planning.ledger.layout import (
    ERA,
    KEPT,
    LOADED,
    MARK,
    NUMBER,
    REMOVES,
    SERIES,
    UNDONE,
    UPLOAD,
    own_value,
)
from loader.planning.ledger.recording import fitted_spec, stores_snapshots
from loader.planning.ledger.state import Ledger
from loader.planning.modes.contract import Asking, BatchContext, Statement

_DEAR_TO_SCAN = 10 * 1024**3


def due_cutoff(ledger: Ledger, stored_bytes: int, settings: TableSettings, now: datetime) -> datetime | None:
    """Returns the time before which rows may go, or None if too little has expired to pay for a scan.

    Pruning reads every key, so a large ledger also waits until it has doubled. Each recorded row then bears
    a fixed share of the cost, however old the table is. Snapshots of a whole table do not wait, as each of
    them reads all that pruning would have removed.
    """
    # `tidied` is the last cutoff. The factor waits until a further quarter of `keep_for` has expired.
    if ledger.tidied is None or (now - ledger.tidied) / 1.25 <= settings.keep_for:
        return None
    is_read_by_each_batch = stores_snapshots(settings) and not settings.scope
    # `stored_bytes` is the ledger's size now, and `settled_bytes` its size just after the last pruning.
    if _DEAR_TO_SCAN < stored_bytes < 2 * ledger.settled_bytes and not is_read_by_each_batch:
        return None
    return now - settings.keep_for


def loses_replaced_rows(settings: TableSettings) -> bool:
    """True if pruning may delete the rows that newer ones have replaced.

    It may not if no row replaces another, as in `append`, or if each delivery builds on the last, as in
    `merge`. Nor with snapshots and `soft_delete`, where a flagged row has the values of an old snapshot.
    """
    traits = settings.traits
    flags_absent_rows = settings.snapshot and settings.soft_delete
    return not (traits.only_adds_rows or traits.order_matters(settings) or flags_absent_rows)


def prune_undone(context: BatchContext) -> Asking[list[Statement]]:
    """Returns the DELETE for the rows that were undone before `prune_before`, or nothing if there are none.

    It first yields a query for one such row, as a DELETE is billed for the whole ledger even if it finds
    none.
    """
    expired = (
        f"FROM {table_name(context.marks)} WHERE {UNDONE.name} < {literal(context.prune_before, UNDONE)}"
    )
    return [Statement(f"DELETE {expired}")] if (yield f"SELECT 1 AS found {expired} LIMIT 1") else []


def expired_marks(context: BatchContext) -> tuple[list[str], dict[str, str]]:
    """Returns the condition on the marks that may replace others, and the columns that are needed of them.

    A newer row that has not expired replaces none, as it may still be undone.
    """
    more = {it.name: own_value(context.existing_marks, MARK, it) for it in (LOADED, ERA, KEPT)}
    return [f"{column(MARK, LOADED.name)} < {literal(context.prune_before, LOADED)}"], more


def prune_replaced(context: BatchContext, expired: str, on: list[str], outranks: str) -> list[Statement]:
    """Returns the statements that delete each expired row which a newer expired one has entirely replaced.

    `expired` is a query for the newest expired row of each key, which is called `INPUT`. `on` matches that
    with the ledger's rows of its key, called `TARGET`, and `outranks` is the condition that `INPUT` is the
    newer.
    """
    kept = column(INPUT, KEPT.name)
    own_kept, removes = (own_value(context.existing_marks, TARGET, it) for it in (KEPT, REMOVES))
    is_replaced = [
        outranks,
        f"{column(TARGET, LOADED.name)} < {literal(context.prune_before, LOADED)}",
        # A row that leaves columns out only replaces one that leaves out the same ones, and is no delete.
        f"({kept} IS NULL OR ({kept} = {own_kept} AND {removes} IS NOT TRUE))",
    ]
    if context.recording and context.recording.era:  # With a single era, its column need not be read.
        is_replaced.append(f"{column(TARGET, ERA.name)} <= {column(INPUT, ERA.name)}")
    statements = [sql.merge(context.marks, expired, on, [sql.when("MATCHED", is_replaced, "DELETE")])]
    statements += [_prune_snapshot_rows(fitted_spec(context))] if stores_snapshots(context.settings) else []
    return list(map(Statement, statements))


def _prune_snapshot_rows(ledger: TableSpec) -> str:
    """Removes the rows that only pruned snapshots had."""
    headers = select(
        {SERIES.name: SERIES.name, NUMBER.name: f"MIN({NUMBER.name})"},
        table_name(ledger.ref),
        [f"{UPLOAD.name} IS NOT NULL"],
    )
    series, number = column("_oldest", SERIES.name), column("_oldest", NUMBER.name)
    oldest = nested(f"{headers} GROUP BY {SERIES.name}")
    return snapshot_rows.removing(
        ledger,
        f"({number} IS NULL OR {column(INPUT, snapshot_rows.UNTIL.name)} <= {number})",
        f"\nLEFT JOIN {oldest} AS _oldest ON {series} = {column(INPUT, SERIES.name)}",
    )
