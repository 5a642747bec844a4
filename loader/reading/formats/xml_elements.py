"""Parses XML without resolving any entity or DTD, and turns an element into the values of JSON."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

from lxml import etree

from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.types.values import VALUE

Element: TypeAlias = etree._Element

_SCHEMA_HINTS = frozenset(
    f"{{http://www.w3.org/2001/XMLSchema-instance}}{name}"
    for name in ("nil", "schemaLocation", "noNamespaceSchemaLocation")
)
_FEED_BYTES = 64 * 1024
_LONGEST_PATH = 1000


@lru_cache(maxsize=4096)
def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def line_of(element: Element) -> int:
    """Returns the line on which an element starts.

    libxml2 keeps an element's line in 16 bits. Past that, libxml2 gives the line where the text ends.
    """
    line: int = element.sourceline
    return line - (element.text or "").count("\n") if line > 65535 else line


def events(pieces: Iterator[bytes], *, is_whole: bool = True) -> Iterator[tuple[bool, Element | None, int]]:
    """Yields whether an element starts or ends, the element, and the bytes of UTF-8 parsed so far.

    After each 64 KiB comes an event with no element, so that the caller can stop a row that never ends.
    `is_whole` is false for the start of a file, whose elements need not all be closed.
    """
    parser: Any = etree.XMLPullParser(
        ("start", "end"),
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    size, prolog, has_started = 0, b"", False
    try:
        for piece in pieces:
            piece = piece if size else piece.lstrip()
            for start in range(0, len(piece), _FEED_BYTES):
                data = piece[start : start + _FEED_BYTES]
                size += len(data)
                # In an attribute, libxml2 expands a declared entity despite `resolve_entities`.
                if not has_started and b"<!DOCTYPE" in (prolog := prolog + data) and b"<!ENTITY" in prolog:
                    raise _entity_refusal("its DOCTYPE declares an entity")
                parser.feed(data)
                _check_entities(parser)
                for event, element in parser.read_events():
                    has_started = True
                    yield event == "start", element, size
                yield False, None, size
        if is_whole:
            parser.close()
            _check_entities(parser)
            yield from ((event == "start", element, size) for event, element in parser.read_events())
    except etree.XMLSyntaxError as error:
        _check_entities(parser)
        cause = error.msg.rpartition(", line ")[0] or error.msg
        raise Rejected(
            "corrupt_file",
            "it is cut off or not valid XML",
            "Mend it, or upload it again whole",
            line=error.lineno,
            quote=cause.strip()[:200],
        ) from None


def _check_entities(parser: Any) -> None:
    """Refuses an unknown entity. If a DTD might declare it, libxml2 only warns, and drops its text."""
    for entry in parser.feed_error_log:
        if entry.type_name.endswith("UNDECLARED_ENTITY"):
            raise _entity_refusal("it uses an entity other than the five of XML", entry.line)


def _entity_refusal(cause: str, line: int | None = None) -> Rejected:
    return Rejected(
        "unsupported_format",
        f"{cause}, and none is ever resolved",
        "Write the characters themselves",
        line=line,
    )


class ElementReader:
    """Turns the rows of one file into values, and keeps attributes out of the fields that elements fill.

    If any row has a child `<id>`, the attribute `id` of that child's parent is `id_attribute` in all rows.
    A field's path is its match keys below the row, each after a dot: ".price.currency".
    """

    def __init__(self, contested: Iterable[str]) -> None:
        self.contested = set(contested)
        """The paths that both an attribute and a child element, or an element's text, would fill."""
        self.has_misnamed = False
        """True if an attribute of an earlier row was given a name that a child has needed since."""
        self._child_paths = set(self.contested)
        self._attribute_paths: set[str] = set()
        self._child_field = lru_cache(maxsize=4096)(self._reserve_field)

    def value_of(self, element: Element, path: str = "", depth: int = 1) -> Any:
        """Returns an element's text, or an object if it has attributes or children. Repeats become a list."""
        text, attributes = element.text, element.items()
        if not (attributes or len(element)):
            if not text or text.isspace():
                return None
            self._child_field(path, VALUE)  # The text goes there if other rows make the column a STRUCT.
            return text
        if depth >= limits.JSON_DEPTH:
            raise Rejected(
                "corrupt_file",
                f"elements are nested more than {limits.JSON_DEPTH} deep",
                "Flatten them",
                line=element.sourceline,
            )
        fields: dict[str, Any] = {}
        texts = [text or ""]
        for child in element:
            name, child_path = self._child_field(path, child.tag)
            value = self.value_of(child, child_path, depth + 1)
            if name not in fields:
                fields[name] = value
            elif type(fields[name]) is list:
                fields[name].append(value)
            else:
                fields[name] = [fields[name], value]
            texts.append(child.tail or "")
        if (text := "".join(texts)).strip():
            name, _ = self._child_field(path, f"{VALUE}_text" if VALUE in fields else VALUE)
            fields[name] = text
        own: dict[str, Any] = {}
        for tag, given in attributes:
            if tag not in _SCHEMA_HINTS:
                name = local_name(tag)
                while self._is_reserved(path, name) or name in fields or name in own:
                    name += "_attribute"
                own[name] = given or None
        if not own and list(fields) == [VALUE] and not len(element):
            return text
        return own | fields or None

    def _reserve_field(self, parent: str, tag: str) -> tuple[str, str]:
        """Returns the name and the path of a child's field, which no attribute may take from now on."""
        name = local_name(tag)
        path = _field_path(parent, name)
        _remember(path, self._child_paths)
        if path in self._attribute_paths and path in self._child_paths:
            self.contested.add(path)
            self.has_misnamed = True
        return name, path

    def _is_reserved(self, parent: str, name: str) -> bool:
        """True if an attribute must leave this name to a child. Either way, the attribute is remembered."""
        path = _field_path(parent, name)
        if path in self._child_paths:
            self.contested.add(path)
            return True
        _remember(path, self._attribute_paths)
        return False


def _field_path(parent: str, name: str) -> str:
    return f"{parent}.{match_key(name)}"[:_LONGEST_PATH]


def _remember(path: str, paths: set[str]) -> None:
    """Adds the path, within a bound on memory, as a file may use its data as the names of elements."""
    if len(path) < _LONGEST_PATH and len(paths) < 3 * limits.COLUMNS:
        paths.add(path)
