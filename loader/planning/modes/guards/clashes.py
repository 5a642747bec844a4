"""Compares a delivery with the one whose rows it would replace, and holds it if that looks like a mistake.

    likely_part   Both seem to be parts of one export, so the second would wipe out the first. They have
                  the same date, names such as part-0 and part-1, or few rows in common under names
                  such as eu.csv and us.csv, or orders_1.csv and orders_2.csv.
    out_of_order  The dates in their names say that the one which would lose is the newer.
    far_ahead     The delivery would lose to one whose date has not come yet.

The earlier delivery is called the rival, and `rivals.py` finds it.
"""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta

from loader.config.settings.sections import Clause
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.faults import FORCE, MIGRATE, SKIP, Remedy
from loader.model.patterns.name_clues import numbers_in, part_in, units_in, words_in
from loader.model.patterns.name_dates import NO_YEAR, NameDate, date_in
from loader.model.patterns.object_names import Pattern, parse_pattern
from loader.model.sql.references import names, target_columns
from loader.planning.modes.contract import FAR_AHEAD, Position, StagedDelivery

_NEXT_WORKING_DAY = timedelta(days=4)
_SENT_TOGETHER = timedelta(hours=12)
_FEWEST_TELLING_ROWS = 5
_SAME_SEASON = timedelta(days=60)
"""Dates with no year are only compared if their uploads are closer than this."""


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
        return NameDate.at(delivery.as_of)
    if "as_of" in settings.model_fields_set:
        return None
    return date_in(*_name_and_patterns(settings, delivery.name))


def _name_and_patterns(settings: TableSettings, name: str) -> tuple[str, list[Pattern]]:
    """Returns a delivery's name and the patterns that may match it. A marker goes by its folder's name."""
    patterns = [parse_pattern(files.path) for files in settings.files]
    if not settings.wait_for:
        return name, patterns
    return name.removesuffix(settings.wait_for), [folder for it in patterns for folder in it.marker_folders]


def hold_if_clashing(settings: TableSettings, delivery: StagedDelivery, rivals: Iterable[Position]) -> None:
    """Raises `Held` if names and dates show a clash with any of these rivals."""
    for rival in rivals:
        if delivery.force or rival.name == delivery.name:
            continue
        if part_guard_is_on(settings) and _are_parts(settings, delivery.position, rival):
            raise likely_part(settings, rival)
        if loses_to_the_future(settings, delivery, rival):
            raise _future_rival_hold(rival)
        if order_guard_is_on(settings):
            _hold_if_out_of_order(settings, delivery, rival)


