"""Finds the rows inside a JSON document that wraps them, as an API's answer does.

In {"count": 2, "items": [...]}, `items` is the root, and keys such as `count` are the envelope.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.planning.schema.habits import WHOLE_DOCUMENT
from loader.reading.chunks import Context
from loader.reading.formats.json_cursor import Cursor

_ENVELOPE_KEY = re.compile(
    r"meta(_?data)?|(\w+_)?count|total(_(results|rows|records|items|pages|size))?|(\w+_)?pages?(_\w+)?|paging"
    r"|pagination|(next|prev|previous)(_(url|link|token|cursor))?|cursor|links|has_more|offset|limit|status"
    r"|success|ok|errors?|message|kind|object|schema|(api_)?version|odata_\w+|(generated|exported)(_at|_on)?"
    r"|request_id"
)
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_MOST_IN_ENVELOPE = 10


class RootGuess(NamedTuple):
    """The top-level key that seems to hold the rows, and all top-level keys that the sample showed."""

    key: str
    others: list[str]


def root_path(setting: str) -> list[str]:
    """Splits `read.root` into its steps.

    `data.items`, `$.data.items` and `/data/items` are the same. `$` is the document itself.
    """
    setting = setting.removeprefix("$").removesuffix("[*]").removesuffix("[]")
    return [step for step in setting.split("/" if setting.startswith("/") else ".") if step]


_Outline = dict[tuple[str, ...], list[Any] | None]
"""Maps the path of each value in a document to the first items of its list, or to None if it is no list."""


def _outline(sample: str, is_whole: bool, context: Context, *, is_deep: bool) -> _Outline:
    """Outlines a file that is a single object, as far as the sample goes. Any other file gives {}.

    Without `is_deep`, only the top-level keys are listed.
    """
    cursor, found = Cursor(sample, iter(())), _Outline()

    def visit(*path: str) -> None:
        if not path or (is_deep and cursor.peek() == "{"):
            for key in cursor.members():
                visit(*path, key)
        elif cursor.peek() == "[":
            items: list[Any] = []
            for index, _ in enumerate(cursor.items()):
                item = cursor.value()
                if index <= _MOST_IN_ENVELOPE:
                    found[path] = items = [*items, item]
            found[path] = items
        else:
            cursor.value()
            found[path] = None

    if _LINES_NAME.search(context.file_name):
        return {}
    try:
        visit()
        return {} if cursor.peek() else found
    except (Rejected, RecursionError):
        return {} if is_whole else found


def guess_root(sample: str, is_whole: bool, context: Context) -> RootGuess | None:
    """Guesses which top-level list holds the rows: the same as in earlier files, or the only list.

    Returns None if the file seems not to wrap its rows. `is_whole` says that the sample is all of the file.
    """
    outline = {} if context.settings.preset else _outline(sample, is_whole, context, is_deep=False)
    # A list of objects, or an empty one, may hold the rows. The number counts the table's columns in it.
    candidates: dict[str, int] = {}
    filled, others = [], []
    for (name,), items in outline.items():
        # A few links or errors belong to the envelope. A long list is data, whatever its name.
        first_row = _MOST_IN_ENVELOPE if _is_envelope(name) else 0
        if items and len(items) > first_row and isinstance(items[first_row], dict):
            candidates[name] = context.count_known(items[first_row])
            filled.append(name)
        elif items == [] and not first_row:
            candidates[name] = 0
        else:
            others.append(name)
    habit = context.habits.get("root")
    key = habit if habit in candidates else _wrapped_list(candidates, others, context)
    if (key and filled) or (not key and habit and (filled or others)):
        context.shown_habits["root"] = ", ".join(filled) or WHOLE_DOCUMENT
    is_one_row = outline and not (key or context.settings.unnest or context.count_known((*filled, *others)))
    if is_one_row and any(roots := filled[:5] or [sole_list(sample, is_whole, context) or ""]):
        places = " or ".join(map(repr, roots))
        context.note(
            f"The document was read as one row. If its rows are in {places}, set `read.root` to that."
        )
    return RootGuess(key, [*candidates, *others]) if key else None


def _wrapped_list(lists: dict[str, int], others: list[str], context: Context) -> str | None:
    """Returns the key of the only list, unless the table's columns suggest that the document is one row.

    `lists` counts the table's columns in each list's items, and `others` are the other top-level keys.
    """
    if len(lists) != 1 or context.count_known(lists):
        return None
    [(key, known_inside)] = lists.items()
    is_envelope = all(map(_is_envelope, others))
    if steps := root_path(context.settings.unnest or ""):  # The table's columns are not the rows' own.
        return key if is_envelope and match_key(key) != match_key(steps[0]) else None
    known_outside = context.count_known(others)
    if is_envelope:
        return key if known_inside > known_outside or not known_outside else None
    return key if known_inside and not known_outside else None


def sole_list(sample: str, is_whole: bool, context: Context) -> str | None:
    """Returns a `read.root` for the one list of objects in a lone document, at any depth of objects."""
    outline = _outline(sample, is_whole, context, is_deep=True)
    paths = [list(path) for path, items in outline.items() if items and isinstance(items[0], dict)]
    paths = [path for path in paths if not any(map(_is_envelope, path))] or paths
    spellings = (".".join(paths[0]), "/" + "/".join(paths[0])) if len(paths) == 1 else ()
    return next((root for root in spellings if root_path(root) == paths[0]), None)


def rows_in_documents(cursor: Cursor, path: list[str]) -> Iterator[None]:
    """Moves the cursor to each row under `path` in each document, and yields for the caller to read it."""
    while cursor.peek():
        yield from _rows_under(cursor, path)


def _rows_under(cursor: Cursor, path: list[str]) -> Iterator[None]:
    """Moves the cursor to each row under `path` in one document, and yields for the caller to read it."""
    if not path:
        yield from cursor.items() if cursor.peek() == "[" else [None]
        return
    line, is_found = cursor.line, False
    if cursor.peek() == "[":
        for _ in cursor.items():
            if cursor.peek() != "{":
                cursor.take("{")
            yield from _rows_under(cursor, path)
        return
    for key in cursor.members():
        if key == path[0]:
            is_found = True
            yield from _rows_under(cursor, path[1:])
        else:
            cursor.skip()
    if not is_found:
        raise Rejected(
            "wrong_format",
            f"the document at line {line} has no key {path[0]!r}",
            Remedy(asks={"read.root": "the key of its rows"}),
        )


def _is_envelope(key: str) -> bool:
    words = match_key(re.sub("(?<=[a-z])(?=[A-Z])", "_", key[:100]))
    return bool(_ENVELOPE_KEY.fullmatch(words.strip("_")))


def rows_under_guess(cursor: Cursor, guess: RootGuess, context: Context) -> Iterator[None]:
    """Yields before each row of the guessed list. Refuses a document with more data past the sample."""
    doubt = Rejected(
        "ambiguous_layout",
        f"it holds more data than the rows in {guess.key!r}",
        Remedy("To load only those", {"read.root": guess.key}),
        Remedy("To load it as one row", {"read.root": "$"}),
    )
    skipped = []
    for key in cursor.members():
        if key == guess.key:
            yield from _rows_under(cursor, [])
        elif (
            key in guess.others or _is_envelope(key) or (context.habits.get("root") and cursor.peek() != "[")
        ):
            skipped.append(key)
            cursor.skip()
        else:
            raise doubt
    if cursor.peek():
        raise doubt
    if skipped:
        context.note(f"The rows were read from {guess.key!r}, leaving out {skipped[:10]}.")
