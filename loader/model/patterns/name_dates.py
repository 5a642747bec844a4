"""Guesses the date in an object's name, such as 2025-01-31 in eu/sales_2025-01-31.csv.

No setting asks for this guess, so it may hold a delivery, but never decides which row wins.
"""

import re
from calendar import month_abbr
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from loader.model.patterns.moments import formatted, has_year
from loader.model.patterns.name_clues import RANDOM_ID
from loader.model.patterns.object_names import Pattern
from loader.model.patterns.word_lists import is_month

NO_YEAR = 1904
"""Stands in for the year of a date that has none. It is a leap year, so that 29 February is a date."""
_NEW_YEAR_FROM = timedelta(days=300)
"""Two dates with no year that are further apart than this are taken to lie on either side of New Year."""

_YEAR, _NUMBER = r"(?P<year>19\d\d|2[01]\d\d)", r"\d\d?"
_MONTH_NAME = rf"(?P<month>(?:{'|'.join(month_abbr[1:])})[a-z]{{0,6}})"
_CLOCK = (
    r"(?:[-_T /]?(?P<hour>[01]\d|2[0-3])(?:[-_:./]?(?P<minute>[0-5]\d)(?:[-_:.]?(?P<second>[0-5]\d)\d*)?)?)?"
)
# The groups `one`, `two` and `three` are numbers that can be read in several orders.
_DAYS = (
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_YEAR}[-_./](?P<month>{_NUMBER})[-_./](?P<day>{_NUMBER})",
    rf"{_YEAR}[-_ /]?{_MONTH_NAME}[-_ /]?(?P<day>{_NUMBER})",
    rf"(?P<day>{_NUMBER})[-_ ]?{_MONTH_NAME}[-_ ]?{_YEAR}",
    rf"{_MONTH_NAME}[-_ ]?(?P<day>{_NUMBER})[-_ ,]+{_YEAR}",
    rf"(?P<one>{_NUMBER})[-_.](?P<two>{_NUMBER})[-_.]{_YEAR}",
    r"(?P<one>\d\d)(?P<two>\d\d)(?P<year>20[0-3]\d)",
)
_MONTHS = (
    rf"{_YEAR}[-_./](?P<month>\d\d)",
    r"(?P<year>20[0-3]\d)(?P<month>\d\d)",
    rf"(?<![a-z]){_MONTH_NAME}[-_ ]?{_YEAR}",
)
_WITHOUT_FULL_YEAR = (
    rf"(?<!\d[-_.])(?P<one>\d\d)[-_.](?P<two>\d\d)[-_.](?P<three>\d\d){_CLOCK}",
    rf"(?<!\d[-_.])(?P<one>\d\d)[-_.](?P<two>\d\d){_CLOCK}",
    rf"(?P<day>{_NUMBER})[-_ ]?{_MONTH_NAME}(?![a-z])",
    rf"(?<![a-z]){_MONTH_NAME}(?![a-z])(?:[-_ ]?(?P<day>{_NUMBER}))?",
)
_FORMS = (*(day + _CLOCK for day in _DAYS), *_MONTHS, *_WITHOUT_FULL_YEAR)
_SECONDS_SINCE_1970 = r"(?<!\d)(1[5-9]\d{8})(?:\d{3})?(?!\d)"
_FOLDER_LABEL = r"(?<![^/])\w{1,32}="


class NameDate(NamedTuple):
    """A date in a name, in each way that it can be read."""

    readings: tuple[datetime | None, ...]
    """The date if its numbers have the day first, the month first or the year first, or None if they cannot.

    A date that reads only one way, such as 2025-01-31, has that reading three times.
    """
    has_day: bool = True
    has_full_year: bool = True
    """False for 03-01 and 01.03.25, which may be no dates at all."""

    @classmethod
    def at(cls, moment: datetime) -> "NameDate":
        return cls((moment,) * 3, has_full_year=moment.year != NO_YEAR)

    @property
    def earliest(self) -> datetime:
        return min(filter(None, self.readings))

    def is_before(self, other: "NameDate") -> bool:
        """True if this date is the earlier, in whichever order of numbers the sender writes both."""
        if (self.earliest.year == NO_YEAR) != (other.earliest.year == NO_YEAR):
            return False
        return all(is_earlier(*pair) for pair in self._read_alike(other))

    def is_same_day(self, other: "NameDate") -> bool:
        return any(ours.date() == theirs.date() for ours, theirs in self._read_alike(other))

    def _read_alike(self, other: "NameDate") -> list[tuple[datetime, datetime]]:
        """Pairs the readings that have the same order of numbers or, if there are none, all readings."""
        pairs = zip(self.readings, other.readings, strict=True)
        alike = [(ours, theirs) for ours, theirs in pairs if ours and theirs]
        return alike or list(product(filter(None, self.readings), filter(None, other.readings)))


