"""What each mode's table should hold, worked out from the staged rows that were applied to it."""

from collections import Counter
from itertools import groupby

from tests.simulation.workload import SNAPSHOTS


def expected_rows(mode, applied):
    """`applied` is in the order of the statements. Only `merge` and `sql` may depend on that order."""
    if mode == "sql":
        table = {}
        for row in applied:
            qty = 10 * table[row.id][1] + row.qty if row.id in table else row.qty
            table[row.id] = (row.id, qty, row.src)
        return list(table.values())
    return _IN_DELIVERY_ORDER[mode](sorted(applied))


def _totals(rows):
    totals = Counter()
    for row in rows:
        totals[row.id] += row.qty
    return list(totals.items())


def _newest_delivery_of_each(group_of, rows):
    newest = {group_of(row): row[:2] for row in rows}
    return [row[4:] for row in rows if row[:2] == newest[group_of(row)]]


def _versions(rows, *, closes_absent=False):
    versions = []
    if closes_absent:  # A snapshot takes the place of an earlier one of the same time.
        newest = {row.created: row[:2] for row in rows}
        rows = [row for row in rows if row[:2] == newest[row.created]]
    for key in {row.id for row in rows}:
        values_at = dict.fromkeys(row.created for row in rows if closes_absent)
        values_at |= {row.created: row[4:] for row in rows if row.id == key}
        starts = [next(times) for _, times in groupby(values_at, values_at.get)]
        ends = [*starts[1:], None]
        spans = ((at, end) for at, end in zip(starts, ends, strict=True) if values_at[at])
        versions += [(*values_at[at], at, end, end is None) for at, end in spans]
    return versions


_IN_DELIVERY_ORDER = {
    "append": lambda rows: [row[4:] for row in rows],
    "replace": lambda rows: _newest_delivery_of_each(lambda row: None, rows),
    "delete_insert": lambda rows: _newest_delivery_of_each(lambda row: row.id // 3, rows),
    "upsert": lambda rows: list({row.id: row[4:] for row in rows}.values()),
    "upsert by id and src": lambda rows: list({(row.id, row.src): row[4:] for row in rows}.values()),
    "scd2": _versions,
    SNAPSHOTS: lambda rows: _versions(rows, closes_absent=True),
    "merge": _totals,
}
