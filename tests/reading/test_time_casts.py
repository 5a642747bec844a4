"""Arrow reads the common spellings of times, and reads them as Python does."""

import random
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from loader.reading.types import times
from loader.reading.types.rule import Rule
from loader.reading.types.text import Scalars
from tests.support.reading import read

US, EUROPE = {"day_first": False}, {"day_first": True, "timezone": "Asia/Tokyo"}
SPELLINGS = [
    ("DATE", US, "{t.month}/{t.day}/{t.year}"),
    ("DATE", EUROPE, "{t.day}.{t.month}.{t.year}"),
    ("DATETIME", US, "{t.month}/{t.day}/{t.year} {t.hour}:{t:%M}"),
    ("DATETIME", US, "{t.month}/{t.day}/{t.year} {twelve}:{t:%M:%S %p}"),
    ("DATETIME", US, "{t:%Y-%m-%d}T{t.hour}:{t:%M:%S}.5"),
    ("TIMESTAMP", EUROPE, "{t:%d/%m/%Y %I:%M %p}"),
    ("TIMESTAMP", US, "{t:%Y-%m-%d %H:%M:%S}.000 -0800"),
    ("TIMESTAMP", {"timestamp_formats": ("epoch_millis",)}, "{t:%Y%m%d%H%M}"),
]


@pytest.mark.parametrize(("kind", "options", "spelling"), SPELLINGS)
def test_a_column_is_cast_as_its_values_are_parsed(kind, options, spelling):
    rng, rule = random.Random(1), Rule(kind, **options)
    moments = [datetime(2020, 1, 1) + timedelta(seconds=rng.randrange(10**8)) for _ in range(200)]  # noqa: DTZ001
    texts = [spelling.format(t=moment, twelve=moment.hour % 12 or 12) for moment in moments]
    column = Scalars(pa.array([*texts, None]), "text")
    assert all(times.is_quick(shape, rule) for shape in column.shapes)
    *cast, null = times.cast(column.array, tuple(column.shapes), rule).to_pylist()
    parsed = [times.parse(text, rule) for text in texts]
    if kind == "DATETIME":
        cast, parsed = (list(map(datetime.fromisoformat, it)) for it in (cast, parsed))
    assert (cast, null) == (parsed, None)


@pytest.mark.parametrize("value", ["1/31/2025 13:00 PM", "1/31/2025 0:30 AM", "2/30/2025 1:00 AM"])
def test_an_impossible_time_is_a_bad_row(value):
    result = read(f"id,t\n1,1/31/2025 12:05 AM\n2,{value}\n", {"t": "DATETIME"}, max_bad_rows=1)
    assert (result.column("t"), [row.value for row in result.bad]) == (["2025-01-31 00:05:00"], [value])
