"""Reads Debezium's change events, with or without Kafka Connect's {schema, payload} wrapper."""

from typing import Any, NamedTuple

import pyarrow as pa

from loader.model.columns.names import match_key
from loader.model.columns.staged import KEY_MOVED
from loader.model.errors import Held, Rejected
from loader.model.faults import Remedy
from loader.reading.chunks import BrokenRow, Chunk, Context
from loader.reading.feeds import changes, mongodb
from loader.reading.feeds.changes import CHANGE, FULL_LOAD, FeedChange
from loader.reading.feeds.debezium_values import RowDecoder, Undecodable, is_placeholder
from loader.reading.types import times
from loader.reading.types.values import ObjectValues

_ENVELOPE = ("op", "before", "after", "source", "filter")
_LOG_POSITION_FIELDS = (
    *("lsn", "file", "pos", "row"),  # PostgreSQL and MySQL
    *("commit_lsn", "change_lsn", "event_serial_no"),  # SQL Server
    *("commit_scn", "scn", "rs_id", "ssn", "txSeq", "lcr_position"),  # `OracleSourceInfoStructMaker`
)
_MONGODB_ADVICE = ". Set the connector's `capture.mode` to change_streams_update_full_with_pre_image"


class _Row(NamedTuple):
    values: dict[str, Any]
    unchanged: set[str]
    """The columns that the event left out, which are NULL in `values`."""


def _flattened_refusal() -> Rejected:
    """Advises on files from Debezium's ExtractNewRecordState, which leaves only a row and a delete flag."""
    settings = {"read.preset": None, "delete_when": "CAST($input.__deleted AS STRING) = 'true'"}
    return Rejected("wrong_format", "its events have been flattened to plain rows", Remedy("", settings))


def unwrap(chunk: Chunk, context: Context) -> Chunk:
    """Turns events into the rows that they change, each with its order and whether it is a delete."""
    context.tabular = False
    if len(chunk.lines) and not any(changes.column(chunk, name) for name in ("op", "payload")):
        is_flattened = any(header == "__deleted" for header, _ in chunk.columns)
        raise _flattened_refusal() if is_flattened else changes.not_this_feed("`op`", context)
    schemas, payloads, *columns = (changes.objects(chunk, it) for it in ("schema", "payload", *_ENVELOPE))
    events = [
        payload if isinstance(payload, dict) else dict(zip(_ENVELOPE, bare, strict=True))
        for payload, *bare in zip(payloads, *columns, strict=True)
    ]
    decoder = RowDecoder(events, context)
    rows, lines, found, broken = [], [], [], list(chunk.broken)
    for line, schema, payload, event in zip(chunk.lines.to_pylist(), schemas, payloads, events, strict=True):
        operation = event.get("op")
        if operation == "t":
            raise Held(
                "truncate",
                f"line {line} truncates the source table, which no row change can express",
                "To follow it, `loader rebuild` the table from the later changes. To ignore it, upload the "
                "file again without that line",
            )
        if operation == "m" or (payload is None and all(part is None for part in event.values())):
            continue  # This is a message, or the tombstone that follows a delete.
        try:
            for row, change in _rows(event, schema, decoder, context):
                rows.append(row)
                lines.append(line)
                found.append(change)
        except Undecodable as error:
            broken.append(BrokenRow(line, error.args[0], remedies=error.args[1:]))
    members = ObjectValues(rows, context.settings.nulls or ()).members
    return Chunk(members, pa.array(lines, pa.int64()), broken, changes.as_arrays(found))


