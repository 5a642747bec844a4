"""Validates the SQL in a config: its expressions, statements and checks.

`config/` validates everything else. SQL is validated here because its parser is slow to import, and
recording an event does not need it.
"""

from collections.abc import Iterator

from loader.config.between_tables import entry_of
from loader.config.column_roles import columns_checked_by
from loader.config.read_rules import BY_LOAD_JOB
from loader.config.settings.faults import config_error
from loader.config.settings.tables import TableSettings
from loader.config.settings.top import Config
from loader.model.columns.names import match_key
from loader.model.sql.references import references
from loader.model.sql.variables import masked
from loader.planning.schema.config_warnings import doubted_names

_SIDES_OF_CLAUSE = {
    "matched": ("input", "target"),
    "not_matched": ("input",),
    "not_matched_by_source": ("target",),
}


def check_expressions(config: Config) -> None:
    """Raises `ConfigError` if any table's SQL is wrong, with a line for each fault."""
    faults = [
        (
            config.lines.get((name, *path)) or config.lines[(name,)],
            f"{name}: {': '.join(p for p in path if not p.isdigit())}: {masked(problem, settings.variables)}",
        )
        for name, settings in config.tables.items()
        for path, problem in (*_problems(settings), *_problems_of_checks(settings, config))
    ]
    if faults:
        raise config_error(config.source, faults)


def _problems(settings: TableSettings) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields each problem in a table's expressions and statement, after the path of its setting."""
    texts = settings.expressions
    if not (texts or settings.sql or isinstance(settings.identity, str)):
        return
    from loader.model.sql import parsing

    for path, text in texts:
        in_clause = path[0] == "clauses"
        allowed = _SIDES_OF_CLAUSE[settings.clauses[int(path[1])].when] if in_clause else ("input",)
        is_condition = path[0] in ("where", "delete_when") or (in_clause and path[2] == "if")
        problems = parsing.expression_problems(
            text, allowed=allowed, condition=is_condition, clause=in_clause
        )
        yield from ((path, problem) for problem in problems or _line_number_problems(settings, text))
    if settings.sql:
        problems = parsing.statement_problems(settings.sql)
        yield from (
            (("sql",), problem) for problem in problems or _line_number_problems(settings, settings.sql)
        )
    if isinstance(settings.identity, str):
        problems = parsing.identity_problems(settings.identity)
        if not problems:
            columns = parsing.identity_columns(settings.identity)
            excluded = [name for name in columns if match_key(name) in settings.excluded_columns]
            problems = [f"it reads {name}, which is excluded" for name in excluded]
        yield from ((("identity",), problem) for problem in problems)


def _problems_of_checks(settings: TableSettings, config: Config) -> Iterator[tuple[tuple[str, ...], str]]:
    for check in settings.checks:
        from loader.model.sql import parsing

        problems = []
        if check.row:
            problems = parsing.expression_problems(check.row, condition=True)
        elif check.delivery:
            problems = parsing.expression_problems(check.delivery, condition=True, aggregate=True)
        elif check.result:
            problems = parsing.query_problems(check.result)
        problems = problems or _line_number_problems(settings, check.condition or "")
        problems = problems or list(doubted_names(settings, [("it", it) for it in columns_checked_by(check)]))
        if (other := check.references) and (entry := entry_of(other.table, config.tables, config.project)):
            used = [(f"in {other.table}, it", name) for name in other.to or other.columns]
            problems += doubted_names(config.tables[entry], used)
        yield from ((("checks", check.name, *check.kinds), problem) for problem in problems)


def _line_number_problems(settings: TableSettings, text: str) -> list[str]:
    """Returns a problem if the SQL reads `$input._line` of a file that a load job reads."""
    if settings.uses_load_jobs and any((it.column or "").lower() == "_line" for it in references(text)):
        return [f"$input._line {BY_LOAD_JOB}"]
    return []
