"""Defines the types of single settings, such as `Size` and `Timezone`.

The functions each convert text to a value, or raise ValueError. The aliases at the end pair each function
with the words by which a fault says what was expected.
"""

import codecs
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, TypeVar, get_args
from zoneinfo import ZoneInfo

from pydantic import GetPydanticSchema, WrapValidator

from loader.config.settings.faults import suggestion
from loader.config.settings.kinds import JsonSchema, ListOf, OrNone, OrOff, Text, Validate, WrittenAs
from loader.config.settings.nodes import Items, Node
from loader.model.columns.names import match_key, name_problem
from loader.model.columns.types import parse_type
from loader.model.frozen import frozen
from loader.model.patterns.moments import check_clock, iso_moment
from loader.model.patterns.object_names import parse_pattern
from loader.model.patterns.table_names import PROJECT
from loader.model.patterns.templates import check_as_of
from loader.model.values import Field

T = TypeVar("T")

_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_BYTES = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgtp", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EPOCHS = ("epoch_seconds", "epoch_millis", "epoch_micros", "%s")
_CONSTANTS = r"true|false|null|current_(date|time|datetime|timestamp)"
_NUMBER_OR_TEXT: JsonSchema = {"type": ["number", "string"]}
_DURATION: JsonSchema = {"anyOf": [{"type": "string"}, {"const": 0}]}
_A_THOUSAND_YEARS = 1000 * 365 * 86400
_VARIABLE: JsonSchema = {"type": "string", "pattern": r"\$\{"}


@frozen
class BadRowLimit:
    count: int | None = 0
    percent: float | None = None

    def of(self, rows: int) -> float:
        """Returns how many of a delivery's rows may be bad."""
        return (self.count or 0) if self.percent is None else self.percent * rows / 100


def _full_match(pattern: str, text: str, reason: str = "") -> re.Match[str]:
    if found := re.fullmatch(pattern, text.strip(), re.ASCII):
        return found
    raise ValueError(reason)


def matching(expected: str, pattern: str) -> Text:
    return Text(expected, lambda text: _full_match(pattern, text)[0])


def choice(*allowed: str) -> Text:
    def convert(text: str) -> str:
        if (word := text.strip().lower()) in allowed:
            return word
        raise ValueError(suggestion(text, allowed).strip(" ()"))

    return Text(f"one of {', '.join(allowed)}", convert, {"anyOf": [{"enum": list(allowed)}, _VARIABLE]})


def whole_number(least: int, most: int) -> Text:
    def convert(text: str) -> int:
        number = int(_full_match(r"[-+]?\d(?:_?\d){0,20}", text)[0])
        if not least <= number <= most:
            raise ValueError
        return number

    json = {"anyOf": [{"type": "integer", "minimum": least, "maximum": most}, _VARIABLE]}
    return Text(f"a whole number from {least:,} to {most:,}", convert, json)


def duration(least: str, most: str) -> Text:
    def convert(text: str) -> timedelta:
        if not seconds_in(least) <= (seconds := seconds_in(text)) <= seconds_in(most):
            raise ValueError
        return timedelta(seconds=seconds)

    return Text(f"a duration from {least} to {most}", convert, _DURATION)


def _retention(text: str) -> timedelta:
    if text.strip().lower() == "forever":
        return timedelta.max
    # Here even 6m more likely means months than minutes, so it is refused as 6M is.
    return timedelta(seconds=min(seconds_in(text.upper()), _A_THOUSAND_YEARS))