def _rows(
    event: dict[str, Any], schema: Any, decoder: RowDecoder, context: Context
) -> list[tuple[dict[str, Any], FeedChange]]:
    """Gives the event's row. An update that changes the key first gives a delete of the old key."""
    operation, source = event.get("op"), event.get("source")
    if operation not in ("c", "u", "d", "r"):
        raise Undecodable("the event's `op` is not c, u, d or r")
    if not isinstance(source, dict):
        raise Undecodable("the event lacks an object in `source`")
    moment = times.by_format(str(source.get("ts_ms")), "epoch_millis")
    if moment is None:
        raise Undecodable("the event lacks `source.ts_ms`, which orders it")
    order = _sequence(operation, source, context)
    # Without pre-images, MongoDB's connector has had a deleted document's id in `filter`, or nowhere.
    side = "after" if operation != "d" else "filter" if event.get("filter") else "before"
    row = _row_in(event, side, schema, decoder)
    if row is None:
        raise Undecodable(
            f"the event lacks an object in `{side}`{_MONGODB_ADVICE if 'ord' in source else ''}"
        )

    found = []
    if operation == "u" and (old := _row_of_old_key(event, schema, row, decoder, context)):
        found.append((old.values, FeedChange(True, order, moment)))
        # The new key has no earlier row to keep a value from. A NULL in `before` was only not logged.
        known = [name for name in row.unchanged if old.values.get(name) is not None]
        row = _Row(row.values | {name: old.values[name] for name in known}, set(row.unchanged) - set(known))
    # PostgreSQL sends a change of key as `d` and `c`. Only Oracle leaves values out of a true insert.
    if row.unchanged and (found or (operation == "c" and "scn" not in source)):
        order += KEY_MOVED
    return [*found, (row.values, FeedChange(operation == "d", order, moment, tuple(sorted(row.unchanged))))]


def _row_in(event: dict[str, Any], side: str, schema: Any, decoder: RowDecoder) -> _Row | None:
    """Decodes the row in the event's field `side`, such as "after". MongoDB sends that row as text."""
    row = event.get(side)
    if type(row) is str:
        row = mongodb.document(row, side)
        return _Row(row, set()) if isinstance(row, dict) else None
    if not isinstance(row, dict):
        return None
    unchanged = {name for name, value in row.items() if is_placeholder(value)}
    return _Row(decoder.decoded(row | dict.fromkeys(unchanged), schema, side), unchanged)


def _row_of_old_key(
    event: dict[str, Any], schema: Any, new: _Row, decoder: RowDecoder, context: Context
) -> _Row | None:
    """Returns an update's `before` row if the update changed the table's key, and otherwise None."""
    before, after = event.get("before"), event.get("after")
    names = [name for name in new.values if match_key(name) in context.key_sources]
    # Decoding every `before` would double the work.
    if isinstance(before, dict) and isinstance(after, dict) and all(before.get(n) == after[n] for n in names):
        return None
    old = _row_in(event, "before", schema, decoder) if names else None
    if old is None:
        return None
    # A source that logs only its own primary key leaves the other columns of `before` out, or NULL.
    stated = all(name in old.values and name not in old.unchanged | new.unchanged for name in names)
    key = [old.values.get(name) for name in names]
    has_key = stated and any(part is not None for part in key)
    return old if has_key and key != [new.values[name] for name in names] else None


def _sequence(operation: str, source: dict[str, Any], context: Context) -> str:
    """Returns the text by which the event sorts among changes, from its time and its log position."""
    # An incremental snapshot reads rows while changes go on, to repair them, so it ranks among the changes.
    is_repair = operation == "r" and str(source.get("snapshot")).lower() == "incremental"
    is_first = operation == "r" and not is_repair and context.settings.snapshots == "first"
    stage = FULL_LOAD if is_first else CHANGE
    if source.get("ord") is not None:  # MongoDB counts the changes of each second.
        return changes.by_time(stage, [source["ts_ms"], source["ord"]])
    position = {name: source[name] for name in _LOG_POSITION_FIELDS if source.get(name) is not None}
    # `PostgresSourceInfoStructMaker` gives a repair no LSN. A binlog starts at 4, so 0 is no position either.
    if is_repair and (
        str(source.get("pos")) == "0" or not any(str(it).strip("0") for it in position.values())
    ):
        return changes.by_time(stage, [source["ts_ms"]])
    if "row" in position:
        # A compressed transaction has one `pos`, and `BinlogStreamingChangeEventSource` counts each of its
        # events' rows from 0, so only the order of the lines tells. Stored sequences may have
        # a number here, and a letter sorts after them all.
        position["row"] = "z"
    for name in position.keys() & {"rs_id", "lcr_position"}:  # These are hexadecimal, of a fixed length.
        position[name] = "0x" + str(position[name]).strip().removeprefix("0x")
    return changes.sequence(stage, [source["ts_ms"], *position.values()])
