"""Reads one generation of an object as a seekable stream, by fetching ranges of it."""

import base64
import io
from typing import TYPE_CHECKING

import google_crc32c

from loader.adapters.gcp.calls import call_with_retries
from loader.adapters.gcp.failures import ignoring
from loader.adapters.gcp.objects import blob
from loader.model.errors import FileGone, ServiceError
from loader.model.ports import Deadline
from loader.model.values import SourceFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A look at a header or a footer should be cheap, and a long read should take few requests.
FIRST_BLOCK_BYTES = 2**20
LARGEST_BLOCK_BYTES = 16 * 2**20


class Download(io.RawIOBase):
    """Holds one block in memory. Blocks grow for as long as the reading is sequential."""

    def __init__(self, file: SourceFile, deadline: Deadline) -> None:
        self._file = file
        self._deadline = deadline
        self._position = 0
        self._block = b""
        self._block_start = 0
        self._checksum = google_crc32c.Checksum()
        self._checked = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = (
            offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size}[whence]
        )
        if position < 0:
            raise OSError(f"cannot seek before the start of {self._file.uri}")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        if self._position >= self._file.size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            self._next_block()
        target = memoryview(buffer).cast("B")
        offset = self._position - self._block_start
        data = memoryview(self._block)[offset : offset + len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._block = b""
        super().close()

    def _next_block(self) -> None:
        start = self._position
        sequential = start == self._block_start + len(self._block)
        wanted = 4 * len(self._block) if sequential else 0
        length = min(max(wanted, FIRST_BLOCK_BYTES), LARGEST_BLOCK_BYTES, self._file.size - start)
        self._block = b""
        block = self._fetch(start, length)
        self._verify_checksum(start, block)
        self._block_start, self._block = start, block

    def _fetch(self, start: int, length: int) -> bytes:
        file = self._file

        def fetch(timeout: float) -> bytes:
            # A raw download accepts gzip, so a gzip-encoded object is not inflated and its Range is honoured.
            data: bytes = blob(file.bucket, file.name, int(file.generation)).download_as_bytes(
                start=start,
                end=start + length - 1,
                raw_download=True,
                checksum=None,
                timeout=timeout,
                retry=None,
            )
            if len(data) != length:
                raise ServiceError(
                    "backendError", f"{file.uri}: asked for {length} bytes and got {len(data)}"
                )
            return data

        with ignoring("notFound"):
            return call_with_retries(self._deadline, fetch)
        raise gone(file)

    def _verify_checksum(self, start: int, block: bytes) -> None:
        """Extends the checksum of the bytes from the start, and compares it once it covers them all."""
        if start <= self._checked < start + len(block):
            self._checksum.update(block[self._checked - start :])
            self._checked = start + len(block)
        if self._checked == self._file.size and self._file.checksum:
            found = base64.b64encode(self._checksum.digest()).decode()
            if found != self._file.checksum:
                raise ServiceError(
                    "backendError",
                    f"{self._file.uri} arrived damaged: its CRC32C is {found}, not {self._file.checksum}",
                )


def gone(file: SourceFile) -> FileGone:
    return FileGone(f"generation {file.generation} of {file.uri} was overwritten or deleted")
