"""The times at which deliveries are due. All are in UTC, as Python compares local times by the wall clock."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import dropwhile, islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from loader.config.settings.sections import ExpectSettings

_CLOCK_CHANGE = timedelta(hours=2)
_SOME_TIME = datetime(2024, 1, 1, tzinfo=UTC)
_CALENDAR_CYCLE = timedelta(days=28 * 365.25)
_HOURS_IN_A_YEAR = 8784


def due_after(expect: ExpectSettings, last: datetime, *, is_delivery: bool) -> datetime:
    """Returns when the next delivery is due after `last`.

    `is_delivery` says that a delivery came at `last`, which may then count for a cron time that it is
    slightly early for. Otherwise `last` is only a time to count from, such as when the waiting began.
    """
    if expect.every:
        return last + expect.every
    later = _cron_times(expect, last, reverse=False)
    due = next(it for it in later if it > last)
    # A delivery that is a little early counts for the time that it is early for.
    is_early = due - last <= expect.grace and due - last < last - next(cron_times_until(expect, last))
    return next(it for it in later if it > due) if is_delivery and is_early else due


def times_missed(expect: ExpectSettings, due: datetime, now: datetime) -> Iterator[datetime]:
    """Yields the times from `due` on whose grace has run out, the latest first."""
    until = now - expect.grace
    if every := expect.every:
        return (due + number * every for number in range((until - due) // every, -1, -1))
    return takewhile(lambda it: it >= due, cron_times_until(expect, until))


@cache
def longest_wait(expect: ExpectSettings) -> timedelta:
    """Returns the longest time from one delivery to the next, if each is punctual."""
    if not expect.cron:
        assert expect.every is not None
        return expect.every

    # A year has too many minutes to try. Each of its hours has the same ones, so they are looked at apart.
    minute, rest = expect.cron.split(" ", 1)
    minutes = sorted({it.minute for it in islice(CronSim(f"{minute} * * * *", _SOME_TIME), 60)})
    hours = _cron_times(expect.model_copy(update={"cron": f"0 {rest}"}), _SOME_TIME, reverse=False)
    years = 1 if rest.split()[1:3] == ["*", "*"] else 12  # Dates, unlike weekdays, differ from year to year.
    sample = takewhile(lambda it: it.year < _SOME_TIME.year + years, islice(hours, _HOURS_IN_A_YEAR))
    between_hours = max((later - one for one, later in pairwise(sample)), default=_CALENDAR_CYCLE)
    within_hour = max((later - one for one, later in pairwise(minutes)), default=0)
    return max(between_hours - timedelta(minutes=minutes[-1] - minutes[0]), timedelta(minutes=within_hour))


def cron_times_until(expect: ExpectSettings, moment: datetime) -> Iterator[datetime]:
    """Yields the schedule's times at or before `moment`, the latest first.

    The search starts two hours later. When clocks go back an hour occurs twice, and a search from inside the
    second occurrence would miss the first.
    """
    return dropwhile(lambda it: it > moment, _cron_times(expect, moment + _CLOCK_CHANGE, reverse=True))


def _cron_times(expect: ExpectSettings, start: datetime, *, reverse: bool) -> Iterator[datetime]:
    assert expect.cron is not None
    times = CronSim(expect.cron, start.astimezone(ZoneInfo(expect.timezone)), reverse=reverse)
    return (it.astimezone(UTC) for it in times)
