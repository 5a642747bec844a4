"""Builds Arrow columns from Avro records, by the file's schema."""

import json
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa

from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.types.json_text import write_json
from loader.reading.types.numbers import unscaled_decimal
from loader.reading.types.times import clock_text

_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "float": pa.float64(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "string": pa.string(),
    "enum": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LOGICAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "time-interval-micros": pa.duration("us"),  # Datastream writes this type.
    **{f"timestamp-{name}": pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{f"local-timestamp-{name}": pa.timestamp(unit) for name, unit in _UNITS.items()},
    # Debezium names its types in `connect.name`.
    "io.debezium.time.Date": pa.date32(),
    "io.debezium.time.Timestamp": pa.timestamp("ms"),
    "io.debezium.time.MicroTimestamp": pa.timestamp("us"),
    "io.debezium.time.NanoTimestamp": pa.timestamp("ns"),
}
_NANOSECONDS = {
    "io.debezium.time.Time": 10**6,
    "io.debezium.time.MicroTime": 1000,
    "io.debezium.time.NanoTime": 1,
}
"""The nanoseconds in each unit. These times become text, as MySQL's may be negative or longer than a day."""
_LOGICAL_KINDS = ("int", "long", "bytes", "fixed")


class _Column(NamedTuple):
    type: pa.DataType
    convert: Callable[[Any], Any] | None = None
    """Turns fastavro's value, if not NULL, into what Arrow takes. Most types need no such function."""

    def converted(self, item: Any) -> Any:
        return self.convert(item) if self.convert and item is not None else item


def plain_schema(text: bytes) -> Any:
    """Parses a file's schema so that fastavro neither applies its logical types nor checks its defaults."""

    def without_extras(part: dict[str, Any]) -> dict[str, Any]:
        part.pop("default", None)
        return {"logical": part.pop("logicalType"), **part} if "logicalType" in part else part

    schema = json.loads(text, object_hook=without_extras)
    if not isinstance(schema, dict) or schema.get("type") != "record":
        raise Rejected(
            "wrong_format", "its Avro schema is not a record, so it has no columns", "Write records"
        )
    return schema


class AvroColumns:
    """Maps a schema from `plain_schema` to Arrow's, and turns fastavro's records into batches."""

    def __init__(self, schema: Any) -> None:
        self._named: dict[str, Any] = {}
        schema = self.for_fastavro = fastavro.parse_schema(schema, self._named)
        # Arrow cannot build its JSON type from Python's values, so those are built as text and then cast.
        # The first pass also marks the types that fastavro is to apply, which the second must know.
        self._types_seen, self._json = 0, pa.json_()
        self.schema = pa.schema(self._column(schema, ()).type)
        self._types_seen, self._json = 0, pa.string()
        self._row = self._column(schema, ())

    def batch(self, records: list[Any]) -> pa.RecordBatch:
        rows = list(map(self._row.convert, records)) if self._row.convert else records
        batch = pa.RecordBatch.from_struct_array(pa.array(rows, self._row.type))
        return batch if batch.schema == self.schema else batch.cast(self.schema)

    def _resolved(self, schema: Any) -> Any:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def _column(self, schema: Any, within: tuple[str, ...]) -> _Column:
        """Returns the column for a type. `within` names the records that hold it."""
        self._types_seen += 1
        if self._types_seen > 3 * limits.COLUMNS:
            raise limits.too_many_columns()
        schema = self._resolved(schema)
        if isinstance(schema, list):
            branches = [it for it in map(self._resolved, schema) if it["type"] != "null"]
            kinds = {it.get("logical") or it["type"] for it in branches}
            if len(branches) == 1 or kinds in ({"int", "long"}, {"float", "double"}):
                return self._column(branches[0], within)
        # Values of several types, and a type that holds itself, fit no column but JSON.
        if isinstance(schema, list) or ("fields" in schema and schema["name"] in within):
            self._type_values_inside(schema)
            return _Column(self._json, write_json)
        if schema["type"] == "record":
            inner = (*within, schema["name"])
            members = {it["name"]: self._column(it["type"], inner) for it in schema["fields"]}
            return _record(schema["name"].rpartition(".")[2], members)
        if schema["type"] == "array":
            element = self._column(schema["items"], within)
            convert = element.convert and (lambda item: [element.converted(it) for it in item])
            return _Column(pa.list_(element.type), convert)
        if schema["type"] == "map":
            value = self._column(schema["values"], within)
            entries = pa.list_(pa.struct({"key": pa.string(), "value": value.type}))
            return _Column(entries, lambda item: [(key, value.converted(it)) for key, it in item.items()])
        column = _scalar(schema, self._json)
        # `_type_values_inside` sets `logicalType` on the types that are converted while fastavro reads.
        return _Column(column.type) if "logicalType" in schema else column

    def _type_values_inside(self, schema: Any) -> None:
        """Has fastavro apply the logical types inside a JSON column, as only it sees a union's branch."""
        left, seen = [schema], set()
        while left:
            part = left.pop()
            if isinstance(part, str) and part not in seen:
                seen.add(part)
                left.append(self._named.get(part))
            elif isinstance(part, list):
                left += part
            elif isinstance(part, dict):
                left += map(part.get, ("type", "fields", "items", "values"))
                if part["type"] in _LOGICAL_KINDS and _scalar(part, self._json).type != _PLAIN[part["type"]]:
                    part["logicalType"] = "typed"


def _record(name: str, members: dict[str, _Column]) -> _Column:
    types = {key: it.type for key, it in members.items()}
    # Datastream spells two kinds of time as records.
    if name == "datetime" and types == {"date": pa.date32(), "time": pa.time64("us")}:
        return _Column(pa.timestamp("us"), _microseconds)
    if name == "timestampTz" and types.keys() == {"timestamp", "offset"}:
        return _Column(types["timestamp"], lambda item: members["timestamp"].converted(item["timestamp"]))
    changed = [(key, it) for key, it in members.items() if it.convert]

    def convert(item: dict[str, Any]) -> dict[str, Any]:
        for key, member in changed:
            item[key] = member.converted(item[key])
        return item

    return _Column(pa.struct(types), convert if changed else None)


def _microseconds(item: dict[str, Any]) -> int | None:
    return None if None in item.values() else int(item["date"] * 86_400_000_000 + item["time"])


def _scalar(schema: dict[str, Any], json_type: pa.DataType) -> _Column:
    kind, logical = schema["type"], schema.get("logical") or schema.get("connect.name")
    if kind in ("int", "long") and logical in _LOGICAL:
        return _Column(_LOGICAL[logical])
    if kind in ("int", "long") and logical in _NANOSECONDS:
        return _Column(pa.string(), lambda it: clock_text(it * _NANOSECONDS[logical]))
    if kind in ("bytes", "fixed") and logical == "decimal":
        precision, scale = schema["precision"], schema.get("scale", 0)
        if precision <= 76 or (precision, scale) == (77, 38):  # BigQuery exports BIGNUMERIC with 77 digits.
            return _Column(pa.decimal256(min(precision, 76), scale), lambda it: unscaled_decimal(it, scale))
        return _Column(pa.string(), lambda it: format(unscaled_decimal(it, scale), "f"))
    if kind == "fixed" and logical == "uuid":
        return _Column(pa.string(), lambda it: str(uuid.UUID(bytes=it)))
    if kind == "string" and (logical == "json" or schema.get("sqlType") == "JSON"):
        return _Column(json_type)
    return _Column(_PLAIN[kind])


def _read_logical_value(item: Any, schema: Any, _: object) -> pa.Scalar:
    column = _scalar(schema, pa.string())
    return pa.scalar(column.converted(item), column.type)


fastavro.read.LOGICAL_READERS.update({f"{kind}-typed": _read_logical_value for kind in _LOGICAL_KINDS})
