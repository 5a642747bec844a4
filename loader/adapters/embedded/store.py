"""Keeps the state in a local folder, one file for each object, with a bucket's conditional writes."""

import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from loader.adapters.embedded.disk import disk_errors, sync, walk
from loader.adapters.embedded.draft_files import DraftFolder, SyncedDraft, link, move
from loader.model.errors import ServiceError, VersionConflict
from loader.model.patterns.object_names import parent_folder
from loader.model.ports import Stored

_DRAFTS = ".drafts"
_LOCK_TIMEOUT_SECONDS = 60


class FolderStore:
    """Each object is written and synced under a temporary name, as a "draft", before it gets its own.

    So not even a power cut shows part of one.
    """

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._drafts = DraftFolder(self._root / _DRAFTS)
        self._announced: dict[tuple[str, bytes], SyncedDraft] = {}
        """The synced drafts of objects that are about to be put."""
        self._threads = threading.Lock()

    def get(self, key: str) -> Stored | None:
        path = self._path(key)
        with disk_errors(path):
            return _read(path)

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        """Writes over version `replacing`, or with None only creates. Raises `VersionConflict` otherwise."""
        path, announced = self._path(key), self._announced.pop((key, data), None)
        # A link never replaces a file, so creating needs no lock.
        if announced and replacing is None and link(announced.path, path):
            return _version(announced.status, data)
        if replacing is None and os.path.isfile(path):
            raise VersionConflict(f"{key} exists")
        with disk_errors(path), self._drafts.synced([data]) as drafts:
            if replacing is not None or not link(drafts[data].path, path):
                self._replace_if_current(key, drafts[data].path, replacing)
        return _version(drafts[data].status, data)

    @contextmanager
    def creating(self, objects: Mapping[str, bytes]) -> Iterator[None]:
        """Writes and syncs together the drafts of objects that the block will `put`, to save waiting.

        Objects with the same bytes become links to one file, which is safe as none is changed in place.
        """
        with self._drafts.synced(objects.values()) as drafts:
            self._announced |= {(key, data): drafts[data] for key, data in objects.items()}
            try:
                yield
            finally:
                for it in objects.items():
                    self._announced.pop(it, None)
        with disk_errors(self._root):
            sync({f"{self._root}/{parent_folder(key)}" for key in objects})

    def delete(self, key: str) -> None:
        path = self._path(key)
        with disk_errors(path), suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
            with suppress(OSError):  # The folder may not be empty.
                for _ in range(key.count("/")):
                    os.rmdir(path := os.path.dirname(path))

    def read(self, key: str, start: int, size: int) -> bytes:
        path = self._path(key)
        with disk_errors(path), suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(start)
            return file.read(size)
        return b""

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        with disk_errors(self._root):
            for key, _ in walk(self._root, prefix, lambda key: key == f"{_DRAFTS}/", start):
                yield key

    def versions(self, prefix: str) -> dict[str, str]:
        return {key: stored.version for key in self.keys(prefix) if (stored := self.get(key))}

    def folders(self, prefix: str) -> list[str]:
        folder = self._root / prefix
        with disk_errors(folder):
            names = (
                sorted(entry.name for entry in folder.iterdir() if entry.is_dir()) if folder.is_dir() else []
            )
        return [name for name in names if any(self.keys(f"{prefix}{name}/"))]

    @contextmanager
    def writer(self, key: str) -> Iterator[BinaryIO]:
        path = self._path(key)
        with self._drafts.writing() as (draft, out):
            yield out
            with disk_errors(path):
                out.close()
                sync([draft])
                with self._locked():
                    move(draft, path)

    def uri(self, key: str) -> str:
        return self._path(key)

    def _path(self, key: str) -> str:
        parts = key.split("/")
        if parts[0] == _DRAFTS or "\\" in key or "\0" in key or not {"", ".", ".."}.isdisjoint(parts):
            raise ServiceError("invalid", f"{key!r} cannot name an object in {self._root}")
        return f"{self._root}{os.sep}{os.sep.join(parts)}"

    def _replace_if_current(self, key: str, draft: str, replacing: str | None) -> None:
        path = self._path(key)
        with self._locked():
            current = _read(path)
            if (current.version if current else None) != replacing:
                raise VersionConflict(f"{key} has changed" if replacing else f"{key} exists")
            move(draft, path)
        # Jobs start after such a write. After a power cut, the state must still name them.
        sync([os.path.dirname(path)])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, _lock(self._drafts.folder, os.getpid()).acquire(_LOCK_TIMEOUT_SECONDS, 0.001):
            yield


@lru_cache(maxsize=16)
def _lock(folder: Path, process: int) -> FileLock:
    """Each process has its own lock, because a server that forks cannot inherit a lock."""
    return FileLock(folder / "lock")


def _read(path: str) -> Stored | None:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.readall()
            return Stored(data, _version(os.fstat(file.fileno()), data))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def _version(status: os.stat_result, data: bytes) -> str:
    return f"{status.st_mtime_ns}-{zlib.crc32(data):08x}"
