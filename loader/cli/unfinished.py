"""Tells whether a local file is still being written, so that `loader run` does not load half of it."""

import codecs
import signal
import sys
import time
from pathlib import Path

STALL_SECONDS = 15
_HEAD_BYTES = 4096
_LONGEST_COPY_SECONDS = 24 * 3600


def is_open_for_writing(path: Path) -> bool:
    """Asks for a read lease, which Linux refuses while a program has the file open for writing.

    Linux only answers the file's owner, and only on a local disk.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        if time.time() - path.stat().st_ctime < _LONGEST_COPY_SECONDS:
            with path.open("rb", buffering=0) as file:
                # A writer that comes before the file is closed would otherwise end this process with SIGIO.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def may_still_grow(path: Path) -> bool:
    """Returns whether a recent text file ends within a line, as a copy that has stalled would."""
    try:
        status = path.stat()
        # A copy may keep the original's mtime, but always has a new ctime.
        if all(abs(time.time() - it) >= STALL_SECONDS for it in (status.st_mtime, status.st_ctime)):
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            file.seek(max(status.st_size - 4, 0))
            last = file.read().rstrip(b"\0")[-1:]
    except OSError:
        return False  # Loading it will report the fault.
    if not head:
        return not path.name.startswith("_")  # Markers such as _SUCCESS stay empty.
    is_utf_16 = head.startswith((codecs.BOM_LE, codecs.BOM_BE)) or head[1:8:2] == bytes(4)
    # Binary and compressed files hold zero bytes. They need no wait, as the reader refuses a truncated one.
    is_text = is_utf_16 or b"\0" not in head
    return is_text and last not in (b"\n", b"\r", b"\x1a")
