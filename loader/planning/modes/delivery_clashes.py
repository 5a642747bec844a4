"""Compares a delivery with the one whose rows it would replace, and holds it if that looks like a mistake.

    likely_part   Both seem to be parts of one export, so the second would wipe out the first. They have
                  the same date, names such as part-0 and part-1, or names such as eu.csv and us.csv and
                  few rows in common.
    out_of_order  The dates in their names say that the one which would lose is the newer.
    far_ahead     The delivery would lose to one whose date has not come yet.

The earlier delivery is called the rival. The marks name it, but the latest date in the plan's memory mostly
shows that no look-up is needed. A mode without marks keeps its last deliveries in the memory.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from loader.config.settings.sections import Clause
from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.faults import FORCE, MIGRATE, SKIP, Remedy
from loader.model.ids import digest
from loader.model.patterns.name_clues import NameDate, date_in, part_in, words_in
from loader.model.patterns.object_names import Pattern, parse_pattern
from loader.model.sql import statements as sql
from loader.model.sql.comparing import is_above
from loader.model.sql.quoting import literal
from loader.model.sql.references import names, target_columns
from loader.model.sql.statements import INPUT, column, columns, select, select_all, subquery
from loader.planning.ledger.layout import MARK
from loader.planning.modes.contract import FAR_AHEAD, BatchContext, BatchEnds, Position, StagedDelivery
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER, INCOMING_ROWS, Incoming
from loader.planning.modes.marks import Marks
from loader.planning.modes.path_owners import is_date_part, matching_columns
from loader.planning.modes.scope import FIRST, Scopes
from loader.planning.modes.survey import Asking, ask, listing

_LATEST_DATE, _LAST_DELIVERIES = "latest_date", "last_deliveries"
_MOST_REMEMBERED = 100
_NEXT_WORKING_DAY = timedelta(days=4)
_MARK_AS_OF = column(MARK, staged.AS_OF.name)


def delivery_order_decides(settings: TableSettings) -> bool:
    """True if the order of deliveries decides which row wins, and no value in the rows does."""
    if settings.traits.only_adds_rows or settings.order_by or settings.is_change_feed:
        return False
    if settings.sql:
        return "UPDATE" in map(str.upper, names(settings.sql))
    return not settings.clauses or any(map(_overwrites, settings.clauses))


def _overwrites(clause: Clause) -> bool:
    """True if the result depends on order. A clause that reads the stored row is taken to suit any order."""
    expressions = (clause.condition or "", *(value for _, value in clause.assignments or ()))
    is_blind = clause.then == "update" and not any(map(target_columns, expressions))
    return is_blind or clause.when == "not_matched_by_source"


def stated_date(settings: TableSettings, delivery: StagedDelivery | Position) -> NameDate | None:
    """Returns the delivery's `as_of`, or else a date in its name, unless the config says `as_of: none`."""
    if settings.as_of:
        return NameDate(delivery.as_of, delivery.as_of)
    if "as_of" in settings.model_fields_set:
        return None
    return date_in(*_name_and_patterns(settings, delivery.name))


def _name_and_patterns(settings: TableSettings, name: str) -> tuple[str, list[Pattern]]:
    """Returns a delivery's name and the patterns that may match it. A marker goes by its folder's name."""
    patterns = [parse_pattern(files.path) for files in settings.files]
    if not settings.wait_for:
        return name, patterns
    return name.removesuffix(settings.wait_for), [folder for it in patterns for folder in it.marker_folders]


def hold_if_clashing(
    settings: TableSettings,
    delivery: StagedDelivery,
    rivals: Iterable[Position],
    *,
    shares_rows: bool = False,
) -> None:
    """Raises `Held` if the delivery clashes with one of these earlier ones, which have the same rows or keys.

    `shares_rows` says that its rows show it to be a new version of theirs, so other words in its name are
    fine.
    """
    for rival in rivals:
        if delivery.force or rival.name == delivery.name:
            continue
        if _guards_parts(settings) and _are_parts(settings, delivery.position, rival):
            raise _likely_part(settings, rival)
        if names_differ_in_words(settings, delivery, rival) and not shares_rows:
            raise _likely_part(settings, rival)
        if _loses_to_the_future(settings, delivery, rival):
            raise _outranked(rival)
        if _guards_order(settings):
            # Without marks, the delivery that is applied last wins.
            wins = settings.traits.order_matters(settings) or delivery.position > rival
            own, other = stated_date(settings, delivery), stated_date(settings, rival)
            if own and other and (own.is_before(other) if wins else other.is_before(own)):
                raise _out_of_order(settings, rival, wins=wins)


