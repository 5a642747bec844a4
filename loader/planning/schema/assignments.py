"""Finds the SQL by which the config fills each column, and says whether its result can change over time.

A column can be filled by its `expr`, by the `set` of a merge clause, or by the statement of the mode `sql`.
"""

from collections import defaultdict
from collections.abc import Sequence

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.sql.references import bare_names, tables_read
from loader.model.values import Field

_VOLATILE = frozenset(
    ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_DATETIME", "CURRENT_TIMESTAMP", "GENERATE_UUID", "RAND")
)


def assignments(settings: TableSettings, fields: Sequence[Field]) -> dict[str, list[str]]:
    """Maps each column's `match_key` to the expressions that may fill it.

    `fields` are the table's columns in order, for an INSERT that does not list its own.
    """
    pairs = [(column.name, column.expr) for column in settings.columns if column.expr]
    pairs += [pair for clause in settings.clauses for pair in clause.assignments or ()]
    if settings.sql:
        from loader.model.sql.parsing import assigned_by  # The parser is slow to import.

        pairs += assigned_by(settings.sql, [field.name for field in fields])
    found = defaultdict(list)
    for name, expression in pairs:
        found[match_key(name)].append(expression)
    return dict(found)


def is_volatile(expression: str) -> bool:
    """True if the expression calls a function such as RAND or CURRENT_DATE."""
    return not _VOLATILE.isdisjoint(map(str.upper, bare_names(expression)))


def reads_a_table(sql: str) -> bool:
    return bool(tables_read(sql))


def depends_on_time(sql: str) -> bool:
    """True if the same row may give another result at another time, although the config is the same."""
    return is_volatile(sql) or reads_a_table(sql)
