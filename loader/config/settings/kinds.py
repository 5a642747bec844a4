"""Teaches pydantic to read a field from a YAML node, with faults that name the line.

Each class is one shape in which a value can be written, and goes into a field's `Annotated` type. For
example, `Annotated[tuple[ColumnName, ...], ListOf(1)]` takes one name or a list of them.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from loader.config.settings.faults import ConfigFaults, Invalid, shown
from loader.config.settings.nodes import Items, Node, Pairs, Scalar, is_blank, items_of

JsonSchema = dict[str, Any]
Validate = Callable[[Any], Any]

_OFF = ("null", "Null", "NULL", "none", "None", "~", "false")


class ValueKind:
    """A shape of value: how to read it from YAML, and how to describe it in the JSON Schema."""

    def read(self, node: Node, validate: Validate) -> Any:
        """Reads a value, or raises Invalid. `validate` is pydantic's check of the annotated type."""
        raise NotImplementedError

    def describe(self, schema: JsonSchema) -> JsonSchema:
        """Returns the JSON Schema of what may be written, given that of the annotated type."""
        return schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def check(value: Any, validate: Validate) -> Any:
            return self.read(value, validate) if isinstance(value, Node) else validate(value)

        return core_schema.no_info_wrap_validator_function(check, handler(source), metadata={"kind": self})


class Text(ValueKind):
    """A single value, which `convert` makes from its text.

    If `convert` raises ValueError, the fault says what was `expected`, followed by the error's message.
    """

    def __init__(
        self,
        expected: str,
        convert: Callable[[str], Any] = str,
        json: JsonSchema | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.expected, self._convert, self._json, self._may_be_empty = expected, convert, json, may_be_empty

    def read(self, node: Node, validate: Validate | None = None) -> Any:
        if not isinstance(node, Scalar):
            found = (
                "a list" if isinstance(node, Items) else "a mapping. Put text that starts with { in quotes"
            )
            raise Invalid(node.line, f"expected {self.expected}, found {found}")
        if node.problem:
            raise Invalid(node.line, node.problem)
        if is_blank(node) or not (self._may_be_empty or node.text.strip()):
            raise Invalid(node.line, f"has no value; expected {self.expected}")
        try:
            return self._convert(node.text)
        except ValueError as error:
            reason = f": {error}" if str(error) else ""
            raise Invalid(node.line, f"expected {self.expected}, found {shown(node.text)}{reason}") from None

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return {**(self._json or {"type": ["string", "number", "boolean"]})}


class OrOff(ValueKind):
    """A value, or a word such as `none`, with which a table turns off a setting from `defaults`."""

    def __init__(self, off: Any = None) -> None:
        self._off = off

    def is_off(self, node: Scalar) -> bool:
        return not node.text or (node.text in _OFF and not node.quoted)

    def read(self, node: Node, validate: Validate) -> Any:
        return self._off if isinstance(node, Scalar) and self.is_off(node) else validate(node)

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return {"anyOf": [schema, {"enum": [None, False, "none", "None"]}]}


class OrNone(OrOff):
    """Only `none` turns this setting off, as `false` could be its value, and a blank could be a slip."""

    def is_off(self, node: Scalar) -> bool:
        return node.text == "none" and not node.quoted

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return schema


class ListOf(ValueKind):
    """A list, or a single value as a list of one. Two items with the same result of `same` are refused."""

    def __init__(self, least: int = 0, most: int = 10_000, same: Callable[[str], str] | None = None) -> None:
        self._least, self._most, self._same = least, most, same

    def read(self, node: Node, validate: Validate) -> Any:
        nodes = items_of(node)
        if len(nodes) < self._least:
            raise Invalid(node.line, f"expected a list of at least {self._least}, found {len(nodes)}")
        if len(nodes) > self._most:
            raise Invalid(node.line, f"expected a list of at most {self._most:,}, found {len(nodes):,}")
        values, faults = validate(nodes), ConfigFaults()
        first: dict[Hashable, int] = {}
        for index, value in enumerate(values):
            if self._same and (earlier := first.setdefault(self._same(value), index)) != index:
                faults.add(nodes[index].line, f"{shown(value)} repeats {shown(values[earlier])}")
        faults.raise_any()
        return values

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return {"anyOf": [schema | {"minItems": self._least, "maxItems": self._most}, schema["items"]]}


class Named(ValueKind):
    """A mapping whose keys the user chooses, such as the names of columns."""

    def __init__(self, name: Text, same: Callable[[str], str] = str) -> None:
        self._name, self._same = name, same

    def read(self, node: Node, validate: Validate) -> Any:
        faults, values = ConfigFaults(), dict[str, Any]()
        expected = f"a mapping, each entry under {self._name.expected}"
        for key, value in entries(node, faults, expected, self._same):
            with faults.gathering():
                values |= validate({self._name.read(key): value})
        faults.raise_any()
        return values

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return schema | {"type": ["object", "null"]}


class WrittenAs:
    """A value that is read as the type `written`, and then turned into the field's type by `convert`."""

    def __init__(self, written: Any, convert: Callable[[Any], Any] = lambda value: value) -> None:
        self._written, self._convert = written, convert

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: self._convert(validate(value)) if isinstance(value, Node) else value,
            handler.generate_schema(self._written),
            serialization=core_schema.simple_ser_schema("any"),
        )


def entries(
    node: Node, faults: ConfigFaults, expected: str, same: Callable[[str], str] = str
) -> Iterator[tuple[Scalar, Node]]:
    """Yields a mapping's keys and values. A key that repeats an earlier one becomes a fault instead."""
    if is_blank(node):
        return
    if not isinstance(node, Pairs):
        found = shown(node.text) if isinstance(node, Scalar) else "a list"
        if isinstance(node, Scalar) and ":\u00a0" in node.text:
            raise Invalid(node.line, "the line has a no-break space; use a plain one")
        raise Invalid(node.line, f"expected {expected}; found {found}")
    first: dict[str, Scalar] = {}
    for key, value in node.pairs:
        earlier = first.setdefault(same(key.text), key)
        if key.problem:
            faults.add(key.line, key.problem)
        elif earlier is not key:
            place = (
                f"on line {earlier.line.number}"
                if earlier.line.file == key.line.file
                else f"at {earlier.line}"
            )
            faults.add(key.line, f"{shown(key.text)} repeats {shown(earlier.text)} {place}")
        else:
            yield key, value
