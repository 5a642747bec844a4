"""Speeds up a process that does nothing but play seeds. Each seed makes the same calls as it does without."""

import dataclasses
import functools
import gc
import sys

from pydantic import BaseModel

from loader.adapters.embedded.database import engine
from loader.model.values import Field, TableRef

_UNCHANGED = object()


def prepare_for_many_seeds():
    gc.disable()  # `play_some` collects between seeds.
    engine._CONFIG |= {"threads": 1, "fsync_mode": "NONE"}
    functools.cached_property.__get__ = _get_without_lock
    # It serves only private attributes, which no settings have, and slows down the reading of all others.
    del BaseModel.__getattr__
    Field.__hash__, TableRef.__hash__ = lambda field: hash(field.name), lambda ref: hash(ref.table)
    for name, module in list(sys.modules.items()):
        if name.startswith(("loader.", "tests.simulation.")) and name != __name__:
            _speed_up(module)


def _speed_up(module):
    for name, value in list(vars(module).items()):
        if value is dataclasses.replace:
            setattr(module, name, _replace)
        elif dataclasses.is_dataclass(value) and isinstance(value, type):
            # Python 3.11 takes a slow path to an instance's attribute if the class has one of that name.
            for field in dataclasses.fields(value):
                if field.name in vars(value):
                    delattr(value, field.name)


def _get_without_lock(self, instance, owner=None):
    if instance is None:
        return self
    value = self.func(instance)
    object.__setattr__(instance, self.attrname, value)
    return value


def _replace(value, /, **changes):
    """The standard library's `replace` looks through the class's fields at every call."""
    return _replacer(type(value))(value, **changes)


@functools.cache
def _replacer(kind):
    fields = dataclasses.fields(kind)
    parameters = ", ".join(f"{it.name}=_UNCHANGED" for it in fields)
    arguments = ", ".join(
        f"{it.name + '=' if it.kw_only else ''}_old.{it.name} if {it.name} is _UNCHANGED else {it.name}"
        for it in fields
    )
    return eval(f"lambda _old, {parameters}: _kind({arguments})", {"_kind": kind, "_UNCHANGED": _UNCHANGED})
