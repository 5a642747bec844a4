"""Parses the dates and times in object names, settings and options. One without a zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_YEAR_FIRST = re.compile(
    r"""(19\d\d|2[01]\d\d)
    (?:[-_./\ ]? (\d\d|(?<!\d)\d(?!\d))
    (?:[-_./\ ]? (\d\d|(?<!\d)\d(?!\d))
    (?:[-_./\ T]? (\d\d|(?<!\d)\d(?!\d))
    (?:[-_./:]? (\d\d)
    (?:[-_./:]? (\d\d) (?:[-_.,]?(\d{1,9}))? )?)?
    )?)?)?""",
    re.VERBOSE | re.ASCII,
)
# A minus sign is an offset only after a time with colons: elsewhere it separates the parts.
_ZONE = re.compile(r"(?:Z|\ ?UTC|\+\d\d(?::?\d\d)?|(?<=:\d\d)-\d\d:?\d\d|(?<=\d{3})-\d\d:\d\d)$")
_DIRECTIVES = dict.fromkeys("mdHIMSy", r"\d\d") | {
    "Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "s": r"\d{9,10}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]{3,9}",
    "p": "[AaPp][Mm]", "z": r"(?:Z|[-+]\d\d:?\d\d)", "%": "%",
}  # fmt: skip


@lru_cache(maxsize=256)
def year_first(text: str) -> datetime:
    """Parses a date or time that starts with its year, or raises ValueError."""
    zone = _ZONE.search(text)
    found = _YEAR_FIRST.fullmatch(text[: zone.start()] if zone else text)
    if not found:
        raise ValueError("it is not a date or time with the year first")
    year, month, day, *clock = (int(part) if part else None for part in found.groups()[:6])
    hour, minute, second = (part or 0 for part in clock)
    micros = int((found[7] or "").ljust(6, "0")[:6])
    offset = (
        datetime.fromisoformat(f"2000-01-01T00:00{zone[0]}").tzinfo if zone and zone[0][0] in "+-" else UTC
    )
    month, day = (1 if part is None else part for part in (month, day))
    return datetime(year or 0, month, day, hour, minute, second, micros, offset).astimezone(UTC)


@lru_cache(maxsize=256)
def format_shape(time_format: str) -> re.Pattern[str]:
    """Returns a pattern for text in this strptime format, or raises ValueError if it cannot be used."""
    parts = re.split("(%.?)", time_format)
    directives = [part for part in parts[1::2] if part != "%%"]
    if not directives or any(directive[1:] not in _DIRECTIVES for directive in directives):
        raise ValueError(f"a format is made of {' '.join('%' + letter for letter in _DIRECTIVES)}")
    if len(set(directives)) < len(directives) or ("%s" in directives and time_format != "%s"):
        raise ValueError("a format gives each part of the time once")
    shape = ""
    for index, part in enumerate(parts):
        if index % 2 == 0:
            shape += re.escape(part)
            continue
        # Only separators tell where a number without its leading zero ends.
        touches = (index > 1 and not parts[index - 1]) or (index < len(parts) - 2 and not parts[index + 1])
        loose = part[1] in "mdHI" and len(directives) > 1 and not touches
        shape += r"\d\d?" if loose else _DIRECTIVES[part[1]]
    return re.compile(shape, re.ASCII)


def iso_moment(text: str) -> datetime:
    """Parses an ISO 8601 date or time, in UTC unless it has a zone, or raises ValueError."""
    moment = datetime.fromisoformat(text)
    try:
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except OverflowError:
        raise ValueError("in UTC it is outside the years 1 to 9999") from None


def check_clock(time_format: str) -> None:
    """Raises ValueError for a format that strptime accepts, but with which it gives a wrong time."""
    directives = set(re.findall("%(.)", time_format))
    if "M" in directives and directives.isdisjoint("HI"):
        raise ValueError("%M is the minute; the month is %m")
    if "p" in directives and "I" not in directives:
        raise ValueError("%p would be ignored, as only the hour %I goes with AM and PM")
    if "I" in directives and "p" not in directives:
        raise ValueError("%I needs %p for AM and PM; the hour of a 24-hour clock is %H")


def formatted(text: str, time_format: str) -> datetime:
    """Parses a date or time by a strptime format, or raises ValueError."""
    if not format_shape(time_format).fullmatch(text):
        raise ValueError(f"it does not have the form {time_format}")
    if time_format == "%s":
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=int(text))
    try:
        moment = datetime.strptime(text, time_format)  # noqa: DTZ007
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"read as {time_format}, there is no such date or time") from None


def has_year(time_format: str) -> bool:
    return bool(re.search("%[Yys]", time_format))


def in_iso(text: str, time_format: str) -> str:
    """Rewrites a whole date or time in ISO 8601. A part of one, such as an hour, stays as it is."""
    if not (has_year(time_format) and re.search("%[djs]", time_format)):
        return text
    moment = formatted(text, time_format)
    return moment.isoformat() if re.search("%[HIs]", time_format) else moment.date().isoformat()
