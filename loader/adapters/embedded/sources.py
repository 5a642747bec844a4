"""Presents a local folder as a bucket of users' files, each with a generation and a checksum."""

import base64
import errno
import io
import os
import stat
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c

from loader.adapters.embedded.checksums import Checksums, Status
from loader.adapters.embedded.disk import disk_errors, walk
from loader.model.errors import FileGone, ServiceError
from loader.model.ports import Store
from loader.model.values import UNIX_EPOCH, SourceFile
from loader.reading.limits import FILE_BYTES

_BUFFER = 64 * 1024


class FolderSources:
    """A file's generation is its modification time and checksum, so it outlasts a move of the folder."""

    def __init__(
        self, folder: Path, is_wanted: Callable[[str], bool] = lambda name: True, store: Store | None = None
    ) -> None:
        """A listing reads a file for its checksum only if `is_wanted` accepts its name.

        The checksums are kept in `store`, if one is given, so that the next run need not read the files
        again.
        """
        self._root, self._is_wanted, self._checksums = folder, is_wanted, Checksums(folder, store)

    def stat(self, bucket: str, name: str) -> SourceFile | None:
        with disk_errors(f"{bucket}/{name}"):
            path = self._path(name)
            status = path and _status(path)
            return self._describe(bucket, name, path, status) if path and status else None

    def resolve(self, bucket: str, name: str, generation: str | None) -> SourceFile | None:
        """Returns the file as it is now, whatever the generation, as a folder keeps no old ones."""
        return self.stat(bucket, name)

    def files(self, bucket: str, prefix: str, start: str = "") -> Iterator[SourceFile]:
        folder = prefix.rpartition("/")[0]
        if "/" in prefix and self._path(folder) is None:
            return
        with disk_errors(f"{bucket}/{prefix}"), self._checksums.listing(prefix, start) as seen:
            for name, entry in walk(self._root, prefix, start=start):
                path = self._path(name) if entry.is_symlink() else entry.path
                if path and (name.isascii() or _is_object_name(name)) and (status := _status(path)):
                    seen.add(name)
                    if file := self._describe(bucket, name, path, status, is_listed=True):
                        yield file

    def open(self, file: SourceFile) -> BinaryIO:
        with disk_errors(file.uri):
            path = self._path(file.name)
            before = path and _status(path)
            live = path and before and self._describe(file.bucket, file.name, path, before)
            if not (path and before and live and live.generation == file.generation):
                raise FileGone(f"{file.uri} was changed or deleted before it was read")
            try:
                return io.BufferedReader(_UnchangedFile(path, file, before), _BUFFER)
            except FileNotFoundError:
                raise FileGone(f"{file.uri} was deleted before it was read") from None

    def _path(self, name: str) -> str | None:
        """Returns the object's path, or None if its name or a link on its way leads out of the bucket."""
        if not _is_object_name(name):
            return None
        paths = list(accumulate(name.split("/"), os.path.join, initial=str(self._root)))
        if os.name == "posix" and not any(map(os.path.islink, paths[1:])):
            return paths[-1]
        path = os.path.realpath(paths[-1])
        return path if Path(path).is_relative_to(os.path.realpath(self._root)) else None

    def _describe(
        self, bucket: str, name: str, path: str, status: Status, *, is_listed: bool = False
    ) -> SourceFile | None:
        checksum = self._checksums.known(name, status)
        # A file over the limit is refused by its size, so reading all of it would be wasted.
        if checksum is None and status.size <= FILE_BYTES and (not is_listed or self._is_wanted(name)):
            try:
                checksum = self._checksums.compute(name, path, status)
            except FileNotFoundError:
                return None
            except PermissionError:  # Listing goes on, and the error comes when this file is opened.
                pass
        microseconds = status.modified // 1000
        generation = f"{max(microseconds, 0)}{checksum or 0:010d}"
        created = UNIX_EPOCH + timedelta(microseconds=microseconds)
        return SourceFile(
            bucket, name, generation, status.size, None if checksum is None else _encoded(checksum), created
        )


class _UnchangedFile(io.RawIOBase):
    """An open file whose reads fail if it is changed meanwhile, rather than mix two versions."""

    def __init__(self, path: str, file: SourceFile, status: Status) -> None:
        self._path = path
        self._source = file
        self._status = status
        self._checksum = 0
        self._summed = 0
        self._file = io.FileIO(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        with disk_errors(self._source.uri):
            start = self._file.tell()
            data = self._file.read(len(buffer))
            now = Status.of(os.fstat(self._file.fileno()))
        # Renaming or deleting the file changes its status but not the bytes that are open.
        if (now.size, now.modified) != (self._status.size, self._status.modified):
            raise FileGone(f"{self._source.uri} was changed while it was read")
        if start <= self._summed < start + len(data):
            self._checksum = google_crc32c.extend(self._checksum, data[self._summed - start :])
            self._summed = start + len(data)
        if self._summed == now.size and self._source.checksum not in (None, _encoded(self._checksum)):
            if now != self._status:
                raise FileGone(f"{self._source.uri} was changed while it was read")
            raise ServiceError(
                "backendError", f"The bytes read from {self._source.uri} do not match its checksum"
            )
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)


def _is_object_name(name: str) -> bool:
    try:
        encoded = name.encode()
    except UnicodeEncodeError:  # The name is not UTF-8 on disk.
        return False
    parts = encoded.split(b"/")
    return b"\0" not in encoded and all(part not in (b"", b".", b"..") and len(part) <= 255 for part in parts)


def _status(path: str) -> Status | None:
    """Returns a regular file's status, and None for anything else, as opening a pipe would never return."""
    try:
        status = os.lstat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
            return None
        raise
    return Status.of(status) if stat.S_ISREG(status.st_mode) else None


def _encoded(checksum: int) -> str:
    return base64.b64encode(checksum.to_bytes(4, "big")).decode()
