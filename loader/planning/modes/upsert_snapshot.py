"""Plans an upsert of snapshots: the table, or a scope of it, ends with the keys of the newest delivery.

Unlike `replace`, it leaves a row that has not changed alone, and with `soft_delete` it flags an absent row
rather than deleting it. A batch with several snapshots of a scope is written by one MERGE, which gives the
same table as writing them one after another.
"""

from collections import defaultdict
from itertools import takewhile

from loader.model.sql import statements as sql
from loader.model.sql.comparing import differs
from loader.model.sql.statements import INPUT, TARGET, any_of, column, select_all, subquery
from loader.planning.ledger.inheriting import check_late_snapshots
from loader.planning.modes.absent import present_rows, with_absent
from loader.planning.modes.contract import BatchContext, Planning, is_of
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.unique_keys import check_key
from loader.planning.modes.incoming import DELIVERY, IS_DELETE, Incoming, table_key
from loader.planning.modes.inputs import ALWAYS, Inputs
from loader.planning.modes.late_snapshots import recall_newest
from loader.planning.modes.scope import Scopes, read_scopes
from loader.planning.modes.snapshots import JudgedSnapshots, judge

_NUMBER = column(INPUT, DELIVERY)
_PRESENT, _RETURNED = "_present", "_loader_returned"


def plan(context: BatchContext) -> Planning:
    """Plans the MERGE for as many of the batch's leading snapshots as one statement can write.

    A snapshot holds all rows of its scope, which is the table or a part of it. It is "late" if a newer one of
    that scope has loaded already. `judge` holds or rejects a snapshot that looks wrong, such as one that
    would delete too much. Each `yield from` may ask the caller to run a query.
    """
    inputs = Inputs(context)
    flag = context.settings.soft_delete and inputs.target_field(context.settings.soft_delete).name
    incoming = Incoming(inputs, table_key(inputs, matches_null=True), [flag] if flag else [])
    scopes = yield from read_scopes(inputs)
    marks, late = yield from recall_newest(scopes)
    yield from check_key(incoming, unchanged_if_unknown=False)
    yield from check_path_owners(incoming, scopes.key, scopes.conditions + _is_live(flag), is_whole=True)

    yield from check_late_snapshots(incoming, marks, [it for it in scopes.deliveries if it.number in late])

    keeps_some = any(incoming.values[name].keep != ALWAYS for name in incoming.keep_flags)
    if keeps_some or (incoming.has_unwritten_columns and not flag):
        # A row's kept values depend on each snapshot on the way, so the plan takes one for each scope.
        scopes = scopes.leading(lambda earlier, later: False)
    starts_late = context.deliveries[0].number in late
    if flag:  # Late snapshots write too, with a statement of another kind.
        scopes = scopes.only(takewhile(lambda it: (it.number in late) == starts_late, scopes.deliveries))
    judged = yield from judge(incoming, scopes, marks, late, is_live=_is_live(flag))
    if judged.applied.deliveries:
        return judged.writing(_write(incoming, judged, flag), marks)
    if flag and judged.taken.deliveries:
        return judged.writing(_write_late(incoming, judged, flag), marks)
    return judged.writing(None, marks)


def _is_live(flag: str | None) -> list[str]:
    """Returns the condition that a stored row is not flagged as deleted, if the table has such a flag."""
    return [f"{column(TARGET, flag)} IS NOT TRUE"] if flag else []


def _write(incoming: Incoming, judged: JudgedSnapshots, flag: str | None) -> str:
    """Returns the MERGE for the snapshots that are not late. `flag` is the `soft_delete` column."""
    scopes, updated, inserted = judged.applied, incoming.updated(), incoming.inserted()
    if not (flag or incoming.keep_flags):
        scopes = scopes.only(scopes.lasts)  # Nothing would be left of the others.
    incoming = incoming.for_deliveries(scopes.context)
    winners = incoming.newest(_PRESENT, repeats=scopes.has_several)
    if flag:
        # A key that the last snapshot lacks keeps the values of the last one that had it.
        is_gone = {flag: f"(NOT {is_of(scopes.lasts)})" if scopes.has_several else "FALSE"}
        updated, inserted = updated | is_gone, inserted | is_gone
    elif scopes.has_several:
        # A key that was deleted on the way has lost the values that its row would have kept.
        winners = _last_rows(incoming, scopes)
        for name in incoming.keep_flags:
            updated[name] = f"IF({column(INPUT, _RETURNED)}, {column(INPUT, name)}, {column(TARGET, name)})"
    steps = incoming.steps | {_PRESENT: present_rows(incoming, repeats=judged.repeats), "_winners": winners}

    field_of, is_live = incoming.inputs.target_field, _is_live(flag)
    changes = [differs(value, column(TARGET, name), field_of(name)) for name, value in updated.items()]
    clauses = [sql.when("MATCHED", [IS_DELETE, *is_live], sql.update({flag: "TRUE"}) if flag else "DELETE")]
    if updated:
        clauses.append(sql.when("MATCHED", [f"NOT {IS_DELETE}", any_of(changes)], sql.update(updated)))
    clauses.append(sql.when("NOT MATCHED", [f"NOT {IS_DELETE}"], sql.insert(inserted)))
    rows = with_absent(incoming, scopes.partitions + is_live)
    return _merge(incoming, scopes, sql.with_steps(steps, rows), clauses)


def _last_rows(incoming: Incoming, scopes: Scopes) -> str:
    """Returns the rows of each scope's last snapshot, flagged where an earlier snapshot lacks their key."""
    by_length = defaultdict(list)
    for series in scopes.series.values():
        by_length[len(series)].append(series[-1])
    snapshots = " ".join(f"WHEN {is_of(lasts)} THEN {length}" for length, lasts in by_length.items())
    having_key = f"COUNT(*) OVER ({incoming.key.window()})"
    returned = {_RETURNED: f"{having_key} < CASE {snapshots} END"}
    rows = select_all(f"{_PRESENT} AS {INPUT}", plus=returned)
    return select_all(subquery(rows), [is_of(scopes.lasts)])


def _write_late(incoming: Incoming, judged: JudgedSnapshots, flag: str) -> str:
    """Inserts the unknown keys of late snapshots as deleted, which is how they would have ended in order."""
    incoming = incoming.for_deliveries(judged.taken.context)
    rows = f"SELECT * FROM {subquery(present_rows(incoming, repeats=judged.repeats))}"
    # The first to have a key inserts it, and the others find it there.
    rows += sql.only_newest(incoming.key.carried(INPUT).values(), [f"-{_NUMBER}"])
    insert = sql.when("NOT MATCHED", [], sql.insert(incoming.inserted() | {flag: "TRUE"}))
    return _merge(incoming, judged.taken, sql.with_steps(incoming.steps, rows), [insert])


def _merge(incoming: Incoming, scopes: Scopes, source: str, clauses: list[str]) -> str:
    on = [*incoming.key.finds(TARGET, INPUT), *scopes.partitions]
    return sql.merge(incoming.context.target.ref, source, on, clauses)
