"""Finds the lists of objects in a sample, such as an order's lines, which `init` offers as tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loader.cli.init.samples import key_candidates
from loader.model.columns.names import match_key
from loader.model.values import Field
from loader.planning.schema.inputs import InputColumn


class ChildTable(NamedTuple):
    column: str
    """The parent's column that is the list, or holds it."""
    unnest: str
    inherited: dict[str, tuple[str, ...]]
    """The child's extra columns with their paths in `$input`, as in {"parent_id": ("_parent", "id")}."""


def guess_children(table: str, columns: Sequence[InputColumn], *, needs_key: bool) -> tuple[ChildTable, ...]:
    """Returns a child table for each list of objects.

    With `needs_key`, a document with no id gets no child tables, as its list is probably the rows themselves.
    """
    found = list(_outside_lists([it.field for it in columns], ()))
    scalars = sorted((path for path, it in found if it.mode != "REPEATED"), key=len)
    keys = key_candidates(table, (path[-1] for path in scalars))
    key = next((path for path in scalars if keys and path[-1] == keys[0]), None)
    if needs_key and not key:
        return ()
    children = []
    for path, field in found:
        if field.mode == "REPEATED" and field.fields and field.fields[0].name != "element":
            inherited = {f"parent_{key[-1]}": ("_parent", *key)} if key else {}
            inherited["position"] = ("_index",)
            own = {match_key(it.name) for it in field.fields}
            named = {name + "_2" * (match_key(name) in own): read for name, read in inherited.items()}
            children.append(ChildTable(path[0], ".".join(path), named))
    return tuple(children)


def _outside_lists(
    fields: Sequence[Field], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Field]]:
    """Yields the path and field of each list or plain value that is not inside a list."""
    for field in fields:
        if field.fields and field.mode != "REPEATED":
            yield from _outside_lists(field.fields, (*above, field.name))
        else:
            yield (*above, field.name), field
