"""Writes each object of `FolderStore` as a "draft" under a temporary name, so none is seen half done."""

import io
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from loader.adapters.embedded.disk import disk_errors, sync
from loader.adapters.embedded.presence import ProcessPresence
from loader.model.errors import ServiceError


class SyncedDraft(NamedTuple):
    path: str
    status: os.stat_result


class DraftFolder:
    """The folder of drafts. Each is named after its process, so those of a dead one can be removed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._presence = ProcessPresence()
        self._tidied = False

    @contextmanager
    def writing(self) -> Iterator[tuple[str, BinaryIO]]:
        """Yields a new draft's path and its open file. An error in the block removes it."""
        with disk_errors(self.folder):
            draft = next(self._new_paths())
            out = io.BufferedWriter(_DraftFile(draft, "x"))
        try:
            yield draft, out
        except BaseException:
            with suppress(ServiceError, OSError):
                out.close()
            _discard(draft)
            raise

    @contextmanager
    def synced(self, contents: Iterable[bytes]) -> Iterator[dict[bytes, SyncedDraft]]:
        """Yields a synced draft for each distinct content. The drafts' own names last only for the block."""
        paths: dict[bytes, str] = {}
        try:
            with disk_errors(self.folder):
                paths = dict(zip(dict.fromkeys(contents), self._new_paths(), strict=False))
                drafts = {data: _written(path, data) for data, path in paths.items()}
                sync(paths.values())
            yield drafts
        finally:
            for path in paths.values():
                _discard(path)

    def _new_paths(self) -> Iterator[str]:
        if not self._tidied or not os.path.exists(self.folder):
            self._remove_dead()
        token, process = os.urandom(16).hex(), self._presence.name()
        yield from (f"{self.folder}/{token}-{number}@{process}" for number in count())

    def _remove_dead(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for draft in self.folder.glob("*@*"):
            if self._presence.is_dead(draft.name.partition("@")[2]):
                draft.unlink(missing_ok=True)
        self._tidied = True


class _DraftFile(io.FileIO):
    """Raises ServiceError on a full disk, so that it is not mistaken for a fault in the source file."""

    def write(self, data, /) -> int:  # type: ignore[no-untyped-def]
        with disk_errors(self.name):
            return super().write(data)


def _written(path: str, data: bytes) -> SyncedDraft:
    with open(path, "xb", buffering=io.DEFAULT_BUFFER_SIZE) as out:
        out.write(data)
    # The file system's own clock is too coarse to tell two writes apart.
    now = time.time_ns()
    os.utime(path, ns=(now, now))
    return SyncedDraft(path, os.stat(path))


def _discard(draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft)


def link(draft: str, path: str) -> bool:
    """Gives the draft a name that is free, and says whether it could. Not every disk has links."""
    try:
        try:
            os.link(draft, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.link(draft, path)
    except OSError:
        return False
    return True


def move(draft: str, path: str) -> None:
    """Renames the draft to `path`, over any file there, and makes the folders on its way.

    It loops because another process's delete may remove the empty folder just after it is made.
    """
    while True:
        try:
            os.replace(draft, path)
            return
        except FileNotFoundError:
            if not os.path.exists(draft):
                raise
            with suppress(FileNotFoundError, FileExistsError):
                os.makedirs(os.path.dirname(path))
