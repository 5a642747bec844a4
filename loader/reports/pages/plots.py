"""Draws the rows that a table has loaded by day, week or month, as an SVG column chart."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from xml.etree.ElementTree import tostring

import leather
from markupsafe import Markup

from loader.model.frozen import frozen
from loader.model.wording import counted
from loader.reports.pages.table_history import Tally
from loader.reports.pages.wording import brief

MOST_COLUMNS = 182
_FEWEST_COLUMNS = 14
WIDTH, HEIGHT = 390, 122
# These attributes are removed from leather's SVG, so that the style sheet can set them for light and dark.
_STYLING = re.compile(r' (?:fill|stroke|stroke-width|font-family|font-size)="[^"]*"')
_SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")

leather.theme.margin = 0.0
leather.theme.tick_font_char_width = 6
leather.theme.tick_font_char_height = 10


@frozen
class _Unit:
    """A day, week or month, with functions from a date to the number of its period, and back."""

    name: str
    number_of: Callable[[date], int]
    start_of: Callable[[int], date]


_UNITS = (
    _Unit("day", date.toordinal, date.fromordinal),
    _Unit("week", lambda day: (day.toordinal() - 1) // 7, lambda it: date.min + timedelta(weeks=it)),
    _Unit("month", lambda day: day.year * 12 + day.month - 1, lambda it: date(it // 12, it % 12 + 1, 1)),
)


@frozen
class Plot:
    svg: Markup
    unit: str
    first: date
    last: date
    ends_partial: bool
    """True if the last column stands for a week or a month that has not ended."""
    summary: str
    outside: int
    """The number of rows whose day is not in the plot."""


def plot_of(days: Mapping[date, Tally], end: date, today: date) -> Plot | None:
    """Plots the rows up to `end`, by the shortest unit that fits. Returns None if there are none."""
    earliest = _UNITS[-1].number_of(end) - MOST_COLUMNS
    rows = {day: it.rows for day, it in days.items() if it.rows and day <= end}
    rows = {day: count for day, count in rows.items() if _UNITS[-1].number_of(day) > earliest}
    if not rows:
        return None
    first = min(rows)
    unit = next(it for it in _UNITS if it.number_of(end) - it.number_of(first) < MOST_COLUMNS)
    sums: Counter[int] = Counter()
    for day, count in rows.items():
        sums[unit.number_of(day)] += count
    last = unit.number_of(end)
    numbers = range(min(unit.number_of(first), last - _FEWEST_COLUMNS + 1), last + 1)
    [(busiest, most)] = sums.most_common(1)
    summary = f"{counted(sums.total(), 'row')} in all. The most, {most:,}, in the {unit.name} of "
    return Plot(
        _column_chart({unit.start_of(it): sums[it] for it in numbers}, unit),
        unit.name,
        unit.start_of(numbers[0]),
        end,
        last in sums and unit.name != "day" and end >= today,
        f"{summary}{unit.start_of(busiest)}.",
        sum(it.rows for it in days.values()) - sums.total(),
    )


def _column_chart(rows: Mapping[date, int], unit: _Unit) -> Markup:
    starts = list(rows)

    def x_label(text: str, *_: object) -> str:
        day = date.fromisoformat(text)
        return f"{day.day} {day:%b}" if unit.name == "day" else f"{day:%b} {day.year}"

    chart = leather.Chart()
    chart.add_columns([(str(day), count or None) for day, count in rows.items()])
    chart.set_x_scale(leather.Ordinal([str(day) for day in starts]))
    chart.add_x_axis([str(starts[len(starts) * eighth // 8]) for eighth in (1, 3, 5, 7)], x_label)
    # Below 4, the ticks would be fractions of a row.
    chart.add_y_scale(0, max(4, *rows.values()))
    chart.add_y_axis(tick_formatter=lambda value, *_: brief(float(value)))
    svg = tostring(chart.to_svg_group(WIDTH, HEIGHT), encoding="unicode")
    return Markup(_SPARE_DIGITS.sub("", _STYLING.sub("", svg)))
