"""Gives each snapshot of a batch the verdict that it would get alone, and ends the batch at a refusal.

A snapshot is a delivery that holds all rows of its table or scope. It is refused if it repeats a key, clashes
with an earlier delivery, or would remove more rows than `max_delete_percent` allows, which is called the
brake.

The first of a scope is measured against the table, and each later one against the one before it. So one query
serves them all, and reads each staged row and each row of the table once.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from loader.model.errors import DeliveryError
from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.comparing import as_text
from loader.model.sql.statements import INPUT, TARGET, column, nested, select, subquery
from loader.model.values import Field
from loader.planning.modes.absent import present_keys
from loader.planning.modes.contract import Asking, Plan, Refusal, Remark, StagedDelivery, Statement
from loader.planning.modes.guards.delete_brake import apply_brake, brake_is_on, brake_questions
from loader.planning.modes.guards.rivals import ScopeRivals
from loader.planning.modes.incoming import DELIVERY, INCOMING_ROWS, Incoming
from loader.planning.modes.late_snapshots import Late
from loader.planning.modes.lookups import ask, by_delivery, listing, per_delivery
from loader.planning.modes.marks import Marks
from loader.planning.modes.scope import Constants, Scopes, no_constants
from loader.planning.modes.survey import counted, key_questions, refuse_duplicates, refuse_keyless
from loader.planning.modes.target import target_in_lookup

_NUMBER = column(INPUT, DELIVERY)
_PARSED_BY_STATEMENT = ("JSON", "GEOGRAPHY", "INTERVAL", "RANGE")


@frozen
class JudgedSnapshots:
    """Which snapshots of a batch are taken, and what is to be reported about them."""

    taken: Scopes
    """The leading deliveries that the plan takes."""
    applied: Scopes
    """The taken deliveries that are not late."""
    repeats: bool
    """True if one of them repeats a key."""
    plan: Plan
    """The plan so far, which has all that is to be reported but no statement."""
    incoming: Incoming

    def writing(self, write: str | None, marks: Marks, more: Constants = no_constants) -> Plan:
        """Completes the plan with its write and its marks. `more` gives any further columns of a mark."""
        plan = replace(
            self.plan, write=Statement(write, mutating=bool(self.applied.deliveries)) if write else None
        )
        if not (self.taken if self.incoming.context.recording else self.applied).deliveries:
            return plan
        after, memory = marks.record_snapshots(
            self.incoming, self.taken, self.applied, more, repeats=self.repeats
        )
        return replace(plan, marks=marks.spec, after=after, memory=memory)


def judge(
    incoming: Incoming,
    scopes: Scopes,
    marks: Marks,
    late: Late,
    among: Sequence[str] = (),
    is_live: Sequence[str] = (),
    more: Constants = no_constants,
) -> Asking[JudgedSnapshots]:
    """Judges each snapshot in turn, and stops at the first that is held or rejected.

    It yields queries for the caller to run. `late` has the snapshots that are older than one which has loaded
    already. They are taken, but not applied.

    Snapshots are compared with the target's rows that meet `among`. Of those, `max_delete_percent` counts the
    ones that meet `is_live`. `more` gives further constants about a scope's first delivery, such as its time,
    for these conditions to read.
    """
    incoming, context = incoming.for_deliveries(scopes.context), scopes.context
    applied = scopes.only(it for it in scopes.deliveries if it.number not in late)
    rivals = ScopeRivals(scopes, marks)
    questions = key_questions(incoming) | _count_questions(incoming, scopes) | rivals.questions
    if applied.deliveries:
        questions |= brake_questions(incoming, applied, [*among, *is_live], more=more)
    if applied.has_several and incoming.key.parts:
        questions |= _overlap_question(incoming, applied)
        questions |= _irregular_question(incoming, applied, among, more)
    answers = yield from ask(incoming.steps, questions)
    refuse_keyless(answers)
    counts = _Counts(incoming, answers)
    # A snapshot is judged by the one before it, which only works if that one will be written as it is. If
    # that is in doubt, the later one waits for the next batch.
    scopes = scopes.leading(lambda earlier, _: not (answers.get("irregular") or counts.may_fail(earlier)))

    notes, taken, refusal = Counter[str](), [], None
    last: dict[int, StagedDelivery] = {}
    for delivery in scopes.deliveries:
        scope, duplicates = scopes.series_of(delivery)[0].number, counts.duplicates(delivery)
        try:
            yield from rivals.check(incoming, delivery, last.get(scope), answers)
            if duplicates and context.settings.duplicates == "reject":
                alone = incoming.for_deliveries(context.only([delivery]))
                yield from refuse_duplicates(alone, incoming.key.names, duplicates)
            if delivery.number not in late and brake_is_on(context):
                apply_brake(context, delivery, *counts.current_and_removed(delivery, last.get(scope)))
        except DeliveryError as error:
            refusal = Refusal.of(error)
            break
        taken.append(delivery)
        if delivery.number in late:
            notes.update(superseded=delivery.rows)
        else:
            notes.update(duplicates=duplicates, filtered=delivery.rows - counts.rows(delivery))
            last[scope] = delivery

    remarks = tuple(Remark(it.number, late[it.number]) for it in taken if it.number in late)
    plan = Plan(
        None,
        notes=counted(**notes),
        memory=context.memory,
        remarks=remarks,
        takes=len(taken),
        refusal=refusal,
    )
    applied = scopes.only(it for it in taken if it.number not in late)
    return JudgedSnapshots(scopes.only(taken), applied, any(map(counts.duplicates, taken)), plan, incoming)


class _Counts:
    """Reads the counts for each delivery from the look-up's answers. One with no rows counts as 0."""

    def __init__(self, incoming: Incoming, answers: Mapping[str, Any]) -> None:
        self._has_key, self._was_counted = bool(incoming.key.parts), "taken" in answers
        self._taken, self._keys, self._standing, self._overlaps = (
            by_delivery(answers, name) for name in ("taken", "keys", "standing", "overlaps")
        )
        self._present = by_delivery(answers, "present") if "present" in answers else self._keys
        unchecked = {
            name: it for name, it in _fallible_columns(incoming).items() if _is_unchecked(incoming, it)
        }
        self._required = [name for name, field in unchecked.items() if field.mode == "REQUIRED"]
        self._has_limits = any(map(_has_limits, unchecked.values()))

    def rows(self, delivery: StagedDelivery) -> int:
        """Returns how many of the delivery's rows meet `where`."""
        return _count_of(self._taken, delivery, "row_count") if self._was_counted else delivery.rows

    def duplicates(self, delivery: StagedDelivery) -> int:
        return self.rows(delivery) - _count_of(self._keys, delivery, "key_count") if self._has_key else 0

    def may_fail(self, delivery: StagedDelivery) -> bool:
        """True if the table may refuse one of its values, which only writing it would show."""
        filled = (_count_of(self._taken, delivery, name) for name in self._required)
        return self._has_limits or any(count < self.rows(delivery) for count in filled)

    def current_and_removed(
        self, delivery: StagedDelivery, earlier: StagedDelivery | None
    ) -> tuple[int, int]:
        """Returns how many rows the scope has before the delivery, and how many of those it would remove.

        `earlier` is the scope's previous delivery in this batch.
        """
        standing = _count_of(self._standing, delivery, "current_rows")
        if not self._has_key:
            current = self.rows(earlier) if earlier else standing
            return current, current - self.rows(delivery)
        if earlier is None:
            return standing, _count_of(self._standing, delivery, "removed_rows")
        current, overlap = _count_of(self._present, earlier, "key_count"), self._overlaps.get(delivery.number)
        return current, current - (overlap["kept"] if overlap and overlap["earlier"] == earlier.number else 0)


