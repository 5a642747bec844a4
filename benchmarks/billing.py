"""Computes, and does not measure, what BigQuery bills for a one-day upsert into a table of 1,000 days.

The loader runs on a miniature of the table, and its real statements are priced at full size by the published
on-demand rule: the columns read, in the blocks that constant filters leave; for a MERGE that updates, all
columns of those blocks as well; and at least 10 MiB a table. A column counts once in each statement.

Ids rise with time, and the table is clustered by them. So a row of the miniature stands for one day's block.
The ledger has a block for each day's file. The loader decides when to prune it, and the cost of that is
shared among the days that it has pruned. So it is with the marks that a table keeps under `keep_for: 0s`. A
day's snapshot of such a table is priced by the same rule.
"""

import re
import tempfile
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

import sqlglot
from sqlglot import exp
from sqlglot.optimizer import optimize
from sqlglot.optimizer.eliminate_ctes import eliminate_ctes
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope

from loader.model.values import TableRef
from loader.planning.ledger.layout import DIGEST_BYTES
from tests.support.clock import FakeClock
from tests.support.project import Project

DAYS, ROWS_A_DAY = 1000, 1_000_000
RECENT_DAYS = 7
"""The batch has new ids, and ids from each of this many days before it."""
DAYS_A_RUN = 50
"""Earlier days are loaded this many at a time."""
SNAPSHOT_DAYS, SNAPSHOT_ROWS = 100, 100
"""By default a ledger has between 90 and 113 days of snapshots."""
LAYOUTS = {
    "Daily partitions, `keys_stay_in_partition: true`": "partition_by: day\n    keys_stay_in_partition: true",
    "Daily partitions, and keys may move": "partition_by: day",
    "The same with `keep_for: 0s`": "partition_by: day\n    keep_for: 0s",
    "No partitions": "",
}
SNAPSHOT_MODES = (
    "upsert\n    key: [id]\n    snapshot: true",
    "scd2\n    key: [id]\n    snapshot: true",
    "replace",
)
LEAST = 10 * 1024**2
TARGET, STAGING = TableRef("shop", "orders"), "loader_staging"
FIRST_DAY = date(2022, 1, 1)
CONFIG = """
tables:
  shop.orders:
    files: "{{day}}.csv"
    as_of: "{{day}}"
    mode: {settings}
    columns: {{id: INT64, customer: INT64, name: STRING, email: STRING, country: STRING, quantity: INT64,
              amount: NUMERIC, active: BOOL, day: DATE, updated_at: TIMESTAMP}}
"""
HEADER = "id,customer,name,email,country,quantity,amount,active,day,updated_at\n"


def value_bytes(field):
    """Returns BigQuery's logical size of a value. Text is taken to have 20 bytes, and bytes are a digest."""
    return {"BOOL": 1, "NUMERIC": 16, "STRING": 2 + 20, "BYTES": 2 + DIGEST_BYTES}.get(field.type, 8)


def _row_bytes(fields):
    return sum(map(value_bytes, fields))


def _drop(shop, day, amounts):
    rest = "true,{},2025-01-01 00:00:00Z\n"
    rows = (f"{id_},1,n,e,DE,1,{amount},{rest.format(FIRST_DAY + timedelta(id_))}" for id_, amount in amounts)
    shop.drop(f"{FIRST_DAY + timedelta(day)}.csv", HEADER + "".join(rows))


@contextmanager
def _table(settings):
    config = CONFIG.format(settings=settings)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder), config, clock=FakeClock())) as it,
    ):
        yield it


def _run(shop, days):
    """Loads what has been dropped into tables of this many days. Returns the SQL and the staged columns."""
    warehouse, statements, staged = shop.warehouse, [], []
    query, load, describe = warehouse.start_query, warehouse.start_load, warehouse.table

    def at_full_size(ref):
        info = describe(ref)
        return info and replace(info, stored_bytes=days * ROWS_A_DAY * _row_bytes(info.spec.fields))

    with patch.multiple(
        warehouse,
        table=at_full_size,
        start_query=lambda job, sql, **more: (statements.append(sql), query(job, sql, **more)),
        start_load=lambda job, uris, spec: (staged.extend(spec.fields), load(job, uris, spec)),
    ):
        assert {it.state for it in shop.run()} == {"loaded"}
    return statements, staged


