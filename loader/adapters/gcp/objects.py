"""Holds the calls to Cloud Storage that the store, the sources and the config all use, such as listing."""

import errno
import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from loader.adapters.gcp.calls import call_with_retries
from loader.adapters.gcp.clients import storage_client, storage_session
from loader.adapters.gcp.failures import http_error, ignoring
from loader.model.ports import Deadline
from loader.model.values import split_uri

if TYPE_CHECKING:
    from google.cloud.storage import Blob

PAGE_SIZE = 1000


class Notification(NamedTuple):
    """A bucket's rule to announce uploads under `prefix`, with or without the object's description."""

    prefix: str
    has_payload: bool


def blob(bucket: str, name: str, generation: int | None = None) -> "Blob":
    """Makes a new handle, because one that has been used stays pinned to the generation that it saw."""
    return storage_client().bucket(bucket).blob(name, generation=generation)


def read_object(uri: str, deadline: Deadline) -> bytes:
    """Reads a small object, such as the config. It retries by itself, as the caller has no `Retrier` yet."""
    bucket, name = split_uri(uri)

    def download(timeout: float) -> bytes:
        return bytes(blob(bucket, name).download_as_bytes(timeout=timeout, retry=None))

    if name and bucket[:1].isalnum() and bucket[-1].isalnum():
        with ignoring("notFound"):
            return call_with_retries(deadline, download)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri)


def upload_notifications(bucket: str, topic: str, deadline: Deadline) -> list[Notification]:
    """Returns the notifications by which the bucket tells that topic of uploads."""

    def fetch(timeout: float) -> list[Any]:
        # The client's own method fails if any of the bucket's topics is in a project named with a domain.
        url = f"{storage_client().api_endpoint}/storage/v1/b/{quote(bucket, safe='')}/notificationConfigs"
        response = storage_session().get(url, timeout=timeout)
        if not response.ok:
            raise http_error(response)
        return list(response.json().get("items") or ())

    return [
        Notification(it.get("object_name_prefix") or "", it.get("payload_format") != "NONE")
        for it in call_with_retries(deadline, fetch)
        if it["topic"].removeprefix("//pubsub.googleapis.com/") == topic
        and (not it.get("event_types") or "OBJECT_FINALIZE" in it["event_types"])
    ]


def find_objects(folder: str, pattern: str, deadline: Deadline) -> Iterator[str]:
    """Yields the names, relative to a gs:// folder, of the objects that may match a pattern of * and **."""
    bucket, _, above = f"{folder.removeprefix('gs://').rstrip('/')}/".partition("/")
    start, _, rest = pattern.partition("*")
    delimiter = None if "/" in rest or "**" in pattern else "/"
    for page in pages(bucket, above + start, "items(name)", deadline, delimiter):
        yield from (item.name.removeprefix(above) for item in page if not item.name.endswith("/"))


def pages(
    bucket: str, prefix: str, fields: str, deadline: Deadline, delimiter: str | None = None, start: str = ""
) -> Iterator[Any]:
    """Yields the pages of a listing. Each iterates over its objects, and has its folders as `prefixes`.

    `fields` says what to fetch, such as "items(name)". With a `delimiter`, the listing stays out of folders.
    It leaves out the names that sort before `start`.
    """

    def fetch(token: str | None, timeout: float) -> tuple[Any, str | None]:
        listing = storage_client().list_blobs(
            bucket,
            prefix=prefix,
            delimiter=delimiter,
            start_offset=start or None,
            page_token=token,
            page_size=PAGE_SIZE,
            fields=f"{fields},nextPageToken",
            timeout=timeout,
            retry=None,
        )
        return next(listing.pages), listing.next_page_token

    token = None
    while True:
        page, token = call_with_retries(deadline, partial(fetch, token))
        yield page
        if not token:
            return
