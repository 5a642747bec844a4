"""The `COLUMN=VALUE` arguments by which a person picks rows."""

from collections.abc import Mapping

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import find_field, match_key
from loader.model.errors import ConfigError, ServiceError
from loader.model.ports import Warehouse
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.comparing import as_text, is_groupable
from loader.model.sql.quoting import CONCEALED, cast, concealed_string, type_name
from loader.model.sql.references import references, substitute
from loader.model.sql.statements import select
from loader.model.values import Field, TableSpec
from loader.planning.ledger.erasure import goes_by_file_value
from loader.planning.schema.changes import describe_type


def texts_to_match(
    settings: TableSettings, table: TableSpec, values: Mapping[str, str], warehouse: Warehouse
) -> dict[str, list[str]]:
    """Maps each column in `values` to the texts by which a stored value matches what the person typed.

    The first text is the value in the standard spelling of its column's type, so `007` for an integer gives
    `7`. A column that is computed from its own value, such as a hashed email address, gets a second: the
    result of its expression. The person can then give either the address or its hash.

    `warehouse` runs those conversions. Raises `ConfigError` for an unknown column, one that does not hold
    single values, or a value that does not fit its type.
    """
    found = {}
    for name, text in values.items():
        field = find_field(table.fields, name)
        if field is None:
            raise ConfigError(
                f"{table.ref} has no column {name!r}. It has: {', '.join(it.name for it in table.fields)}."
            )
        if not (
            is_groupable(field)
            or (field.type, field.mode) in (("FLOAT64", "NULLABLE"), ("FLOAT64", "REQUIRED"))
        ):
            raise ConfigError(
                f"{field.name} is {describe_type(field)}. Pick the rows by a column of single values."
            )
        expression = (
            next((it.expr for it in settings.columns if match_key(it.name) == match_key(name)), None) or ""
        )
        is_own = {match_key(it.column or "") for it in references(expression)} == {match_key(name)}
        typed = f"SAFE_CAST({concealed_string(text)} AS {type_name(field, limits=False)})"
        texts = [text if field.type in ("STRING", "BYTES") else _spelled(typed, field, warehouse)]
        if is_own and goes_by_file_value(settings, field):
            # The file's column may be text or a number, and only the expression can tell.
            tries = [
                concealed_string(text),
                *([text + CONCEALED] if text.isascii() and text.isdigit() else []),
            ]
            results = (_spelled(_applied(expression, it, field), field, warehouse) for it in tries)
            texts = [texts[0] or text, next(filter(None, results), texts[0])]
        if texts[-1] is None:
            raise ConfigError(f"The value for {field.name} is no {field.type}.")
        found[field.name] = [it for it in texts if it is not None]
    return found


def _applied(expression: str, value: str, field: Field) -> str:
    return cast(f"({substitute(expression, lambda reference: value)})", field)


def _spelled(sql: str, field: Field, warehouse: Warehouse) -> str | None:
    """Returns the value of an SQL expression as text, or None if it is NULL or cannot be computed."""
    try:
        [row] = warehouse.query(select({"spelled": as_text(sql, field)}))[1]
    except ServiceError as error:
        if kind_of(error.failure) is not Kind.DATA:
            raise
        return None
    text: str | None = row["spelled"]
    return text
