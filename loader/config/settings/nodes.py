"""Represents YAML as a tree of text, in which each value knows its file and line.

No type is guessed here, so `no` and `007` stay as written. Each setting converts its own text.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from loader.model.columns.names import match_key
from loader.model.frozen import frozen


class Line(NamedTuple):
    file: str
    """A path or a gs:// URI."""
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@frozen
class Scalar:
    line: Line
    text: str
    quoted: bool = False
    problem: str | None = None
    """What is wrong with the text. The setting that reads it reports that, with the other faults."""
    inherited: bool = False
    """True if the setting comes from a wider level, such as `defaults`, and need not suit every table."""


@frozen
class Items:
    """A YAML list."""

    line: Line
    items: tuple["Node", ...]


@frozen
class Pairs:
    """A YAML mapping, in the order written."""

    line: Line
    pairs: tuple[tuple[Scalar, "Node"], ...]


Node = Scalar | Items | Pairs
BLANK = Scalar(Line("", 1), "")


def is_blank(node: Node) -> bool:
    return isinstance(node, Scalar) and not (node.text or node.quoted or node.problem)


def items_of(node: Node) -> tuple[Node, ...]:
    """Returns a list's items. A lone value counts as a list of one."""
    return node.items if isinstance(node, Items) else (node,)


def pairs_of(node: Node) -> tuple[tuple[Scalar, Node], ...]:
    return node.pairs if isinstance(node, Pairs) else ()


def find(node: Node, *path: str | int) -> tuple[Scalar | None, Node]:
    """Follows a path of names and list positions into the tree.

    Returns the last name on the path that is written in the config, for its line, and the value at the path's
    end, which is blank if there is none.
    """
    name = None
    for step in path:
        if isinstance(step, int):
            node = items_of(node)[step]
        else:
            name, node = next((it for it in pairs_of(node) if it[0].text.strip() == step), (name, BLANK))
    return name, node


def laid_over(wider: Node, own: Node, merged: Collection[str] = ()) -> Node:
    """Returns the mapping `own` with those settings of `wider` that it lacks, as `defaults` are applied.

    The settings named in `merged` are mappings themselves, and are combined in the same way.
    """
    names = {match_key(key.text) for key, _ in pairs_of(own)}
    inherited = [
        (replace(key, inherited=True), it) for key, it in pairs_of(wider) if match_key(key.text) not in names
    ]
    pairs = (
        (key, laid_over(find(wider, key.text)[1], find(own, key.text)[1]) if key.text in merged else value)
        for key, value in (*pairs_of(own), *inherited)
    )
    return Pairs(own.line, tuple(pairs))
