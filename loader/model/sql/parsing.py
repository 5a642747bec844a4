"""Parses a user's SQL with sqlglot, to find its mistakes and the types of its results.

What reaches the warehouse is the user's own text, never this parse. sqlglot is slow to import, so the code
that loads files imports this module only when a config has SQL.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types

from loader.model.columns.names import find_field
from loader.model.sql.quoting import cast, identifier
from loader.model.sql.references import BUILT_IN, Reference, references, substitute, trimmed
from loader.model.values import Field, TypeName

MAX_LENGTH = 100_000
_SIDES = ("input", "target")
_VOLATILE = (exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp)
_Type = exp.DataType.Type
DECLARED_TYPES: dict[exp.DType, TypeName] = {
    **dict.fromkeys((_Type.TEXT, _Type.VARCHAR), "STRING"),
    **dict.fromkeys((_Type.BINARY, _Type.VARBINARY), "BYTES"),
    **dict.fromkeys((_Type.BIGINT, _Type.INT, _Type.SMALLINT, _Type.TINYINT), "INT64"),
    **dict.fromkeys((_Type.DATETIME, _Type.TIMESTAMP), "DATETIME"),
    _Type.DECIMAL: "NUMERIC",
    _Type.BIGDECIMAL: "BIGNUMERIC",
    _Type.DOUBLE: "FLOAT64",
    _Type.BOOLEAN: "BOOL",
    _Type.DATE: "DATE",
    _Type.TIME: "TIME",
    _Type.TIMESTAMPTZ: "TIMESTAMP",
    _Type.INTERVAL: "INTERVAL",
    _Type.JSON: "JSON",
    _Type.GEOGRAPHY: "GEOGRAPHY",
}
"""Maps the types that sqlglot parses to BigQuery's. It infers a few more for expressions."""
_INFERRED: dict[exp.DType, TypeName] = {_Type.CHAR: "STRING", _Type.UUID: "STRING", _Type.FLOAT: "FLOAT64"}


class Unparsed(Exception):
    """The text is not the SQL that was expected. The message says why."""

    pass


def _placeholder(reference: Reference) -> str:
    column = reference.column if reference.column in (None, "*") else identifier(reference.column or "")
    return f"_loader_{reference.side}" + (f".{column}" if column else "")


def _parse(sql: str) -> exp.Expr:
    if len(sql) > MAX_LENGTH:
        raise Unparsed(f"it is longer than {MAX_LENGTH:,} characters")
    try:
        trees = sqlglot.parse(sql, read="bigquery")
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        if "recursion" in str(detail.get("description")):
            raise Unparsed("it is nested too deeply") from None
        near = str(detail.get("highlight", "")).replace("_loader_", "$")
        raise Unparsed(f"it is not valid GoogleSQL near {near!r}, on its line {detail.get('line')}") from None
    except SqlglotError:
        raise Unparsed("it is not valid GoogleSQL: a quote or a comment is never closed") from None
    if len(trees) > 1:
        raise Unparsed("it holds more than one statement; remove the `;` and what follows")
    if not trees or trees[0] is None:
        raise Unparsed("it is empty")
    return trees[0]


def _with_placeholders(sql: str) -> str:
    """Spells `$input` and `$target` as names that parse. Overlong text is left for `_parse` to refuse."""
    return sql if len(sql) > MAX_LENGTH else substitute(sql, _placeholder)


def parse_expression(sql: str) -> exp.Expr:
    tree = _parse(sql)
    if isinstance(tree, exp.Alias) or not isinstance(tree, exp.Condition | exp.Subquery | exp.Interval):
        raise Unparsed("it is not a single expression; a subquery needs parentheses")
    return tree


def _is_inside_query(node: exp.Expr) -> bool:
    return node.find_ancestor(exp.Select) is not None


