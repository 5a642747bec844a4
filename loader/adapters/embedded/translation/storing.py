"""Wraps a value in SQL that checks and rounds it, as BigQuery does when it stores one."""

from dataclasses import replace

from loader.adapters.embedded.translation.quoting import name, text
from loader.adapters.embedded.translation.types import BIGNUMERIC_SCALE, MAX_DIGITS, duck_type
from loader.model.columns.traits import HALF_EVEN
from loader.model.values import Field

# For each type of column, a pattern of the DuckDB types that BigQuery would not store there without a CAST.
# DuckDB would convert them, rounding if it had to.
_REFUSED_TYPES = {
    "INT64": "DOUBLE|FLOAT|DECIMAL.*|VARCHAR|BOOLEAN|JSON",
    "NUMERIC": f"DOUBLE|FLOAT|VARCHAR|BOOLEAN|JSON|DECIMAL.*,{BIGNUMERIC_SCALE}.",
    "BIGNUMERIC": "DOUBLE|FLOAT|VARCHAR|BOOLEAN|JSON",
    "FLOAT64": "VARCHAR|BOOLEAN|JSON",
    "BOOL": ".*INT.*|DOUBLE|FLOAT|DECIMAL.*|VARCHAR|JSON",
    "STRING": ".*INT.*|DOUBLE|FLOAT|DECIMAL.*|BOOLEAN|DATE|TIME.*|BLOB|JSON|STRUCT.*|.*\\]",
    "BYTES": "VARCHAR",
    "JSON": ".*INT.*|DOUBLE|FLOAT|DECIMAL.*|BOOLEAN|VARCHAR|STRUCT.*",
    "DATE": "TIMESTAMP.*",
    "TIME": "TIMESTAMP.*",
    "DATETIME": "TIMESTAMP WITH TIME ZONE",
    "TIMESTAMP": "TIMESTAMP|DATE",
}


def assigned_value(value: str, field: Field) -> str:
    """Adds to `stored_value` a check that BigQuery would convert the type without a CAST."""
    stored = stored_value(f"CAST({value} AS {duck_type(field)})", field)
    if field.mode == "REPEATED" or field.type not in _REFUSED_TYPES:
        return stored
    message = text(f"Value cannot be assigned to {field.name}, which has type {field.type}. Add a CAST: ")
    return f"bq_assign({value}, {stored}, '{_REFUSED_TYPES[field.type]}', {message})"


def stored_value(value: str, field: Field, path: str | None = None) -> str:
    """Returns the SQL that checks a value against its column's limits, and rounds it to the column's scale.

    `value` is SQL, and must have the field's type. `path` is only given for a nested field, as in
    `address.city`. A REQUIRED one is checked here, while a REQUIRED column is left to its NOT NULL
    constraint.
    """
    place = path or field.name
    if field.mode == "REPEATED":
        checked = _checked_element("element", replace(field, mode="NULLABLE"), place)
        no_null = _fail(f"Array cannot have a null element; error in writing field {place}")
        each = f"if(element IS NULL, {no_null}, {checked})"
        return f"list_transform(coalesce({value}, []), lambda element: {each})"
    if field.type != "STRUCT" and not (path and field.mode == "REQUIRED"):
        return _checked_element(value, field, place)
    # The checks name the value several times, so a lambda evaluates it once, as `held`.
    checked = _checked_element("held", field, place)
    if path and field.mode == "REQUIRED":
        checked = f"if(held IS NULL, {_fail(f'Required field {place} cannot be null')}, {checked})"
    return value if checked == "held" else f"list_transform([{value}], lambda held: {checked})[1]"


def _checked_element(variable: str, field: Field, place: str) -> str:
    if field.type in ("DATE", "DATETIME", "TIMESTAMP"):
        return f"bq_within_calendar({variable})"
    if field.type == "STRUCT":
        parts = {child: f"{variable}[{text(child.name)}]" for child in field.fields}
        stored = {child: stored_value(part, child, f"{place}.{child.name}") for child, part in parts.items()}
        if stored == parts:
            return variable
        packed = ", ".join(f"{name(child.name)} := {part}" for child, part in stored.items())
        return f"if({variable} IS NULL, NULL, struct_pack({packed}))"
    if field.max_length is not None:
        length = f"{'length' if field.type == 'STRING' else 'octet_length'}({variable})"
        prefix = f"Field {place}: {field.type}({field.max_length}) has maximum length {field.max_length}"
        too_long = f"error({text(prefix + ' but got a value with length ')} || {length})"
        return f"if({length} > {field.max_length}, {too_long}, {variable})"
    if field.precision is not None:
        scale = field.scale or 0
        rounding = "round_even" if field.rounding_mode == HALF_EVEN else "round"
        rounded = f"{rounding}({variable}, {min(scale, BIGNUMERIC_SCALE)})"
        digits = min(field.precision - scale, MAX_DIGITS - 1)
        prefix = f"Field {place}: {field.type}({field.precision}, {scale}) cannot hold "
        too_large = f"error({text(prefix)} || bq_string({variable}))"
        return f"if(abs(CAST(trunc({rounded}) AS HUGEINT)) >= {10**digits}, {too_large}, {rounded})"
    return variable


def _fail(message: str) -> str:
    return f"error({text(message)})"
