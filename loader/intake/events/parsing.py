"""Turns a CloudEvent into an upload, a wake-up, a sweep or a ping."""

import base64
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from loader.intake.events.own import PING, SWEEP, WAKEUP
from loader.model.errors import LoaderError
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef, split_uri

FINALIZED = "google.cloud.storage.object.v1.finalized"
PUBLISHED = "google.cloud.pubsub.topic.v1.messagePublished"
_MAX_NAME_BYTES = 1024
_MAX_PAYLOAD_BYTES = 256 * 1024


class UselessEvent(LoaderError):
    """No redelivery can make this event succeed."""


@frozen
class Upload:
    bucket: str
    name: str
    generation: str | None = None
    """The upload that the event names, or None for whichever upload has the name now."""
    described: SourceFile | None = None
    """The object, if the event says all that is needed about it."""


@frozen
class Wakeup:
    table: TableRef


@frozen
class Sweep:
    reconcile: bool = False
    """True if the sweep is also to search the buckets for files whose events were lost."""


@frozen
class Ping:
    """A test event. The function stores an answer under `token`, to show that events reach it."""

    token: str


def parse_event(kind: str, data: object) -> Upload | Wakeup | Sweep | Ping:
    """Parses a CloudEvent from its type and data, or raises `UselessEvent`."""
    if kind == FINALIZED:
        return _upload(_object(data, "the event's data"))
    if kind == PUBLISHED:
        return _from_message(_object(_object(data, "the event's data").get("message"), "message"))
    if kind == WAKEUP:
        table = _text(_object(data, "the event's data"), "table")
        if "." not in table.strip("."):
            raise UselessEvent(f"table should be dataset.table, and is {table!r}")
        return Wakeup(TableRef.parse(table))
    if kind == SWEEP:
        return Sweep(_object(data or {}, "the event's data").get("reconcile") is True)
    if kind == PING:
        return _ping(_object(data, "the event's data"))
    raise UselessEvent(f"its type is {kind[:200]!r}, and the loader takes {FINALIZED} and {PUBLISHED}")


def senders_message(kind: str, data: object) -> tuple[bytes, dict[str, str]] | None:
    """Returns the data and attributes of a Pub/Sub message, unless Cloud Storage sent it.

    A notification only points to a file, but any other message may be the only copy of what it carries.
    """
    try:
        message = _object(_object(data, "the event's data").get("message"), "message")
        attributes = _object(message.get("attributes") or {}, "message.attributes")
        payload = base64.b64decode(message.get("data") or "")
    except (UselessEvent, ValueError, TypeError):  # Pub/Sub did not send this.
        return None
    if kind != PUBLISHED or _is_notification(attributes):
        return None
    return payload, {name: str(value) for name, value in attributes.items()}


def _is_notification(attributes: Mapping[str, Any]) -> bool:
    return {"eventType", "bucketId", "objectId"} <= attributes.keys()


def _from_message(message: Mapping[str, Any]) -> Upload | Ping:
    attributes = _object(message.get("attributes") or {}, "message.attributes")
    if _is_notification(attributes):
        if attributes["eventType"] != "OBJECT_FINALIZE":
            raise UselessEvent(f"it reports {attributes['eventType']!r:.200}, not an upload")
        if attributes.get("payloadFormat") == "NONE" or not message.get("data"):
            generation = _number(attributes.get("objectGeneration"))
            return Upload(_text(attributes, "bucketId"), _text(attributes, "objectId"), generation)
    try:
        payload = _object(base64.b64decode(message.get("data") or ""), "the message")
    except (ValueError, TypeError) as error:
        raise UselessEvent("message.data is not base64") from error
    if payload.keys() == {"ping"}:
        return _ping(payload)
    if "uri" not in payload and "bucket" in payload:
        return _upload(payload)
    uri = payload.get("uri")
    if not isinstance(uri, str) or not uri.startswith("gs://"):
        raise UselessEvent(
            'the message should be a Cloud Storage notification or {"uri": "gs://bucket/name"}'
        )
    bucket, name = split_uri(uri)
    return _upload({"bucket": bucket, "name": name})


def _ping(values: Mapping[str, Any]) -> Ping:
    token = _text(values, "ping")
    if not re.fullmatch("[0-9a-f]{1,64}", token):  # It becomes part of an object's name.
        raise UselessEvent("ping should be 1 to 64 hexadecimal digits")
    return Ping(token)


def _upload(resource: Mapping[str, Any]) -> Upload:
    bucket, name = _text(resource, "bucket"), _text(resource, "name")
    generation, size = _number(resource.get("generation")), _number(resource.get("size"))
    checksum, created = resource.get("crc32c"), _time(resource.get("timeCreated"))
    if generation and size and created and checksum and isinstance(checksum, str):
        return Upload(
            bucket, name, generation, SourceFile(bucket, name, generation, int(size), checksum, created)
        )
    return Upload(bucket, name, generation)


def _object(value: object, what: str) -> Mapping[str, Any]:
    if isinstance(value, bytes | str):
        if len(value) > _MAX_PAYLOAD_BYTES:
            raise UselessEvent(f"{what} is larger than {_MAX_PAYLOAD_BYTES // 1024} KiB")
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise UselessEvent(f"{what} is not JSON") from error
    if not isinstance(value, dict):
        raise UselessEvent(f"{what} should be a JSON object")
    return value


def _text(values: Mapping[str, Any], field: str) -> str:
    value = values.get(field)
    if not isinstance(value, str) or not value:
        raise UselessEvent(f"{field} is missing, or is not text")
    try:
        fits = len(value.encode()) <= _MAX_NAME_BYTES and "\0" not in value
    except UnicodeEncodeError:
        fits = False
    if not fits:
        raise UselessEvent(f"{field} should be at most {_MAX_NAME_BYTES:,} bytes of Unicode text")
    return value


def _number(value: object) -> str | None:
    """Returns a whole number as text, which is how Cloud Storage sends 64-bit numbers, or else None."""
    text = str(value)
    return text if text.isascii() and text.isdigit() and len(text) <= 19 else None


def _time(value: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(str(value))
        return time.astimezone(UTC) if time.tzinfo else None
    except (ValueError, OverflowError):
        return None