def _count_of(rows: Mapping[int, Mapping[str, int]], delivery: StagedDelivery, name: str) -> int:
    return rows[delivery.number][name] if delivery.number in rows else 0


def _count_questions(incoming: Incoming, scopes: Scopes) -> dict[str, str]:
    """Returns the questions that count each delivery's rows and keys.

    The rows that a later snapshot replaces are never written. Counting their values computes them all the
    same, so that a value which would fail the delivery's own write fails this look-up.
    """
    fallible = _fallible_columns(incoming) if scopes.has_several else {}
    # A plain COUNT would skip any value that can never be NULL, such as a STRUCT.
    texts = {name: as_text(column(INPUT, field.name), field) for name, field in fallible.items()}
    filled = {name: f"COUNTIF(LENGTH({text}) >= 0)" for name, text in texts.items()}
    questions = {}
    if filled or incoming.settings.where:
        questions["taken"] = per_delivery(_NUMBER, {"row_count": "COUNT(*)"} | filled, INCOMING_ROWS)
    if incoming.key.parts:
        keys = {
            "keys": sql.distinct(select({DELIVERY: _NUMBER} | incoming.key.carried(INPUT), INCOMING_ROWS))
        }
        if incoming.settings.delete_when and scopes.has_several:
            keys["present"] = present_keys(incoming, scopes.deliveries)
        for name, query in keys.items():
            questions[name] = per_delivery(_NUMBER, {"key_count": "COUNT(*)"}, subquery(query))
    return questions