def names_differ_in_words(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    """True if a snapshot would replace one whose name has other words, as us.csv would replace eu.csv."""
    if delivery.force or not (delivery.rows and settings.deletes_absent_rows and _guards_parts(settings)):
        return False
    if settings.wait_for and not _is_marker(settings, rival):
        return False
    # The parts of one export are often stamped some seconds apart, so only another day sets this rule aside.
    own, other = stated_date(settings, delivery), stated_date(settings, rival)
    if own and other and own.day_first.date() != other.day_first.date():
        return False
    return _telling_words(settings, delivery.name) != _telling_words(settings, rival.name)


def _loses_to_the_future(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    """True if the rival's date is still some weeks ahead, as after a slip in the month.

    A rival that is further ahead than `FAR_AHEAD` was forced in by a person, and is taken to be right.
    """
    if not settings.as_of or "far_ahead" in settings.allow or not delivery_order_decides(settings):
        return False
    if settings.traits.keeps_history or settings.traits.order_matters(settings):
        return False  # In these modes a delivery with an older date still has its effect.
    now = delivery.recorded or delivery.created
    return delivery.as_of <= now + _NEXT_WORKING_DAY < rival.as_of <= now + FAR_AHEAD


def _telling_words(settings: TableSettings, name: str) -> set[str]:
    """Returns the words in a name, without the values of path columns, which have guards of their own."""
    name, patterns = _name_and_patterns(settings, name)
    captured = next(filter(None, (it.match(name) for it in patterns)), {})
    stored = set(map(match_key, settings.path_columns))
    explained = (words_in(f"{text}/") for key, text in captured.items() if match_key(key) in stored)
    return words_in(name).difference(*explained)


def _is_marker(settings: TableSettings, rival: Position) -> bool:
    """False if the rival is a single file from before the table had `wait_for`. A folder may replace it."""
    return rival.name.rpartition("/")[2] == settings.wait_for


def _guards_parts(settings: TableSettings) -> bool:
    """True if the hold `likely_part` can apply, as each delivery replaces whole sets of rows."""
    takes_wholes = settings.deletes_absent_rows or settings.identity or settings.watermark
    return bool(takes_wholes) and "likely_part" not in settings.allow


def _guards_order(settings: TableSettings) -> bool:
    """True if `out_of_order` can apply. With both `as_of` and marks, an older delivery loses by itself."""
    older_may_win = not settings.as_of or settings.traits.order_matters(settings)
    return older_may_win and delivery_order_decides(settings) and "out_of_order" not in settings.allow


def _are_parts(settings: TableSettings, one: Position, other: Position) -> bool:
    """True if two deliveries have the same date, or have names that differ only in a part's number."""
    if settings.wait_for:
        return bool(settings.as_of) and _is_marker(settings, other) and one.as_of == other.as_of
    date, other_date = stated_date(settings, one), stated_date(settings, other)
    if date != other_date:
        return False
    part, other_part = part_in(one.name), part_in(other.name)
    is_numbered = part and other_part and part[0] == other_part[0] and part[1] != other_part[1]
    return bool(is_numbered or (date and date.has_day))


def _likely_part(settings: TableSettings, rival: Position) -> Held:
    whole = "all rows of its identities"
    if settings.deletes_absent_rows:
        whole = "the whole of its scope" if settings.scope else "the whole table"
    parts = (
        "If they are parts of one delivery, put one `wait_for` marker above both"
        if settings.wait_for
        else "If they are parts of one delivery, skip this file, then set `wait_for: _SUCCESS` and upload an "
        "empty _SUCCESS to their folder"
    )
    by_path = {"path_columns": "the capture in `files` that tells them apart", "scope": "the same"}
    apart = Remedy("If each has rows of its own", asks=by_path, command=MIGRATE)
    return Held(
        "likely_part",
        f"it seems to belong with {rival.name}, but each is taken for {whole}, so the rows of one would be "
        "lost",
        parts,
        apart if settings.deletes_absent_rows else "",
        Remedy("If the later upload replaces the earlier", command=FORCE),
        Remedy("If that is so of all such uploads", adds={"allow": ["likely_part"]}),
    )


def _outranked(rival: Position) -> Held:
    return Held(
        "far_ahead",
        f"it would lose to {rival.name}, whose date of {rival.as_of:%Y-%m-%d} has not come yet",
        "If that date is a slip, undo that file, send it again corrected, and retry this one",
        Remedy("If it is right", command=FORCE),
        Remedy("If all such dates are right", adds={"allow": ["far_ahead"]}),
    )


def _out_of_order(settings: TableSettings, rival: Position, *, wins: bool) -> Held:
    found = (
        f"it is dated before {rival.name}, but came later, and so would overwrite that one's rows"
        if wins
        else f"it is dated after {rival.name}, but was uploaded earlier, and so would lose to that one"
    )
    if settings.traits.order_matters(settings):
        return Held(
            "out_of_order",
            found,
            Remedy("If it is out of date", command=SKIP),
            Remedy("To apply it all the same", command=FORCE),
            Remedy("To apply all such uploads", adds={"allow": ["out_of_order"]}),
        )
    by_date = {"as_of": 'a capture of the date in `files`, such as "{day}"'}
    return Held(
        "out_of_order",
        found,
        Remedy("If the dates give the order", asks=by_date, command=MIGRATE),
        Remedy("If the order of upload is right", {"as_of": "none"}),
    )


class ScopeRivals:
    """Finds the deliveries that each snapshot competes with. Add `questions` to a look-up, then call `of`."""

    def __init__(self, scopes: Scopes, marks: Marks) -> None:
        self._scopes, self._marks = scopes, marks
        settings = scopes.context.settings
        # In a history, a snapshot with `as_of` competes with those of its own time, however old they are.
        self._by_time = bool(settings.traits.keeps_history and settings.as_of)
        self._needs_marks = bool(marks.newest) and _may_clash(scopes.context, marks)

    @property
    def questions(self) -> dict[str, str]:
        scopes = self._scopes
        if not (self._needs_marks and (scopes.fields or self._by_time)):
            return {}
        among, groups = [_since_rivals_began(scopes.context)], [FIRST]
        if self._by_time:
            among.append(f"{_MARK_AS_OF} <= {literal(scopes.deliveries[-1].as_of, staged.AS_OF)}")
            groups.append(_MARK_AS_OF)
        rows = subquery(self._marks.rows(among, in_lookup=True), MARK)
        position = columns(MARK, DELIVERY_ORDER)
        found = select({DELIVERY: FIRST} | position, rows + scopes.join(scopes.key.carried(MARK)))
        return {"rivals": listing(found + sql.only_newest(groups, position.values()))}

    def of(
        self, delivery: StagedDelivery, earlier: StagedDelivery | None, answers: Mapping[str, Any]
    ) -> list[Position]:
        """Returns the delivery's rivals. `earlier` is its scope's previous delivery in this batch."""
        if "rivals" in answers:
            first = self._scopes.series_of(delivery)[0].number
            marked = [_position(row) for row in answers["rivals"] or () if row[DELIVERY] == first]
        else:
            marked = [self._marks.newest] if self._marks.newest and not self._scopes.fields else []
        if self._by_time:
            marked = [it for it in marked if it.as_of == delivery.as_of]
        if earlier is None:
            return marked
        return [earlier.position, *(marked if self._by_time else ())]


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
            hold_if_clashing(context.settings, it, sorted(rivals[it.number], reverse=True))
        except Held as error:
            raise BatchEnds(it.number, error) from None


def check_clash_with_last(context: BatchContext) -> None:
    """Holds a delivery that clashes with the last one, in a mode that has no marks and no batches."""
    [delivery] = context.deliveries
    if last := _last_deliveries(context).get(_sender_and_scope(context)):
        name, as_of = last[0], datetime.fromisoformat(last[1])
        hold_if_clashing(context.settings, delivery, [Position(as_of, as_of, name)])


def clash_memory(context: BatchContext) -> dict[str, str]:
    """Returns what the next batch must know of the deliveries so far, those of `context` included."""
    settings = context.settings
    if not (_guards_parts(settings) or _guards_order(settings)):
        return {}
    if not settings.traits.order_matters(settings):
        dates = (_latest_date(context), *(stated_date(settings, it) for it in context.deliveries))
        latest = _latest(dates)
        return {_LATEST_DATE: " ".join(it.isoformat() for it in latest[:2])} if latest else {}
    last, series = _last_deliveries(context), _sender_and_scope(context)
    for delivery in context.deliveries:
        last.pop(series, None)
        last[series] = [delivery.name, delivery.as_of.isoformat()]
    return {_LAST_DELIVERIES: json.dumps(dict(list(last.items())[-_MOST_REMEMBERED:]))}


def _last_deliveries(context: BatchContext) -> dict[str, list[str]]:
    found: dict[str, list[str]] = json.loads(context.memory.get(_LAST_DELIVERIES, "{}"))
    return found


def _sender_and_scope(context: BatchContext) -> str:
    """Returns a digest of the delivery's path values, less its dates. Only equal ones have an order."""
    values = context.deliveries[0].path_values if context.deliveries else {}
    matching = matching_columns(context.settings)
    named = (name for name in values if match_key(name) in matching or not is_date_part(context, name))
    return digest(*(str(values[name]) for name in named), length=8)


def _may_clash(context: BatchContext, marks: Marks) -> bool:
    """False if the names and dates alone show that no delivery can be held."""
    settings = context.settings
    if marks.newest and _loses_to_the_future(settings, context.deliveries[0], marks.newest):
        return True
    parts, order = _guards_parts(settings), _guards_order(settings)
    if not (parts or order):
        return False
    # A table that an earlier release loaded has no latest date in its memory, but its newest mark has a name.
    latest = _latest((_latest_date(context), marks.newest and stated_date(settings, marks.newest)))
    for delivery in context.deliveries:
        if marks.newest and names_differ_in_words(settings, delivery, marks.newest):
            return True
        date = stated_date(settings, delivery)
        if parts and not (date and date.has_day) and part_in(delivery.name):
            return True
        if date and latest:
            is_level = date.day_first <= latest.day_first and date.month_first <= latest.month_first
            if (parts and is_level) or (order and (date.is_before(latest) or not marks.batch_is_newest())):
                return True
        latest = _latest((latest, date))
    return False


def _since_rivals_began(context: BatchContext) -> str:
    """Returns a condition that skips the marks too old to be rivals.

    Without `as_of`, marks have the time of upload, which is never far before the date in the name.
    """
    since = context.deliveries[0].as_of
    if not context.settings.as_of:
        dates = filter(None, (stated_date(context.settings, it) for it in context.deliveries))
        since = min([since, *(min(it.day_first, it.month_first) for it in dates)]) - FAR_AHEAD
    return f"{_MARK_AS_OF} >= {literal(since, staged.AS_OF)}"


def _latest_date(context: BatchContext) -> NameDate | None:
    readings = [datetime.fromisoformat(it) for it in context.memory.get(_LATEST_DATE, "").split()]
    return NameDate(readings[0], readings[1]) if readings else None


def _latest(dates: Iterable[NameDate | None]) -> NameDate | None:
    known: Sequence[NameDate] = list(filter(None, dates))
    if not known:
        return None
    return NameDate(max(it.day_first for it in known), max(it.month_first for it in known))


def _position(row: Mapping[str, Any]) -> Position:
    return Position(*(row[name] for name in DELIVERY_ORDER))
