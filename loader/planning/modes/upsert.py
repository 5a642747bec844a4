"""upsert: each key keeps its newest row.

A row is newer by `order_by`, then by its delivery's date, and then by its line. The table need not store any
of those, and a deleted key has no row at all, so a mark in the ledger remembers them for each key. Files of
changes are planned here, and whole snapshots in `upsert_snapshot.py`.
"""

from loader.model.sql import statements as sql
from loader.model.sql.comparing import is_above
from loader.model.sql.statements import INPUT, TARGET, column, columns, select, select_all, subquery
from loader.model.values import Field
from loader.planning.ledger.inheriting import inheritable_columns, with_heirs
from loader.planning.modes import upsert_snapshot
from loader.planning.modes.contract import BatchContext, Plan, Planning, Statement
from loader.planning.modes.feed_order import LogOrder
from loader.planning.modes.guards.far_ahead import far_row_question, refuse_far_row
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.rivals import check_clashes_by_key
from loader.planning.modes.guards.unique_keys import check_key
from loader.planning.modes.incoming import (
    DELETED,
    DELIVERY,
    INCOMING,
    INCOMING_ROWS,
    IS_DELETE,
    ROW_ORDER,
    Incoming,
    table_key,
)
from loader.planning.modes.inputs import read_inputs
from loader.planning.modes.keys import CarriedColumn, Key
from loader.planning.modes.lookups import group_count
from loader.planning.modes.marks import Marks
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.rising_columns import Rise
from loader.planning.modes.superseded import UpsertLosses
from loader.planning.modes.survey import Findings, must_survey, survey

_DELETED_FIELD = Field(DELETED, "BOOL", "REQUIRED")


def plan(context: BatchContext) -> Planning:
    """Plans one MERGE for the batch, and the statement that then stores its marks.

    Each `yield from` may ask the caller to run a query. A "question" is one subquery of such a query. The
    helpers each give their questions, the `survey` asks them all at once, and the helpers read the answers.
    """
    if context.settings.snapshot:
        return (yield from upsert_snapshot.plan(context))
    if not any(delivery.rows for delivery in context.deliveries):
        return Plan(None, memory=context.memory)
    inputs = yield from read_inputs(context)
    flag = context.settings.soft_delete and inputs.target_field(context.settings.soft_delete).name
    incoming = Incoming(inputs, table_key(inputs), [flag] if flag else [])
    # Under a soft delete the newest values and the newest delete both count, so each has its own mark.
    slot = Key((*incoming.key.parts, *([CarriedColumn(_DELETED_FIELD, _DELETED_FIELD)] if flag else [])))
    # The table normally holds each row's `order_by`. For deleted rows and unstored columns only marks do.
    order_is_hidden = incoming.may_delete or len(incoming.stored_order) < len(incoming.order)
    # A late row hands its values to newer rows that left them out, its heirs, so lateness must be noticed.
    may_have_heirs = context.recording and context.recording.partly_stated
    # The highest value so far of this column is remembered, to tell a late batch without reading marks.
    rising = incoming.order[:1] if order_is_hidden or may_have_heirs else ()
    log = LogOrder(incoming)
    marks = Marks(context, "upsert", slot.parts, incoming.order, rising, log.watched)
    yield from marks.recall()
    yield from check_key(incoming, unchanged_if_unknown=marks.has_same_layout)
    yield from check_clashes_by_key(incoming, marks)

    partition_filter = yield from PartitionFilter.start(incoming)
    rise = Rise(marks, rising[0]) if rising else None
    losses = UpsertLosses(incoming, partition_filter)
    questions = (
        partition_filter.questions
        | (rise.questions if rise else {})
        | log.questions(marks)
        | losses.questions
    )
    questions |= _far_row_question(incoming)
    findings = Findings()
    if questions or flag or must_survey(incoming):
        findings = yield from survey(incoming, questions)
    refuse_far_row(findings.answers, "its first `order_by` value")
    partitions = yield from partition_filter.conditions(findings.answers)
    yield from check_path_owners(incoming, incoming.key, partitions)

    # `rivals` picks the marks that may beat a row of the batch. Empty means none, and TRUE means all.
    rivals = _rival_marks(incoming, marks, rise, findings)
    if rise:
        rise.remember(findings.answers)
    yield from log.apply(marks, findings.answers)
    if log.moved and marks.exist:
        rivals = ["TRUE"]
    yield from losses.count(findings, marks, rivals, partitions, reordered=log.moved)

    written, may_repeat = incoming, findings.may_repeat
    if rivals and inheritable_columns(incoming):
        written, may_repeat, rivals = with_heirs(incoming, marks), True, ["TRUE"]
    steps = _winners(
        written, marks.unbeaten(rivals) if rivals else {}, soft=bool(flag), may_repeat=may_repeat
    )
    source, clauses = (
        _with_soft_deletes(written, marks, steps, flag) if flag else _with_hard_deletes(written, steps)
    )
    write = sql.merge(context.target.ref, source, [*incoming.key.finds(TARGET, INPUT), *partitions], clauses)
    after, memory = marks.record(incoming, repeats=findings.may_repeat)
    repeated = {"duplicates": f"{incoming.staged_rows} - {group_count([DELIVERY, *slot.names])}"}
    return Plan(
        Statement(write, mutating=len(clauses) > 1, unwritten="superseded" if losses.winners else None),
        marks.spec,
        after=after,
        notes={**findings.notes, **losses.notes},
        memory=memory,
        remarks=(*log.remarks, *losses.remarks),
        winners=losses.winners,
        # If there was no survey to count the repeated keys, this query does so after the write.
        duplicates=None if findings.answers else sql.with_steps(incoming.steps, select(repeated)),
    )


