"""Turns the rows of a SELECT into the values that BigQuery's client gives."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC
from decimal import Decimal
from typing import Any

from dateutil.relativedelta import relativedelta

from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.values import Field, Row


@frozen
class SelectedRows:
    fields: tuple[Field, ...]
    table: Any
    """A pyarrow table with one column for each field."""

    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def rows(self) -> Iterator[Row]:
        names = self.names()
        for batch in self.table.to_batches(max_chunksize=4096):
            columns = [_values(*pair) for pair in zip(batch.columns, self.fields, strict=True)]
            yield from (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))


def _values(column: Any, field: Field) -> list[Any]:
    try:
        return [_value(value, field) for value in column.to_pylist()]
    except OverflowError:
        raise ServiceError(
            "invalidQuery", f"A value of {field.name} is outside the years 1 to 9999"
        ) from None


def _value(value: Any, field: Field) -> Any:
    if field.mode == "REPEATED":
        return [_element(element, field) for element in value or ()]
    return _element(value, field)


def _element(value: Any, field: Field) -> Any:
    if value is None:
        return None
    if field.type == "STRUCT":
        pairs = zip(field.fields, value.values(), strict=True)
        return {child.name: _value(part, child) for child, part in pairs}
    convert = _CONVERSIONS.get(field.type)
    return convert(value) if convert else value


def _without_padding(number: Decimal) -> Decimal:
    digits = f"{number:f}"
    return Decimal(digits.rstrip("0").rstrip(".") if "." in digits else digits)


def _interval(value: Any) -> Any:
    return relativedelta(months=value.months, days=value.days, microseconds=value.nanoseconds // 1000)


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "INT64": int,
    "FLOAT64": float,
    "NUMERIC": _without_padding,
    "BIGNUMERIC": _without_padding,
    "TIMESTAMP": lambda moment: moment.astimezone(UTC),
    "JSON": json.loads,
    "INTERVAL": _interval,
}
