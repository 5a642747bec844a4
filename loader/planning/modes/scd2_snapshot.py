"""Plans scd2 for snapshots, each of which holds all rows of its scope at one time.

The snapshots are turned into changes: each row is a change at its snapshot's time, and each key that the
snapshot before had and this one lacks is a delete. Those are then written as any others. Each snapshot leaves
a mark with its scope and time, so that a late one knows which stored snapshot follows it, and changes nothing
from there on.
"""

from dataclasses import replace
from datetime import date
from itertools import pairwise

from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.planning.ledger.inheriting import check_late_snapshots
from loader.planning.ledger.layout import MARK
from loader.planning.modes.absent import present_rows, with_absent
from loader.planning.modes.contract import Asking, Planning, StagedDelivery, Statement
from loader.planning.modes.incoming import DELETED, DELIVERY, Incoming
from loader.planning.modes.inputs import ORIGIN
from loader.planning.modes.late_snapshots import Late, late_among, newest_question
from loader.planning.modes.lookups import ask, by_delivery, per_delivery
from loader.planning.modes.marks import Marks
from loader.planning.modes.scope import FIRST, SCOPE, Scopes
from loader.planning.modes.snapshots import judge
from loader.planning.modes.splice import NO_DELIVERY, TOUCHED, splice
from loader.planning.modes.target import target_in_lookup, target_in_write
from loader.planning.modes.version_bounds import TIME, Bounds
from loader.planning.modes.versions import CHANGES, Versions, extend

_NEXT, _ENDS, _IS_END = "_loader_next", "_loader_is_last_seen", "_loader_is_end"
_SCOPE_TIME = column(SCOPE, TIME)


@frozen
class _Place:
    """Where a scope's snapshots fall in its history."""

    is_last: bool
    """True if the snapshots are later than all of the history."""
    following: date | None = None
    """The time of the first stored snapshot that is later than the first of these."""


def plan(
    incoming: Incoming, bounds: Bounds, scopes: Scopes, marks: Marks, before: tuple[Statement, ...]
) -> Planning:
    """Plans the MERGE for as many of the batch's leading snapshots as one statement can write.

    `bounds` has the columns for a version's start and end, and `scopes` the part of the table that each
    snapshot stands for. The statements `before` add the marks that an older history lacks. Each `yield from`
    may ask the caller to run a query.
    """
    places, late = yield from _find_places(scopes, bounds, marks, unmarked=bool(before))
    yield from check_late_snapshots(
        incoming, marks, [it for it in scopes.deliveries if not places[it.number].is_last]
    )
    # In these cases a version takes values from the one before it, which `splice` does not work out for
    # several late snapshots at once.
    remembers = incoming.keep_flags or incoming.has_unwritten_columns or incoming.settings.history.overwrite

    def may_follow(earlier: StagedDelivery, later: StagedDelivery) -> bool:
        """True if two snapshots of one scope can be written by the same statement."""
        place, time = places[later.number], bounds.time_of(later)
        if remembers:
            return place.is_last and time > bounds.time_of(earlier)
        return place.following is None or time < place.following

    covering = bounds.covers(_SCOPE_TIME)
    judged = yield from judge(
        incoming, scopes.leading(may_follow), marks, late, covering, more=bounds.time_column
    )
    if not judged.applied.deliveries:
        plan = judged.writing(None, marks, bounds.time_column)
        return replace(plan, before=before) if plan.marks else plan

    # Of a scope's snapshots with one time, the last corrects the others.
    counting = {(scopes.by_delivery[it.number], bounds.time_of(it)): it for it in judged.applied.deliveries}
    scopes = scopes.only(counting.values())
    incoming = incoming.for_deliveries(scopes.context)
    steps = incoming.steps | _changes(incoming, bounds, scopes, repeats=judged.repeats)
    versions = Versions(incoming, bounds, scopes.partitions)
    if not scopes.has_several and all(places[it.number].is_last for it in scopes.deliveries):
        write = extend(versions, steps)
    else:
        since = bounds.time_column(scopes.deliveries[0])[TIME]
        write = splice(versions, steps, since, _following(scopes, bounds, places))
    if marks.are_all_below(bounds.time, last_time := bounds.time_of(scopes.deliveries[-1])):
        marks.raise_to(bounds.time, last_time)
    return replace(judged.writing(write, marks, bounds.time_column), before=before)


