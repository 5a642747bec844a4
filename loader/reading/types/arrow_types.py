"""Maps Arrow's many types to the few that BigQuery has."""

import uuid
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.model.values import TypeName
from loader.reading.types import json_text

_is = pa.types
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
USUAL_TYPES = {
    pa.large_string().id: pa.string(),
    pa.string_view().id: pa.string(),
    pa.large_binary().id: pa.binary(),
    pa.binary_view().id: pa.binary(),
    pa.binary(1).id: pa.binary(),
    pa.date64().id: pa.date32(),
    pa.float16().id: pa.float32(),
}
"""Maps the ids of Arrow's rarer scalar types to the usual types that hold the same values."""
_NATURAL: list[tuple[Any, TypeName]] = [
    (_is.is_string, "STRING"),
    (_is.is_uint64, "NUMERIC"),
    (_is.is_integer, "INT64"),
    (_is.is_floating, "FLOAT64"),
    (_is.is_boolean, "BOOL"),
    (_is.is_date, "DATE"),
    (_is.is_time, "TIME"),
    (_is.is_binary, "BYTES"),
    (_is.is_duration, "INTERVAL"),
]


def simplified(array: pa.Array) -> pa.Array:
    """Returns the same values in Arrow's usual type, as string for large_string. Nested fields stay as is."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            raw = array.storage.to_pylist()
            return pa.array([item and str(uuid.UUID(bytes=item)) for item in raw], pa.string())
        if kind.extension_name == "arrow.json":
            return pa.ExtensionArray.from_storage(pa.json_(), simplified(array.storage))
        if kind.extension_name == "arrow.bool8":
            return array.storage.cast(pa.bool_())
        return simplified(array.storage)
    if _is.is_dictionary(kind):
        return simplified(array.dictionary_decode())
    if _is.is_map(kind):
        entry = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
        return array.cast(pa.list_(entry))
    if _is.is_large_list(kind) or _is.is_fixed_size_list(kind):
        return array.cast(pa.list_(kind.value_type))
    if _is.is_list_view(kind) or _is.is_large_list_view(kind) or _is.is_union(kind):
        texts = [None if item is None else json_text.write_json(item) for item in array.to_pylist()]
        return pa.ExtensionArray.from_storage(pa.json_(), pa.array(texts, pa.string()))
    if _is.is_timestamp(kind) and kind.unit != "ns":  # Only a column of times may cut nanoseconds.
        return in_microseconds(array)
    return array.cast(USUAL_TYPES[kind.id]) if kind.id in USUAL_TYPES else array


def in_microseconds(array: pa.Array) -> pa.Array:
    """Returns timestamps of any unit in microseconds. Nanoseconds are cut."""
    kind = array.type
    target = pa.timestamp("us", kind.tz)
    ticks = array.view(pa.int64())
    if kind.unit == "ns":
        # Division rounds towards 1970, but cutting digits rounds down.
        whole = pc.divide(ticks, 1000)
        above = pc.greater(pc.multiply(whole, 1000), ticks)
        return pc.subtract(whole, above.cast(pa.int64())).view(target)
    factor = _MICROSECONDS[kind.unit]
    if factor > 1:
        # A time that would overflow is kept out of range, where it makes a bad row.
        bound = (2**63 - 1) // factor
        ticks = pc.max_element_wise(ticks, -bound, skip_nulls=False)
        ticks = pc.multiply(pc.min_element_wise(ticks, bound, skip_nulls=False), factor)
    return ticks.view(target)


def off_utc(array: pa.Array) -> pa.Array:
    """Tells for each timestamp whether its zone's offset from UTC is not zero at that time."""
    try:
        return pc.not_equal(pc.local_timestamp(array), array.view(pa.timestamp(array.type.unit)))
    except pa.ArrowInvalid:  # The zone is unknown.
        return array.is_valid()


def natural_type(kind: pa.DataType) -> TypeName:
    """Returns the narrowest type that holds every value of a simplified scalar type."""
    if _is.is_decimal(kind):
        whole = kind.precision - kind.scale
        if whole <= 29 and kind.scale <= 9:
            return "NUMERIC"
        return "BIGNUMERIC" if whole <= 38 and kind.scale <= 38 else "STRING"
    if _is.is_timestamp(kind):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    if isinstance(kind, pa.JsonType):
        return "JSON"
    for test, name in _NATURAL:
        if test(kind):
            return name
    raise Rejected(
        "unsupported_type",
        f"BigQuery has no type for {kind}",
        Remedy(asks={"exclude": "a list with that column"}),
    )


def as_text(array: pa.Array) -> pa.Array:
    """Spells scalars from `simplified` as exact text, in a form that the text parsers read."""
    kind = array.type
    if isinstance(kind, pa.JsonType):
        return array.storage
    if _is.is_binary(kind):
        return pa.array([item and json_text.scalar_text(item) for item in array.to_pylist()], pa.string())
    if _is.is_duration(kind):
        ticks = array.view(pa.int64()).to_pylist()
        return pa.array([None if item is None else _interval(item, kind.unit) for item in ticks], pa.string())
    if _is.is_timestamp(kind):
        text = in_microseconds(array).view(pa.timestamp("us")).cast(pa.string())
        text = pc.replace_substring(text, ".000000", "")
        if kind.unit == "ns":
            full = array.view(pa.timestamp("ns")).cast(pa.string())
            text = pc.if_else(pc.ends_with(full, "000"), text, full)
        return pc.binary_join_element_wise(text, "Z", "") if kind.tz else text
    if _is.is_decimal(kind) and kind.scale > 6:  # Arrow would write a small one with an exponent.
        texts = [None if item is None else format(item, "f") for item in array.to_pylist()]
        return pa.array(texts, pa.string())
    return array.cast(pa.string())


def as_python(array: pa.Array) -> list[Any]:
    is_json = isinstance(array.type, pa.JsonType)
    items: list[Any] = (as_text(array) if is_json or _is.is_temporal(array.type) else array).to_pylist()
    return [text and json_text.parsed_or_text(text) for text in items] if is_json else items


def _interval(ticks: int, unit: str) -> str:
    total = abs(ticks) // 1000 if unit == "ns" else abs(ticks) * _MICROSECONDS[unit]
    seconds, fraction = divmod(total, 1_000_000)
    sign = "-" if ticks < 0 else ""
    return f"0-0 0 {sign}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{fraction:06}"
