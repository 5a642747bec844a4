"""Takes GoogleSQL text through the embedded warehouse: parses it, translates it, and runs it.

The caller has opened a transaction, so a script that fails leaves nothing behind.
"""

from dataclasses import astuple, replace
from itertools import count

from sqlglot import exp

from loader.adapters.embedded.database.ddl import run_ddl
from loader.adapters.embedded.database.dml import run_dml
from loader.adapters.embedded.database.estimate import bytes_billed, bytes_read
from loader.adapters.embedded.database.jobs import JobOutput
from loader.adapters.embedded.database.results import SelectedRows
from loader.adapters.embedded.database.session import DatabaseSession
from loader.adapters.embedded.translation.nodes import duck_sql
from loader.adapters.embedded.translation.parsing import parse, split_script, table_ref
from loader.adapters.embedded.translation.statement import UNNAMED, TranslatedStatement, translate
from loader.adapters.embedded.translation.types import field_of_duck_type
from loader.model.errors import ServiceError
from loader.model.sql.statements import BEGIN, COMMIT, ONE_MATCH
from loader.model.values import Counts, Job, TableRef, TableSpec

_DDL = (exp.Create, exp.Alter, exp.Drop)


def run_script(session: DatabaseSession, sql: str, max_bytes_billed: int | None) -> JobOutput:
    """Runs each statement, and returns the sum of their counts and the last one's rows.

    `max_bytes_billed` applies to each statement by itself.
    """
    outcomes = [run_statement(session, statement, max_bytes_billed) for statement in _statements(sql)]
    by_kind = zip(*(astuple(outcome.counts) for outcome in outcomes), strict=True)
    inner = tuple(Job("", True, counts=it.counts) for it in outcomes if sql.startswith(BEGIN))
    only_reads = all(it.only_reads for it in outcomes)
    return JobOutput(Counts(*map(sum, by_kind)), outcomes[-1].result, inner, only_reads)


def run_statement(session: DatabaseSession, sql: str, max_bytes_billed: int | None) -> JobOutput:
    """Runs one statement, unless it would bill more than `max_bytes_billed` on BigQuery."""
    statement = parse(sql)
    translation = _translate(session, statement)
    if translation and max_bytes_billed is not None:
        _check_bytes(bytes_billed(session, translation), max_bytes_billed)
    if translation is None or isinstance(statement, _DDL):
        run_ddl(session, statement, translation.tree if translation else None)
        return JobOutput()
    if translation.target is None:
        return JobOutput(result=_select(session, translation), only_reads=True)
    promise = sql.endswith(ONE_MATCH)
    counts = run_dml(session.engine, translation, translation.target, promises_one_match=promise)
    if counts != Counts():
        session.catalog.note_change(translation.target.ref)
    return JobOutput(counts)


def dry_run_script(session: DatabaseSession, sql: str) -> int:
    """Returns the bytes that a script would read. DDL is carried out, so the caller must roll back."""
    total = 0
    for statement in map(parse, _statements(sql)):
        if translation := _translate(session, statement):
            session.engine.execute(f"EXPLAIN {duck_sql(translation.tree)}")
            total += bytes_read(session, translation)
        if isinstance(statement, _DDL):
            # A dry run reads no row, so it cannot fail on a value.
            query = exp.Subquery(this=translation.tree) if translation else None
            run_ddl(session, statement, exp.select("*").from_(query).limit(0) if query else None)
    return total


def create_view(session: DatabaseSession, ref: TableRef, sql: str) -> None:
    """Creates a view. Its query must need none of the loader's macros, which end with the session."""
    query = duck_sql(translate(parse(sql), session.catalog.spec).tree)
    columns, _ = session.engine.select(f"FROM ({query}) LIMIT 0")
    session.catalog.create(TableSpec(ref, tuple(field_of_duck_type(*it) for it in columns)), view=query)


def _statements(sql: str) -> list[str]:
    """Splits a script, and drops its BEGIN and COMMIT, as every script is one transaction here."""
    statements = split_script(sql)
    return statements[1:-1] if (statements[0], statements[-1]) == (BEGIN, COMMIT) else statements


def _translate(session: DatabaseSession, statement: exp.Expr) -> TranslatedStatement | None:
    """Returns None for DDL, unless it is a CREATE TABLE AS, whose query is translated."""
    if isinstance(statement, _DDL):
        has_query = isinstance(statement, exp.Create) and isinstance(statement.expression, exp.Query)
        return translate(statement.expression.pop(), session.catalog.spec) if has_query else None
    if not isinstance(statement, exp.Query):
        session.catalog.writable(table_ref(statement.this))
    return translate(statement, session.catalog.spec)


def _check_bytes(billed: int, limit: int) -> None:
    if billed > limit:
        raise ServiceError(
            "bytesBilledLimitExceeded",
            f"Query exceeded limit for bytes billed: {limit}. {billed} or higher required.",
        )


def _select(session: DatabaseSession, translation: TranslatedStatement) -> SelectedRows:
    columns, table = session.engine.select(duck_sql(translation.tree, last_use=True))
    unnamed = count()
    fields = []
    seen: dict[str, int] = {}
    for column, kind in columns:
        field = field_of_duck_type(f"f{next(unnamed)}_" if column.startswith(UNNAMED) else column, kind)
        # As in BigQuery, a second column named `a` becomes `a_1`.
        repeats = seen[field.name.lower()] = seen.get(field.name.lower(), -1) + 1
        fields.append(replace(field, name=f"{field.name}_{repeats}") if repeats else field)
    return SelectedRows(tuple(fields), table)