def _overlap_question(incoming: Incoming, applied: Scopes) -> dict[str, str]:
    """Returns a question for how many keys each delivery shares with the last earlier one that has any."""
    if not brake_is_on(applied.context):
        return {}
    earlier = f"LAG({_NUMBER}) OVER ({incoming.key.window([_NUMBER])})"
    keys = subquery(present_keys(incoming, applied.deliveries))
    pairs = nested(select({DELIVERY: _NUMBER, "earlier": earlier}, keys))
    shared = f"SELECT {DELIVERY}, earlier, COUNT(*) AS kept FROM {pairs} GROUP BY {DELIVERY}, earlier"
    last = f"SELECT {DELIVERY}, earlier, kept FROM {nested(shared)}{sql.only_newest([DELIVERY], ['earlier'])}"
    return {"overlaps": listing(last)}


def _irregular_question(
    incoming: Incoming, applied: Scopes, among: Sequence[str], more: Constants
) -> dict[str, str]:
    """Returns a question that counts the table's repeated or missing keys.

    Rows from before the loader may have those. A snapshot then does not leave one row for each of its keys,
    so the next cannot be judged by it.
    """
    context, key = incoming.context, incoming.key
    if context.existing is None:
        return {}
    rows = target_in_lookup(context, context.existing, applied.conditions)
    keys = select(key.computed(TARGET), rows + applied.join(applied.key.computed(TARGET), more), among)
    faults = ["COUNT(*) > 1", *(f"{it.name} IS NULL" for it in key.parts if it.field.mode == "REQUIRED")]
    odd = f"SELECT 1 AS one FROM {nested(keys)} GROUP BY {', '.join(key.names)} HAVING {sql.any_of(faults)}"
    return {"irregular": f"(SELECT COUNT(*) FROM {nested(odd)})"}


def _fallible_columns(incoming: Incoming) -> dict[str, Field]:
    """Returns the columns whose values the statement computes, each under the name of its count."""
    fields = (value.field for value in incoming.values.values())
    fallible = (field for field in fields if _is_unchecked(incoming, field) or _is_parsed(field))
    return {f"filled_{number}": field for number, field in enumerate(fallible)}


def _is_unchecked(incoming: Incoming, field: Field) -> bool:
    """True if the reader has not checked the column's values. A kept column is NULL for a new key."""
    is_kept = field.name in incoming.keep_flags
    return incoming.inputs.is_computed(field.name) or (is_kept and field.mode == "REQUIRED")


def _is_parsed(field: Field) -> bool:
    return field.type in _PARSED_BY_STATEMENT or any(map(_is_parsed, field.fields))


def _has_limits(field: Field) -> bool:
    """True if the column refuses some values of its type. An array does, as it may hold no NULL."""
    is_bounded = field.max_length is not None or field.precision is not None or field.mode == "REPEATED"
    return is_bounded or any(it.mode == "REQUIRED" or _has_limits(it) for it in field.fields)
