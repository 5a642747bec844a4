"""Names this process in a table's lease, and tells whether the process that another lease names has died.

A command that was killed leaves its lease behind. The next command on that machine need not wait it out.
"""

import os
import platform
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

# A random id, made on import so that the workers which a server forks all share it.
_THIS_SERVER = os.urandom(16).hex()


class ProcessPresence:
    """A name is MACHINE-PID-START. The start time tells a process from a later one with the same id."""

    def __init__(self, *, among_machines: bool = False) -> None:
        """Set `among_machines` if other machines share the state. One of them may have this host's name."""
        self._machine = f"{zlib.crc32(os.fsencode(_host() + (_boot() if among_machines else ''))):08x}"

    def name(self) -> str:
        return f"{self._machine}-{_process(os.getpid())}"

    def is_dead(self, name: str) -> bool:
        """True only if the named process was on this machine and is known to have ended."""
        parts = name.split("-")
        # On Windows, signalling a process to see whether it is there would end it.
        if len(parts) != 3 or parts[0] != self._machine or not parts[1].isdecimal() or os.name != "posix":
            return False
        pid = int(parts[1])
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, OverflowError):
            return True
        except PermissionError:
            pass
        state, start = _state_and_start(pid)
        # Z and X are ended processes that still have their id. Another start time means that the id was
        # reused.
        return state in ("Z", "X") or (start != "0" and start != parts[2])


@cache
def _process(pid: int) -> str:
    return f"{pid}-{_state_and_start(pid)[1]}"


def _host() -> str:
    """Returns a name that differs between containers that share a folder, as each has its own process ids."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return platform.node() + namespace


def _boot() -> str:
    """Returns text that differs between machines of one name. On Cloud Run, every instance is `localhost`."""
    if platform.node().partition(".")[0] in ("", "localhost"):
        return _THIS_SERVER
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""


def _state_and_start(pid: int) -> tuple[str, str]:
    """Returns a process's state and start time, which only Linux tells. A killed one may have state Z."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return "", "0"
    return fields[0], fields[19]
