"""Finds the ranges that a batch's keys lie in, and writes them into the MERGE as constants.

BigQuery then reads only those blocks of a table that is clustered by its key. For the ids 5, 900001 and
900002, the condition may be `(id >= 5 AND id <= 5) OR (id >= 900001 AND id <= 900002)`.
"""

import sys
from itertools import takewhile

from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, TARGET, all_of, any_of, column, nested, select
from loader.model.values import Field, Row
from loader.planning.modes.contract import Asking
from loader.planning.modes.incoming import INCOMING_ROWS, Incoming
from loader.planning.modes.keys import CarriedColumn
from loader.planning.modes.lookups import ask

WORTHWHILE_BYTES = 64 * 2**20
"""A smaller table has too few blocks to pay for the look-up, which is billed at least 10 MiB."""
MAX_RANGES = 50
_TYPES = ("INT64", "NUMERIC", "BIGNUMERIC", "STRING", "DATE", "DATETIME", "TIMESTAMP")
_MOST_SHARED_CHARACTERS = 64
_GROUPING_CHARACTERS = 3
_SURROGATES = range(0xD800, 0xE000)


def key_ranges(incoming: Incoming) -> Asking[list[str]]:
    """Returns conditions that hold for every row of the target which has one of the batch's keys.

    There are none for a small table, or for one that is not clustered by its key. Otherwise this yields one
    query for the caller to run.
    """
    if incoming.context.existing_bytes < WORTHWHILE_BYTES:
        return []
    parts = _clustered_parts(incoming)
    answers = yield from ask(incoming.steps, {part.name: _ranges_question(part) for part in parts})
    return [within(part.source, answers[part.name] or []) for part in parts]


def _clustered_parts(incoming: Incoming) -> list[CarriedColumn]:
    """Returns the leading clustering columns that are parts of the key, and are compared without conversion.

    A column under a policy tag is left out, as its values would show in the job's SQL.
    """
    existing, in_table = incoming.context.existing, incoming.key.computed(TARGET)
    usable = {
        part.source.name: part
        for part in incoming.key.parts
        if in_table[part.name] == column(TARGET, part.source.name)
        and part.source.type in _TYPES
        and not part.source.access_rules
    }
    return [usable[name] for name in takewhile(usable.__contains__, existing.clustering if existing else ())]


def _ranges_question(part: CarriedColumn) -> str:
    """Returns a subquery for the `low` and `high` of each range. NULL keys give a range with NULL ends.

    Keys are grouped by their start, up to a few characters past what they all share. So a few old keys get
    ranges of their own, and do not stretch the range of the others. Text is bounded only by that start, as a
    whole email address or name should not stay behind in the job's SQL.
    """
    rows, key = INCOMING_ROWS, column(INPUT, part.name)
    ends = select({"low": f"CAST(MIN({key}) AS STRING)", "high": f"CAST(MAX({key}) AS STRING)"}, rows)
    shared = select(
        {"shared": "MAX(IF(low != high AND SUBSTR(low, 1, size) = SUBSTR(high, 1, size), size, 0))"},
        f"{nested(ends)} CROSS JOIN UNNEST(GENERATE_ARRAY(1, {_MOST_SHARED_CHARACTERS})) AS size",
    )
    start = f"SUBSTR(CAST({key} AS STRING), 1, _keys.shared + {_GROUPING_CHARACTERS})"
    labels = {"bound": key, "opening": start, "digits": f"LENGTH(CAST({key} AS STRING))"}
    if part.field.type == "STRING":
        labels |= {"bound": start, "digits": "0"}
    labelled = nested(select(labels, f"{rows} CROSS JOIN {nested(shared)} AS _keys"))
    groups = f"SELECT MIN(bound) AS low, MAX(bound) AS high FROM {labelled} GROUP BY opening, digits"
    tile = f"IF(low IS NULL, 0, NTILE({MAX_RANGES}) OVER (ORDER BY low))"
    tiled = f"SELECT low, high, {tile} AS tile FROM {nested(groups)}"
    return f"ARRAY(SELECT AS STRUCT MIN(low) AS low, MAX(high) AS high FROM {nested(tiled)} GROUP BY tile)"


def within(field: Field, ranges: list[Row]) -> str:
    """Returns the condition that the target's `field` is in one of the ranges, each a `low` and a `high`.

    A range whose ends are None stands for NULL. For text, `high` is only the start of the highest value, so
    the range goes on to the last text that starts so.
    """
    value = column(TARGET, field.name)
    bounded = sorted((it["low"], it["high"]) for it in ranges if it["low"] is not None)
    tests = [f"{value} IS NULL"] if len(bounded) < len(ranges) or not ranges else []
    for low, high in bounded:
        bounds = [f"{value} >= {literal(low, field)}"]
        if not isinstance(high, str):
            bounds.append(f"{value} <= {literal(high, field)}")
        elif end := _text_after(high or "\0"):
            bounds.append(f"{value} < {literal(end, field)}")
        tests.append(f"({all_of(bounds)})")
    return any_of(tests)


def _text_after(start: str) -> str | None:
    """Returns the lowest text that is above every text with this start, if there is one."""
    if not (start := start.rstrip(chr(sys.maxunicode))):
        return None
    following = ord(start[-1]) + 1
    return start[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
