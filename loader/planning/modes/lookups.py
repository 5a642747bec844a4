"""Builds the look-ups by which a mode sees a batch's rows before they are written.

Each statement is billed, so a mode gathers its "questions", which are named subqueries, and `ask` sends them
as one SELECT with a column for each.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loader.model.columns import staged
from loader.model.sql.statements import INPUT, Steps, column, columns, select, with_steps
from loader.model.values import Row
from loader.planning.modes.contract import Asking
from loader.planning.modes.incoming import DELIVERY, INCOMING_ROWS

FILE, LINE = column(INPUT, staged.FILE.name), column(INPUT, staged.LINE.name)


def ask(steps: Steps, questions: Mapping[str, str]) -> Asking[Row]:
    """Yields one SELECT for the caller to run, and returns its row, which has an answer for each question.

    A question is a named scalar or array subquery, and `steps` are the queries of the WITH clause that the
    questions read. With no questions, nothing is run.
    """
    if not questions:
        return {}
    rows = yield with_steps(steps, select(questions))
    return rows[0]


def listing(query: str) -> str:
    """Returns a question whose answer is the query's rows."""
    return f"ARRAY(SELECT AS STRUCT {query.removeprefix('SELECT ')})"


def per_delivery(number: str, aggregates: Mapping[str, str], rows: str, where: Iterable[str] = ()) -> str:
    """Returns a question for the aggregates of each delivery. `number` is the SQL for a row's delivery."""
    return listing(f"{select({DELIVERY: number, **aggregates}, rows, where)}\nGROUP BY {number}")


def by_delivery(answers: Mapping[str, Any], question: str) -> dict[int, Row]:
    """Maps each delivery's number to its row in a `listing`. It is empty if the question was not asked."""
    return {row[DELIVERY]: row for row in answers.get(question) or ()}


def over_incoming(aggregate: str, where: str = "") -> str:
    """Returns a question for one aggregate of the incoming rows that meet `where`."""
    return f"(SELECT {aggregate} FROM {INCOMING_ROWS}{where and f' WHERE {where}'})"


def group_count(names: Sequence[str]) -> str:
    """Returns a question for how many distinct values of these columns the incoming rows have."""
    values = ", ".join(columns(INPUT, names).values())
    return f"(SELECT COUNT(*) FROM (SELECT DISTINCT {values} FROM {INCOMING_ROWS}))"


def first_place(condition: str) -> str:
    """Returns a question for the `delivery`, `file` and `line` of the first row that meets the condition."""
    place = {"delivery": column(INPUT, DELIVERY), "file": FILE, "line": LINE}
    return listing(
        f"{select(place, INCOMING_ROWS, [condition])}\nORDER BY {', '.join(place.values())} LIMIT 1"
    )
