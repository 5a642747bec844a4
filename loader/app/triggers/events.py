"""Sends each event to the code for its kind, and records uploads."""

import json
from base64 import b64encode
from typing import TYPE_CHECKING, NamedTuple

from loader.app.invocation import Invocation
from loader.intake.events.parsing import (
    Ping,
    Sweep,
    Upload,
    UselessEvent,
    Wakeup,
    parse_event,
    senders_message,
)
from loader.intake.landing import Landing, before_since
from loader.model.ids import digest
from loader.model.values import SourceFile
from loader.runtime.logs import Severity
from loader.runtime.threads import for_each
from loader.state.protocol.deliveries import BEFORE_SINCE
from loader.state.storage.codec import put_new

if TYPE_CHECKING:
    from loader.app.loading import Loading

_MOST_ATTRIBUTES = 100


def handle_event(invocation: Invocation, kind: str, data: object, dead_letters: str | None = None) -> None:
    """Handles a CloudEvent of the type `kind`, and raises only where a redelivery can help.

    An event that cannot be used is logged and dropped. But a Pub/Sub message that is no Cloud Storage
    notification may be its sender's only copy, so it is kept: on the topic `dead_letters`, or else in the
    state.
    """

    def ignore(code: str, message: str, file: str | None = None) -> None:
        if sent := senders_message(kind, data):
            place = _keep_dead_letter(invocation, dead_letters, *sent, reason=message)
            invocation.log(
                "ERROR", "event_ignored", f"{message}. It is kept in {place}", file=file, code=code
            )
        else:
            severity: Severity = "INFO" if code == "no_table" else "WARNING"
            invocation.log(severity, "event_ignored", message, file=file, code=code)

    try:
        event = parse_event(kind, data)
    except UselessEvent as error:
        ignore("malformed", f"Ignored an event: {error}")
        return
    match event:
        case Upload():
            if refusal := _handle_upload(invocation, event):
                uri = f"gs://{event.bucket}/{event.name}"
                ignore(refusal.code, f"Ignored {uri}: {refusal.reason}", uri)
        case Wakeup(table):
            _loading(invocation).drain(table)
        case Sweep(reconcile):
            from loader.app.triggers.sweep import sweep

            sweep(_loading(invocation), reconcile=reconcile)
        case Ping(token):
            from loader.state.storage.pings import answer_of, store_answer

            answer = answer_of(invocation.config, invocation.buckets, invocation.watched, token)
            store_answer(invocation.state.store, token, answer)


def _loading(invocation: Invocation) -> "Loading":
    """Imports the drain only now, so that a new instance records its first upload without waiting for it."""
    from loader.app.loading import Loading

    return Loading(invocation)


def _keep_dead_letter(
    invocation: Invocation, topic: str | None, data: bytes, attributes: dict[str, str], reason: str
) -> str:
    """Keeps a message on the dead-letter topic, or else in the state, and returns where it is."""
    if len(attributes) < _MOST_ATTRIBUTES:
        attributes = {**attributes, "loader_reason": reason}
    if topic:
        invocation.retrier.call(lambda: invocation.ports.notifier.publish(topic, data, attributes))
        return topic
    text = json.dumps({"data": b64encode(data).decode(), "attributes": attributes})
    key = f"dead-letters/{digest(text)}.json"
    put_new(invocation.state.store, key, text.encode())
    return invocation.state.store.uri(key)


class _Unusable(NamedTuple):
    code: str
    reason: str


def _handle_upload(invocation: Invocation, upload: Upload) -> _Unusable | None:
    """Records the upload, and drains the tables that it concerns. Returns why it is ignored, if it is."""
    if upload.bucket not in invocation.buckets:
        return _Unusable("other_bucket", "its bucket is not in LOADER_BUCKETS")
    if not invocation.watched.cover(upload.bucket, upload.name):
        return _Unusable("other_bucket", "it is outside its bucket's prefixes in LOADER_BUCKETS")
    wanted = invocation.router.routes(upload.name)
    tables = invocation.manifests.tables_awaiting(upload.bucket, [upload.name])
    if not (wanted or tables):
        return _Unusable("no_table", "no table wants it")
    if routes := [route for route in wanted if route.role != "member"]:
        file = _uploaded_file(invocation.landing, upload)
        if file is None:
            return _Unusable("no_file", "there is no such file")
        for route in routes:
            if route.predates_table(file):
                reason = f"Ignored {before_since(file, route).reason}"
                fields = {"table": str(route.table), "file": file.uri, "code": BEFORE_SINCE}
                invocation.log("INFO", "event_ignored", reason, **fields)
        routes = [route for route in routes if not route.predates_table(file)]
        for route in routes:
            invocation.recorder.record(file, route)
        tables += [route.table for route in routes if route.table not in tables]
    loading = _loading(invocation)
    for_each(invocation.ports.drainers, loading.drain, loading.references.one_of_each_group(tables))
    return None


def _uploaded_file(landing: Landing, upload: Upload) -> SourceFile | None:
    is_folder = landing.is_folder(upload.bucket)
    if upload.described and not is_folder:
        return upload.described
    file = landing.retrier.call(
        lambda: landing.sources.resolve(upload.bucket, upload.name, upload.generation)
    )
    if file is None and upload.generation and not is_folder:
        # It was overwritten already. Recording it gives it a receipt that says so.
        return SourceFile(upload.bucket, upload.name, upload.generation, 0, None, landing.time.now())
    return file
