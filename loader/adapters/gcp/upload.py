"""Streams an upload whose object appears only on `finish`.

The client's own BlobWriter publishes what it has when it is closed or collected, even half a file, and
its retries do not know the deadline.
"""

import base64
import io
from typing import TYPE_CHECKING

import google_crc32c

from loader.adapters.gcp.calls import call_with_retries
from loader.adapters.gcp.clients import storage_session
from loader.adapters.gcp.failures import http_error
from loader.adapters.gcp.objects import blob
from loader.model.errors import ServiceError
from loader.model.ports import Deadline

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

CHUNK_BYTES = 8 * 2**20  # Cloud Storage wants a multiple of 256 KiB.
_CONTENT_TYPE = "application/octet-stream"


class ResumableUpload(io.RawIOBase):
    """Holds at most one chunk. An object of up to one chunk takes a single request."""

    def __init__(self, bucket: str, name: str, deadline: Deadline) -> None:
        self._bucket = bucket
        self._name = name
        self._deadline = deadline
        self._pending = bytearray()
        self._sent = 0
        self._checksum = google_crc32c.Checksum()
        self._session_url: str | None = None
        self._error: Exception | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._sent + len(self._pending)

    def write(self, data: "ReadableBuffer", /) -> int:
        view = memoryview(data).cast("B")
        size = len(view)
        if self._error:
            # A Parquet writer adds its footer even while it unwinds. That must not wait on the service again.
            return size
        while view:
            if len(self._pending) == CHUNK_BYTES:
                self._send_pending(last=False)
            room = CHUNK_BYTES - len(self._pending)
            self._pending += view[:room]
            view = view[room:]
        return size

    def finish(self) -> None:
        if self._error:
            raise self._error
        if self._session_url:
            self._send_pending(last=True)
            return
        data = bytes(self._pending)
        # The name is unique, so no precondition is needed: a second try writes the same bytes again.
        call_with_retries(
            self._deadline,
            lambda timeout: blob(self._bucket, self._name).upload_from_string(
                data, _CONTENT_TYPE, timeout=timeout, retry=None
            ),
        )

    def _send_pending(self, *, last: bool) -> None:
        chunk = bytes(self._pending)
        self._pending.clear()
        self._checksum.update(chunk)
        try:
            self._session_url = self._session_url or call_with_retries(self._deadline, self._open_session)
            self._send(self._session_url, chunk, last)
        except Exception as error:
            self._error = error
            raise
        self._sent += len(chunk)

    def _open_session(self, timeout: float) -> str:
        handle = blob(self._bucket, self._name)
        return str(handle.create_resumable_upload_session(_CONTENT_TYPE, timeout=timeout, retry=None))

    def _send(self, url: str, chunk: bytes, last: bool) -> None:
        end = self._sent + len(chunk)
        headers = {"Content-Range": f"bytes {self._sent}-{end - 1}/{end if last else '*'}"}
        if last:
            headers["X-Goog-Hash"] = f"crc32c={base64.b64encode(self._checksum.digest()).decode()}"

        # Cloud Storage ignores bytes at offsets that it already holds, so a chunk is simply sent again.
        def put(timeout: float) -> None:
            response = storage_session().put(url, chunk, headers=headers, timeout=timeout)
            if not response.ok:
                raise http_error(response)
            # Status 308 means "go on", and its Range says which bytes have been stored so far.
            stored = (
                response.status_code != 308 if last else response.headers.get("Range") == f"bytes=0-{end - 1}"
            )
            if not stored:
                raise ServiceError("backendError", f"Cloud Storage kept only part of a chunk of {self._name}")

        call_with_retries(self._deadline, put)
