"""Speeds up a process that does nothing but play seeds. Each seed makes the same calls as it does without."""

import dataclasses
import gc
import sys
from functools import cache

from loader.adapters.embedded.database import engine


def prepare_for_many_seeds():
    gc.disable()  # `play_some` collects between seeds.
    engine._CONFIG |= {"threads": 1, "fsync_mode": "NONE"}
    for name, module in sys.modules.items():
        if name.startswith("loader.") and getattr(module, "replace", None) is dataclasses.replace:
            module.replace = _replace


def _replace(value, /, **changes):
    """The standard library's `replace` looks through the class's fields at every call."""
    kind, given = type(value), vars(value)
    names = _field_names(kind)
    if len(given) != len(names):
        given = {name: given[name] for name in names}
    return kind(**given | changes)


@cache
def _field_names(kind):
    return [it.name for it in dataclasses.fields(kind)]
