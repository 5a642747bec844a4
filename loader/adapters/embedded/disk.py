"""Holds what the folder adapters share: listing in a bucket's order, syncing, and reporting disk errors."""

import errno
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from loader.model.errors import ServiceError
from loader.model.patterns.object_names import parent_folder

_FEWEST_SYNCED_AT_ONCE = 32
"""Fewer files are synced one by one, which does not wait for what other programs have written."""


def service_error(error: OSError, place: object) -> ServiceError:
    is_denied = isinstance(error, PermissionError) or error.errno == errno.EROFS
    reason = "accessDenied" if is_denied else "backendError"
    return ServiceError(reason, f"{place}: {error.strerror or error}")


@contextmanager
def disk_errors(place: object) -> Iterator[None]:
    """Turns an OSError into the ServiceError that the ports promise."""
    try:
        yield
    except OSError as error:
        raise service_error(error, place) from error


def sync(paths: Collection[str | Path]) -> None:
    """Makes the bytes of files, and the names in folders, outlast a power cut. All must be on one disk."""
    at_once = _syncfs() if len(paths) >= _FEWEST_SYNCED_AT_ONCE else None
    for path in paths:
        # Windows has no call for a folder, and syncs only a file that it may write.
        if os.name != "posix" and Path(path).is_dir():
            continue
        try:
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_WRONLY)
        except FileNotFoundError:  # A folder goes once it is empty.
            continue
        try:
            if at_once and at_once(descriptor) == 0:
                return
            at_once = None  # If it failed, each file says whether the fault is its own.
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@cache
def _syncfs() -> Callable[[int], int] | None:
    """Returns Linux's call that syncs a whole file system, and so waits for the disk only once."""
    import ctypes

    return getattr(ctypes.CDLL(None), "syncfs", None) if sys.platform == "linux" else None


def walk(
    root: Path, prefix: str, skip: Callable[[str], bool] | None = None, start: str = ""
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields the files and links whose names under `root` start with `prefix`, in order from `start`.

    `skip` is asked about each folder, by its name with a final slash. Links to folders are not entered.
    """
    folder = parent_folder(prefix)
    try:
        with os.scandir(root / folder) as entries:
            named = {
                folder + it.name + ("/" if it.is_dir(follow_symlinks=False) else ""): it for it in entries
            }
    except (FileNotFoundError, NotADirectoryError):
        return
    for name in sorted(name for name in named if name.startswith(prefix) and name >= start[: len(name)]):
        if not name.endswith("/"):
            if name >= start:
                yield name, named[name]
        elif not (skip and skip(name)):
            yield from walk(root, name, skip, start)
