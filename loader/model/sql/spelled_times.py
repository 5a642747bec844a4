"""Writes the SQL that parses dates and times by the config's formats, for `read.engine: bigquery`."""

import re

from loader.model.sql.quoting import string_literal
from loader.model.values import TimeSpellings, TypeName

UTC_ENDINGS = ("Z", "UTC", "GMT", "+00:00", "+0000")
"""A format that ends in one of these gives times in UTC, whatever `read.timezone` is."""
_EPOCHS = {
    "%s": "TIMESTAMP_SECONDS",
    "epoch_seconds": "TIMESTAMP_SECONDS",
    "epoch_millis": "TIMESTAMP_MILLIS",
    "epoch_micros": "TIMESTAMP_MICROS",
}
_RESPELLED = {"%S.%f": "%E6S", "%z": "%Ez"}
_DIRECTIVE = re.compile(r"%S\.%f|%.")
_SAME_IN_BIGQUERY = frozenset(f"%{letter}" for letter in "YymdHIMSpbBaAj%")
_HAS_ZONE = r":[0-9.]+ ?[A-Za-z+-]"


def unknown_directive(form: str) -> str | None:
    """Returns the first part of a strptime format that BigQuery lacks, or reads in another way."""
    found = [] if form in _EPOCHS else _DIRECTIVE.findall(form)
    return next((it for it in found if it not in _SAME_IN_BIGQUERY and it not in _RESPELLED), None)


def spelled_time(text: str, kind: TypeName, spellings: TimeSpellings) -> str:
    """Returns SQL that parses `text`, an SQL expression, as a DATE, DATETIME or TIMESTAMP.

    It tries the config's formats and then ISO 8601, and gives NULL if none fits. ISO is left out beside a
    format such as %Y-%d-%m, which has the day between the year and the month.
    """
    given = (None if kind == "DATE" else spellings.timestamp_format, spellings.date_format)
    forms = [form for form in given if form]
    readings = [it for form in forms if (it := _by_format(text, kind, form, spellings.timezone))]
    # Beside %Y-%d-%m, ISO would take the faulty 2025-01-13 for 13 January, where it must be refused.
    if not (readings and any(re.search("%Y.?%d.?%m", form) for form in forms)):
        readings.append(_as_iso(text, kind, spellings.timezone))
    return f"COALESCE({', '.join(readings)})"


def _by_format(text: str, kind: TypeName, form: str, zone: str | None) -> str | None:
    """Returns the SQL that parses the text by one format, or None if that cannot give this kind of time."""
    is_utc = form.endswith(UTC_ENDINGS)
    if kind != "TIMESTAMP" and (form in _EPOCHS or "%z" in form or (is_utc and zone)):
        return None
    if form in _EPOCHS:
        number = f"SAFE_CAST(REGEXP_EXTRACT({text}, '^-?[0-9]+$') AS INT64)"
        return f"SAFE.{_EPOCHS[form]}({number})"
    arguments = [string_literal(_DIRECTIVE.sub(lambda it: _RESPELLED.get(it[0], it[0]), form)), text]
    if kind == "TIMESTAMP" and zone and not is_utc:
        arguments.append(string_literal(zone))
    value = f"SAFE.PARSE_{kind}({', '.join(arguments)})"
    # BigQuery's %Y takes 25 for the year 25.
    return f"IF(EXTRACT(YEAR FROM {value}) >= 100, {value}, NULL)"


def _as_iso(text: str, kind: TypeName, zone: str | None) -> str:
    """Returns the SQL that parses ISO 8601. A TIMESTAMP whose text names no zone is read in `zone`."""
    value = f"SAFE_CAST({text} AS {kind})"
    if kind != "TIMESTAMP" or not zone:
        return value
    local = f"TIMESTAMP(SAFE_CAST({text} AS DATETIME), {string_literal(zone)})"
    return f"IF(REGEXP_CONTAINS({text}, {string_literal(_HAS_ZONE)}), {value}, {local})"
