"""Decides how much memory DuckDB may take before it spills to disk."""

import sys
from contextlib import suppress
from pathlib import Path

_DEFAULT_SHARE = 0.8
"""DuckDB's own limit is this much of the machine's memory, or of the container's."""
_SHARE, _MOST_KEPT_BACK = 0.6, 2 * 2**30
"""DuckDB gets this share of the free memory, or all but this many bytes. Reading files needs the rest."""
_LEAST = 128 * 2**20
"""DuckDB gets at least this many bytes, as with fewer a large join is ten times slower."""
_USABLE_UNDER_ULIMIT = 2 / 3
"""`ulimit` also counts the gaps that the allocator leaves. A large MERGE leaves many."""


def memory_settings(default_limit: int) -> str:
    """Returns the SQL that sets DuckDB's limits. `default_limit` is the one that it chose, in bytes."""
    free = _free_bytes(int(default_limit / _DEFAULT_SHARE))
    limit = min(default_limit, max(_LEAST, int(free * _SHARE), free - _MOST_KEPT_BACK))
    # Joins and sorts leave room for a transaction's changes.
    return f"SET memory_limit = '{limit}B'; SET operator_memory_limit = '{limit * 2 // 3}B';"


def _free_bytes(total: int) -> int:
    """Returns the memory left under `ulimit -v` and `-d`, which DuckDB ignores and only Linux enforces."""
    if sys.platform == "linux":
        import resource

        with suppress(OSError):
            used = [int(it) * resource.getpagesize() for it in Path("/proc/self/statm").read_text().split()]
            mapped, resident, allocated = used[0], used[1], used[5]
            total -= resident
            for kind, taken in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, allocated)):
                if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                    total = min(total, int((limit - taken) * _USABLE_UNDER_ULIMIT))
    return total
