"""Lists the dates or times between a table's first and newest delivery for which none has come.

The table's `expect` says when deliveries are due, by an interval or a cron schedule. `status` shows the
result.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from loader.config.settings.sections import ExpectSettings
from loader.intake.arrivals.schedule import cron_times_until, due_after

MOST_GAPS = 100
_DAY = timedelta(days=1)


def gaps(
    expect: ExpectSettings,
    as_ofs: Iterable[datetime],
    given_up: Iterable[datetime] = (),
    excused: Collection[str] = (),
) -> list[str]:
    """Lists the latest `MOST_GAPS` gaps in ISO 8601, oldest first.

    `as_ofs` are the times of the loaded deliveries. If none has a time of day, the gaps are dates: with a
    daily delivery, 1 May and 4 May give 2 May and 3 May. `given_up` are the times of deliveries that were
    skipped or undone. Each fills its gap but does not widen the range, as its date may be a mistake.
    `excused` are the dates and times, in ISO 8601, for which no delivery is expected.
    """
    loaded = sorted({it.astimezone(UTC) for it in as_ofs})
    if len(loaded) < 2:
        return []
    are_dates = all(it.time() == time() for it in loaded)
    fillers = [
        it for it in given_up if loaded[0] < it < loaded[-1] and (it.time() == time() or not are_dates)
    ]
    loaded = sorted({*loaded, *fillers})
    latest_first: Iterator[date]
    if expect.every and are_dates:
        latest_first = (it.date() for it in _by_interval(max(expect.every, _DAY), loaded))
    elif expect.every:
        latest_first = _by_interval(expect.every, loaded)
    elif are_dates:
        latest_first = _cron_dates(expect, [it.date() for it in loaded])
    else:
        latest_first = _cron_moments(expect, loaded)
    found: list[date] = []
    with suppress(OverflowError):  # A file's name may give the year 1 or 9999.
        unexcused = (it for it in latest_first if not is_excused(it, expect, excused))
        found.extend(islice(unexcused, MOST_GAPS))
    return [it.isoformat() for it in reversed(found)]


def is_excused(expected: date, expect: ExpectSettings, excused: Collection[str]) -> bool:
    """True if `excused` has this date or time. A date excuses its whole day, in the zone of `expect`."""
    if isinstance(expected, datetime) and excused:
        day = expected.astimezone(ZoneInfo(expect.timezone)).date()
        return expected.isoformat() in excused or day.isoformat() in excused
    return expected.isoformat() in excused


def _by_interval(every: timedelta, loaded: list[datetime]) -> Iterator[datetime]:
    """Yields the gaps at this interval, latest first. Rounding lets the times in files' names drift."""
    for later, earlier in pairwise(reversed(loaded)):
        for number in range(round((later - earlier) / every) - 1, 0, -1):
            yield earlier + number * every


def _cron_dates(expect: ExpectSettings, loaded: list[date]) -> Iterator[date]:
    """Yields the dates with no delivery, latest first. A month's first day can stand for all of it."""
    zone, present, are_months = ZoneInfo(expect.timezone), set(loaded), all(it.day == 1 for it in loaded)
    day = loaded[-1]
    while True:
        day_before = datetime.combine(day, time(), zone).astimezone(UTC) - timedelta(seconds=1)
        day = next(cron_times_until(expect, day_before)).astimezone(zone).date()
        day = day.replace(day=1) if are_months else day
        if day <= loaded[0]:
            return
        if day not in present:
            yield day


def _cron_moments(expect: ExpectSettings, loaded: list[datetime]) -> Iterator[datetime]:
    """Yields the times with no delivery, latest first. Each delivery counts for the nearest time."""
    times = cron_times_until(expect, loaded[-1])
    moment = next(times)
    end = moment + (due_after(expect, moment, is_delivery=False) - moment) / 2
    for earlier in times:
        if moment <= loaded[0]:
            return
        start = earlier + (moment - earlier) / 2
        if bisect_right(loaded, start) == bisect_right(loaded, end):
            yield moment
        moment, end = earlier, start
