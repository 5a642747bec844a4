"""Turns the rows of a file into the elements of one of their lists, for `read.unnest`."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loader.config.settings.formats import FORMATS, XML
from loader.config.settings.read import INDEX, PARENT
from loader.model.columns.names import find_field, match_key
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.reading.chunks import BrokenRow, Chunk, Context, line_range
from loader.reading.formats.json_root import root_path
from loader.reading.related import Objects, Path, Repeated, related_columns
from loader.reading.types.values import ArrowValues, Members, ObjectValues, Values, true_rows


class _Rows(NamedTuple):
    """The rows at one depth of the path."""

    values: Values
    lines: pa.Array
    """The line of the file's row that each is part of."""
    related: Members
    """The `_parent` and `_index` of each row. The file's own rows have neither."""


def unnested(chunks: Iterator[Chunk], context: Context) -> Iterator[Chunk]:
    """Yields chunks with a row for each element, and with what the config reads of `_parent` and `_index`."""
    file_format = FORMATS[context.detected["format"]]
    if "unnest" not in file_format.settings:
        raise Rejected(
            "wrong_format",
            f"it is {file_format.name}, which has no lists",
            "Send JSON, XML, Avro or Parquet, or set `unnest` only on an entry of `files` that is for those",
            detail=" for `read.unnest`",
        )
    unnester = _Unnester(context)
    yield from map(unnester.children, chunks)
    unnester.check_names()


