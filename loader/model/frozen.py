"""Provides `@frozen`, a quicker decorator for data classes whose instances never change."""

from collections.abc import Callable, Iterable
from dataclasses import Field, dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[Class]) -> type[Class]:
    """Does what `dataclass(frozen=True)` does, except that mypy refuses an assignment, and Python does not.

    The standard decorator compiles six methods for each class at every start of a process, which was a third
    of the loader's share of a cold start. This one compiles only `__init__`.
    """
    made: Any = cls
    made.__doc__ = cls.__doc__ or cls.__name__  # Otherwise `dataclass` takes the time to write one.
    declared = fields(dataclass(made, eq=False, repr=False))
    compared = _getter(it for it in declared if it.compare)
    hashed = _getter(it for it in declared if (it.compare if it.hash is None else it.hash))

    def equals(self: object, other: object) -> Any:
        if type(self) is not type(other):
            return NotImplemented
        return self is other or compared(self) == compared(other)

    def shown(self: object) -> str:
        values = (f"{it.name}={getattr(self, it.name)!r}" for it in declared if it.repr)
        return f"{type(self).__qualname__}({', '.join(values)})"

    made.__eq__, made.__hash__, made.__repr__ = equals, lambda self: hash(hashed(self)), shown
    return cls


def _getter(some: Iterable[Field[Any]]) -> Callable[[object], object]:
    """Returns a function that reads these fields of an instance, for comparing or hashing."""
    names = [it.name for it in some]
    # `attrgetter` needs a name, and gives a tuple only for several, so the class's name pads a short list.
    return attrgetter(*names) if len(names) > 1 else attrgetter("__class__.__name__", *names)