def _reference_problems(text: str, allowed: Collection[str]) -> list[str]:
    choices = " or ".join(f"${side}.name" for side in _SIDES if side in allowed) or "bare column names"
    problems = []
    for reference in references(text):
        if reference.side not in allowed:
            problems.append(f"${reference.side} cannot be used here; use {choices}")
        elif reference.column in (None, "*"):
            problems.append(f"${reference.side} needs a column, as in ${reference.side}.name")
    return problems


def expression_problems(
    expression: str,
    *,
    allowed: Collection[str] = ("input",),
    condition: bool = False,
    clause: bool = False,
    aggregate: bool = False,
) -> list[str]:
    """Lists what is wrong with a user's expression.

    `allowed` names the sides that it may read, input and target, or is empty for bare names. `condition`
    demands a BOOL, `clause` says that it goes in a WHEN clause, and `aggregate` that it is about all rows of
    a delivery.
    """
    problems = _reference_problems(expression[:MAX_LENGTH], allowed)
    try:
        tree = parse_expression(_with_placeholders(expression))
    except Unparsed as error:
        return [*dict.fromkeys(problems), str(error)]
    for column in tree.find_all(exp.Column):
        is_reference = column.parts[0].name.startswith("_loader_")
        if _is_inside_query(column):
            if is_reference and (clause or "target" in allowed):
                problems.append("a subquery in a clause cannot read $input or $target: BigQuery refuses it")
        elif allowed and not is_reference:
            side = next(side for side in _SIDES if side in allowed)
            name = column.parts[0].name
            problems.append(f"{name} is a bare name; write ${side}.{name} for a column, or '{name}' for text")
    if aggregate:
        problems += _aggregate_problems(tree)
    elif any(not _is_inside_query(node) for node in tree.find_all(exp.AggFunc, exp.Window)):
        problems.append("it must be computed from one row, without an aggregate or window function")
    if condition and not problems and (found := parsed_field("", tree)) and found.type != "BOOL":
        problems.append(f"it gives {found.type}, where a condition must give BOOL")
    return list(dict.fromkeys(problems))


def _aggregate_problems(tree: exp.Expr) -> list[str]:
    if any(not _is_inside_query(node) for node in tree.find_all(exp.Window)):
        return ["it must give one value for the delivery, so it cannot have a window function"]
    read = (column for column in tree.find_all(exp.Column) if column.parts[0].name.startswith("_loader_"))
    has_aggregate = any(not _is_inside_query(node) for node in tree.find_all(exp.AggFunc))
    if not has_aggregate or any(column.find_ancestor(exp.AggFunc) is None for column in read):
        return ["it must read the rows through aggregates, such as SUM or COUNT. For each row, use `row`"]
    return []


def query_problems(sql: str) -> list[str]:
    """Lists what is wrong with the query of a `result` check."""
    try:
        tree = _parse(_with_placeholders(sql))
    except Unparsed as error:
        return [str(error)]
    found = list(references(sql))
    problems = [
        f"${side} cannot be used here; use $target" for side in sorted({it.side for it in found} - {"target"})
    ]
    if not isinstance(tree, exp.Query):
        return [*problems, "it must be one SELECT, which gives the rows that are wrong"]
    reads_table = any(it.side == "target" and it.column is None for it in found)
    return problems if reads_table else [*problems, "it never reads FROM $target"]


def identity_problems(expression: str) -> list[str]:
    """Lists what is wrong with an `identity` that is an expression."""
    if problems := expression_problems(expression, allowed=()):
        return problems
    tree = parse_expression(trimmed(expression))
    if not tree.find(exp.Column):
        return ["it is a constant, so every delivery would delete all rows; for that, use mode: replace"]
    if tree.find(exp.Select, *_VOLATILE):
        return ["it must depend on the row alone: no subquery, clock or random value"]
    return []


