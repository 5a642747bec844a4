"""scd2: the table keeps one row for each version of a key, with the times between which it was true.

Files hold either changes or whole snapshots, and a late one takes its proper place in the history. This file
plans the changes, and `scd2_snapshot.py` the snapshots. Both write with `versions.extend` if all is newer
than the table, and with `splice.splice` if not. A "mark" in the ledger records each time at which a key was
stated, even if no value changed then, so that a late change knows where its effect ends.
"""

from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.model.sql.statements import INPUT, all_of, any_of, column, columns, select_all, subquery
from loader.planning.ledger.inheriting import inheritable_columns, with_heirs
from loader.planning.ledger.layout import MARK
from loader.planning.modes import scd2_snapshot
from loader.planning.modes.contract import Asking, BatchContext, Plan, Planning, Statement
from loader.planning.modes.feed_order import LogOrder
from loader.planning.modes.guards.far_ahead import far_row_question, refuse_far_row
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.rivals import check_clashes_by_key
from loader.planning.modes.guards.unique_keys import key_is_new
from loader.planning.modes.incoming import DELIVERY_ORDER, INCOMING, Incoming, table_key
from loader.planning.modes.inputs import read_inputs
from loader.planning.modes.keys import CarriedColumn, Key
from loader.planning.modes.lookups import ask, first_place
from loader.planning.modes.marks import Marks
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.rising_columns import Rise
from loader.planning.modes.scope import read_scopes
from loader.planning.modes.splice import TOUCHED, splice, stored_bounds
from loader.planning.modes.superseded import Superseded
from loader.planning.modes.survey import survey
from loader.planning.modes.target import any_partition, target_in_write
from loader.planning.modes.version_bounds import TIME, Bounds
from loader.planning.modes.versions import CHANGES, Versions, extend


def plan(context: BatchContext) -> Planning:
    """Plans one MERGE for the batch, and the marks that record when each change or snapshot took effect.

    Each `yield from` may ask the caller to run a query. A "question" is one subquery of such a query, and the
    `survey` asks many at once.
    """
    snapshot = context.settings.snapshot
    if not snapshot and not any(delivery.rows for delivery in context.deliveries):
        return Plan(None, memory=context.memory)
    inputs = yield from read_inputs(context)
    bounds = Bounds(inputs)
    incoming = Incoming(inputs, table_key(inputs), bounds.managed)
    return (yield from (_from_snapshots if snapshot else _from_changes)(incoming, bounds))


def _from_changes(incoming: Incoming, bounds: Bounds) -> Planning:
    """Plans files of changes. Each key and time gets a mark, even for a row that changes no value."""
    incoming.extras[TIME] = bounds.time_of_change(incoming)
    slot = (*incoming.key.parts, bounds.time)
    rising = (bounds.time, *filter(None, [incoming.feed_sequence]))
    log = LogOrder(incoming)
    marks, before = yield from _recall(incoming, bounds, slot, rising, log.watched)
    yield from check_clashes_by_key(incoming, marks)
    rises = [Rise(marks, part) for part in rising]
    questions = {name: question for rise in rises for name, question in rise.questions.items()}
    timeless = {"timeless": first_place(f"{column(INPUT, TIME)} IS NULL")}
    superseded = Superseded(incoming, Key(slot), time=TIME if incoming.feed_sequence else None)
    # Within one delivery, rows of the same key and time are duplicates.
    may_lose = bool(superseded.time or (incoming.order and len(incoming.context.deliveries) > 1))
    questions |= log.questions(marks) | (superseded.question() if may_lose else {})
    if incoming.order:
        questions |= far_row_question(incoming.context, TIME, bounds.start)
    findings = yield from survey(incoming, questions | timeless, time=TIME)
    refuse_far_row(findings.answers, "the time of its change")
    for place in findings.answers["timeless"]:
        raise Rejected(
            "null_time",
            f"{incoming.order[0].source.name!r} is NULL, so the change has no place in the history",
            "Give every row a value, deletes too",
            Remedy("Or, to leave such rows out", asks={"where": "a condition that they do not meet"}),
            file=place["file"],
            line=place["line"],
        )
    if not findings.answers["taken"]:
        return Plan(None, notes=findings.notes, memory=incoming.context.memory)

    # `rivals` picks the marks that may be as new as some change of the batch. If it is empty, no change is
    # late. TRUE picks all marks.
    rivals = [rise.from_lowest(findings.answers) for rise in rises if not rise.is_above(findings.answers)]
    for rise in rises:
        rise.remember(findings.answers)
    yield from log.apply(marks, findings.answers)
    if log.moved and marks.exist:
        rivals = ["TRUE"]

    since = rises[0].lowest(findings.answers)
    partition_filter = yield from PartitionFilter.start(incoming, among=[bounds.reaches(since)])
    marked = [marks.rows([any_of(rivals)], in_lookup=True)] if rivals and marks.exist else []
    recount = superseded.question(marked) if marked or log.moved else {}
    answers = {**findings.answers, **(yield from ask(incoming.steps, partition_filter.questions | recount))}
    partitions = yield from partition_filter.conditions(answers)
    yield from check_path_owners(incoming, incoming.key, [bounds.is_open, *partitions])
    written = incoming
    if rivals and marks.exist and inheritable_columns(incoming):
        # Newer changes that left a column out are applied again, with the late change's value in it.
        written, rivals = with_heirs(incoming, marks, TIME), ["TRUE"]
    versions = Versions(written, bounds, partitions)
    steps = written.steps | {CHANGES: f"SELECT * FROM {INCOMING}"}
    if rivals:
        same_key = all_of(incoming.key.joins(MARK, TOUCHED))
        known = f"{subquery(marks.rows([any_of(rivals)]), MARK)} JOIN {TOUCHED} ON {same_key}"
        write = splice(versions, steps, since, select_all(known, alias=MARK))
    elif findings.may_repeat:
        # No change is late, but `extend` can only apply one change for each key.
        write = splice(versions, steps, since, None)
    else:
        write = extend(versions, steps)
    after, memory = marks.record(incoming, repeats=findings.may_repeat)
    notes = {**findings.notes, **superseded.notes(answers)}
    remarks = (*log.remarks, *superseded.remarks(answers))
    return Plan(Statement(write, mutating=True), marks.spec, before, after, notes, memory, remarks)


