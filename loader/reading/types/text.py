"""Holds a column's values, and reduces text to a few shapes, such as 99.99, for inferring its type."""

from collections.abc import Collection
from functools import cached_property
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

Origin = Literal["text", "plain", "string", "typed"]
"""Where values came from, which decides what may be inferred from them.

`text` is from a file without types, so any type may be inferred and a locale may apply. `plain` is numbers
and booleans as programs spell them. `string` is JSON strings, of which only dates and times are inferred.
`typed` is from a file with a schema.
"""

NULL_TEXT = pa.scalar(None, pa.string())
_NINES = bytes.maketrans(b"012345678", b"999999999")
_SHORTCUT_ABOVE_ROWS = 1000


def shape_of(value: str) -> str:
    return value.encode().translate(_NINES).decode()


def with_nulls(array: pa.Array, spellings: Collection[str], null: pa.Scalar | str = NULL_TEXT) -> pa.Array:
    """Puts `null` in place of each of these spellings."""
    return pc.if_else(pc.is_in(array, pa.array(spellings, pa.string())), null, array)


class Scalars:
    """One column of values that are not nested. The array may have any type, but only text has shapes.

    A value's shape is the value with every digit made a 9. A million numbers or dates have a handful of
    shapes, so Python can judge those and leave the values to Arrow.
    """

    def __init__(self, array: pa.Array, origin: Origin, literal: pa.Array | None = None) -> None:
        """`literal` marks the rows that the file gave as numbers, where a column mixes 12 with "12"."""
        self.array = array
        self.origin = origin
        self._literal = literal
        self.is_text = array.type == pa.string()

    @cached_property
    def _nines(self) -> bytes:
        """The array's text buffer with each digit made a 9. For a slice, it covers the whole array."""
        data = self.array.buffers()[2]
        return bytes(data.to_pybytes().translate(_NINES)) if data else b""

    @cached_property
    def shape_array(self) -> pa.Array:
        array = self.array
        buffers = [*array.buffers()[:2], pa.py_buffer(self._nines)]
        return pa.Array.from_buffers(array.type, len(array), buffers, array.null_count, array.offset)

    @cached_property
    def shapes(self) -> list[str]:
        nines, count = self._nines, len(self.array) - self.array.null_count
        # Whole numbers and dates are told by their lengths, which is quicker than comparing each value.
        if count > _SHORTCUT_ABOVE_ROWS and nines:
            is_digits, first = nines == b"9" * len(nines), nines[: len(nines) // count]
            if is_digits or nines == first * count:
                lengths = pc.binary_length(self.array).unique().drop_null().to_pylist()
                if is_digits or lengths == [len(first)]:
                    return ["9" * length for length in lengths] if is_digits else [first.decode()]
        return [shape for shape in self.shape_array.unique().to_pylist() if shape is not None]

    @property
    def parts(self) -> list["Scalars"]:
        """The column, or its numbers and its strings apart if it mixes them. Only strings have a locale."""
        # Keeping a list of itself would be a cycle, and hold the column's memory until a collection.
        return [self] if self._literal is None else self._split

    @cached_property
    def _split(self) -> list["Scalars"]:
        return [
            Scalars(pc.if_else(self._literal, self.array, NULL_TEXT), "plain"),
            Scalars(pc.if_else(self._literal, NULL_TEXT, self.array), self.origin),
        ]

    def with_values(self, array: pa.Array) -> "Scalars":
        return Scalars(array, self.origin, self._literal)

    def blanking(self, spellings: tuple[str, ...] | None) -> "Scalars":
        """Replaces spellings of NULL, which remain where they were quoted, with blanks that show no type."""
        return self.with_values(with_nulls(self.array, spellings, "")) if spellings else self

    def first(self) -> str | None:
        array = self.array.drop_null() if self.array.null_count else self.array
        return array[0].as_py() if len(array) else None

    def may_hold(self, mark: bytes) -> bool:
        """A quick test that is False only if no value contains `mark`, which must have no digit."""
        return mark in self._nines

    def has_shape(self, shapes: list[str]) -> pa.Array:
        return pc.is_in(self.shape_array, pa.array(shapes, pa.string()))
