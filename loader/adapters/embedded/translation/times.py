"""Rewrites DATE_ADD, TIMESTAMP_DIFF, EXTRACT and the like for DuckDB, to keep BigQuery's types and rules."""

from sqlglot import exp

from loader.adapters.embedded.translation.casts import converted
from loader.adapters.embedded.translation.nodes import Rewrites, call, evaluated_first, macro, verbatim
from loader.adapters.embedded.translation.parsing import unsupported
from loader.model.values import Field, TypeName

_WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
_BELOW_A_DAY = ("HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
_PARTS = {
    **{it: it.lower() for it in ("YEAR", "ISOYEAR", "QUARTER", "MONTH", "DAY", "DAYOFYEAR")},
    **{it: it.lower() for it in ("HOUR", "MINUTE", "SECOND")},
    **{it: f"bq_{it.lower()}" for it in ("DAYOFWEEK", "MILLISECOND", "MICROSECOND")},
    **{it: f"bq_call_{it.lower()}" for it in ("DATE", "DATETIME", "TIME")},
    "ISOWEEK": "week",
}
"""The function or macro that gives each part for EXTRACT."""


def _type_of(node: exp.Expr) -> TypeName:
    """Returns the type that the function is named for. A string literal argument takes that type."""
    if node.key.startswith("timestamp"):
        return "TIMESTAMP"
    return "DATETIME" if node.key.startswith("datetime") else "DATE"


def _keep_type(node: exp.Expr) -> exp.Expr:
    """The result has the type of the first argument: arithmetic on a DATE gives a DATE."""
    if node.this.is_string:
        node.set("this", converted(node.this, Field("value", _type_of(node))))
    return call("cast_to_type", node, node.this.copy())


def _truncate(node: exp.TimestampTrunc) -> exp.Expr:
    if not (zone := node.args.get("zone")):
        return _keep_type(node)

    def in_zone(moment: exp.Expr, zone: exp.Expr) -> exp.Expr:
        wall = call("bq_local", moment, zone)
        cut = exp.DatetimeTrunc(this=wall.copy(), unit=node.args["unit"])
        if node.text("unit").upper() not in _BELOW_A_DAY:
            return call("bq_instant", cut, zone.copy())
        return call("bq_back_to", moment.copy(), wall, cut)

    return evaluated_first([node.this, zone], in_zone)


def _difference(node: exp.Expr) -> exp.Expr | None:
    """Between TIMESTAMPs whole units count, and between other types the boundaries that are crossed."""
    unit, later, earlier = node.text("unit").upper(), node.this, node.expression
    if unit not in ("DAY", *_BELOW_A_DAY):
        return None
    if later.is_string and earlier.is_string:
        later = converted(later, Field("value", _type_of(node)))
    if later.is_string:
        later = call("cast_to_type", later, earlier.copy())
    elif earlier.is_string:
        earlier = call("cast_to_type", earlier, later.copy())
    return macro("bq_difference", exp.Literal.string(unit), later, earlier)


def _extract(node: exp.Extract) -> exp.Expr:
    part, value = node.this.sql("bigquery").upper(), node.expression
    if isinstance(value, exp.AtTimeZone):
        value = macro("bq_local", value.this, value.args["zone"])
    if part == "WEEK" or part.startswith("WEEK("):
        first_day = next((number for number, day in enumerate(_WEEKDAYS) if day in part), 0)
        return macro("bq_week", value, verbatim(str(first_day)))
    if part not in _PARTS:
        raise unsupported(f"EXTRACT of {part}")
    return macro(_PARTS[part], value)


def _subtract(node: exp.Sub) -> exp.Expr | None:
    is_plain = any(
        it.is_number or isinstance(it, exp.Interval | exp.Null) for it in (node.this, node.expression)
    )
    return None if is_plain else macro("bq_subtract", node.this, node.expression)


REWRITES: Rewrites = {
    exp.Sub: _subtract,
    **dict.fromkeys((exp.DateAdd, exp.DateSub, exp.DateTrunc, exp.DatetimeTrunc), _keep_type),
    **dict.fromkeys((exp.DatetimeAdd, exp.DatetimeSub, exp.TimestampAdd, exp.TimestampSub), _keep_type),
    **dict.fromkeys((exp.DateDiff, exp.DatetimeDiff, exp.TimestampDiff), _difference),
    exp.TimestampTrunc: _truncate,
    exp.Extract: _extract,
}