def _from_snapshots(incoming: Incoming, bounds: Bounds) -> Planning:
    """Reads the scopes and marks of a batch of snapshots, and leaves the rest to `scd2_snapshot.py`."""
    scopes = yield from read_scopes(incoming.inputs)
    marks, before = yield from _recall(incoming, bounds, (*scopes.key.parts, bounds.time), (bounds.time,))
    bounds.require_time_type()
    yield from check_path_owners(incoming, scopes.key, [*scopes.conditions, bounds.is_open], is_whole=True)
    return (yield from scd2_snapshot.plan(incoming, bounds, scopes, marks, before))


def _recall(
    incoming: Incoming,
    bounds: Bounds,
    slot: tuple[CarriedColumn, ...],
    rising: tuple[CarriedColumn, ...],
    watched: tuple[CarriedColumn, ...] = (),
) -> Asking[tuple[Marks, tuple[Statement, ...]]]:
    """Returns the marks, and the statements to run before the write.

    If the table has versions from before it had marks, a statement first marks each start and end. A late
    change can move one of those, and without a mark the next late change would not know that it had been
    there.
    """
    context = incoming.context
    kind = "scd2 snapshots" if context.settings.snapshot else "scd2 changes"
    marks = Marks(context, kind, slot, incoming.order, rising, watched)
    yield from marks.recall()
    if marks.remembered:
        # The marks of snapshots do not hold the key, so their layout does not show that it has changed.
        if context.settings.snapshot and key_is_new(context, if_unknown=True):
            bounds.refuse_broken((yield from ask({}, bounds.inspection(incoming.key, None))))
        return marks, ()
    answers = yield from ask({}, bounds.inspection(incoming.key, marks.highest(bounds.time)))
    bounds.refuse_broken(answers)
    if answers.get("last_bound") is None:
        return marks, ()
    if answers["past_marks"]:
        marks.raise_to(bounds.time, answers["last_bound"])
    every = stored_bounds(incoming, bounds, target_in_write(context, any_partition(context.target)))
    names = (*(part.name for part in slot), *incoming.order_names, *DELIVERY_ORDER)
    seeds = f"SELECT DISTINCT {', '.join(columns(INPUT, names).values())} FROM {subquery(every)}"
    if context.existing_marks:
        # A second mark that names no delivery would outlive the undo of the one that made the bound.
        same = all_of(Key(slot).joins(MARK, INPUT))
        seeds += f"\nLEFT JOIN {subquery(marks.rows(), MARK)} ON {same}\nWHERE {column(MARK, TIME)} IS NULL"
    return marks, (marks.add({}, seeds),)
