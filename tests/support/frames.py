"""Keeps CPython from asking the system for memory in the middle of a hot loop.

The interpreter keeps its frames in chunks of 16 KiB. It maps a new chunk whenever a call does not fit in the
last one, and unmaps it on return, which takes far longer than the call does.
"""

_SLOTS = 2**15


def with_room(action, *arguments):
    """Calls `action` with 256 KiB free for the frames below it."""
    return action(*arguments)


# A chunk's size is a power of two. This frame just outgrows one, so it leaves half of the next size free.
with_room.__code__ = with_room.__code__.replace(co_stacksize=_SLOTS)
