"""Parses and writes JSON, and keeps every digit of every number."""

import base64
import json
import math
import re
from collections import Counter
from datetime import date, time
from decimal import Decimal
from typing import Any

from loader.reading import limits


class Literal(str):
    """The digits of a number that the file gave as a number, such as 1.50 in JSON. No locale applies."""

    __slots__ = ()


class InvalidJson(ValueError):
    """The text is not JSON that can be stored. The message quotes no value, as one may be private."""


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidJson(f"an object has the key {name[:100]!r} twice")
    return made


DECODER = json.JSONDecoder(
    parse_float=Literal,
    parse_int=Literal,
    parse_constant=Literal,
    object_pairs_hook=_object_without_repeats,
    strict=False,
)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_MAY_BE_WIDE = re.compile(r"[0-9.]{16}|[0-9][eE][+-]?[0-9]{3}")
_NUMBER_OUTSIDE_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*"|(-?[0-9][0-9.eE+-]*)')
_FLOAT_DIGITS = 17
_quote = json.JSONEncoder(ensure_ascii=False).encode
TOO_DEEP = f"it is nested past the limit of {limits.JSON_DEPTH} levels"


def syntax_problem(error: json.JSONDecodeError) -> str:
    """Names the slip in the JSON, as Python only says what it expected."""
    rest = error.doc[error.pos : error.pos + 3]
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if rest == "```":
        return "it has a Markdown fence around it"
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return "a comma stands before the closing bracket"
    return error.msg


def parse_json(text: str) -> Any:
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidJson(
            f"it is not valid JSON: {syntax_problem(error)} (character {error.pos + 1})"
        ) from None
    except RecursionError:
        raise InvalidJson(TOO_DEEP) from None
    check_parsed(value, text)
    return value


def parsed_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except InvalidJson:
        return text


def check_parsed(value: Any, text: str) -> None:
    """Refuses what JSON's grammar allows but no table can hold."""
    if len(text) > 2 * limits.JSON_DEPTH and text.count("{") + text.count("[") > limits.JSON_DEPTH:
        level = [value]
        for _ in range(limits.JSON_DEPTH):
            groups = (item.values() if isinstance(item, dict) else item for item in level)
            level = [item for group in groups for item in group if isinstance(item, dict | list)]
        if level:
            raise InvalidJson(TOO_DEEP)
    if "\\" in text and _SURROGATE_ESCAPE.search(text):
        try:
            write_json(value).encode()
        except UnicodeEncodeError:
            raise InvalidJson("a string holds half of a surrogate pair, which is no character") from None


def storable(text: str) -> str:
    """Returns the JSON text, unless a JSON column, with its 64-bit numbers, would change a number in it."""
    if _MAY_BE_WIDE.search(text) and not all(
        map(_survives_in_json_column, filter(None, _NUMBER_OUTSIDE_STRINGS.findall(text)))
    ):
        raise InvalidJson("a number would lose digits (put it in quotes, or declare the column as STRING)")
    return text


def _survives_in_json_column(number: str) -> bool:
    if len(number) <= 20 and number.lstrip("-").isdigit() and -(2**63) <= int(number) < 2**64:
        return True
    digits, nearest = re.sub(r"[eE].*|\D", "", number).strip("0"), float(number)
    if not digits:
        return True
    if len(digits) > _FLOAT_DIGITS or nearest == 0 or math.isinf(nearest):
        return False
    # Some programs print a float with more digits than it needs, as in 0.10000000000000001.
    return Decimal(number) in (Decimal(repr(nearest)), Decimal(f"{nearest:.{len(digits)}g}"))


def write_json(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_quote(str(key))}:{write_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(write_json, value)) + "]"
    text = scalar_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return _quote(text)
    if isinstance(value, Literal):
        return text if text[-1].isdigit() else _quote(text)  # JSON has no NaN or Infinity.
    return text if isinstance(value, int | float | Decimal) else _quote(text)


def scalar_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict | list | tuple):
        return write_json(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) else str(value)
