"""Writes the tables that `loader init` has drafted as YAML, with its guesses as comments.

Each function yields the lines of one setting. The text is built by hand, as PyYAML writes no comments.
"""

import re
from collections.abc import Iterator, Mapping

from loader.cli.init.drafting import TableDraft, group_named_after
from loader.cli.init.guessed_patterns import as_name
from loader.config.settings.faults import spelled_out
from loader.config.settings.read import ReadSettings
from loader.model.sql.quoting import identifier, type_name
from loader.model.values import Field

_MOST_COLUMNS_CHECKED = 3
_USUAL_VALUES = {"header": "true", "quote": '"', "escape": "", "skip_rows": "0", "members": "**"}
"""A detected `read` setting is not worth a comment if it has this value."""

_PREAMBLE = """\
# `loader check` validates this file, and `loader plan FILE` shows what a file would do.

# BigQuery needs these two. On this machine they may stay as they are.
# project: ${GOOGLE_CLOUD_PROJECT}
# location: EU

tables:"""


def config_text(drafts: list[TableDraft]) -> str:
    return f"{_PREAMBLE}\n{tables_text(drafts)}"


def tables_text(drafts: list[TableDraft]) -> str:
    """Returns the YAML that goes below `tables:`, indented by two spaces a level."""
    return "\n\n".join("\n".join(_table(draft)) for draft in drafts) + "\n"


def _table(draft: TableDraft) -> Iterator[str]:
    yield f"  {draft.name}:  # dataset.table"
    yield from _files(draft)
    if draft.group:
        yield f"    group: {draft.group}  # an archive loads into all of the group's tables, or into none"
    yield from _mode(draft)
    yield from _read(draft)
    yield from _columns(draft)
    yield from _checks(draft)
    for remark in draft.remarks:
        yield f"    # {spelled_out(remark)}"
    if draft.children:
        yield "  # To give each list its own table, take the # off the lines below before the first run."
        yield from (f"  # {line.removeprefix('  ')}" for line in _children(draft))


def _files(draft: TableDraft) -> Iterator[str]:
    patterns = [_quoted(pattern) for pattern in draft.patterns]
    yield f"    files: {patterns[0] if len(patterns) == 1 else _as_list(patterns)}  # relative to the bucket"
    if draft.wait_for:
        yield f"    wait_for: {draft.wait_for}  # a folder's files are loaded together once this arrives"
    if draft.is_dated:
        yield '    as_of: "{day}"  # the date in the path says which file is newer'
    if draft.path_columns:
        yield f"    path_columns: {_as_list([_scalar(name) for name in draft.path_columns])}"


def _children(draft: TableDraft) -> Iterator[str]:
    """Yields the settings to add to the parent table, and then a child table for each of its lists."""
    group = f"    group: {draft.group or group_named_after(draft.name)}"
    if not draft.group:
        yield f"{group}  # a document loads into all of the group's tables, or into none"
    if lists := [_scalar(child.unnest) for child in draft.children if child.unnest == child.column]:
        yield f"    exclude: {_as_list(lists)}"
    for child in draft.children:
        yield f"  {draft.name}_{as_name(child.unnest, 'elements')}:"
        yield from _files(draft)
        yield group
        yield "    mode: append"
        yield "    read:"
        for name, value in (draft.read | {"unnest": child.unnest}).items():
            yield f"      {name}: {_scalar(value)}"
        yield "    columns:  # beside the elements' own"
        for name, path in child.inherited.items():
            yield f"      {_scalar(name)}: {{expr: {_input_reference(path)}}}"


def _input_reference(path: tuple[str, ...]) -> str:
    names = ".".join(name if name.isascii() and name.isidentifier() else identifier(name) for name in path)
    return f'"$input.{names}"'


def _mode(draft: TableDraft) -> Iterator[str]:
    yield "    mode: append  # every row is kept"
    is_feed = "preset" in draft.proposed
    if not (draft.likely_key or is_feed):
        return
    yield "    # To keep one row per key, the newest, put these lines in place of that one."
    yield "    # mode: upsert  # or scd2, which keeps each version"
    key = _as_list([_scalar(name) for name in draft.likely_key or ["YOUR_KEY"]])
    yield f"    # key: {key}  # a guess. Rows that share it become one"
    if not is_feed:
        yield "    # duplicates: reject  # a file that has a key twice is stopped"


def _read(draft: TableDraft) -> Iterator[str]:
    suggested: Mapping[str, object] = draft.proposed or {
        name: value
        for name, value in draft.detected.items()
        if name in ReadSettings.model_fields and _USUAL_VALUES.get(name) != value
    }
    if not (draft.read or suggested):
        return
    yield f"    {'' if draft.read else '# '}read:  # what is not set is detected in each file"
    for name, value in draft.read.items():
        yield f"      {name}: {_scalar(value)}"
    for name, it in suggested.items():
        written = _as_list([*map(_quoted, it)]) if isinstance(it, list | tuple) else _scalar(str(it))
        yield f"    #   {name}: {written}"


def _columns(draft: TableDraft) -> Iterator[str]:
    # The proposed `read` settings would give other columns, so only declared ones are then listed.
    columns = [it for it in draft.columns if it.field.name in draft.declared or not draft.proposed]
    if not columns:
        return
    start = "# " if all(it.field.name in draft.unlisted for it in columns) else ""
    yield f"    {start}columns:  # {{}} infers the type: a number widens, and a code like 007 stops the file"
    for column in columns:
        name = _scalar(column.field.name)
        if other := draft.unlisted.get(column.field.name):
            yield f"      # {name}: {{}}  # loads too, but is held if you exclude {spelled_out(other)} alone"
        elif declared := draft.declared.get(column.field.name):
            yield f"      {name}: {_scalar(_type_text(declared))}"
        else:
            kind = "empty" if column.typing == "unseen" else spelled_out(_type_text(column.field))
            yield f"      {name}: {{}}  # {kind} in the samples"


def _type_text(field: Field) -> str:
    kind = type_name(field)
    return kind.replace("`", "") if kind.isascii() else kind


def _checks(draft: TableDraft) -> Iterator[str]:
    """Suggests only checks that every sample passes, in whatever order the samples are loaded."""
    if draft.proposed or not all(draft.row_counts):
        return
    yield "    # checks:  # the samples meet these. A file that fails one is held, and none of it shows"
    yield '    #   has_rows: {delivery: "COUNT(*) > 0"}'
    if draft.likely_key:
        yield f"    #   one_each: {{unique: {_as_list([_scalar(it) for it in draft.likely_key])}}}"
    if filled := [name for name in draft.filled if name not in draft.likely_key][:_MOST_COLUMNS_CHECKED]:
        names = (name if name.isidentifier() else identifier(name) for name in filled)
        condition = " AND ".join(f"$input.{name} IS NOT NULL" for name in names)
        yield f"    #   filled: {{row: {_quoted(condition).replace('$$input.', '$input.')}}}"
    if max(draft.row_counts) <= 1.5 * min(draft.row_counts):
        yield "    #   usual_size: {volume: {within: 50%, of_last: 7}}"


def _as_list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"


def _scalar(text: str) -> str:
    """Returns the text as a YAML value, in quotes if it needs them."""
    is_plain = re.fullmatch(r"\w[\w<>-]*", text) and text.lower() not in ("null", "none")
    return text if is_plain else _quoted(text)


def _quoted(text: str) -> str:
    return '"' + spelled_out(text.replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$")) + '"'
