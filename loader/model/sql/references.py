"""Finds `$input`, `$target` and the names of tables in a user's SQL, and replaces them.

It only splits the text into tokens, and so needs no parser. Strings and comments are passed over, and all
other text stays exactly as it was written.
"""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from itertools import pairwise

from loader.model.columns import staged
from loader.model.frozen import frozen
from loader.model.sql.quoting import CONCEALED, identifier, table_name
from loader.model.values import Field, TableRef

BUILT_IN: dict[str, Field] = {
    "_file": staged.FILE,
    "_line": staged.LINE,
    "_as_of": staged.AS_OF,
    "_deleted": staged.DELETED,
    "_sequence": staged.SEQUENCE,
    "_changed_at": staged.CHANGED_AT,
}
"""The columns that `$input` has besides the file's. The last three are NULL outside a change feed."""

_NAME = r"`(?:\\.|[^`\\])*`|\w+"
_STRING = "|".join(rf"{quote}(?:\\.|[^\\])*?{quote}" for quote in ("'''", '"""', "'", '"'))
_NOT_CODE = rf"(?P<comment>--[^\n]*|\#[^\n]*|/\*.*?\*/)|(?P<string>{_STRING})"
_TOKEN = re.compile(
    rf"{_NOT_CODE}|\$(?P<side>\w+)(?:\s*\.\s*(?P<column>{_NAME}|\*))?|(?P<name>{_NAME})|\S", re.DOTALL
)
_PART = re.compile(
    rf"\w+(?:-\w+)+|{_NAME}"
)  # A project's name may have dashes, and needs no quotes for them.
_PATH_TOKEN = re.compile(
    rf"{_NOT_CODE}|(?P<path>(?:{_PART.pattern})(?:\s*\.\s*(?:{_PART.pattern}))*)|\S", re.DOTALL
)
_CONSTANT = r"(?:(?P<type>DATE(?:TIME)?|TIME(?:STAMP)?) )?(?P<quoted>'(?:\\.|[^'\\])*')"
_CONSTANT += r"|(?P<bare>-?\d+|TRUE|FALSE)"
_CONCEALED_TOKEN = re.compile(rf"(?:{_CONSTANT}){re.escape(CONCEALED)}|{_NOT_CODE}|{_NAME}", re.DOTALL)
_BEFORE_A_WRITTEN_TABLE = frozenset(("INSERT", "INTO", "UPDATE", "DELETE", "MERGE", "TABLE", "EXISTS"))
_PLAIN_STRING = re.compile(r"(['\"])[^'\"\\]+\1")
_BEFORE_ANY_VALUE = (None, "SELECT", "WHEN", "THEN", "ELSE", "LIKE")
_AFTER_A_TABLE = frozenset(
    """CROSS EXCEPT FULL GROUP HAVING INNER INTERSECT JOIN LEFT LIMIT ON ORDER PIVOT QUALIFY RIGHT SET
    TABLESAMPLE UNION UNPIVOT USING WHERE WINDOW""".split()  # noqa: SIM905
)


@frozen
class Reference:
    """One `$input` or `$target` in a user's SQL, with its place in the text."""

    side: str
    """The word after the $, in lower case."""
    column: str | None
    """The column that it names, or None if it stands for the table, or `*` for all its columns."""
    word_after: str
    start: int
    end: int

    @property
    def has_alias(self) -> bool:
        """Says whether an alias follows a reference that stands for the table."""
        return _is_alias(self.word_after)


def _is_alias(word: str) -> bool:
    return word.startswith("`") or (word.isidentifier() and word not in _AFTER_A_TABLE)


def _tokens(text: str, kinds: re.Pattern[str] = _TOKEN) -> list[re.Match[str]]:
    return [token for token in kinds.finditer(text) if not token["comment"]]


