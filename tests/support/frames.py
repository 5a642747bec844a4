"""Keeps CPython from asking the system for memory in the middle of a hot loop.

The interpreter keeps its frames in chunks of 16 KiB. It maps a new chunk whenever a call does not fit in the
last one, and unmaps it on return, which takes far longer than the call does.
"""


def make_room_in(function):
    """Changes a function so that each call of it leaves 256 KiB free for the frames below."""
    # A chunk's size is a power of two. This frame just outgrows one, so it leaves half of the next size free.
    function.__code__ = function.__code__.replace(co_stacksize=2**15)
    return function


@make_room_in
def with_room(action, *arguments):
    return action(*arguments)
