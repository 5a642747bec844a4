"""Rewrites INSERT and UPDATE for DuckDB, so that each stored value gets BigQuery's checks and defaults."""

from collections.abc import Sequence

from sqlglot import exp

from loader.adapters.embedded.translation.expressions import rewrite_expressions
from loader.adapters.embedded.translation.nodes import duck_sql, verbatim
from loader.adapters.embedded.translation.parsing import parse_expression, unsupported
from loader.adapters.embedded.translation.quoting import name
from loader.adapters.embedded.translation.storing import assigned_value, stored_value
from loader.adapters.embedded.translation.types import duck_type, field_named
from loader.model.errors import ServiceError
from loader.model.values import Field, TableSpec


def check_assignments(statement: exp.Expr, target: TableSpec) -> None:
    """Rewrites a statement in place, so that each value that it stores in `target` is checked as it runs.

    An INSERT also gains the defaults of the columns that it leaves out.
    """
    if isinstance(statement, exp.Insert):
        _insert(statement, target)
    elif isinstance(statement, exp.Update):
        _update(statement, target, statement.this.alias_or_name)
    elif isinstance(statement, exp.Merge):
        for clause in statement.args["whens"].expressions:
            action = clause.args["then"]
            if isinstance(action, exp.Update):
                _update(action, target, statement.this.alias_or_name)
            elif isinstance(action, exp.Insert):
                _merge_insert(action, statement, target)


def _update(update: exp.Update, target: TableSpec, alias: str) -> None:
    values: dict[Field, exp.Expr] = {}
    for assignment in update.expressions:
        path = (
            [part.name for part in assignment.this.parts] if isinstance(assignment.this, exp.Column) else []
        )
        if len(path) > 1 and path[0].lower() == alias.lower():
            del path[0]
        if len(path) != 1:
            raise unsupported(f"setting a part of a column, as in {assignment.this.sql('bigquery')}")
        field = field_named(target.fields, path[0])
        if field in values:
            raise ServiceError("invalidQuery", f"Update item {field.name} assigned more than once")
        values[field] = assignment.expression
    update.set(
        "expressions",
        [verbatim(f"{name(f.name)} = {_checked_value(value, f)}") for f, value in values.items()],
    )


def _merge_insert(insert: exp.Insert, merge: exp.Merge, target: TableSpec) -> None:
    fields = _assigned_fields(insert.this.expressions if isinstance(insert.this, exp.Tuple) else (), target)
    if isinstance(insert.expression, exp.Tuple):
        values = insert.expression.expressions
    else:  # INSERT ROW takes the source's columns by position.
        source = merge.args["using"]
        alias = name(source.alias_or_name or "$source")
        if not source.alias_or_name:
            source.set("alias", exp.TableAlias(this=exp.to_identifier("$source", quoted=True)))
        values = [verbatim(f"bq_column({alias}, {place + 1}, {len(fields)})") for place in range(len(fields))]
    columns = _with_defaults(fields, target)
    insert.set("this", exp.Tuple(expressions=[verbatim(name(field.name)) for field in columns]))
    insert.set("expression", exp.Tuple(expressions=_checked_row(values, fields, columns)))


def _insert(insert: exp.Insert, target: TableSpec) -> None:
    is_listed = isinstance(insert.this, exp.Schema)
    fields = _assigned_fields(insert.this.expressions if is_listed else (), target)
    columns = _with_defaults(fields, target)
    table = insert.this.this if is_listed else insert.this
    insert.set("this", exp.Schema(this=table, expressions=[verbatim(name(field.name)) for field in columns]))
    source = insert.expression
    if isinstance(source, exp.Values):
        rows = [
            exp.Tuple(expressions=_checked_row(row.expressions, fields, columns))
            for row in source.expressions
        ]
        source.set("expressions", rows)
        return
    select = source.unnest()
    if isinstance(select, exp.Select) and not select.is_star:
        _check_width(select.expressions, fields)
    names = [f"c{number}" for number in range(len(fields))]
    values = ", ".join(
        duck_sql(value) for value in _checked_row([verbatim(each) for each in names], fields, columns)
    )
    query = duck_sql(source, last_use=True)
    # The empty branch makes DuckDB insist on the number of columns.
    checked = (
        f"SELECT {', '.join(['NULL'] * len(fields))} WHERE false UNION ALL ({query})"
        if select.is_star
        else query
    )
    insert.set("expression", verbatim(f"SELECT {values} FROM ({checked}) AS inserted({', '.join(names)})"))


def _assigned_fields(columns: Sequence[exp.Expr], target: TableSpec) -> list[Field]:
    return [field_named(target.fields, column.name) for column in columns] or list(target.fields)


def _with_defaults(fields: list[Field], target: TableSpec) -> list[Field]:
    return fields + [field for field in target.fields if field.default and field not in fields]


def _checked_row(
    values: Sequence[exp.Expr], fields: Sequence[Field], columns: Sequence[Field]
) -> list[exp.Expr]:
    """Returns the checked value for each of `columns`: those given for `fields`, and then the defaults."""
    _check_width(values, fields)
    padded = [*values, *(verbatim("DEFAULT") for _ in columns[len(fields) :])]
    return [verbatim(_checked_value(value, field)) for value, field in zip(padded, columns, strict=True)]


def _check_width(values: Sequence[exp.Expr], fields: Sequence[Field]) -> None:
    if len(values) != len(fields):
        raise ServiceError(
            "invalidQuery", f"Inserted row has wrong column count; Has {len(values)}, expected {len(fields)}"
        )


def _checked_value(value: exp.Expr, field: Field) -> str:
    if _is_default(value):
        value = rewrite_expressions(parse_expression(field.default or "NULL"), ())
    _name_by_position(value, field)
    # A literal such as 0.1 goes into a decimal column by its digits, and not by way of a float.
    literal = value.meta.get("float_literal") if field.type in ("NUMERIC", "BIGNUMERIC") else None
    if literal:
        return stored_value(f"CAST('{literal}' AS {duck_type(field)})", field)
    return assigned_value(duck_sql(value, last_use=True), field)


def _is_default(value: exp.Expr) -> bool:
    is_word = isinstance(value, exp.Var) or (
        isinstance(value, exp.Column) and not value.table and not value.this.quoted
    )
    return is_word and value.name.upper() == "DEFAULT"


def _name_by_position(value: exp.Expr, field: Field) -> None:
    """BigQuery assigns the fields of a STRUCT by position, and DuckDB by name."""
    if isinstance(value, exp.Array):
        for element in value.expressions:
            _name_by_position(element, field)
    elif isinstance(value, exp.Struct) and len(value.expressions) == len(field.fields):
        parts = [part.expression if isinstance(part, exp.PropertyEQ) else part for part in value.expressions]
        named = []
        for part, child in zip(parts, field.fields, strict=True):
            _name_by_position(part, child)
            named.append(exp.PropertyEQ(this=exp.to_identifier(child.name), expression=part))
        value.set("expressions", named)
