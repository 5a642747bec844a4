"""Gathers rows that were parsed one by one, from JSON or XML, into chunks."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from loader.reading import limits
from loader.reading.chunks import BrokenRow, Chunk, Context
from loader.reading.types.json_text import write_json
from loader.reading.types.values import ObjectValues

_CHUNK_ROWS = 5000


class ParsedRow(NamedTuple):
    line: int
    content: Any
    size: int
    """The length of its text."""


def in_chunks(
    parsed: Iterable[ParsedRow | BrokenRow], context: Context, kind: type[ObjectValues] = ObjectValues
) -> Iterator[Chunk]:
    """Yields at least one chunk. `kind` is the class that holds the values, as XML has its own."""
    remaining, number, is_full = iter(parsed), 0, True
    while is_full:
        rows, lines, broken, keys, size, is_full = [], [], [], set[str](), 0, False
        for row in remaining:
            # Rows that share a line are numbered on from it, as the number also orders them.
            number = max(row.line, number + 1)
            if isinstance(row, BrokenRow):
                broken.append(row)
                size += len(row.text or "")
            elif row.content == {} or (row.content is None and context.preset.has_tombstones):
                continue  # It is passed over, as an empty row is in CSV.
            elif isinstance(row.content, dict):
                rows.append(row.content)
                lines.append(number)
                keys.update(row.content)
                size += row.size
            else:
                broken.append(BrokenRow(number, "the row is not a JSON object", write_json(row.content)))
                size += row.size
            count = len(rows) + len(broken)
            is_wide = count * len(keys) >= limits.BLOCK_CELLS
            if is_full := is_wide or count >= _CHUNK_ROWS or size >= limits.OBJECT_BLOCK_BYTES:
                break
        columns = kind(rows, context.settings.nulls or ()).members
        yield Chunk(columns, pa.array(lines, pa.int64()), broken, text_bytes=size)
