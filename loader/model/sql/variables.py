"""Keeps the values of the config's `${NAME}` variables out of output and logs, as one may be a secret salt.

Text that is shown to a person gets `${NAME}` back in place of the value. In a statement for BigQuery, a
string with a long value becomes a query parameter, as BigQuery logs statements but not their parameters.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from loader.model.sql.references import concealed_constants, plain_strings, references, trimmed

_UNMISTAKABLE = 8
"""A value of this length is taken to be the variable's wherever it stands."""

Variables = Sequence[tuple[str, str]]
"""Pairs of name and value."""


def masked(text: str, variables: Variables) -> str:
    """Replaces each variable's value by its name. A short value counts only as a whole word."""
    return _replaced(text, variables, whole_words=True)


def masked_statement(sql: str, written: Iterable[str], variables: Variables) -> str:
    """Masks a statement. A short value is looked for only in `written`, the config's own expressions."""
    for text in map(trimmed, written) if variables else ():
        cuts = [0, *(at for it in references(text) for at in (it.start, it.end)), len(text)]
        for piece in (text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)):
            sql = sql.replace(piece, _replaced(piece, variables, whole_words=False))
    return masked(sql, [it for it in variables if len(it[1]) >= _UNMISTAKABLE])


def secret_strings(written: Iterable[str], variables: Variables) -> set[str]:
    """Returns the values of the string literals in the config's SQL that hold what may be a secret."""
    secrets = [value for _, value in variables if len(value) >= _UNMISTAKABLE]
    strings = (it[0][1:-1] for text in (written if secrets else ()) for it in plain_strings(text))
    return {it for it in strings if any(secret in it for secret in secrets)}


def with_parameters(sql: str, secrets: Collection[str]) -> tuple[str, dict[str, str]]:
    """Replaces each secret string and concealed constant by a query parameter, whose values it returns."""
    strings = plain_strings(sql) if any(it in sql for it in secrets) else ()
    hidden = [(*it.span(), "STRING", it[0][1:-1]) for it in strings if it[0][1:-1] in secrets]
    names: dict[str, str] = {}
    pieces, done = [], 0
    for start, end, kind, value in sorted((*hidden, *concealed_constants(sql))):
        parameter = f"@{names.setdefault(value, f'secret_{len(names)}')}"
        if start >= done:  # A concealed constant may be a secret string too.
            typed = parameter if kind == "STRING" else f"CAST({parameter} AS {kind})"
            pieces += [sql[done:start], f" {typed} "]
            done = end
    return "".join((*pieces, sql[done:])), {name: value for value, name in names.items()}


def _replaced(text: str, variables: Variables, *, whole_words: bool) -> str:
    names = {value: name for name, value in variables}
    patterns = [
        rf"(?<!\w){re.escape(value)}(?!\w)"
        if whole_words and len(value) < _UNMISTAKABLE
        else re.escape(value)
        for value in sorted(names, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda found: f"${{{names[found[0]]}}}", text) if names else text