def _load_days(shop, first, end):
    """Loads each day's new and recent ids."""
    for day in range(first, end):
        _drop(shop, day, ((id_, 1.5) for id_ in range(max(0, day - RECENT_DAYS), day + 1)))
    return _run(shop, end)


def _blocks_left(shop, table):
    """How many pass those conditions of the table's SELECT that hold only its own columns."""
    condition = (where := table.parent_select.args.get("where")) and where.this
    parts = [] if not condition else condition.flatten() if isinstance(condition, exp.And) else [condition]
    constant = [it for it in parts if {column.table for column in it.find_all(exp.Column)} == {table.alias}]
    where = " AND ".join(f"({it.sql('bigquery')})" for it in constant) or "TRUE"
    return shop.rows(f"SELECT COUNT(*) FROM {TARGET} AS {table.alias} WHERE {where}")[0][0]


def _as_query(statement):
    """Returns a query that reads what the statement reads."""
    if isinstance(statement, exp.Insert):
        return statement.expression
    if isinstance(statement, exp.Merge):
        # The columns that are written have no alias before them.
        used = exp.select("1", *(it for it in statement.args["whens"].find_all(exp.Column) if it.table))
        return used.from_(statement.this).join(statement.args["using"]).where(statement.args["on"])
    return statement


def columns_read(shop, sql, staged):
    """Yields each mention of a table in the statement, with the columns that the result depends on."""
    query, schema = _as_query(sqlglot.parse_one(sql, "bigquery")), defaultdict(dict)
    for table in (it for it in query.find_all(exp.Table) if it.db):
        schema[table.db][table.name] = {it.name: "UNKNOWN" for it in _fields(shop, table, staged)}
    rules = (qualify, pushdown_projections, eliminate_ctes)
    for scope in traverse_scope(
        optimize(query, dict(schema), dialect="bigquery", rules=rules, isolate_tables=False)
    ):
        for alias, (_, source) in scope.selected_sources.items():
            if isinstance(source, exp.Table):
                names = {it.name for it in scope.source_columns(alias)}
                yield source, [it for it in _fields(shop, source, staged) if it.name in names]


def _fields(shop, table, staged):
    return staged if table.db == STAGING else shop.warehouse.table(TableRef(table.db, table.name)).spec.fields


def _bill(shop, statements, staged, values_in):
    """`values_in` is given a mention of a table, and says how many values it reads of each column."""
    total = 0
    for sql in statements:
        read, rewritten = defaultdict(Counter), 0
        for table, fields in columns_read(shop, sql, staged):
            counts = values_in(table)
            read[table.name] |= {it: counts[it] * value_bytes(it) for it in fields}
            if sql.startswith("MERGE") and table.parent is table.root().args["from_"]:
                rewritten = sum(count * value_bytes(it) for it, count in counts.items())
        total += rewritten + sum(max(it.total(), LEAST) for it in read.values())
    return total


def _bill_of_days(shop, statements, staged, days):
    def values_in(table):
        if table.db == STAGING:
            return dict.fromkeys(staged, ROWS_A_DAY)
        ref = TableRef(table.db, table.name)
        blocks = _blocks_left(shop, table) if ref == TARGET else _days_left(table.root(), days)
        # A NULL takes no bytes, and most rows of the ledger have one in several columns.
        return {it: blocks * ROWS_A_DAY * round(share) for it, share in _filled_shares(shop, ref).items()}

    return _bill(shop, statements, staged, values_in)


