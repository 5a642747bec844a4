"""Converts dates whose writer used the Julian calendar before 1582-10-15, as Java's old classes do.

BigQuery and Arrow use the Gregorian calendar for all years. So the number that such a writer stores for
1000-01-01 would be read as 1000-01-06.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.errors import Rejected
from loader.reading.types.arrow_types import simplified

_EPOCH = date(1970, 1, 1)
_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - _EPOCH).days
_FIRST_JULIAN_DAY = (date(1, 1, 1) - _EPOCH).days - 2
_FIRST_DAY_OF_MODERN_ZONES = (date(1900, 1, 1) - _EPOCH).days - 1
_DAY_MICROSECONDS = 86_400_000_000
_UTC_NAMES = (b"UTC", b"Etc/UTC", b"GMT", b"Etc/GMT", b"Z", b"+00:00")


@dataclass
class JulianDates:
    """Knows which of a file's values are Julian, and converts them."""

    remedy: str
    """How to make the writer use the Gregorian calendar."""
    dates: bool = True
    instants: bool = False
    """These two say whether the file's dates, and its timestamps with a zone, are Julian."""
    is_in_utc: bool = False
    """True if the writer was in UTC. Elsewhere it also shifted times before 1900 by local offsets."""
    has_converted: bool = False

    def converted(self, column: str, array: pa.Array) -> pa.Array:
        array = simplified(array)
        kind = array.type
        if pa.types.is_struct(kind) and kind.num_fields:
            children = [self.converted(column, child) for child in array.flatten()]
            return pa.StructArray.from_arrays(children, [field.name for field in kind], mask=array.is_null())
        if pa.types.is_list(kind):
            elements = self.converted(column, array.values)
            return pa.ListArray.from_arrays(array.offsets, elements, mask=array.is_null())
        if pa.types.is_date(kind) and self.dates:
            days = array.view(pa.int32())
            return pc.add(days, self._shifts(column, days).cast(pa.int32())).view(kind)
        if pa.types.is_timestamp(kind) and kind.tz and self.instants:
            days = array.view(pa.timestamp(kind.unit)).cast(pa.date32()).view(pa.int32())
            if not self.is_in_utc and pc.less(days, _FIRST_DAY_OF_MODERN_ZONES).true_count:
                raise self._refusal(column, "a time before 1900, which depends on the writer's time zone")
            shifts = pc.multiply(self._shifts(column, days), _DAY_MICROSECONDS)
            return pc.add(array.view(pa.int64()), shifts).view(kind)
        return array

    def _shifts(self, column: str, days: pa.Array) -> pa.Array:
        is_julian = pc.and_(pc.greater_equal(days, _FIRST_JULIAN_DAY), pc.less(days, _FIRST_GREGORIAN_DAY))
        old = days.filter(is_julian).unique()
        try:
            shifts = pa.array([_gregorian_day(day) - day for day in old.to_pylist()], pa.int64())
        except ValueError:
            raise self._refusal(column, "a 29 February that BigQuery's calendar lacks") from None
        self.has_converted |= len(old) > 0
        return shifts.take(pc.index_in(days, old)).fill_null(0)

    def _refusal(self, column: str, what: str) -> Rejected:
        return Rejected(
            "julian_calendar",
            f"it was written in the Julian calendar, and column {column!r} holds {what}",
            self.remedy,
        )


def _gregorian_day(julian_day: int) -> int:
    """Returns the number of the day that has the same year, month and day in the Gregorian calendar."""
    leap_cycles, rest = divmod(julian_day - _FIRST_JULIAN_DAY, 4 * 365 + 1)
    years = min(rest // 365, 3)
    day_of_year = date(2004 if years == 3 else 2001, 1, 1) + timedelta(rest - 365 * years)
    return (day_of_year.replace(year=4 * leap_cycles + years + 1) - _EPOCH).days


def julian_by_metadata(metadata: Mapping[bytes, bytes], has_int96: bool = False) -> JulianDates | None:
    """Returns a converter if the metadata of Spark or Hive says that the calendar is Julian, or else None.

    `has_int96` says that the file has Parquet's old kind of timestamp, for which Spark has a separate key.
    """
    if b"false" in (metadata.get(b"writer.date.proleptic"), metadata.get(b"writer.proleptic")):
        # In Parquet, Hive's key speaks of dates only.
        return JulianDates(
            "Write it again with Hive's `proleptic.gregorian` settings on",
            instants=b"writer.proleptic" in metadata,
            is_in_utc=metadata.get(b"writer.time.zone") in _UTC_NAMES,
        )
    version = metadata.get(b"org.apache.spark.version", b"")
    dates = b"org.apache.spark.legacyDateTime" in metadata or version.startswith((b"1.", b"2."))
    int96 = b"org.apache.spark.legacyINT96" in metadata or version.startswith((b"1.", b"2.", b"3.0."))
    instants = int96 if has_int96 else dates
    if not (dates or instants):
        return None
    return JulianDates(
        "Write it again with Spark 3.2 or later, and its `datetimeRebaseModeInWrite` and "
        "`int96RebaseModeInWrite` set to CORRECTED",
        dates=dates,
        instants=instants,
        is_in_utc=metadata.get(b"org.apache.spark.timeZone") in _UTC_NAMES,
    )