def _far_row_question(incoming: Incoming) -> dict[str, str]:
    """Returns a named subquery for a row whose first `order_by` value is far ahead, if there may be one.

    The reader watches that column, so an ordinary batch needs no look-up. But it sees no computed column, and
    no file of a load job.
    """
    context, settings = incoming.context, incoming.settings
    if not settings.order_by:
        return {}
    is_unwatched = settings.uses_load_jobs or incoming.inputs.is_computed(settings.order_by[0])
    if not (is_unwatched or any(it.dated_ahead for it in context.deliveries)):
        return {}
    return far_row_question(context, incoming.order[0].name, incoming.order[0].source)


def _rival_marks(incoming: Incoming, marks: Marks, rise: Rise | None, findings: Findings) -> list[str]:
    """Returns a condition on the marks that may be newer than some row of the batch, if any may."""
    if rise is None:
        return [] if marks.batch_is_newest() else [marks.since_first_delivery()]
    ties_go_to_batch = len(incoming.order) == 1 and marks.batch_is_newest()
    if not marks.exist or rise.is_above(findings.answers, or_equal=ties_go_to_batch):
        return []
    return [rise.from_lowest(findings.answers)]


def _not_older(incoming: Incoming, prefix: str = "") -> list[str]:
    """Returns the condition that the staged row is not older than the stored one by `order_by`.

    Rows from before the loader have no marks to tell that. `prefix` starts the names of the staged columns.
    """
    parts = incoming.stored_order
    in_table = [part.made_from(column(TARGET, part.source.name)) for part in parts]
    return (
        [f"NOT {is_above(in_table, [column(INPUT, prefix + part.name) for part in parts])}"] if parts else []
    )


def _winners(incoming: Incoming, unbeaten: dict[str, str], *, soft: bool, may_repeat: bool) -> dict[str, str]:
    """Returns steps whose last one holds each key's newest staged row, unless a mark is newer still."""
    steps = incoming.steps | unbeaten
    rows = "_unbeaten" if unbeaten else INCOMING
    if soft:
        steps["_live"] = select_all(f"{rows} AS {INPUT}", [f"NOT {IS_DELETE}"])
        rows = "_live"
    return steps | {"_winners": incoming.newest(rows, repeats=may_repeat)}


def _with_hard_deletes(incoming: Incoming, steps: dict[str, str]) -> tuple[str, list[str]]:
    """Returns the MERGE's source and clauses, for a table from which a delete removes the row."""
    guard, updated = _not_older(incoming), incoming.updated()
    deletes = [IS_DELETE] if incoming.may_delete else []
    clauses = [sql.when("MATCHED", [*deletes, *guard], "DELETE")] if deletes else []
    if updated:
        clauses.append(sql.when("MATCHED", guard, sql.update(updated)))
    inserts = [*(f"NOT {test}" for test in deletes), *incoming.may_insert]
    clauses.append(sql.when("NOT MATCHED", inserts, sql.insert(incoming.inserted())))
    return sql.with_steps(steps, "SELECT * FROM _winners"), clauses


def _with_soft_deletes(
    incoming: Incoming, marks: Marks, steps: dict[str, str], flag: str
) -> tuple[str, list[str]]:
    """Returns the MERGE's source and clauses, for a table in which a delete only sets the column `flag`.

    The values come from a key's newest row that is no delete, and the flag from its newest row of all.
    """
    key = incoming.key
    carried = columns(INPUT, (*key.names, DELETED, *marks.position))
    changes = select(carried | columns(INPUT, ROW_ORDER), INCOMING_ROWS)
    if "_rivals" in steps:
        changes += "\nUNION ALL " + select(carried | dict.fromkeys(ROW_ORDER, "NULL"), f"_rivals AS {INPUT}")
    is_staged = f"COUNT({column(INPUT, DELIVERY)}) OVER ({key.window()}) > 0"
    latest = select(carried, subquery(changes))
    latest += sql.only_newest(
        key.carried(INPUT).values(), columns(INPUT, (*marks.position, *ROW_ORDER)).values()
    )
    values = columns("_last", (*key.names, DELETED))
    values |= {f"_last{name}": column("_last", name) for name in incoming.order_names}
    rows = select(
        values,
        f"_latest AS _last\nLEFT JOIN _winners AS {INPUT} ON {sql.all_of(key.joins('_last', INPUT))}",
        star=f"{INPUT}.* EXCEPT ({', '.join((*key.names, DELETED))})",
    )
    has_values = f"{column(INPUT, DELIVERY)} IS NOT NULL"
    is_unflagged = f"{column(TARGET, flag)} IS NOT TRUE"
    clauses = [
        sql.when(
            "MATCHED",
            [has_values, *_not_older(incoming)],
            sql.update(incoming.updated() | {flag: IS_DELETE}),
        ),
        sql.when(
            "MATCHED", [IS_DELETE, is_unflagged, *_not_older(incoming, "_last")], sql.update({flag: "TRUE"})
        ),
        sql.when(
            "NOT MATCHED",
            [has_values, *incoming.may_insert],
            sql.insert(incoming.inserted() | {flag: IS_DELETE}),
        ),
    ]
    return sql.with_steps(steps | {"_latest": f"{latest} AND {is_staged}"}, rows), clauses