def seconds_in(text: str) -> float:
    if text.strip() == "0":
        return 0
    if re.fullmatch(rf"{_NUMBER} ?M", text.strip()):
        raise ValueError("write months in days, and minutes as min")
    units = "give it a unit (ms, s, m, h or d), as in 90s or 1h30m"
    terms = re.findall(
        rf"({_NUMBER}) ?([a-z]+)", _full_match(rf"({_NUMBER} ?[a-z]+ ?)+", text.lower(), units)[0]
    )
    sizes = [_SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s")) for _, unit in terms]
    if None in sizes:
        raise ValueError(units)
    return sum(float(number) * (size or 0) for (number, _), size in zip(terms, sizes, strict=True))


def _size(text: str) -> int:
    number, unit = _full_match(rf"({_NUMBER}) ?([a-z]*)", text.lower().replace("_", "")).groups()
    size = int(Decimal(number) * _BYTES.get(unit, 0))
    if not 0 < size < 2**63:
        raise ValueError
    return size


def _truth(text: str) -> bool:
    return _TRUTH[_full_match("|".join(_TRUTH), text.lower())[0]]


def _percent(text: str) -> float:
    if (percent := float(_full_match(rf"({_NUMBER}) ?%?", text)[1])) > 100:
        raise ValueError
    return percent


def _bad_rows(text: str) -> BadRowLimit:
    if not text.strip().endswith("%"):
        return BadRowLimit(count=int(_full_match(r"\d(?:_?\d){0,15}", text)[0]))
    return BadRowLimit(count=None, percent=percent) if (percent := _percent(text)) else BadRowLimit()


def _column(text: str) -> str:
    if "," in text:
        raise ValueError("write several columns as [a, b], and a comma in a name as _")
    if problem := name_problem(text):
        raise ValueError(problem)
    return text.strip()


def _own_column(text: str) -> str:
    """Reads the name of a column that the loader fills. `soft_delete: true` is a likely slip."""
    if text.lower() == "true":
        raise ValueError("this setting names the column")
    return _column(text)


def _encoding(text: str) -> str:
    try:
        "".encode(codecs.lookup(text.strip()).name)
    except LookupError:
        raise ValueError from None
    return text.strip()


def _timezone(text: str) -> str:
    try:
        return ZoneInfo(text.strip()).key
    except (KeyError, ValueError, OSError):
        raise ValueError from None


def _delimiter(text: str) -> str:
    if text.lower() in ("tab", r"\t"):
        return "\t"
    if code := re.fullmatch(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4}))", text):
        text = chr(int(code[1] or code[2], 16))
    if not 0 < len(text) <= 8 or "\n" in text or "\r" in text or (len(text) > 1 and text.isalpha()):
        raise ValueError
    return text


def _character(text: str) -> str:
    if len(text) != 1 or text.isalnum() or text in "\r\n":
        raise ValueError
    return text


def _time_format(text: str) -> str:
    if "%" not in text:
        raise ValueError("write %Y for the year, %m for the month and %d for the day")
    try:
        datetime.strptime(datetime(2025, 1, 31, tzinfo=UTC).strftime(text), text)  # noqa: DTZ007
    except re.error:
        raise ValueError("it holds a directive twice") from None
    if not re.search("%[YyGcx]", text):
        raise ValueError("it has no year")
    check_clock(text)
    return text


def _timestamp_format(text: str) -> str:
    return text if text in _EPOCHS else _time_format(text)


def _moment(text: str) -> datetime:
    return iso_moment(_full_match(r"\d{4}-\d\d-\d\d([T ].+)?", text)[0])


def _open_end(text: str) -> str:
    if not re.fullmatch(r"-?\d{1,19}", text.strip()):
        _moment(text)
    return text.strip()


def _pattern(text: str) -> str:
    parse_pattern(text.strip())
    return text.strip()


def _member_pattern(text: str) -> str:
    if text.strip().startswith(("/", "./", "../")):
        raise ValueError("a pattern is relative to the top of the archive, as in export/*.csv")
    if parse_pattern(text.strip()).captures:
        raise ValueError("nothing is captured from a member's name. Use *, and $input._file for the name")
    return text.strip()


def _partition_column(text: str) -> str:
    if "(" in text:
        raise ValueError("name the column alone, or write {column: NAME, unit: month}")
    return _column(text)


def _identity(node: Node, read_columns: Validate) -> Any:
    """Reads `identity`, which is a list of columns, one column, or an SQL expression."""
    if isinstance(node, Items):
        return read_columns(node)
    text = Text("columns or an expression", str.strip).read(node)
    return (text,) if text.isidentifier() and not re.fullmatch(_CONSTANTS, text, re.IGNORECASE) else text


