"""Parses the text of a config file into the tree of `settings/nodes.py`, with a line number for each value.

It builds the tree from PyYAML's events, so that it can expand variables, and can refuse a file that aliases
would blow up before any memory is spent. A syntax error gets a hint at the likely slip.
"""

import re
from collections.abc import Iterator, Mapping

import yaml

from loader.config.settings.faults import Invalid
from loader.config.settings.nodes import Items, Line, Node, Pairs, Scalar, is_blank, items_of
from loader.config.variables import expand

MAX_DEPTH = 20
MAX_VALUES = 200_000
"""The most values in all of a config's files together, with every alias written out."""

_TYPOGRAPHIC_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Parser:
    """Parses the files of one config, one after another, and counts their values against one limit."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._values = 0

    @property
    def is_over_limit(self) -> bool:
        return self._values > MAX_VALUES

    def parse(self, text: str, file: str) -> Node:
        """Returns the root node of one file, or raises `Invalid`."""
        self._file = file
        self._events: Iterator[yaml.Event] = yaml.parse(text, Loader)
        self._anchors: dict[str, tuple[Node, int]] = {}
        try:
            return self._document()
        except yaml.MarkedYAMLError as error:
            raise _syntax_fault(error, file, text.split("\n")) from None
        except yaml.reader.ReaderError as error:
            char = chr(error.character) if isinstance(error.character, int) else error.character
            line = Line(file, text.count("\n", 0, max(text.find(char), 0)) + 1)
            raise Invalid(line, f"YAML cannot hold the control character {char!r}; remove it") from None

    def _document(self) -> Node:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        roots = (self._node(next(self._events), 0) for _ in starts)
        filled = (root for root in roots if not is_blank(root))
        root = next(filled, Scalar(Line(self._file, 1), ""))
        if second := next(filled, None):
            raise Invalid(second.line, "a second YAML document starts here; remove the --- above it")
        return root

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        line = Line(self._file, event.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise Invalid(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Invalid(line, f"no &{event.anchor} ends above. Put text that starts with * in quotes")
            node, size = self._anchors[event.anchor]
            self._count(size, line)
            return node
        if (tag := getattr(event, "tag", None)) and tag != "tag:yaml.org,2002:str":
            raise Invalid(line, f"YAML tags ({tag}) are not used here. Put text that starts with ! in quotes")
        before = self._values
        self._count(1, line)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(line, self._children(depth))
        else:
            node = _pairs(line, self._children(depth))
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - before)
        return node

    def _children(self, depth: int) -> tuple[Node, ...]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
        return tuple(children)

    def _scalar(self, event: yaml.ScalarEvent, line: Line) -> Scalar:
        # Long text counts as many values, so that aliases cannot multiply it past the limit either.
        self._count(len(event.value) // 100, line)
        if not event.style and event.value.startswith(tuple(_TYPOGRAPHIC_QUOTES)):
            return Scalar(line, event.value, problem="use straight quotes, not typographic ones")
        try:
            return Scalar(line, expand(event.value, self._environ), bool(event.style))
        except ValueError as error:
            return Scalar(line, event.value, problem=str(error))

    def _count(self, values: int, line: Line) -> None:
        self._values += values
        if self.is_over_limit:
            raise Invalid(line, f"more than the limit of {MAX_VALUES:,} values, with aliases written out")


def _pairs(line: Line, children: tuple[Node, ...]) -> Pairs:
    """Builds a mapping from its keys and values, which alternate, and applies any `<<` merge key."""
    own: list[tuple[Scalar, Node]] = []
    merged: dict[str, tuple[Scalar, Node]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Scalar):
            raise Invalid(key.line, "expected a name before the colon. Put text that starts with { in quotes")
        if key.text != "<<" or key.quoted:
            own.append((key, value))
            continue
        for source in items_of(value):
            if not isinstance(source, Pairs):
                raise Invalid(key.line, "<< takes an alias of a mapping, or a list of them")
            for pair in source.pairs:
                merged.setdefault(pair[0].text, pair)
    for key, _ in own:
        merged.pop(key.text, None)
    return Pairs(line, (*merged.values(), *own))


_HINTS = (
    (r"^ *\t", "Indent with spaces, not tabs"),
    (r"(^ *|:)\u00a0", "The line has a no-break space; use a plain one"),
    (r"^```", "Remove the Markdown fence"),
    (r"^(<{7}|={7}|>{7})", "This is a marker of a merge conflict"),
    (f"[{_TYPOGRAPHIC_QUOTES}]", "Use straight quotes, not typographic ones"),
    (r'"[^"]*\\[^"]*"', "A backslash is an escape inside double quotes; use single quotes"),
    (r"(?:[:,\[-] |\[)(?:[*%@`|>,]|\{\w+[}:]\S)|[\[{][^\"']*\{", "Put text that holds * { or , in quotes"),
    (r": [^\"'{]*: ", "Put text that holds a colon in quotes, and one setting on a line"),
    (r"^\s*[\w.]+(:\S| *=)", "A setting is written name: value, with a space after the colon"),
)
"""Pairs of a pattern that a faulty line may match, and the advice to give if it does."""


def _syntax_fault(error: yaml.MarkedYAMLError, file: str, lines: list[str]) -> Invalid:
    found_at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began_at = min(error.context_mark.line if error.context_mark else found_at, len(lines) - 1)
    message = f"not valid YAML: {error.problem}"
    # The parser often notices a fault only on the next line.
    for index in (found_at, began_at, max(found_at - 1, 0)):
        for symptom, hint in _HINTS if index in (found_at, began_at) else _HINTS[:2]:
            if re.search(symptom, lines[index][:200]):
                return Invalid(Line(file, index + 1), f"{message}. {hint}")
    if began_at != found_at:
        message += f" {error.context} that began on line {began_at + 1}"
    return Invalid(Line(file, found_at + 1), f"{message}. Check the indentation, quotes and brackets")
