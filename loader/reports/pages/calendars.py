"""Lays out the calendar of a table's deliveries, in which each day shows its worst outcome."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from loader.model.frozen import frozen
from loader.model.wording import counted
from loader.reports.pages.table_history import Tally

WEEKS = 26
MARKS = {
    "loaded": "Loaded",
    "warned": "With a warning",
    "rejected": "Rejected",
    "held": "Held",
    "missing": "Missing",
    "left_out": "Skipped or undone",
}
_STEP = 14
"""The distance from one cell to the next. A cell is 12 wide."""
_STRIP_DAYS = 28
_FURTHEST_AHEAD = timedelta(weeks=4)
_NO_DELIVERY = Tally()


class Cell(NamedTuple):
    x: int
    y: int
    day: date
    mark: str
    """The symbol to draw: a key of `MARKS`, or "none" for a day on which nothing happened."""
    tally: Tally

    @property
    def caption(self) -> str:
        """The text that shows when the pointer rests on the day."""
        it = self.tally
        counts = {
            "loaded": it.loaded,
            "rejected": it.rejected,
            "held": it.held,
            "skipped or undone": it.left_out,
        }
        parts = [f"{count:,} {name}" for name, count in counts.items() if count]
        parts += [f"{it.warned:,} with a warning"] if it.warned else []
        parts += ["a delivery is missing"] if self.mark == "missing" else []
        return f"{self.day}: {', '.join(parts)}"


@frozen
class Calendar:
    cells: list[Cell]
    outside: int
    """The number of deliveries whose day is not in the calendar."""

    @property
    def months(self) -> list[tuple[int, str]]:
        """Returns each month's name, with the position of its first Monday."""
        return [(it.x, f"{it.day:%b}") for it in self.cells[::7] if it.day.day <= 7]

    @property
    def strip(self) -> "Calendar":
        """Returns the last days, as a calendar of one row."""
        last = enumerate(self.cells[-_STRIP_DAYS:])
        return Calendar([cell._replace(x=number * _STEP, y=0) for number, cell in last], 0)

    @property
    def counts(self) -> dict[str, int]:
        """Counts the days of each mark that occurs."""
        counts = Counter(it.mark for it in self.cells)
        return {mark: counts[mark] for mark in MARKS if counts[mark]}

    def path_of(self, mark: str) -> str:
        """Returns an SVG path of the mark's squares, which the style sheet's stroke widens and rounds."""
        return "".join(f"M{it.x + 2} {it.y + 2}h8v8h-8z" for it in self.cells if it.mark == mark)

    @property
    def summary(self) -> str:
        parts = [f"{MARKS[mark]}: {counted(days, 'day')}." for mark, days in self.counts.items()]
        return " ".join(parts) or "No deliveries."


def calendar_of(days: Mapping[date, Tally], missing: Collection[date], today: date) -> Calendar:
    end = _last_day(days, today)
    start = end - timedelta(weeks=WEEKS - 1, days=end.weekday())
    cells = []
    for number in range((end - start).days + 1):
        day = start + timedelta(number)
        tally = days.get(day, _NO_DELIVERY)
        cells.append(Cell(number // 7 * _STEP, number % 7 * _STEP, day, _mark(tally, day in missing), tally))
    return Calendar(cells, sum(it.deliveries for day, it in days.items() if not start <= day <= end))


def _last_day(days: Collection[date], today: date) -> date:
    """Returns the day on which the calendar ends: today, or the last delivery's if that is long past.

    A day far in the future is most likely a mistyped year, and is ignored.
    """
    last = max((day for day in days if day <= today + _FURTHEST_AHEAD), default=min(days, default=today))
    is_recent = today - last < timedelta(weeks=WEEKS // 2)
    return max(today, last) if is_recent else max(last, date.min + timedelta(weeks=WEEKS))


def _mark(tally: Tally, is_missing: bool) -> str:
    worst_first = {
        "rejected": tally.rejected,
        "held": tally.held,
        "missing": is_missing,
        "warned": tally.warned,
        "loaded": tally.loaded,
        "left_out": tally.left_out,
    }
    return next((mark for mark, applies in worst_first.items() if applies), "none")
