"""Finds a delivery's "rivals": the earlier deliveries whose rows it would replace. `clashes.py` judges them.

The ledger has a "mark" for each key or scope, which names the delivery that wrote it. Reading marks is
billed, so each plan hands the next a "memory" of the dates and names so far, which mostly shows that
nothing can clash. A mode without marks keeps its last deliveries in that memory.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.ids import digest
from loader.model.patterns.name_clues import part_in
from loader.model.patterns.name_dates import NO_YEAR, NameDate, is_earlier
from loader.model.sql import statements as sql
from loader.model.sql.comparing import is_above
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, column, columns, select, select_all, subquery
from loader.planning.ledger.layout import MARK
from loader.planning.modes.contract import (
    FAR_AHEAD,
    Asking,
    BatchContext,
    BatchEnds,
    Position,
    StagedDelivery,
)
from loader.planning.modes.guards.clashes import (
    hold_if_clashing,
    likely_part,
    loses_to_the_future,
    may_compare_numbers,
    may_compare_words,
    names_differ_in_numbers,
    names_differ_in_words,
    order_guard_is_on,
    part_clues,
    part_guard_is_on,
    stated_date,
)
from loader.planning.modes.guards.path_owners import is_date_part, matching_columns
from loader.planning.modes.guards.shared_rows import shares_ids, shares_rows
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER, INCOMING_ROWS, Incoming
from loader.planning.modes.lookups import ask, listing
from loader.planning.modes.marks import Marks
from loader.planning.modes.scope import FIRST, Scopes

_LATEST_DATE, _WORDS, _LAST_DELIVERIES = "latest_date", "words", "last_deliveries"
_MOST_REMEMBERED = 100
_MARK_AS_OF = column(MARK, staged.AS_OF.name)
_Latest = tuple[datetime | None, ...]
"""The latest date so far in each of `NameDate.readings`, or None for a reading that some name ruled out."""


class ScopeRivals:
    """Holds a snapshot that clashes with a rival. Run the subqueries `questions`, then call `check`."""

    def __init__(self, scopes: Scopes, marks: Marks) -> None:
        self._scopes, self._marks = scopes, marks
        settings = scopes.context.settings
        # In a history, a snapshot with `as_of` competes with those of its own time, however old they are.
        self._same_time_only = bool(settings.traits.keeps_history and settings.as_of)
        self._needs_marks = bool(marks.newest) and _may_clash(scopes.context, marks)
        self._numbers_count_deliveries = False

    @property
    def questions(self) -> dict[str, str]:
        scopes = self._scopes
        if not (self._needs_marks and (scopes.fields or self._same_time_only)):
            return {}
        among, groups = [_since_rivals_began(scopes.context)], [FIRST]
        if self._same_time_only:
            among.append(f"{_MARK_AS_OF} <= {literal(scopes.deliveries[-1].as_of, staged.AS_OF)}")
            groups.append(_MARK_AS_OF)
        rows = subquery(self._marks.rows(among, in_lookup=True), MARK)
        position = columns(MARK, DELIVERY_ORDER)
        found = select({DELIVERY: FIRST} | position, rows + scopes.join(scopes.key.carried(MARK)))
        return {"rivals": listing(found + sql.only_newest(groups, position.values()))}

    def check(
        self,
        incoming: Incoming,
        delivery: StagedDelivery,
        earlier: StagedDelivery | None,
        answers: Mapping[str, Any],
    ) -> Asking[None]:
        """Raises `Held` for a clash. `earlier` is the scope's previous delivery in this batch.

        If names leave it open whether the delivery is a new version or another part, a look-up compares rows.
        """
        settings, scopes, rivals = (
            incoming.settings,
            self._scopes,
            self._rivals_of(delivery, earlier, answers),
        )
        hold_if_clashing(settings, delivery, rivals)
        for rival in rivals:
            is_version = True
            if names_differ_in_words(settings, delivery, rival):
                is_version = yield from shares_rows(incoming, scopes, delivery, earlier)
            elif names_differ_in_numbers(settings, delivery, rival) and not self._numbers_count_deliveries:
                # One look-up answers for the batch, or a backlog would take a job for each file.
                is_version = yield from shares_ids(incoming, scopes, delivery, earlier)
                self._numbers_count_deliveries = is_version
            if not is_version:
                raise likely_part(settings, rival)

    def _rivals_of(
        self, delivery: StagedDelivery, earlier: StagedDelivery | None, answers: Mapping[str, Any]
    ) -> list[Position]:
        if "rivals" in answers:
            first = self._scopes.series_of(delivery)[0].number
            marked = [_position(row) for row in answers["rivals"] or () if row[DELIVERY] == first]
        else:
            marked = [self._marks.newest] if self._marks.newest and not self._scopes.fields else []
        if self._same_time_only:
            marked = [it for it in marked if it.as_of == delivery.as_of]
        if earlier is None:
            return marked
        return [earlier.position, *(marked if self._same_time_only else ())]


def check_clashes_by_key(incoming: Incoming, marks: Marks) -> Asking[None]:
    """Ends the batch at the first delivery that clashes, in a mode that has a mark for each key."""
    context, key = incoming.context, incoming.key
    if not _may_clash(context, marks):
        return
    delivery, own = column(INPUT, DELIVERY), columns(INPUT, DELIVERY_ORDER)
    keys = sql.distinct(select(key.carried(INPUT) | {DELIVERY: delivery} | own, INCOMING_ROWS))
    in_order = key.window([delivery])
    before = {name: f"LAG({value}) OVER ({in_order})" for name, value in own.items()}
    rows = select(key.carried(INPUT) | {DELIVERY: delivery} | before, subquery(keys))
    source, rival = subquery(rows), own
    if marks.newest:
        marked = columns(MARK, DELIVERY_ORDER)
        recent = marks.rows([_since_rivals_began(context)], in_lookup=True)
        newest = select_all(subquery(recent, MARK), alias=MARK)
        newest += sql.only_newest(key.carried(MARK).values(), marked.values())
        source += f"\nLEFT JOIN {subquery(newest, MARK)} ON {sql.all_of(key.joins(MARK, INPUT))}"
        mark_is_newer = is_above(list(marked.values()), list(own.values()))
        rival = {name: f"IF({mark_is_newer}, {marked[name]}, {own[name]})" for name in DELIVERY_ORDER}
    pairs = subquery(sql.distinct(select({DELIVERY: delivery} | rival, source)))
    named = select(
        columns(INPUT, (DELIVERY, *DELIVERY_ORDER)), pairs, [f"{own[staged.NAME.name]} IS NOT NULL"]
    )
    answers = yield from ask(incoming.steps, {"rivals": listing(named)})
    rivals = defaultdict(list)
    for row in answers["rivals"] or ():
        rivals[row[DELIVERY]].append(_position(row))
    for it in context.deliveries:
        try:
            _judge_by_names(context.settings, it, sorted(rivals[it.number], reverse=True))
        except Held as error:
            raise BatchEnds(it.number, error) from None


def check_clash_with_last(context: BatchContext) -> None:
    """Holds a delivery that clashes with the last one, in a mode that has no marks and no batches."""
    [delivery] = context.deliveries
    if last := _last_delivery(context):
        _judge_by_names(context.settings, delivery, [last])


def _judge_by_names(settings: TableSettings, delivery: StagedDelivery, rivals: Sequence[Position]) -> None:
    """Raises `Held` for a clash that names and dates suggest. Unlike `ScopeRivals`, it compares no rows."""
    hold_if_clashing(settings, delivery, rivals)
    for rival in rivals:
        if names_differ_in_words(settings, delivery, rival):
            raise likely_part(settings, rival)


def clash_memory(context: BatchContext) -> dict[str, str]:
    """Returns what the next batch must know of the deliveries so far, those of `context` included."""
    settings = context.settings
    if not (part_guard_is_on(settings) or order_guard_is_on(settings)):
        return {}
    if settings.traits.order_matters(settings):
        return {_LAST_DELIVERIES: json.dumps(_last_deliveries_after(context))}
    latest = _remembered_latest(context)
    for delivery in context.deliveries:
        latest = _latest_of(latest, stated_date(settings, delivery))
    memory = {_LATEST_DATE: " ".join(it.isoformat() if it else "-" for it in latest)} if latest else {}
    if (settings.scope or settings.identity) and context.deliveries:
        words = {_words_digest(settings, it.name) for it in context.deliveries}
        words.update(filter(None, [context.memory.get(_WORDS)]))
        memory[_WORDS] = words.pop() if len(words) == 1 else "several"
    return memory


def _last_deliveries_after(context: BatchContext) -> dict[str, list[str]]:
    """Returns the last delivery of each sender. An older one that was forced in does not become the last.

    The rows of the newer one may still be in the table then, unless each delivery is the whole of it.
    """
    settings, remembered, series = context.settings, _last_deliveries(context), _sender_and_scope(context)
    last = _last_delivery(context)
    for delivery in context.deliveries:
        own, other = stated_date(settings, delivery), last and stated_date(settings, last)
        if settings.deletes_absent_rows or not (delivery.force and own and other and own.is_before(other)):
            remembered.pop(series, None)
            remembered[series] = [delivery.name, delivery.as_of.isoformat()]
    return dict(list(remembered.items())[-_MOST_REMEMBERED:])


def _last_delivery(context: BatchContext) -> Position | None:
    if (last := _last_deliveries(context).get(_sender_and_scope(context))) is None:
        return None
    return Position(as_of := datetime.fromisoformat(last[1]), as_of, last[0])


def _last_deliveries(context: BatchContext) -> dict[str, list[str]]:
    found: dict[str, list[str]] = json.loads(context.memory.get(_LAST_DELIVERIES, "{}"))
    return found


def _sender_and_scope(context: BatchContext) -> str:
    """Returns a digest of the path's values other than dates. Only deliveries with equal digests compete."""
    values = context.deliveries[0].path_values if context.deliveries else {}
    matching = matching_columns(context.settings)
    named = (name for name in values if match_key(name) in matching or not is_date_part(context, name))
    return digest(*(str(values[name]) for name in named), length=8)