def _find_places(
    scopes: Scopes, bounds: Bounds, marks: Marks, *, unmarked: bool
) -> Asking[tuple[dict[int, _Place], Late]]:
    """Places each snapshot in its history. `unmarked` is true if the stored versions have no marks yet."""
    context, questions = scopes.context, {}
    is_above = marks.are_all_below(bounds.time, bounds.time_of(scopes.deliveries[0]))
    if context.existing_marks and not is_above:
        marked = column(MARK, TIME)
        since = f"{marked} >= {bounds.time_column(scopes.deliveries[0])[TIME]}"
        rows = subquery(marks.rows([since], in_lookup=True), MARK)
        rows += scopes.join(scopes.key.carried(MARK), bounds.time_column)
        earliest = {"earliest": f"MIN(IF({marked} > {_SCOPE_TIME}, {marked}, NULL))"}
        questions["marks"] = per_delivery(FIRST, earliest, rows, [f"{marked} >= {_SCOPE_TIME}"])
        questions |= newest_question(scopes, marks, [f"{marked} = {_SCOPE_TIME}"], bounds.time_column)
    if context.existing and unmarked and not is_above:
        rows = target_in_lookup(context, context.existing, scopes.conditions)
        rows += scopes.join(scopes.key.computed(TARGET), bounds.time_column)
        questions["bounds"] = per_delivery(
            FIRST, {"earliest": f"MIN({bounds.first_after(_SCOPE_TIME)})"}, rows
        )
    answers = yield from ask({}, questions)

    reached, stored = by_delivery(answers, "marks"), by_delivery(answers, "bounds")
    places: dict[int, _Place] = {}
    for series in scopes.series.values():
        first = series[0]
        is_last = marks.are_all_below(bounds.time, bounds.time_of(first))
        times = (found[first.number]["earliest"] for found in (reached, stored) if first.number in found)
        following = min(filter(None, times), default=None)
        place = _Place(is_last or not (unmarked or first.number in reached), following)
        places |= {it.number: place for it in series}
    return places, late_among(scopes, answers)


def _following(scopes: Scopes, bounds: Bounds, places: dict[int, _Place]) -> str | None:
    """Returns a query for each touched key at its scope's next snapshot, where the history resumes."""
    followed = scopes.only(it for it in scopes.deliveries if places[it.number].following)
    if not followed.deliveries:
        return None
    join = followed.join(
        scopes.key.carried(TOUCHED), lambda it: {TIME: literal(places[it.number].following, bounds.start)}
    )
    return select_all(TOUCHED + join, plus={TIME: _SCOPE_TIME} | NO_DELIVERY, alias=TOUCHED)


def _changes(incoming: Incoming, bounds: Bounds, scopes: Scopes, *, repeats: bool) -> dict[str, str]:
    """Returns steps that end in `CHANGES`: each snapshot's rows, and a delete for each key that it lost."""
    if len(scopes.deliveries) == 1:  # One join then finds the absent keys, with no sorting.
        own = bounds.time_column(scopes.deliveries[0])
        rows = with_absent(incoming, scopes.partitions + bounds.covers(own[TIME]))
        return {
            "_winners": present_rows(incoming, repeats=repeats),
            CHANGES: select_all(subquery(rows), plus=own),
        }

    key, flags = incoming.key, list(incoming.keep_flags.values())
    carried = columns(INPUT, (*incoming.values, *key.names, *flags, *ORIGIN))
    time, next_time = columns(INPUT, (TIME, _NEXT)).values()
    in_time = f"OVER ({key.window([time])})"
    # A key that comes back has no values to keep.
    was_there = f"IFNULL(LAG({next_time}) {in_time} = {time}, FALSE)"
    linked = carried | {flag: f"{carried[flag]} AND {was_there}" for flag in flags}
    linked |= {TIME: time, _NEXT: next_time, _ENDS: f"({next_time} IS DISTINCT FROM LEAD({time}) {in_time})"}
    changes = select(
        carried | {TIME: f"IF({_IS_END}, {next_time}, {time})", DELETED: _IS_END},
        f"_linked AS {INPUT} CROSS JOIN UNNEST([TRUE, FALSE]) AS {_IS_END}",
        [f"IF({_IS_END}, {column(INPUT, _ENDS)}, {time} IS NOT NULL)"],
    )
    return {
        "_winners": present_rows(incoming, repeats=repeats),
        "_seen": _sightings(incoming, bounds, scopes, carried),
        "_linked": select(linked, f"_seen AS {INPUT}"),
        CHANGES: changes,
    }


def _sightings(incoming: Incoming, bounds: Bounds, scopes: Scopes, carried: dict[str, str]) -> str:
    """Returns each snapshot's rows with its time and the next one's, plus the table's keys with no time."""
    times = [
        {DELIVERY: str(delivery.number)}
        | bounds.time_column(delivery)
        | {_NEXT: literal(later and bounds.time_of(later), bounds.start)}
        for series in scopes.series.values()
        for delivery, later in pairwise([*series, None])
        if delivery
    ]
    same = f"{column('_times', DELIVERY)} = {column(INPUT, DELIVERY)}"
    staged = f"_winners AS {INPUT}\nJOIN {nested(sql.constant_rows(times))} AS _times ON {same}"

    stored = target_in_write(incoming.context, scopes.partitions)
    stored += scopes.join(scopes.key.computed(TARGET), bounds.time_column)
    keys = select(incoming.key.computed(TARGET) | {_NEXT: _SCOPE_TIME}, stored, bounds.covers(_SCOPE_TIME))
    in_table = dict.fromkeys((*carried, TIME), "NULL") | columns(INPUT, (*incoming.key.names, _NEXT))
    return (
        select(carried | columns("_times", (TIME, _NEXT)), staged)
        + f"\nUNION ALL {select(in_table, subquery(sql.distinct(keys)))}"
    )