def statement_problems(sql: str) -> list[str]:
    """Lists what is wrong with the statement of the mode `sql`."""
    try:
        tree = _parse(_with_placeholders(sql))
    except Unparsed as error:
        return [str(error)]
    sides = {reference.side for reference in references(sql)}
    problems = [f"${side} is unknown; use $input or $target" for side in sorted(sides - set(_SIDES))]
    if not isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge):
        return [*problems, "it must be one INSERT, UPDATE, DELETE or MERGE statement"]
    written = (tree.this or next(iter(tree.args.get("tables") or ()), tree)).find(exp.Table)
    if written is None or written.name != "_loader_target":
        problems.append("the table that it changes must be $target")
    if "input" not in sides:
        problems.append("it never reads $input")
    return problems


def assigned_by(statement: str, table_columns: Sequence[str]) -> list[tuple[str, str]]:
    """Lists the columns that a valid statement writes, each with its expression if that is plain."""
    tree = _parse(substitute(statement, _placeholder))
    pairs = [
        (it.left.name, it.right.sql("bigquery"))
        for update in tree.find_all(exp.Update)
        for it in update.expressions
        if isinstance(it, exp.EQ)
    ]
    for insert in tree.find_all(exp.Insert):
        listed = insert.this.expressions if insert.this else []
        names, source = [it.name for it in listed] or table_columns, insert.expression
        if isinstance(source, exp.Values):
            source = source.expressions[0]
        values = source.selects if isinstance(source, exp.Query) else source.expressions if source else []
        texts = [it.sql("bigquery") for it in values] if len(values) == len(names) else [""] * len(names)
        pairs += zip(names, texts, strict=True)
    return pairs


def _bare_columns(expression: str) -> list[exp.Expr]:
    return [column.parts[0] for column in parse_expression(expression).find_all(exp.Column)]


def identity_columns(expression: str) -> list[str]:
    return list(dict.fromkeys(name.name for name in _bare_columns(trimmed(expression))))


def bind_bare_names(expression: str, column: Callable[[str], str]) -> str:
    """Returns the expression's own text, with each column name replaced by `column(name)`."""
    text = trimmed(expression)
    for name in sorted(_bare_columns(text), key=lambda name: -name.meta["start"]):
        text = text[: name.meta["start"]] + column(name.name) + text[name.meta["end"] + 1 :]
    return text


def _typed(name: str, parsed: exp.DataType | None) -> Field | None:
    if parsed is None:
        return None
    if parsed.is_type("array"):
        element = _typed(name, parsed.expressions[0]) if parsed.expressions else None
        return replace(element, mode="REPEATED") if element and element.mode != "REPEATED" else None
    if parsed.is_type("struct"):
        members = [_typed(member.name, member.args.get("kind")) for member in parsed.expressions]
        known = tuple(member for member in members if member and member.name)
        return Field(name, "STRUCT", fields=known) if known and len(known) == len(members) else None
    type_name = DECLARED_TYPES.get(parsed.this) or _INFERRED.get(parsed.this)
    return Field(name, type_name) if type_name else None


def parsed_field(name: str, tree: exp.Expr) -> Field | None:
    """Returns a field of the type that the expression gives, or None if sqlglot cannot tell that."""
    return _typed(name, annotate_types(tree, dialect="bigquery").type)


def parse_typed(expression: str, inputs: Sequence[Field], target: Sequence[Field] = ()) -> exp.Expr:
    """Parses the expression, with a typed NULL in place of each reference to a known column."""

    def stand_in(reference: Reference) -> str:
        column = reference.column or ""
        fields = inputs if reference.side == "input" else (*target, *inputs)
        field = find_field(fields, column) or BUILT_IN.get(column.lower())
        return cast("NULL", field) if field else _placeholder(reference)

    return parse_expression(substitute(expression, stand_in))


def expression_field(name: str, expression: str, inputs: Sequence[Field]) -> Field | None:
    """Returns the column that an `expr` makes, or None if its type cannot be told."""
    try:
        return parsed_field(name, parse_typed(expression, inputs))
    except (Unparsed, SqlglotError):
        return None
