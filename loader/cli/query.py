"""`loader query` runs a GoogleSQL statement, and prints its rows as a table, CSV or JSON."""

import base64
import json
import math
import sys
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from enum import StrEnum
from typing import Annotated

import typer
from dateutil.relativedelta import relativedelta

from loader.cli.common import CommonOptions, update_history
from loader.cli.terminal import printable, say_table
from loader.model.errors import ConfigError, ServiceError
from loader.model.service_failures import Kind, kind_of
from loader.model.values import Row


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def query(
    common: CommonOptions,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One GoogleSQL statement.")],
    form: Annotated[
        OutputFormat, typer.Option("--format", help="How to print the rows.")
    ] = OutputFormat.TABLE,
) -> None:
    """Run GoogleSQL on the tables."""
    if common.as_json and form is OutputFormat.CSV:
        raise ConfigError("--json and --format csv ask for different output. Give only one of them.")
    with common.open() as session:
        if session.invocation.config.state_dataset in sql:
            update_history(session.loading)
        try:
            columns, rows = session.invocation.ports.warehouse.query(sql)
        except ServiceError as error:
            if kind_of(error.failure) in (Kind.DATA, Kind.LIMIT, Kind.MISSING):
                raise ConfigError(str(error)) from None
            raise
        if common.as_json or form is OutputFormat.JSON:
            _write_json(rows)
        elif form is OutputFormat.CSV:
            _write_csv(columns, rows)
        elif columns:
            say_table(
                columns, [["NULL" if row[it] is None else _text(row[it]) for it in columns] for row in rows]
            )


def json_value(value: object) -> object:
    """Converts a value of a row to one that JSON can hold. A decimal becomes text, so it stays exact."""
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | bool() | int() | float() | str():
            return value
        case Decimal():
            digits = f"{value:f}"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case dict():
            return {name: json_value(item) for name, item in value.items()}
        case list() | tuple():
            return [json_value(item) for item in value]
        case relativedelta():
            return _interval(value)
    return str(value)


def _interval(value: relativedelta) -> str:
    """Spells an interval as an ISO 8601 duration."""
    seconds = json_value(value.seconds + Decimal(value.microseconds).scaleb(-6))
    return f"P{value.years}Y{value.months}M{value.days}DT{value.hours}H{value.minutes}M{seconds}S"


def _text(value: object) -> str:
    plain = json_value(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _write_json(rows: Iterable[Row]) -> None:
    separator = "["
    for row in rows:
        sys.stdout.write(separator + json.dumps(json_value(row)))
        separator = ",\n "
    print("[]" if separator == "[" else "]")


def _write_csv(columns: list[str], rows: Iterable[Row]) -> None:
    # The csv module cannot tell NULL from an empty string before Python 3.12.
    def cell(value: object) -> str:
        text = "" if value is None else _text(value)
        if isinstance(value, str) and _is_formula(text):
            text = f"'{text}"
        if terminal:
            text = printable(text, keep_lines=True)
        quoted = value == "" or any(mark in text for mark in ',"\r\n')
        return '"' + text.replace('"', '""') + '"' if quoted else text

    terminal = sys.stdout.isatty()
    if columns:
        print(",".join(cell(column) for column in columns))
    for row in rows:
        print(",".join(cell(row[column]) for column in columns))


def _is_formula(text: str) -> bool:
    """Returns whether a spreadsheet would run the text as a formula. A signed number is safe."""
    return text.startswith(("=", "@", "\t", "\r")) or (
        text.startswith(("+", "-")) and bool(text[1:].strip("0123456789.,"))
    )