class _Unnester:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._steps = root_path(context.settings.unnest or "")
        self._is_xml = context.detected["format"] == XML.name
        self._parents = self._children = 0
        self._has_list = False
        self._related_found: set[Path] = set()
        self._siblings: dict[str, bool] = {}
        """The fields found where a step of the path was missing, and whether each looks like the list."""

    def children(self, chunk: Chunk) -> Chunk:
        """Follows the path in each row, and returns a chunk of the elements at its end."""
        self._parents += len(chunk.lines) + len(chunk.broken)
        self._context.parent_rows = self._parents
        rows, broken = _Rows(Objects(chunk.columns, len(chunk.lines)), chunk.lines, []), list(chunk.broken)
        values, start, is_found = rows.values, 0, True
        for depth, step in enumerate(self._steps):
            found = values.member(match_key(step))
            if is_found and found is None:
                is_found = False
                self._siblings |= {name: self._resembles_rows(it) for name, it in values.members}
            values = ObjectValues([None] * len(values)) if found is None else found
            if depth == len(self._steps) - 1 or self._is_list(values, depth):
                broken += self._scalar_rows(values, rows.lines)
                rows = self._elements(rows, values, self._steps[start], depth == len(self._steps) - 1)
                values, start = rows.values, depth + 1
        self._has_list |= is_found
        inputs = Objects(rows.related, len(rows.lines))
        related = related_columns(inputs, self._context.request.related, self._related_found)
        columns = [*self._fields(rows.values), *related]
        # The elements of one row share its line, so they are numbered instead, as the number orders them.
        numbers = line_range(self._children + 1, len(rows.lines))
        self._children += len(rows.lines)
        childless = dict(rows.related)[INDEX].is_null()
        return Chunk(columns, numbers, broken, None, chunk.text_bytes, rows.lines, childless)

    def _is_list(self, values: Values, depth: int) -> bool:
        """True if a step before the last is a list. XML is refused then, as a list of one looks like none."""
        if "list" in values.forms and self._is_xml:
            outer = ".".join(self._steps[: depth + 1])
            root = f"{self._context.detected['root']}.{outer}".removeprefix("$.")
            raise Rejected(
                "ambiguous_layout",
                f"{outer!r} repeats",
                Remedy(settings={"read.root": root, "read.unnest": ".".join(self._steps[depth + 1 :])}),
                detail=", on the way to the rows of `read.unnest`",
            )
        return "list" in values.forms

    def _scalar_rows(self, values: Values, lines: pa.Array) -> list[BrokenRow]:
        if self._is_xml or "scalar" not in values.forms:
            return []
        rows = sorted(set(values.misfits("list")) & set(values.misfits("struct")))
        reason = f"{self._context.settings.unnest!r} is not a list"
        return [BrokenRow(lines[row].as_py(), reason) for row in rows]

    def _elements(self, rows: _Rows, lists: Values, own_name: str, is_last: bool) -> _Rows:
        """Makes a row of each element of `lists` that is not NULL. `own_name` is the field they are in."""
        lists = lists.as_lists()
        offsets, elements = lists.elements
        bounds = pa.ListArray.from_arrays(offsets, pa.nulls(len(elements)))
        places, owners = line_range(0, len(elements)), pc.list_parent_indices(bounds)
        indexes = pc.subtract(places, offsets.take(owners))
        is_kept = pc.invert(elements.is_null())
        places, owners, indexes = (it.filter(is_kept) for it in (places, owners, indexes))
        if is_last and self._context.request.keeps_childless:
            # XML has no other way to write an empty list than to leave it out.
            stated = range(len(lists)) if self._is_xml else true_rows(pc.invert(lists.is_null()))
            empty = pa.array(sorted(set(stated) - set(owners.unique().to_pylist())), pa.int64())
            owners = pa.concat_arrays([owners, empty])
            order, nothing = pc.sort_indices(owners), pa.nulls(len(empty), pa.int64())
            places, indexes = (pa.concat_arrays([it, nothing]).take(order) for it in (places, indexes))
            owners = owners.take(order)
        if places.null_count or len(places) != len(elements):
            elements = elements.take(places)
        parents = Repeated(Objects(self._parent(rows, own_name), len(lists)), owners)
        return _Rows(elements, rows.lines.take(owners), [(PARENT, parents), (INDEX, ArrowValues(indexes))])

    def _parent(self, rows: _Rows, own_name: str) -> Members:
        """Returns the fields of `_parent`.

        The list itself is left out unless a path names it, or each element would carry all the others.
        """
        read = {match_key(step) for path in self._context.request.related for step in path[1:]}
        left_out = {match_key(own_name)} - read
        return [*(it for it in rows.values.members if match_key(it[0]) not in left_out), *rows.related]

    def _fields(self, elements: Values) -> Members:
        members = elements.as_structs().members
        for name, _ in members:
            if match_key(name) in (PARENT, INDEX):
                raise Rejected(
                    "bad_column_name",
                    f"its elements have a field {name!r}",
                    "Rename it",
                    detail=", which `read.unnest` fills",
                )
        return members

    def _resembles_rows(self, values: Values) -> bool:
        names = [name for name, _ in values.as_lists().elements[1].members]
        return "list" in values.forms and 2 * self._context.count_known(names) > len(names)

    def check_names(self) -> None:
        """Rejects a list or field that no row has, as a typo must not pass for an empty list or a NULL."""
        context, path = self._context, self._context.settings.unnest
        if self._parents and not self._has_list:
            lack = f"no row has the list {path!r}"
            if context.tabular or any(self._siblings.values()) or not context.knows_types:
                raise Rejected(
                    "missing_column",
                    f"{lack}, but there are {list(self._siblings)[:20]}",
                    Remedy(asks={"read.unnest": "the path of the list"}),
                )
            context.note(f"It gives no rows, as {lack}.")
        for read in context.request.related if self._children else ():
            keys = tuple(map(match_key, read))
            field = context.known.get(PARENT)
            for key in keys[1:]:
                field = field and find_field(field.fields, key)
            if keys[0] == PARENT and keys not in self._related_found and field is None:
                raise Rejected(
                    "missing_column",
                    f"no parent has {'.'.join(read[1:])!r}",
                    "Check the name or, if files may lack it, give a type to the column that it fills",
                    detail=f", which the config reads as $input.{'.'.join(read)}",
                )
