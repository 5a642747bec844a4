"""Gives a file's untyped column one interface, whether Arrow arrays or Python objects hold it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.types import arrow_types, json_text
from loader.reading.types.text import Origin, Scalars

Form = Literal["scalar", "struct", "list"]
Members = list[tuple[str, "Values"]]
Derivation = Callable[["Values"], "Values"]
"""Makes one column from another, as by taking a field or some rows."""
VALUE = "value"
"""Names a plain value where an object is needed, such as the text beside an XML element's attributes."""


class Values(ABC):
    """One column of a chunk, whose values may be scalars, objects or lists."""

    forms: frozenset[Form]
    """The forms that the values have. The set is empty if all are NULL."""
    origin: Origin = "typed"
    """Where its strings come from."""
    nulls: Collection[str] = ()
    """The strings that stand for NULL, at any depth."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def is_null(self) -> pa.Array: ...

    @abstractmethod
    def take(self, rows: pa.Array) -> "Values":
        """Returns the values of these rows, and NULL for a row number that is NULL."""

    @cached_property
    def scalars(self) -> Scalars:
        """The values as scalars, with objects and lists as JSON text."""
        return Values.json(self)

    @cached_property
    def members(self) -> Members:
        """The fields of the values that are objects."""
        return []

    @cached_property
    def elements(self) -> tuple[pa.Array, "Values"]:
        """The offsets and the elements of the values that are lists."""
        return pa.repeat(pa.scalar(0, pa.int32()), len(self) + 1), ObjectValues([])

    def member(self, key: str) -> "Values | None":
        """Returns the field whose name has this `match_key`, which ignores letter case and punctuation."""
        found = by_key([it for it in self.members if match_key(it[0]) == key])
        return found[key][1] if found else None

    def misfits(self, form: Form) -> list[int]:
        """Returns the rows that hold a value of another form."""
        return [] if form in self.forms else true_rows(pc.invert(self.is_null()))

    def python(self) -> list[Any]:
        """Returns the values as Python's dicts, lists and scalars."""
        if "list" in self.forms:
            offsets, inner = self.elements
            items = inner.python()
            made: list[Any] = [items[start:end] for start, end in pairwise(offsets.to_pylist())]
        else:
            columns = [(name, member.python()) for name, member in self.members]
            made = [{name: column[row] for name, column in columns} for row in range(len(self))]
        return [None if null else value for value, null in zip(made, self.is_null().to_pylist(), strict=True)]

    def as_lists(self) -> "Values":
        """Returns the values, with each object as a list of one."""
        return self

    def as_structs(self) -> "Values":
        """Returns the values, with anything but an object as the field `value` of one."""
        return self

    def json(self) -> Scalars:
        """Returns the values as JSON text, for a JSON column."""
        texts = [None if value is None else json_text.write_json(value) for value in self.python()]
        return Scalars(pa.array(texts, pa.string()), "plain")

    def texts(self, rows: list[int]) -> list[str | None]:
        """Returns these rows' values as text, to show to a person."""
        shown: list[str | None] = arrow_types.as_text(self.scalars.array.take(rows)).to_pylist()
        return shown


_SCALAR = frozenset[Form](["scalar"])
_ARROW_FORMS: dict[int, frozenset[Form]] = {
    pa.null().id: frozenset(),
    pa.struct([]).id: frozenset(["struct"]),
    pa.list_(pa.null()).id: frozenset(["list"]),
}


class ArrowValues(Values):
    def __init__(self, array: pa.Array, origin: Origin = "typed") -> None:
        self.array = arrow_types.simplified(array) if origin == "typed" else array
        self.origin = origin
        self.forms = _ARROW_FORMS.get(self.array.type.id, _SCALAR)

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def scalars(self) -> Scalars:
        if not self.forms:
            return Scalars(pa.nulls(len(self), pa.string()), "plain")
        return Scalars(self.array, self.origin) if "scalar" in self.forms else self.json()

    @cached_property
    def members(self) -> Members:
        if "struct" not in self.forms:
            return []
        children = zip(self.array.type, self.array.flatten(), strict=True)
        return [(it.name, self._derived(child, partial(_field, it.name))) for it, child in children]

    @cached_property
    def elements(self) -> tuple[pa.Array, Values]:
        lists = self.array if "list" in self.forms else pa.nulls(len(self), pa.list_(pa.null()))
        ends = pc.cumulative_sum(lists.value_lengths().fill_null(0))
        elements = self._derived(lists.flatten(), lambda it: it.elements[1])
        return pa.concat_arrays([pa.array([0], pa.int32()), ends]), elements

    def take(self, rows: pa.Array) -> Values:
        return self._derived(self.array.take(rows), lambda it: it.take(rows))

    def as_lists(self) -> Values:
        if "struct" not in self.forms:
            return self
        offsets = pa.arange(0, len(self) + 1).cast(pa.int32())
        lists = pa.ListArray.from_arrays(offsets, self.array, mask=self.is_null())
        return self._derived(lists, lambda it: it.as_lists())

    def as_structs(self) -> Values:
        if self.forms <= {"struct"}:
            return self
        structs = pa.StructArray.from_arrays([self.array], [VALUE], mask=self.is_null())
        return self._derived(structs, lambda it: it.as_structs())

    def _derived(self, array: pa.Array, step: Derivation) -> Values:
        """Wraps an array made from `self.array`. `step` says how, for a subclass that keeps a second copy."""
        return ArrowValues(array, self.origin)

    def is_null(self) -> pa.Array:
        return self.array.is_null()

    def python(self) -> list[Any]:
        return super().python() if self.forms - _SCALAR else arrow_types.as_python(self.array)

    def json(self) -> Scalars:
        # Text in a file with no JSON of its own is taken to be JSON already.
        is_text = self.origin != "string" and "scalar" in self.forms and self.scalars.is_text
        return self.scalars if is_text else super().json()


