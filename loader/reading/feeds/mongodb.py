"""Reads MongoDB's documents, which Debezium sends as text in Extended JSON."""

from datetime import timedelta
from typing import Any

from loader.reading.feeds.debezium_values import Undecodable
from loader.reading.types.json_text import InvalidJson, Literal, parse_json
from loader.reading.types.times import EPOCH

_NUMBERS = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")


def document(text: str, side: str) -> Any:
    """Parses a document into plain values. `side` names the event's field that held it, for the message."""
    try:
        return _plain(parse_json(text))
    except (InvalidJson, ValueError, OverflowError, KeyError, TypeError):
        raise Undecodable(f"the text in `{side}` is not a document in MongoDB's Extended JSON") from None


def _plain(value: Any) -> Any:
    """Replaces each wrapper, such as {"$oid": "..."}, by its value. Rare kinds stay objects."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$binary" in value:
        return value["$binary"]["base64"] if isinstance(value["$binary"], dict) else value["$binary"]
    if len(value) == 1:
        [(name, inner)] = value.items()
        if name in ("$oid", "$uuid", "$symbol"):
            return str(inner)
        if name in _NUMBERS:
            return _number(str(inner))
        if name == "$date":
            inner = _plain(inner)
            return inner if type(inner) is str else (EPOCH + timedelta(milliseconds=int(inner))).isoformat()
    return {name: _plain(item) for name, item in value.items()}


def _number(text: str) -> str:
    """Checks that the text is a JSON number, as it will be written into JSON columns unquoted."""
    value = parse_json(text)
    if not isinstance(value, Literal):
        raise ValueError("no number")
    return value