def _days_left(statement, days):
    """How many days of the ledger are in the statement's range of dates."""
    if not (dates := statement.find(exp.Between)):
        return days
    low, high = (date.fromisoformat(dates.args[it].find(exp.Literal).name[:10]) for it in ("low", "high"))
    return (high - low).days + 1


def _filled_shares(shop, ref, out_of="COUNT(*)", where="TRUE"):
    fields = shop.warehouse.table(ref).spec.fields
    shares = ", ".join(f"COUNT(`{it.name}`) / {out_of}" for it in fields)
    return dict(zip(fields, shop.rows(f"SELECT {shares} FROM {ref} WHERE {where}")[0], strict=True))


def _daily_bills(layout):
    """Returns a day's statements, their bill, that bill with a share of pruning, and an unpruned MERGE's."""
    with _table(f"upsert\n    key: [id]\n    {layout}") as shop:
        loaded, of_pruning, pruned_days = {}, 0, 0
        for end in range(DAYS_A_RUN, DAYS + 1, DAYS_A_RUN):
            shop.clock.advance(timedelta(days=DAYS_A_RUN))
            statements, staged = _load_days(shop, end - DAYS_A_RUN, end)
            pruning = [it for it in statements if re.search(r"(loaded|undone)`? <|_loader_probe", it)]
            of_pruning += _bill_of_days(shop, pruning, staged, end)
            loaded[end] = shop.clock.now()
            if pruning:
                # Marks alone are pruned up to the present.
                cutoff = shop.head(TARGET).memory.ledger.pruned
                pruned_days = max(day for day, time in loaded.items() if not cutoff or time < cutoff)
        statements, staged = _load_days(shop, DAYS, DAYS + 1)
        billed = _bill_of_days(shop, statements, staged, DAYS)
        fields = shop.warehouse.table(TARGET).spec.fields
    # Such a MERGE reads the batch and the table's ids, and is billed for rewriting the table.
    unpruned = ROWS_A_DAY * (DAYS * _row_bytes([fields[0], *fields]) + _row_bytes(fields))
    return len(statements), billed, billed + of_pruning / pruned_days, unpruned


def _snapshot_bill(settings):
    """Prices the last of some daily snapshots, in each of which another row in a hundred changes."""
    rows = DAYS * ROWS_A_DAY
    with _table(settings) as shop:
        for day in range(SNAPSHOT_DAYS + 1):
            _drop(shop, day, ((id_, f"{(id_ + day) // 100}.5") for id_ in range(SNAPSHOT_ROWS)))
            if day >= SNAPSHOT_DAYS - 1:
                statements, staged = _run(shop, DAYS)

        def values_in(table):
            if table.db == STAGING:
                return dict.fromkeys(staged, rows)
            ref = TableRef(table.db, table.name)
            # The one header of each snapshot does not grow with the table.
            shares = _filled_shares(shop, ref, SNAPSHOT_ROWS, "TRUE" if ref == TARGET else "as_of IS NULL")
            return {it: rows * share for it, share in shares.items()}

        return _bill(shop, statements, staged, values_in)


def report():
    print("\n| Table | Statements | Billed | Of an unpruned MERGE | With its share of pruning |")
    print("|---|---|---|---|---|")
    for label, settings in LAYOUTS.items():
        statements, billed, daily, unpruned = _daily_bills(settings)
        shares = f"{billed / unpruned:.2%} of {unpruned / 1e9:.0f} GB | {daily / 1e9:.2f} GB"
        print(f"| {label} | {statements} | {billed / 1e9:.2f} GB | {shares} |", flush=True)
    print("\n| A day's snapshot | Billed | With `keep_for: 0s` | More |\n|---|---|---|---|")
    for mode in SNAPSHOT_MODES:
        billed, without = (_snapshot_bill(it) / 1e9 for it in (mode, f"{mode}\n    keep_for: 0s"))
        more = billed / without - 1
        print(f"| `{mode.split()[0]}` | {billed:.0f} GB | {without:.0f} GB | {more:.0%} |", flush=True)