def _field(name: str, objects: Values) -> Values:
    return dict(objects.members)[name]


_FORMS: dict[type, Form] = {dict: "struct", list: "list"}


class ObjectValues(Values):
    """A column that is held as Python objects, such as parsed JSON or a sheet's cells."""

    _lone_elements: tuple[type, ...] = (dict,)
    """The types of value that may stand for a list of one."""

    def __init__(self, items: list[Any], nulls: Collection[str] = (), origin: Origin = "string") -> None:
        if nulls:
            items = [None if type(item) is str and item in nulls else item for item in items]
        self.items = items
        self.nulls = nulls
        self.origin = origin
        self._types = set(map(type, items)) - {type(None)}
        self.forms = frozenset(_FORMS.get(kind, "scalar") for kind in self._types)

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def scalars(self) -> Scalars:
        items = self.items
        if not self._types <= {str, json_text.Literal}:
            items = [None if item is None else json_text.scalar_text(item) for item in items]
        array = pa.array(items, pa.string())
        if self._types.isdisjoint((str, bytes)):
            return Scalars(array, "plain")
        if json_text.Literal not in self._types:
            return Scalars(array, self.origin)
        literal = pa.array([type(item) is json_text.Literal for item in self.items], pa.bool_())
        return Scalars(array, self.origin, literal)

    @cached_property
    def members(self) -> Members:
        rows = [item if type(item) is dict else {} for item in self.items]
        names = dict.fromkeys(chain.from_iterable(rows))
        if len(names) > limits.COLUMNS or len(names) * len(rows) > 4 * limits.BLOCK_CELLS:
            raise limits.too_many_columns()
        columns: dict[str, list[Any]] = {name: [None] * len(rows) for name in names}
        for index, row in enumerate(rows):
            for name, value in row.items():
                columns[name][index] = value
        return [(name, self._inner(column)) for name, column in columns.items()]

    @cached_property
    def elements(self) -> tuple[pa.Array, Values]:
        lists = [item if type(item) is list else () for item in self.items]
        offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
        return offsets, self._inner([element for item in lists for element in item])

    def _inner(self, items: list[Any]) -> "ObjectValues":
        return type(self)(items, self.nulls, self.origin)

    def take(self, rows: pa.Array) -> Values:
        return self._inner([None if row is None else self.items[row] for row in rows.to_pylist()])

    def as_lists(self) -> Values:
        if self._types.isdisjoint(self._lone_elements):
            return self
        return self._inner([[it] if type(it) in self._lone_elements else it for it in self.items])

    def as_structs(self) -> Values:
        if self.forms <= {"struct"}:
            return self
        return self._inner([it if it is None or type(it) is dict else {VALUE: it} for it in self.items])

    def is_null(self) -> pa.Array:
        return pa.array([item is None for item in self.items], pa.bool_())

    def misfits(self, form: Form) -> list[int]:
        if self.forms <= {form}:
            return []
        numbered = enumerate(self.items)
        return [
            row for row, item in numbered if item is not None and _FORMS.get(type(item), "scalar") != form
        ]

    def python(self) -> list[Any]:
        return self.items

    def json(self) -> Scalars:
        return self.scalars if self.origin == "text" else super().json()


class XmlValues(ObjectValues):
    """XML does not say whether an element is a number, an object or one of a list, so its column decides."""

    _lone_elements = (dict, str)

    def __init__(self, items: list[Any], nulls: Collection[str] = (), origin: Origin = "text") -> None:
        super().__init__(items, nulls, origin)

    def as_structs(self) -> Values:
        if "scalar" not in self.forms:
            return self
        return self._inner([{VALUE: it} if type(it) is str else it for it in self.items])

    def json(self) -> Scalars:
        return Values.json(self)


def by_key(members: Members) -> dict[str, tuple[str, Values]]:
    """Returns each field's name and values under its match key."""
    found: dict[str, tuple[str, Values]] = {}
    for name, values in members:
        key = match_key(name)
        if key in found:
            name, values = found[key][0], merged(*found[key], name, values)
        found[key] = (name, values)
    return found


def merged(first: str, earlier: Values, second: str, later: Values) -> Values:
    """Joins the columns of two spellings of one JSON key, `first` and `second`, if no row has both.

    Any other two columns with the same name are refused.
    """
    if earlier.origin == later.origin == "string":
        pairs = list(zip(earlier.python(), later.python(), strict=True))
        if not any(one is not None and other is not None for one, other in pairs):
            return ObjectValues([other if one is None else one for one, other in pairs], earlier.nulls)
    fix = "give each a column of its own, with that exact spelling under `aliases`"
    if first.strip() == second.strip():
        fix = "skip the header with `read.skip_rows` and name the columns with `read.names`"
    raise Rejected(
        "duplicate_column",
        f"{first[:300]!r} and {second[:300]!r} name the same column, as letter case, spaces and punctuation "
        "do not count",
        f"Rename one, or {fix}",
    )


def true_rows(mask: pa.Array) -> list[int]:
    rows: list[int] = pc.indices_nonzero(mask).to_pylist()
    return rows
