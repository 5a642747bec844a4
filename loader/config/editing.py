"""Inserts new tables into the text of an existing config, for `loader init --add`.

Writing the YAML out again would lose its comments and layout. So this finds the right place and indentation,
and leaves every other byte as it is.
"""

import json
import re

import yaml

from loader.config.document import Loader

_STEP = 2
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")


def with_tables(config: bytes, tables: str) -> bytes:
    """Returns the valid `config` with `tables` added, which is YAML indented by two spaces a level."""
    encoding = json.detect_encoding(config)
    whole = config.decode(encoding)
    text = whole.lstrip("\ufeff").rstrip("\x1a\x00")
    at, added = _insertion(text, tables)
    at += whole.index(text)
    line_end = found[0] if (found := re.search(r"\r*\n|\r", text)) else "\n"
    return (whole[:at] + added.replace("\n", line_end) + whole[at:]).encode(encoding)


def _insertion(text: str, tables: str) -> tuple[int, str]:
    """Returns the position at which to insert the tables, and their text as it must be written there."""
    root = next(it for it in yaml.compose_all(text, Loader) if isinstance(it, yaml.MappingNode))
    listed = next((value for key, value in root.value if key.value == "tables"), None)
    if isinstance(listed, yaml.MappingNode) and listed.flow_style:
        return _into_braces(text, listed, yaml.load(tables, Loader))
    if root.flow_style:
        return _into_braces(text, root, {"tables": yaml.load(tables, Loader)})
    margin = _column(root)
    if isinstance(listed, yaml.MappingNode):
        first, step = _column(listed), _indent_step(listed) or _column(listed) - margin
        return _at_end_of(text, listed, margin, "\n" + _indented(tables, first, step))
    step = _indent_step(root) or _STEP
    block = _indented(tables, margin + step, step)
    if listed is None:
        return _at_end_of(text, root, margin, f"\n{' ' * margin}tables:\n{block}")
    rest = re.compile(r"[^\r\n]*").match(text, listed.end_mark.index)
    assert rest is not None
    return rest.end(), "\n" + block.removesuffix("\n")


def _into_braces(text: str, mapping: yaml.MappingNode, entries: object) -> tuple[int, str]:
    """Inserts the entries as JSON, which the config may well be, and so leaves out their comments."""
    added = json.dumps(entries, ensure_ascii=False)[1:-1]
    return text.index("{", _start(mapping)) + 1, f"{added}, " if mapping.value else added


def _at_end_of(text: str, mapping: yaml.MappingNode, margin: int, block: str) -> tuple[int, str]:
    """Returns the insertion that puts `block` at the end of the mapping.

    Indented comments there are taken to belong to the mapping, and those at the margin to what follows it.
    """
    assert mapping.end_mark is not None
    lines = _LINE.findall(text[: mapping.end_mark.index])
    while re.match(rf"\s*$| {{0,{margin}}}#", lines[-1]):
        lines.pop()
    return sum(map(len, lines)), block if lines[-1].endswith(("\n", "\r")) else f"\n{block}"


def _indented(tables: str, first: int, step: int) -> str:
    """Indents the tables anew: their names by `first` spaces, and each deeper level by `step` more."""
    return re.sub(r"(?m)^ +", lambda found: " " * (first + (len(found[0]) // _STEP - 1) * step), tables)


def _indent_step(mapping: yaml.MappingNode) -> int:
    """Measures how far the mappings inside this one are indented. Returns 0 if there is none."""
    inner = (it for _, it in mapping.value if isinstance(it, yaml.MappingNode) and not it.flow_style)
    return next((step for it in inner if (step := _column(it) - _column(mapping)) > 0), 0)


def _column(mapping: yaml.MappingNode) -> int:
    return int(mapping.value[0][0].start_mark.column)


def _start(node: yaml.Node) -> int:
    assert node.start_mark is not None
    return node.start_mark.index