def is_earlier(one: datetime, other: datetime) -> bool:
    """Compares two readings. With no year, 30 December is earlier than 2 January."""
    spans_new_year = one.year == other.year == NO_YEAR and abs(one - other) > _NEW_YEAR_FROM
    return other < one if spans_new_year else one < other


def date_in(name: str, patterns: Iterable[Pattern] = ()) -> NameDate | None:
    """Returns the date that the captures with a format give, or else the last one in the name.

    Text that the pattern starts with is the same in all names, and so does not count.
    """
    for pattern in patterns:
        if (captured := pattern.match(name)) is None:
            continue
        parts = [(captured[key], it.format) for key, it in pattern.captures.items() if it.format]
        parts += [] if any(has_year(form) for _, form in parts) else [(str(NO_YEAR), "%Y")]
        text, whole = map(" ".join, zip(*parts, strict=True))
        if re.search("%[js]", whole) or ("%d" in whole and re.search("%[mbB]", whole)):
            with suppress(ValueError):
                return NameDate.at(formatted(text, whole))
        name = name.removeprefix(pattern.prefix.rstrip("0123456789-"))
        break
    return _guessed_date(name)


@lru_cache(maxsize=4096)
def _guessed_date(name: str) -> NameDate | None:
    text = re.sub(_FOLDER_LABEL, "", re.sub(RANDOM_ID, "~", name))
    written = next(_written_dates(text), None)
    if found := re.search(_SECONDS_SINCE_1970, text):
        stamp = datetime.fromtimestamp(int(found[1]), UTC)
        # Beside a date that it does not agree with, such a number is more likely an account's.
        if not (written and written.has_full_year) or abs(stamp - written.earliest).days <= 31:
            return NameDate.at(stamp)
    return written


def _written_dates(text: str) -> Iterator[NameDate]:
    """Yields the dates in the text: the surest form first, and the last date of a form first."""
    for form in _FORMS:
        # The look-ahead lets matches overlap, so that the second date of a range is not taken for a time.
        matches = re.finditer(rf"(?<!\d)(?={form}(?!\d))", text, re.IGNORECASE | re.ASCII)
        for found in reversed(list(matches)):
            parts = {name: value for name, value in found.groupdict().items() if value}
            if (date := _date_of(parts)) and any(date.readings):
                yield date


def _date_of(parts: dict[str, str]) -> NameDate | None:
    if (word := parts.get("month", "")).isalpha():
        if not is_month(word.lower()):  # A word such as `market` only starts like one.
            return None
        parts["month"] = str(list(month_abbr).index(word[:3].title()))
    numbers = {name: int(value) for name, value in parts.items()}
    year, one, two, three = (
        numbers.get("year", NO_YEAR),
        *(numbers.get(it, 0) for it in ("one", "two", "three")),
    )

    def reading(year: int, month: int, day: int) -> datetime | None:
        hour, minute, second = (numbers.get(unit, 0) for unit in ("hour", "minute", "second"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        return None

    def in_short_year(year: int, month: int, day: int) -> datetime | None:
        return reading(2000 + year, month, day) if 20 <= year < 40 else None

    if "three" in parts:
        readings = (
            in_short_year(three, two, one),
            in_short_year(three, one, two),
            in_short_year(one, two, three),
        )
    elif "one" in parts:
        readings = reading(year, two, one), reading(year, one, two), None
    else:
        readings = (only := reading(year, numbers["month"], numbers.get("day", 1))), only, only
    return NameDate(readings, has_day="day" in parts or "one" in parts, has_full_year="year" in parts)
