"""Guesses from an object's name its date, its number as a part of an export, and the words for its content.

The name eu/sales_2025-01-31_part-2.csv has the date 2025-01-31, the part `part-2`, and words such as `eu` and
`sales`. No setting asks for these guesses, so they may hold a delivery, but never decide which row wins.
"""

import re
from calendar import month_abbr
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple
from unicodedata import normalize

from loader.model.patterns.moments import formatted, has_year
from loader.model.patterns.object_names import Pattern
from loader.model.patterns.serial_words import is_serial

_YEAR, _NUMBER = r"(?P<year>19\d\d|2[01]\d\d)", r"\d\d?"
_MONTH_NAME = rf"(?P<month>{'|'.join(month_abbr[1:])})[a-z]{{0,6}}"
_CLOCK = (
    r"(?:[-_T /]?(?P<hour>[01]\d|2[0-3])(?:[-_:./]?(?P<minute>[0-5]\d)(?:[-_:.]?(?P<second>[0-5]\d)\d*)?)?)?"
)
_DAYS = (
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_YEAR}[-_./](?P<month>{_NUMBER})[-_./](?P<day>{_NUMBER})",
    rf"{_YEAR}[-_ /]?{_MONTH_NAME}[-_ /]?(?P<day>{_NUMBER})",
    rf"(?P<day>{_NUMBER})[-_ ]?{_MONTH_NAME}[-_ ]?{_YEAR}",
    rf"{_MONTH_NAME}[-_ ]?(?P<day>{_NUMBER})[-_ ,]+{_YEAR}",
    rf"(?P<day>{_NUMBER})[-_.](?P<month>{_NUMBER})[-_.]{_YEAR}(?P<either>)",
    r"(?P<day>\d\d)(?P<month>\d\d)(?P<year>20[0-3]\d)(?P<either>)",
)
_MONTHS = (
    rf"{_YEAR}[-_./](?P<month>\d\d)",
    r"(?P<year>20[0-3]\d)(?P<month>\d\d)",
    rf"(?<![a-z]){_MONTH_NAME}[-_ ]?{_YEAR}",
)
# The look-ahead lets matches overlap, so that the second date of a range is not taken for a time of day.
_FORMS = [rf"(?<!\d)(?={form}(?!\d))" for form in (*(day + _CLOCK for day in _DAYS), *_MONTHS)]
_SECONDS_SINCE_1970 = r"(?<!\d)(1[5-9]\d{8})(?:\d{3})?(?!\d)"
_RANDOM_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<!\d)(?=\d*+[a-f])[0-9a-f]{24,}"
_FOLDER_LABEL = r"(?<![^/])\w{1,32}="
_PART = (
    r"(?<![a-z])(?:part|pt|chunk|shard|segment|split|slice|page)[-_ .]?(?:[mr]-)?(?:\d+|one|two|three)"
    r"|(?<!\d)\d+(?=[-_ ]?of[-_ ]?\d)"
    r"|(?<!\d)0{7}\d{5}(?!\d)"  # BigQuery's exports.
    r"|(?<![^/])\d{4}_part_\d+"  # Redshift's.
    r"|(?<![^/])0\d{5}_\d+(?!\d)"  # Hive's.
    r"|_\d{1,2}_\d{1,3}_\d(?=\.)"  # Snowflake's.
)
_ENDINGS = r"\.\w+(?:\.(?:gz|bz2|xz|zst|zip|gpg|pgp))*$"


class NameDate(NamedTuple):
    """A date in a name, read both ways. The two readings differ only for one such as 01-02-2025."""

    day_first: datetime
    month_first: datetime
    has_day: bool = True

    def is_before(self, other: "NameDate") -> bool:
        """Says whether this date is earlier, both with the day first and with the month first."""
        return self.day_first < other.day_first and self.month_first < other.month_first


def date_in(name: str, patterns: Iterable[Pattern] = ()) -> NameDate | None:
    """Returns the date that the captures with a format give, or else the last one in the name.

    Text that the pattern starts with is the same in all names, and so does not count.
    """
    for pattern in patterns:
        if (captured := pattern.match(name)) is None:
            continue
        formats = {key: it.format for key, it in pattern.captures.items() if it.format}
        whole = " ".join(formats.values())
        if has_year(whole) and re.search("%[djs]", whole):
            with suppress(ValueError):
                moment = formatted(" ".join(captured[key] for key in formats), whole)
                return NameDate(moment, moment)
        name = name.removeprefix(pattern.prefix.rstrip("0123456789-"))
        break
    text = re.sub(_FOLDER_LABEL, "", re.sub(_RANDOM_ID, "~", name))
    if found := re.search(_SECONDS_SINCE_1970, text):
        moment = datetime.fromtimestamp(int(found[1]), UTC)
        return NameDate(moment, moment)
    for form in _FORMS:
        for found in reversed(list(re.finditer(form, text, re.IGNORECASE | re.ASCII))):
            if date := _date_of(found.groupdict()):
                return date
    return None


def _date_of(parts: dict[str, str | None]) -> NameDate | None:
    named = parts["month"] or ""
    month = int(named) if named.isdigit() else list(month_abbr).index(named.title())
    year, day = int(parts["year"] or 0), int(parts.get("day") or 1)
    hour, minute, second = (int(parts.get(unit) or 0) for unit in ("hour", "minute", "second"))
    readings = []
    for order in [(month, day), (day, month)] if "either" in parts else [(month, day)]:
        with suppress(ValueError):
            readings.append(datetime(year, *order, hour, minute, second, tzinfo=UTC))
    return NameDate(readings[0], readings[-1], "day" in parts) if readings else None


def part_in(name: str) -> tuple[str, str] | None:
    """Splits a name such as export/part-00001.csv into the text before its part number, and that number."""
    found = re.compile(_PART, re.IGNORECASE | re.ASCII).search(name, name.rfind("/") + 1)
    return (name[: found.start()], found[0]) if found else None


def words_in(name: str) -> set[str]:
    """Returns the words of a path that say what the file holds.

    Its extension is left out, and so is all that only tells one delivery from the next: numbers, dates, ids,
    words such as `final`, and a file's name of one letter, as in a.csv and b.csv.
    """
    text = re.sub(_RANDOM_ID, "~", re.sub(_ENDINGS, "", normalize("NFC", name).lower()))
    text = re.sub(r"(?<![^/])[a-z]\d*$", "", text)
    runs = re.findall(r"[^\W_]+", text)
    ids = {it for it in runs if re.search(r"\d\D+\d|^(?=.*\d)[0-9a-f]{6,}$", re.sub(r"\dt\d", "", it))}
    return {word for it in runs if it not in ids for word in re.findall(r"\D+", it) if not is_serial(word)}