def _unquoted(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name.startswith("`") else name


def concealed_constants(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Yields the start, end, type and value of each constant that is marked as `CONCEALED`."""
    for token in _CONCEALED_TOKEN.finditer(text) if CONCEALED in text else ():
        if quoted := token["quoted"]:
            # `string_literal` uses only the escapes that Python has too.
            yield token.start(), token.end(), token["type"] or "STRING", literal_eval(quoted)
        elif bare := token["bare"]:
            yield token.start(), token.end(), "BOOL" if bare.isalpha() else "INT64", bare


def plain_strings(text: str) -> Iterator[re.Match[str]]:
    """Yields the string literals in whose place any other expression of the same value could stand.

    That leaves out those with an escape, and those that a word gives a meaning, as in DATE '2025-01-31'.
    """
    word_before = None
    for token in _tokens(text):
        if word_before in _BEFORE_ANY_VALUE and _PLAIN_STRING.fullmatch(token[0]):
            yield token
        word_before = token["name"] and token["name"].upper()


def references(text: str) -> Iterator[Reference]:
    """Yields each `$input` and `$target` in the text, in order."""
    tokens = _tokens(text)
    words = [*(token[0].upper() for token in tokens), ""]
    for index, token in enumerate(tokens):
        if token["side"]:
            column = token["column"] and _unquoted(token["column"])
            yield Reference(token["side"].lower(), column, words[index + 1], *token.span())


def names(text: str) -> list[str]:
    """Returns every word and quoted name outside strings and comments, in order."""
    found = (token["name"] or token["column"] for token in _tokens(text))
    return [_unquoted(name) for name in found if name and name != "*"]


def bare_names(text: str) -> list[str]:
    """Returns `names` without the columns of `$input` and `$target`, so that functions can be told apart."""
    return [token["name"] for token in _tokens(text) if token["name"]]


def canonical(text: str) -> str:
    """Returns one text for all that differ only in spaces, comments, and the case of words."""
    words = (it[0] if it["string"] else "".join(it[0].upper().split()) for it in _tokens(text))
    return " ".join(words)


def called_functions(text: str) -> list[str]:
    """Lists the functions in upper case, with the dataset if one is named, and without `SAFE.`."""
    return [
        token[0].upper().replace("`", "").removeprefix("SAFE.")
        for token, following in pairwise(_tokens(text, _PATH_TOKEN))
        if token["path"] and following[0] == "("
    ]


def selects_all(text: str) -> bool:
    """Says whether a statement takes columns without naming them."""
    words = [token[0].upper() for token in _tokens(text)]
    pairs = set(pairwise(words))
    stars = {(before, "*") for before in ("SELECT", "DISTINCT", "ALL", "STRUCT", ",", ".")}
    return bool(pairs & {*stars, ("INSERT", "ROW")}) or any(ref.column == "*" for ref in references(text))


def trimmed(text: str) -> str:
    """Removes the comments and semicolons at the end, which would swallow or cut off what follows."""
    tokens = _tokens(text)
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    return text[: tokens[-1].end()].strip() if tokens else ""


def substitute(text: str, replacement: Callable[[Reference], str]) -> str:
    """Returns the text with each reference replaced, and without its final comments and semicolons."""
    text = trimmed(text)
    for reference in reversed(list(references(text))):
        text = text[: reference.start] + replacement(reference) + text[reference.end :]
    return text


def with_tables_replaced(text: str, replacement: Callable[[TableRef, bool], TableRef | None]) -> str:
    """Replaces the names of tables.

    `replacement` is asked about each name with a dot in it, and is told whether the SQL changes that table.
    """
    tokens = _tokens(text, _PATH_TOKEN)
    words = ["", "", *(token[0].upper() for token in tokens), ""]
    pieces, done = [], 0
    for index, token in enumerate(tokens):
        if "." not in (token["path"] or ""):
            continue
        ref = TableRef.parse(".".join(map(_unquoted, _PART.findall(token[0]))))
        earlier, before, _, after = words[index : index + 4]
        is_written = before in _BEFORE_A_WRITTEN_TABLE or (earlier, before) == ("DELETE", "FROM")
        if other := replacement(ref, is_written):
            # Without an alias, its columns may go by the table's own name.
            needs_alias = before in ("FROM", "JOIN", ",") and not (is_written or _is_alias(after))
            alias = f" AS {identifier(ref.table)}" if needs_alias else ""
            pieces += [text[done : token.start()], table_name(other), alias]
            done = token.end()
    return "".join([*pieces, text[done:]])


def tables_read(text: str) -> set[TableRef]:
    """Returns the names with a dot that stand where a table can. Some of them may be columns."""
    found, clause = set(), ""
    for before, token in pairwise(_tokens(text, _PATH_TOKEN)):
        word = before[0].upper()
        clause = word if word in ("FROM", "SELECT", "WHERE", "BY", "SET", "THEN") else clause
        if "." in (token["path"] or "") and (
            word in ("FROM", "JOIN", "USING") or (word, clause) == (",", "FROM")
        ):
            found.add(TableRef.parse(".".join(map(_unquoted, _PART.findall(token[0])))))
    return found


def target_columns(text: str) -> set[str]:
    """Returns the columns that the SQL reads as `$target.name`."""
    return {ref.column for ref in references(text) if ref.side == "target" and ref.column}


def input_columns(text: str) -> set[str] | None:
    """Returns the file's columns that the SQL reads.

    Where `$input` is used as a table, it returns every name that might be a column, or None for all.
    """
    found = [reference for reference in references(text) if reference.side == "input"]
    if any(reference.column in (None, "*") for reference in found):
        return None if selects_all(text) else set(names(text)) - BUILT_IN.keys()
    return {ref.column for ref in found if ref.column and ref.column.lower() not in BUILT_IN}


_FIELDS = re.compile(r"(?:\s*\.\s*(?:`(?:\\.|[^`\\])*`|\w+))+")


def input_paths(text: str) -> Iterator[tuple[str, ...]]:
    """Gives each `$input.a.b.c` as the names of the column and of the fields inside it."""
    for reference in references(text):
        if reference.side == "input" and reference.column and reference.column != "*":
            inside = _FIELDS.match(text, reference.end)
            yield reference.column, *names(inside[0] if inside else "")
