"""Converts a column of scalars to its staged type, exactly or not at all.

Arrow casts the values whose shape (99.99 for 12.50) makes that safe. The rest, and all of a column that Arrow
refuses, are parsed one distinct value at a time, which also says what is wrong with each.
"""

import base64
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.types import NUMBER_TYPES
from loader.model.faults import Fault
from loader.reading.staged_parquet import SCALAR_TYPES
from loader.reading.types import arrow_types, json_text, numbers, times
from loader.reading.types.rule import MEANS_NULL, Rule, Unfit, bad_value
from loader.reading.types.text import NULL_TEXT, Scalars, with_nulls
from loader.reading.types.values import true_rows

TEMPORAL_TYPES = frozenset({"DATE", "DATETIME", "TIMESTAMP", "TIME"})
_PARSERS = {name: times if name in TEMPORAL_TYPES else numbers for name in (*NUMBER_TYPES, *TEMPORAL_TYPES)}
_TRUE = ("true", "t", "yes", "y", "1", "on", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro")
_FALSE = ("false", "f", "no", "n", "0", "off", "falsch", "faux", "falso", "onwaar")
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_GEOGRAPHY = re.compile(
    r"\{.*\}|(?:[0-9a-f]{2})+|(?:(?:multi)?(?:point|linestring|polygon)|geometrycollection)\s*(?:\(.*\)|empty)",
    re.IGNORECASE | re.DOTALL,
)


class Converted(NamedTuple):
    array: pa.Array
    """NULL where there is a fault."""
    faults: dict[int, Fault]
    """The faults by their rows."""


def convert_scalars(scalars: Scalars, rule: Rule) -> Converted:
    if not scalars.is_text:
        return _from_typed(scalars.array, rule)
    if rule.type == "STRING":
        return _within_length(Converted(scalars.array, {}), rule)
    if len(scalars.parts) > 1:
        plain, strings = (convert_scalars(part, rule) for part in scalars.parts)
        return Converted(pc.coalesce(plain.array, strings.array), plain.faults | strings.faults)
    if scalars.origin == "plain":
        rule = rule._replace(decimal=".", thousands=None)
    if rule.nulls:  # A quoted spelling of NULL is text only in a STRING column.
        scalars = scalars.with_values(with_nulls(scalars.array, rule.nulls))
    if rule.type in _PARSERS:
        return _by_shape(scalars, rule)
    return _within_length(_one_by_one(scalars.array, rule), rule)


@lru_cache(maxsize=8192)
def _is_quick(shape: str, rule: Rule) -> bool:
    return bool(_PARSERS[rule.type].is_quick(shape, rule))


def _by_shape(scalars: Scalars, rule: Rule) -> Converted:
    array, cast = scalars.array, _PARSERS[rule.type].cast
    quick = [shape for shape in scalars.shapes if len(shape) < 100 and _is_quick(shape, rule)]
    if not quick:
        return _one_by_one(array, rule)
    try:
        if len(quick) == len(scalars.shapes):
            return Converted(cast(array, tuple(quick), rule), {})
        is_quick = scalars.has_shape(quick)
        most = cast(pc.if_else(is_quick, array, NULL_TEXT), tuple(quick), rule)
    except (pa.ArrowInvalid, Unfit):
        return _one_by_one(array, rule)
    rest = _one_by_one(pc.if_else(is_quick, NULL_TEXT, array), rule)
    return Converted(pc.coalesce(most, rest.array), rest.faults)


def _one_by_one(array: pa.Array, rule: Rule) -> Converted:
    encoded = array.dictionary_encode()
    parsed: list[Any] = []
    reasons: dict[int, Fault] = {}
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            parsed.append(parse_text(text, rule))
        except Unfit as unfit:
            parsed.append(None)
            reasons[index] = unfit.fault
    result = pa.array(parsed, SCALAR_TYPES[rule.type]).take(encoded.indices)
    if not reasons:
        return Converted(result, {})
    rows = pc.indices_nonzero(pc.is_in(encoded.indices, pa.array(list(reasons), pa.int32())))
    faults = (reasons[index] for index in encoded.indices.take(rows).to_pylist())
    return Converted(result, dict(zip(rows.to_pylist(), faults, strict=True)))


def parse_text(text: str, rule: Rule) -> Any:
    """Converts one value to the rule's type, or raises `Unfit`. Blank text is NULL, or empty BYTES."""
    text = text.strip(numbers.SPACES)
    if not text:
        return b"" if rule.type == "BYTES" else None
    if rule.type in _PARSERS:
        return _PARSERS[rule.type].parse(text, rule)
    if rule.type == "BOOL":
        if text.lower() not in _BOOLEANS:
            raise Unfit("is not true or false", MEANS_NULL)
        return _BOOLEANS[text.lower()]
    if rule.type == "BYTES":
        return _bytes(text, rule)
    if rule.type == "JSON":
        try:
            return json_text.storable(json_text.write_json(json_text.parse_json(text)))
        except json_text.InvalidJson as error:
            raise Unfit(f"does not fit a JSON column: {error}") from None
    if rule.type == "GEOGRAPHY" and not _GEOGRAPHY.fullmatch(text):
        raise Unfit("is not WKT, GeoJSON or hexadecimal WKB")
    return text


def _bytes(text: str, rule: Rule) -> bytes:
    is_hex = rule.hex_bytes or text.startswith("\\x")
    try:
        return bytes.fromhex(text.removeprefix("\\x")) if is_hex else base64.b64decode(text, validate=True)
    except ValueError:
        raise Unfit(f"is not {'hexadecimal' if is_hex else 'base64'}", detail=", as BYTES needs") from None


def _within_length(converted: Converted, rule: Rule) -> Converted:
    if rule.max_length is None:
        return converted
    measure, unit = (pc.utf8_length, "characters") if rule.type == "STRING" else (pc.binary_length, "bytes")
    rows = true_rows(pc.greater(measure(converted.array), rule.max_length))
    reason = bad_value(f"is longer than the {rule.max_length} {unit} that the column holds")
    return Converted(converted.array, converted.faults | dict.fromkeys(rows, reason))


def _from_typed(array: pa.Array, rule: Rule) -> Converted:
    """Converts values from a file with a schema. Those that Arrow cannot cast go by way of their text."""
    natural = arrow_types.natural_type(array.type)
    if natural == "BYTES":
        return _from_bytes(array, rule)
    if pa.types.is_timestamp(array.type) and rule.type in TEMPORAL_TYPES:
        array = arrow_types.in_microseconds(array)
    with suppress(pa.ArrowInvalid, Unfit):
        if (result := _cast_directly(array, natural, rule)) is not None:
            return Converted(result, {})
    text = arrow_types.as_text(array)
    plain = rule._replace(date_formats=(), timestamp_formats=()) if natural in TEMPORAL_TYPES else rule
    result, faults = convert_scalars(Scalars(text, "plain"), plain._replace(nulls=()))
    if natural in ("DATE", "DATETIME", "TIMESTAMP") and faults:
        outside = true_rows(pc.invert(pc.match_substring_regex(text, r"^\d{4}-")))
        faults |= dict.fromkeys(outside, bad_value("is outside the years 1 to 9999"))
    if natural == "TIMESTAMP" and rule.type in ("DATE", "DATETIME") and not rule.timezone:
        faults |= dict.fromkeys(true_rows(arrow_types.off_utc(array)), times.zone_refusal(rule).fault)
    return Converted(result, faults)


def _cast_directly(array: pa.Array, natural: str, rule: Rule) -> pa.Array | None:
    if natural == "DATETIME" and rule.type == "TIMESTAMP":
        return times.as_instants(times.in_range(array), rule.timezone)
    if natural in ("DATE", "TIMESTAMP") and rule.type == natural:
        return times.in_range(array).view(SCALAR_TYPES[rule.type])
    if pa.types.is_decimal(array.type) and rule.type in ("NUMERIC", "BIGNUMERIC"):
        before, after = numbers.digits_held(rule)
        if array.type.precision - array.type.scale > before or array.type.scale > after:
            array = array.cast(pa.decimal256(before + after, after))
        return array.cast(SCALAR_TYPES[rule.type])
    if natural in ("INT64", "FLOAT64", "BOOL") and rule.type == natural:
        return array.cast(SCALAR_TYPES[rule.type])
    return None


def _from_bytes(array: pa.Array, rule: Rule) -> Converted:
    """Keeps binary values for BYTES, and otherwise reads them as UTF-8, as old writers store text so."""
    if rule.type == "BYTES":
        return _within_length(Converted(array, {}), rule)
    faults: dict[int, Fault] = {}
    try:
        text = array.cast(pa.string())
    except pa.ArrowInvalid:
        items = array.to_pylist()
        for row, item in enumerate(items):
            if item and item.decode(errors="ignore").encode() != item:
                items[row], faults[row] = None, bad_value("is not UTF-8 text", "Make the column BYTES")
        text = pa.array(items, pa.binary()).cast(pa.string())
    converted = convert_scalars(Scalars(text, "typed"), rule)
    return Converted(converted.array, converted.faults | faults)
