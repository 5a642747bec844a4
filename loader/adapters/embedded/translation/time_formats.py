"""Translates FORMAT_DATE, PARSE_DATE and the like for DuckDB. An element such as %Y is exact or refused."""

import re
from itertools import product, zip_longest
from math import prod

from sqlglot import exp

from loader.adapters.embedded.translation.casts import converted
from loader.adapters.embedded.translation.nodes import call, constant, evaluated_first, macro, verbatim
from loader.adapters.embedded.translation.parsing import unsupported
from loader.adapters.embedded.translation.quoting import text
from loader.model.values import Field, TypeName

_PIECE = re.compile(r"%E[0-9*]?[A-Za-z]|%.?|[^%]+", re.DOTALL)
_SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%D": "%m/%d/%y",
    "%x": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%c": "%a %b %e %H:%M:%S %Y",
    "%h": "%b",
}
# These map an element to DuckDB's SQL. `wall` is the time on the zone's clocks, and `moment` the timestamp.
_DATE_ELEMENTS = {
    **{f"%{it}": f"strftime({{wall}}, '%{it}')" for it in "AaBbdGjmUuVWwy"},
    "%Y": "CAST(year({wall}) AS VARCHAR)",
    "%E4Y": "strftime({wall}, '%Y')",
    "%e": "printf('%2d', day({wall}))",
    "%Q": "CAST(quarter({wall}) AS VARCHAR)",
}
_TIME_ELEMENTS = {
    **{f"%{it}": f"strftime({{wall}}, '%{it}')" for it in "HIMpS"},
    **{f"%E{digits}S": f"strftime({{wall}}, '%S.%f')[:{digits + 3}]" for digits in range(1, 7)},
    "%E*S": r"regexp_replace(strftime({wall}, '%S.%f'), '\.?0*$', '')",
}
_ZONE_ELEMENTS = {
    "%s": "CAST(bq_call_unix_seconds({moment}) AS VARCHAR)",
    "%z": "bq_offset_text({wall}, {moment}, '')",
    "%Ez": "bq_offset_text({wall}, {moment}, ':')",
}
_FORMAT_ELEMENTS = {
    "DATE": _DATE_ELEMENTS,
    "TIME": _TIME_ELEMENTS,
    "DATETIME": _DATE_ELEMENTS | _TIME_ELEMENTS,
    "TIMESTAMP": _DATE_ELEMENTS | _TIME_ELEMENTS | _ZONE_ELEMENTS,
}
_PARSE_ELEMENTS = {
    **{f"%{it}": (f"%{it}",) for it in "dHIjMmpSYyz%"},
    **dict.fromkeys(("%b", "%B"), ("%b", "%B")),
    **dict.fromkeys(("%a", "%A"), ("%a", "%A")),
    **dict.fromkeys(("%E*S", "%E3S", "%E6S"), ("%S.%f", "%S")),
    "%e": ("%d",),
    "%E4Y": ("%Y",),
    "%Ez": ("%z", "Z"),
    "%Z": ("%z", "%Z"),
}
"""Maps each element to those of DuckDB's that together accept the same text."""
_MOST_FORMATS = 64


def _pieces(function: str, form: exp.Expr) -> list[str]:
    pieces = _PIECE.findall(constant(form, f"{function} with a format that is not a literal"))
    return [it for piece in pieces for it in _PIECE.findall(_SHORTHANDS.get(piece, piece))]


def formatted(kind: TypeName, form: exp.Expr, value: exp.Expr, zone: exp.Expr | None = None) -> exp.Expr:
    """Translates FORMAT_DATE and its kin. `kind` is the type in the function's name, `form` the format."""
    elements = (
        _FORMAT_ELEMENTS[kind] | {"%%": "'%'"} | ({"%Z": "'UTC'"} if kind == "TIMESTAMP" and not zone else {})
    )
    pieces = _pieces(f"FORMAT_{kind}", form)
    if unknown := [it for it in pieces if it.startswith("%") and it not in elements]:
        raise unsupported(f"FORMAT_{kind} with {unknown[0]}")

    def written(moment: exp.Expr, zone: exp.Expr | None = None) -> exp.Expr:
        wall = f"bq_local({moment.name}, {zone.name})" if zone else f"CAST({moment.name} AS TIMESTAMP)"
        wall = f"(DATE '1970-01-01' + {moment.name})" if kind == "TIME" else wall
        parts = (
            elements[it].format(wall=wall, moment=moment.name) if it in elements else text(it)
            for it in pieces
        )
        return verbatim(f"CASE WHEN {wall} IS NOT NULL THEN concat('', {', '.join(parts)}) END")

    value = (
        converted(value, Field("value", kind)) if value.is_string or isinstance(value, exp.Null) else value
    )
    return evaluated_first([value, *filter(None, [zone])], written)


def parsed(kind: TypeName, form: exp.Expr, value: exp.Expr, zone: exp.Expr | None = None) -> exp.Expr:
    """Translates PARSE_DATE and its kin. `zone` only applies if the format reads no zone from the text."""
    pieces = _pieces(f"PARSE_{kind}", form)
    if unknown := [it for it in pieces if it.startswith("%") and it not in _PARSE_ELEMENTS]:
        raise unsupported(f"PARSE_{kind} with {unknown[0]}")
    zones = [it for it in pieces if it in ("%z", "%Ez", "%Z")]
    if zones and kind != "TIMESTAMP":
        raise unsupported(f"PARSE_{kind} with {zones[0]}")
    if ("%I" in pieces) != ("%p" in pieces):
        raise unsupported(f"PARSE_{kind} with only one of %I and %p")
    # BigQuery lets the space before a zone be missing, and drops the digits past a microsecond.
    choices = [
        ("", " ") if it == " " and following in zones else _PARSE_ELEMENTS.get(it, (it,))
        for it, following in zip_longest(pieces, pieces[1:])
    ]
    if "%E*S" in pieces:
        value = call("regexp_replace", value, *map(exp.Literal.string, (r"(\.\d{6})\d+", r"\1")))
    if "%Z" in pieces:
        value = macro("bq_without_abbreviation", value)
    if prod(map(len, choices)) > _MOST_FORMATS:
        raise unsupported(f"PARSE_{kind} with this many names of days and months, fractions and zones")
    # The year 1970 is put in front, as DuckDB's default is 1900, and as it would accept the word `infinity`.
    formats = verbatim(f"[{', '.join(text('%Y ' + ''.join(it)) for it in product(*choices))}]")
    moment = call(
        "strptime", exp.DPipe(this=exp.Literal.string("1970 "), expression=exp.Paren(this=value)), formats
    )
    if zone and not zones:
        return macro("bq_instant", moment, zone)
    return converted(moment, Field("value", kind), is_text=False)
