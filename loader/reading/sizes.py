"""Measures the bytes that decoded values take, for the limits on how far a file may expand."""

import pyarrow as pa

from loader.reading import limits


def expanded_size(array: pa.Array) -> int:
    """Returns the array's bytes, but at least `VALUE_BYTES` a value, as even a NULL costs work to load."""
    return max(int(array.nbytes), limits.VALUE_BYTES * _value_count(array))


def _value_count(array: pa.Array) -> int:
    """Counts the values at every depth."""
    kind = array.type
    if not kind.num_fields or not len(array) or pa.types.is_union(kind):
        return len(array)
    if pa.types.is_struct(kind):
        return sum(_value_count(array.field(index)) for index in range(kind.num_fields))
    if pa.types.is_map(kind):
        return len(array) + _value_count(array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()])
    return len(array) + _value_count(array.flatten())