def _may_clash(context: BatchContext, marks: Marks) -> bool:
    """False if the names and dates alone show that no delivery can be held."""
    settings, newest = context.settings, marks.newest
    if newest and loses_to_the_future(settings, context.deliveries[0], newest):
        return True
    parts, order = part_guard_is_on(settings), order_guard_is_on(settings)
    if not (parts or order):
        return False
    # A table that an earlier release loaded has no latest date in its memory, but its newest mark has a name.
    latest = _latest_of(_remembered_latest(context), newest and stated_date(settings, newest))
    for delivery in context.deliveries:
        if newest and _name_may_differ(context, delivery, newest):
            return True
        newest = max(newest or delivery.position, delivery.position)
        date = stated_date(settings, delivery)
        if parts and not (date and date.has_day and date.has_full_year) and part_in(delivery.name):
            return True
        if date and latest:
            pairs = [(own, it) for own, it in zip(date.readings, latest, strict=True) if own and it]
            if parts and not any(is_earlier(it, own) for own, it in pairs):
                return True
            if order and (all(is_earlier(*pair) for pair in pairs) or not marks.batch_is_newest()):
                return True
        latest = _latest_of(latest, date)
    return False


def _name_may_differ(context: BatchContext, delivery: StagedDelivery, newest: Position) -> bool:
    """True if the words or numbers in its name may differ from its rival's, which need not be `newest`."""
    settings = context.settings
    if not may_compare_words(settings, delivery, newest):
        return False
    own = _words_digest(settings, delivery.name)
    earlier = {context.memory.get(_WORDS, own), _words_digest(settings, newest.name)}
    return earlier != {own} or may_compare_numbers(settings, delivery, newest)