Off = Annotated[T | None, OrOff()]
"""The setting can also be `none`."""
Choice = Annotated[
    T, GetPydanticSchema(lambda words, handler: handler(Annotated[str, choice(*get_args(words))]))
]
"""One of the words of a Literal, in any letter case."""
Unchecked = Annotated[T, GetPydanticSchema(lambda _, handler: handler(Any))]
"""Pydantic builds no validator for the type, which would slow the start for nothing."""

AnyText = Annotated[str, Text("text")]
Spelling = Annotated[
    str, Text("text", str, {"type": ["string", "number", "boolean", "null"]}, may_be_empty=True)
]
Boolean = Annotated[
    bool, Text("true or false", _truth, {"anyOf": [{"type": "boolean"}, {"enum": list(_TRUTH)}, _VARIABLE]})
]
Size = Annotated[int, Text("a size such as 500MB or 2GiB, or a number of bytes", _size, _NUMBER_OR_TEXT)]
Retention = Annotated[timedelta, Text("a duration such as 90d, or forever", _retention, _DURATION)]
Percent = Annotated[float, Text("a percentage from 0 to 100", _percent, _NUMBER_OR_TEXT)]
BadRows = Annotated[
    Unchecked[BadRowLimit],
    Text("a count such as 10, or a percentage such as 0.5%", _bad_rows, _NUMBER_OR_TEXT),
]

COLUMN = Text("a column's name", _column)
ColumnName = Annotated[str, COLUMN]
OwnColumn = Annotated[str, Text("a column's name", _own_column)]
PartitionColumn = Annotated[str, Text("a column's name", _partition_column)]
ColumnNames = Annotated[tuple[ColumnName, ...], ListOf(same=match_key), OrNone(())]
KeyColumns = Annotated[tuple[ColumnName, ...], ListOf(1, same=match_key)]
Headers = Annotated[tuple[AnyText, ...], ListOf(same=match_key), OrNone(())]
ColumnType = Annotated[Unchecked[Field | None], Text("a BigQuery type", parse_type)]
Identity = Annotated[tuple[str, ...] | str | None, WrittenAs(Annotated[KeyColumns, WrapValidator(_identity)])]
Expression = Annotated[str, Text("a GoogleSQL expression", str.strip)]
StatementOrFile = Annotated[str, Text("a DML statement or a .sql file", str.strip)]
OpenEnd = Annotated[str, Text("a date or time such as 9999-12-31, or a whole number", _open_end)]
Moment = Annotated[datetime, Text("a date or time such as 2025-03-01 or 2025-03-01T06:00+01:00", _moment)]

FilePath = Annotated[str, Text("a path", str.strip)]
ObjectPattern = Annotated[str, Text("a pattern such as sales/*.csv", _pattern)]
MemberPattern = Annotated[str, Text("a pattern such as sales/*.csv", _member_pattern)]
Marker = Annotated[str, matching("a file name such as _SUCCESS, with no folder or wildcard", r"[^/*{}]+")]
GroupName = Annotated[str, matching("a name of up to 60 letters, digits, _ and -", r"[\w-]{1,60}")]
AsOf = Annotated[str, Text('captures such as "{day}"', check_as_of)]
Topic = Annotated[
    str,
    matching(
        "a Pub/Sub topic, as NAME or projects/PROJECT/topics/NAME",
        rf"(projects/{PROJECT}/topics/)?[A-Za-z][\w.~+%-]{{2,254}}",
    ),
]

Encoding = Annotated[str, Text("an encoding such as utf-8, utf-16 or windows-1252", _encoding)]
Timezone = Annotated[str, Text("a time zone such as UTC or Europe/Berlin", _timezone)]
Delimiter = Annotated[str, Text('a delimiter such as ";" or tab', _delimiter, may_be_empty=True)]
Character = Annotated[str, Text("one punctuation character", _character, may_be_empty=True)]
DateFormat = Annotated[str, Text("a strptime format such as %d/%m/%Y", _time_format)]
TimestampFormat = Annotated[
    str, Text(f"a strptime format, or one of {', '.join(_EPOCHS)}", _timestamp_format)
]