def may_compare_words(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    """True if different words in the two names would suggest parts of one export, like eu.csv and us.csv."""
    if delivery.force or not (delivery.rows and part_guard_is_on(settings)):
        return False
    if settings.wait_for and not _is_marker(settings, rival):
        return False
    # The parts of one export are often stamped some seconds apart, so only another day sets this rule aside.
    own, other = _date_with_year(settings, delivery), _date_with_year(settings, rival)
    return not (own and other) or own.is_same_day(other)


def names_differ_in_words(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    may_compare = may_compare_words(settings, delivery, rival)
    return may_compare and part_clues(settings, delivery.name) != part_clues(settings, rival.name)


def may_compare_numbers(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    """True if another number in the rival's name would suggest another part, as in orders_1 and orders_2.

    Such names more often count deliveries, so they must have come together, and with enough rows to judge by.
    A mode with a key needs no such rule, as the delete brake holds a snapshot with other keys.
    """
    return (
        settings.traits.replaces_all_rows
        and delivery.rows >= _FEWEST_TELLING_ROWS
        and abs(delivery.created - rival.created) < _SENT_TOGETHER
        and bool(part_clues(settings, delivery.name, numbers_in))
        and may_compare_words(settings, delivery, rival)
    )


def names_differ_in_numbers(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    may_compare = may_compare_numbers(settings, delivery, rival)
    return may_compare and part_clues(settings, delivery.name, numbers_in) != part_clues(
        settings, rival.name, numbers_in
    )


def _date_with_year(settings: TableSettings, delivery: StagedDelivery | Position) -> NameDate | None:
    date = stated_date(settings, delivery)
    return date if date and date.has_full_year else None


def loses_to_the_future(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> bool:
    """True if the rival's date is still some weeks ahead, as after a slip in the month.

    A rival that is further ahead than `FAR_AHEAD` was forced in by a person, and is taken to be right.
    """
    if not settings.as_of or "far_ahead" in settings.allow or not delivery_order_decides(settings):
        return False
    if settings.traits.keeps_history or settings.traits.order_matters(settings):
        return False  # In these modes a delivery with an older date still has its effect.
    now = delivery.recorded or delivery.created
    return delivery.as_of <= now + _NEXT_WORKING_DAY < rival.as_of <= now + FAR_AHEAD


def part_clues(settings: TableSettings, name: str, find: Callable[[str], set[str]] | None = None) -> set[str]:
    """Returns the pieces of a file's name that may say which part of an export it is, such as "eu".

    `find` picks the pieces. By default it takes all words of a snapshot's name. Other files often have names
    such as fixes.csv, so only a unit's number counts there. The values of path columns are left out, as
    `path_owners.py` guards those.
    """
    find = find or (words_in if settings.deletes_absent_rows else units_in)
    name, patterns = _name_and_patterns(settings, name)
    captured = next(filter(None, (it.match(name) for it in patterns)), {})
    stored = set(map(match_key, settings.path_columns))
    values = "/".join(text for key, text in captured.items() if match_key(key) in stored)
    return find(name).difference(words_in(f"{values}/"), re.findall(r"0*(\d+)", values))


def _is_marker(settings: TableSettings, rival: Position) -> bool:
    """False if the rival is a single file from before the table had `wait_for`. A folder may replace it."""
    return rival.name.rpartition("/")[2] == settings.wait_for


def part_guard_is_on(settings: TableSettings) -> bool:
    """True if the hold `likely_part` can apply, as each delivery replaces whole sets of rows."""
    takes_wholes = settings.deletes_absent_rows or settings.identity or settings.watermark
    return bool(takes_wholes) and "likely_part" not in settings.allow


def order_guard_is_on(settings: TableSettings) -> bool:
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
    return bool(is_numbered or (date and date.has_day and date.has_full_year))


def likely_part(settings: TableSettings, rival: Position) -> Held:
    whole = "all rows of its identities"
    if settings.deletes_absent_rows:
        whole = "the whole of its scope" if settings.scope else "the whole table"
    parts = (
        "If they are parts of one delivery, put one `wait_for` marker above both"
        if settings.wait_for
        else "If they are parts of one delivery, skip this file, then set `wait_for: _SUCCESS` and upload an "
        "empty _SUCCESS to their folder"
    )
    by_path = {
        "path_columns": "the capture in `files` that tells them apart",
    }
    by_path |= {"scope": "the same"} if settings.deletes_absent_rows else {"identity": "one that has it too"}
    return Held(
        "likely_part",
        f"it seems to belong with {rival.name}, but each is taken for {whole}, so the rows of one would be "
        "lost",
        parts,
        Remedy("If each has rows of its own", asks=by_path, command=MIGRATE),
        Remedy("If the later upload replaces the earlier", command=FORCE),
        Remedy("If that is so of all such uploads", adds={"allow": ["likely_part"]}),
    )


def _future_rival_hold(rival: Position) -> Held:
    return Held(
        "far_ahead",
        f"it would lose to {rival.name}, whose date of {rival.as_of:%Y-%m-%d} has not come yet",
        "If that date is a slip, undo that file, send it again corrected, and retry this one",
        Remedy("If it is right", command=FORCE),
        Remedy("If all such dates are right", adds={"allow": ["far_ahead"]}),
    )


def _hold_if_out_of_order(settings: TableSettings, delivery: StagedDelivery, rival: Position) -> None:
    # Without marks, the delivery that is applied last wins.
    wins = settings.traits.order_matters(settings) or delivery.position > rival
    own, other = stated_date(settings, delivery), stated_date(settings, rival)
    if not (own and other and (own.is_before(other) if wins else other.is_before(own))):
        return
    lacks_year = own.earliest.year == NO_YEAR
    if lacks_year and abs(delivery.created - rival.created) > _SAME_SEASON:
        return
    found = (
        f"it is dated before {rival.name}, but came later, and so would overwrite that one's rows"
        if wins
        else f"it is dated after {rival.name}, but was uploaded earlier, and so would lose to that one"
    )
    if settings.traits.order_matters(settings) or lacks_year:  # No `as_of` could put these in order.
        raise Held(
            "out_of_order",
            found,
            Remedy("If it is out of date", command=SKIP) if wins else "To apply it, upload it again",
            Remedy("To load it all the same", command=FORCE),
            Remedy("To load all such uploads", adds={"allow": ["out_of_order"]}),
        )
    by_date = {"as_of": 'a capture of the date in `files`, such as "{day}"'}
    raise Held(
        "out_of_order",
        found,
        Remedy("If the dates give the order", asks=by_date, command=MIGRATE),
        Remedy("If the order of upload is right", {"as_of": "none"}),
    )
