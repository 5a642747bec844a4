"""Parses whole columns of dates and times with Arrow, for the spellings that it reads rightly."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from loader.reading.types.arrow_types import as_text
from loader.reading.types.rule import Rule, Unfit
from loader.reading.types.times import EPOCH_FORMATS, has_unusual_order

# These two match shapes, in which every digit is a 9.
_MOMENT = re.compile(
    r"(9999-99-99|9999/99/99|99?([-/.])99?\2(?:9999))"
    r"(?P<clock>[ T]99?:99(:99(\.9{1,12})?)?((?P<zone>Z| UTC| ?[+-]99(:?99)?)| [AP]M)?)?"
)
_TIME = re.compile(r"99:99:99(\.9{1,6})?")
_PLAIN_FORMAT = re.compile(
    r"(%Y[-/]%m[-/]%d|%d[-/.]%m[-/.]%Y|%m[-/.]%d[-/.]%Y)([ T]%H:%M(:%S(\.%f)?)?(%z|Z)?)?"
)
_DAYS = (-719162, 2932896)  # These are 0001-01-01 and 9999-12-31.
_MICROS = (_DAYS[0] * 86_400_000_000, (_DAYS[1] + 1) * 86_400_000_000 - 1)


def is_plain_format(form: str) -> bool:
    """True if the usual spellings cover the format, once they are told which of day and month is first."""
    return bool(_PLAIN_FORMAT.fullmatch(form))


def _epoch_unit(rule: Rule) -> int | None:
    is_only = rule.type == "TIMESTAMP" and len(rule.timestamp_formats) == 1
    return EPOCH_FORMATS.get(rule.timestamp_formats[0]) if is_only else None


def is_quick(shape: str, rule: Rule) -> bool:
    """True if `cast` is exact, or else fails, for all values of this shape, in which each digit is a 9."""
    if rule.type == "TIME":
        return bool(_TIME.fullmatch(shape))
    if _epoch_unit(rule):
        return not shape.strip("9") and bool(shape)
    found = _MOMENT.fullmatch(shape)
    if not found or has_unusual_order(rule):
        return False
    if not shape.startswith("9999") and (
        rule.day_first is None or not all(map(is_plain_format, rule.date_formats + rule.timestamp_formats))
    ):
        return False
    if rule.type == "DATE":
        return not found["clock"]
    return rule.type == "TIMESTAMP" or not found["zone"]


@lru_cache(maxsize=1024)
def _steps_to_iso(shapes: tuple[str, ...], day_first: bool | None) -> list[tuple[str, str]]:
    """Returns the patterns, with their replacements, that make values of these shapes ISO 8601."""
    steps = [
        (r"^(\d\D)", r"0\1"),
        (r"^(\d\d?\D)(\d\D)", r"\10\2"),
        (r"([ T])(\d:)", r"\10\2"),
        (r"^(\d{4})/(\d\d)/", r"\1-\2-"),
        (r"^(\d\d?)\D(\d\d?)\D(\d{4})", r"\3-\2-\1" if day_first else r"\3-\1-\2"),
        (r"(\.\d{6})\d+", r"\1"),
        (" UTC$", "Z"),
        (" ([+-])", r"\1"),
    ]
    return [step for step in steps if any(re.search(step[0], shape) for shape in shapes)]


def cast(array: pa.Array, shapes: tuple[str, ...], rule: Rule) -> pa.Array:
    """Converts a column whose `shapes` all passed `is_quick`. Raises if any value does not fit."""
    if rule.type == "TIME":
        # A TIME is staged as text, so this cast only checks the values.
        pc.binary_join_element_wise("2000-01-01", array, " ").cast(pa.timestamp("us"))
        return array
    if unit := _epoch_unit(rule):
        micros = pc.multiply_checked(array.cast(pa.int64()), unit)
        return in_range(micros.view(pa.timestamp("us", "UTC")))
    for pattern, replacement in _steps_to_iso(shapes, rule.day_first):
        array = pc.replace_substring_regex(array, pattern, replacement)
    if rule.type == "DATE":
        return in_range(array.cast(pa.date32()))
    zoned = any(found and found["zone"] for found in map(_MOMENT.fullmatch, shapes))
    has_halves, has_seconds = any(it.endswith("M") for it in shapes), all(":99:99" in it for it in shapes)
    kind = pa.timestamp("us", "UTC" if zoned else None)
    moments = in_range(_from_twelve_hours(array, kind) if has_halves else array.cast(kind))
    if rule.type == "DATETIME":
        return array if has_seconds and not has_halves else as_text(moments)
    return moments if zoned else in_zone(moments, rule.timezone)


def _from_twelve_hours(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Converts times of which some end in AM or PM."""
    moments = pc.ascii_rtrim(array, " APM").cast(kind)
    has_half, hours = pc.ends_with(array, "M"), pc.hour(moments)
    if pc.and_(has_half, pc.or_(pc.less(hours, 1), pc.greater(hours, 12))).true_count:
        raise Unfit("has an hour that a twelve-hour clock lacks")
    later, earlier = pc.ends_with(array, "PM"), pc.and_(has_half, pc.equal(hours, 12))
    halves = pc.subtract(later.cast(pa.int64()), earlier.cast(pa.int64()))
    return pc.add(moments, pc.multiply(halves, 12 * 3600).cast(pa.duration("s")))


def in_zone(moments: pa.Array, zone: str | None) -> pa.Array:
    """Returns the instants at which the clocks of the zone show these times."""
    if zone and zone != "UTC":
        # Arrow's zone tables stop changing the clocks after 2037.
        years = pc.min_max(pc.year(moments)).as_py()
        if years["min"] is not None and not 1970 <= years["min"] <= years["max"] <= 2037:
            raise Unfit("is beyond Arrow's time zone tables")
        moments = pc.assume_timezone(moments, zone)
    return moments.view(pa.timestamp("us", "UTC"))


def in_range(array: pa.Array) -> pa.Array:
    """Returns the dates or timestamps as they are, if BigQuery can hold them all."""
    is_date = array.type == pa.date32()
    low, high = _DAYS if is_date else _MICROS
    ends = pc.min_max(array.view(pa.int32() if is_date else pa.int64()))
    least, most = ends[0].as_py(), ends[1].as_py()
    if least is not None and (least < low or most > high):
        raise Unfit("is outside the years 1 to 9999")
    return array
