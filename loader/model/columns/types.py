"""Parses and validates BigQuery's types as a config spells them, such as `ARRAY<STRUCT<id INT64>>`."""

import re
from dataclasses import replace
from typing import cast, get_args
from unicodedata import category

from loader.model.columns.names import match_key
from loader.model.values import Field, TypeName

MAX_DEPTH = 15
MAX_COLUMNS = 10_000

TIME_TYPES: tuple[TypeName, ...] = ("DATE", "DATETIME", "TIMESTAMP")
WIDENING: tuple[TypeName, ...] = ("INT64", "NUMERIC", "BIGNUMERIC")
"""The types in order of width. Each holds every value of those before it, and ALTER COLUMN can widen."""
NUMBER_TYPES: tuple[TypeName, ...] = (*WIDENING, "FLOAT64")

_SPELLINGS: dict[str, str] = {name: name for name in get_args(TypeName)}
_SPELLINGS |= dict.fromkeys(("INT", "INTEGER", "SMALLINT", "BIGINT", "TINYINT", "BYTEINT"), "INT64")
_SPELLINGS |= {"FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
_SPELLINGS |= {"DECIMAL": "NUMERIC", "BIGDECIMAL": "BIGNUMERIC"}
# These are the most digits before and after the point.
_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}


def type_named(spelling: str) -> TypeName:
    if spelling.upper() not in _SPELLINGS:
        raise ValueError(f"{spelling[:40]!r} is no type. Allowed: {', '.join(get_args(TypeName))}, ARRAY")
    return cast(TypeName, _SPELLINGS[spelling.upper()])


def checked(field: Field) -> Field:
    """Returns the field, or raises ValueError if BigQuery cannot have it."""
    if odd := re.search(r"[^\w &%=+:'<>#|-]", "".join(c for c in field.name if category(c)[0] != "M")):
        raise ValueError(f"BigQuery does not allow {odd[0]!r} in a name")
    if field.type == "STRUCT" and not field.fields:
        raise ValueError("a STRUCT needs fields")
    if field.type != "STRUCT" and field.fields:
        raise ValueError(f"{field.type} has no fields")
    refuse_repeats(field.fields)
    if field.type == "RANGE" and field.range_of not in TIME_TYPES:
        raise ValueError(f"a RANGE is of {', '.join(TIME_TYPES)}")
    if field.max_length is not None and (field.type not in ("STRING", "BYTES") or field.max_length < 1):
        raise ValueError("only STRING and BYTES take a length, of 1 or more")
    if field.precision is not None or field.scale is not None:
        if field.type not in _DIGITS:
            raise ValueError(f"{field.type} takes no precision")
        if field.precision is None:
            raise ValueError("a scale needs a precision")
        whole, fraction = _DIGITS[field.type]
        scale = field.scale or 0
        if not (0 <= scale <= fraction and max(1, scale) <= field.precision <= scale + whole):
            raise ValueError(
                f"{field.type} has up to {whole} digits before the point and {fraction} after it"
            )
    return field


def refuse_repeats(fields: tuple[Field, ...]) -> None:
    """Raises ValueError if two of the fields have the same `match_key`."""
    first: dict[str, Field] = {}
    for field in fields:
        if (earlier := first.setdefault(match_key(field.name), field)) is not field:
            raise ValueError(f"{earlier.name!r} and {field.name!r} would match the same column of a file")


def parse_type(text: str) -> Field:
    """Parses a type in GoogleSQL's spelling into a nameless field, or raises ValueError."""
    if text.count("(") > text.count(")") or text.count("<") > text.count(">"):
        raise ValueError("a bracket is not closed. Inside { }, put a type that holds a comma in quotes")
    tokens = ["", *reversed(re.findall(r"`[^`]+`|\w+|\S", text))]
    field = _field(tokens, "", 0)
    _expect(tokens, "")
    return field


def _field(tokens: list[str], name: str, depth: int) -> Field:
    """Parses one type. `tokens` is a stack with the next token last, and an empty one at its bottom."""
    if depth > MAX_DEPTH:
        raise ValueError(f"types nest at most {MAX_DEPTH} deep")
    if _take(tokens, "ARRAY"):
        _expect(tokens, "<")
        if tokens[-1].upper() == "ARRAY":
            raise ValueError("BigQuery has no ARRAY of ARRAY; put a STRUCT between them")
        element = _field(tokens, name, depth)
        _expect(tokens, ">")
        return replace(element, mode="REPEATED")
    field = Field(name, type_named(_word(tokens)))
    if field.type == "STRUCT":
        field = replace(field, fields=_members(tokens, depth))
    elif field.type == "RANGE":
        _expect(tokens, "<")
        field = replace(field, range_of=type_named(_word(tokens)))
        _expect(tokens, ">")
    elif _take(tokens, "("):
        size = _number(tokens)
        if field.type in ("STRING", "BYTES"):
            field = replace(field, max_length=size)
        else:
            field = replace(field, precision=size, scale=_number(tokens) if _take(tokens, ",") else None)
        _expect(tokens, ")")
    if _take(tokens, "NOT"):
        _expect(tokens, "NULL")
        field = replace(field, mode="REQUIRED")
    return checked(field)


def _members(tokens: list[str], depth: int) -> tuple[Field, ...]:
    _expect(tokens, "<")
    members: list[Field] = []
    while not members or _take(tokens, ","):
        members.append(_field(tokens, _word(tokens).strip("`"), depth + 1))
    _expect(tokens, ">")
    return tuple(members)


def _take(tokens: list[str], token: str) -> bool:
    if found := tokens[-1].upper() == token:
        tokens.pop()
    return found


def _expect(tokens: list[str], token: str) -> None:
    if not _take(tokens, token):
        raise _unexpected(tokens, repr(token) if token else "the end")


def _word(tokens: list[str]) -> str:
    if not re.match(r"`.|\w", tokens[-1]):
        raise _unexpected(tokens, "a name")
    return tokens.pop()


def _number(tokens: list[str]) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", tokens[-1]):
        raise _unexpected(tokens, "a number")
    return int(tokens.pop())


def _unexpected(tokens: list[str], wanted: str) -> ValueError:
    return ValueError(f"{wanted} should come {f'before {tokens[-1][:40]!r}' if tokens[-1] else 'next'}")
