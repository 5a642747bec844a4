"""Says how wide a table may be for every replay of it to fit into BigQuery's statements of 1 MB."""

from collections.abc import Iterable

from loader.model.sql.comparing import as_text, differs
from loader.model.sql.statements import INPUT, column
from loader.model.values import Field

_BUDGET = 950_000
"""The rest of a statement is left for what does not grow with the table's columns."""


def columns_that_fit(fields: Iterable[Field]) -> int:
    """Returns how many columns fit, if their names are as long as these and their types the same."""
    lengths = list(map(characters_for, fields))
    return _BUDGET * len(lengths) // sum(lengths) if lengths else 0


def characters_for(field: Field) -> int:
    """Returns how many characters a column adds to the longest statement, which is a migration's merge.

    That compares rows either cell by cell, or as texts. Each factor is about how often the statement repeats
    that piece of SQL. A test holds the factors to the real statements.
    """
    value = column(INPUT, field.name)
    by_cell = 7 * len(differs(column("_o", field.name), column("_n", field.name), field)) + 17 * len(value)
    as_texts = 8 * len(as_text(value, field)) + 7 * len(value)
    return max(by_cell, as_texts)