def _words_digest(settings: TableSettings, name: str) -> str:
    return digest(*sorted(part_clues(settings, name)), length=8)


def _since_rivals_began(context: BatchContext) -> str:
    """Returns a condition that skips the marks too old to be rivals.

    Without `as_of`, marks have the time of upload, which is never far before the date in the name.
    """
    since = context.deliveries[0].as_of
    if not context.settings.as_of:
        dates = filter(None, (stated_date(context.settings, it) for it in context.deliveries))
        since = min([since, *(it.earliest for it in dates if it.earliest.year != NO_YEAR)]) - FAR_AHEAD
    return f"{_MARK_AS_OF} >= {literal(since, staged.AS_OF)}"


def _remembered_latest(context: BatchContext) -> _Latest:
    texts = context.memory.get(_LATEST_DATE, "").split()
    return tuple(None if it == "-" else datetime.fromisoformat(it) for it in texts)


def _latest_of(latest: _Latest, date: NameDate | None) -> _Latest:
    if not (latest and date):
        return date.readings if date else latest
    pairs = zip(latest, date.readings, strict=True)
    return tuple(old and new and (new if is_earlier(old, new) else old) for old, new in pairs)


def _position(row: Mapping[str, Any]) -> Position:
    return Position(*(row[name] for name in DELIVERY_ORDER))
