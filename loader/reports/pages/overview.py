"""Gathers what the overview page shows of each table: its state, its concerns, its history and charts."""

from datetime import UTC, date, datetime
from functools import cached_property
from itertools import islice

from loader.config.settings.sections import ExpectSettings
from loader.config.settings.tables import TableSettings
from loader.intake.arrivals.gaps import is_excused
from loader.intake.arrivals.monitor import Arrivals
from loader.intake.arrivals.schedule import times_missed
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.reports.inputs import ReportInputs
from loader.reports.pages import concerns
from loader.reports.pages.calendars import Calendar, calendar_of
from loader.reports.pages.concerns import Concern
from loader.reports.pages.plots import Plot, plot_of
from loader.reports.pages.queries import read_histories
from loader.reports.pages.table_history import TableHistory
from loader.reports.status.next_steps import Suggest
from loader.reports.status.tables import TableStatus

MOST_OF_EACH = 5
"""The page lists this many of a table's stopped files, deliveries, schema changes and kinds of bad row."""
MOST_OF_EACH_ALONE = 200
"""A page of one table lists this many of each."""
_MOST_TIMES_MISSED = 5000


@frozen
class TableView:
    status: TableStatus
    settings: TableSettings | None
    """The table's settings, or None if it is no longer in the config."""
    arrivals: Arrivals
    history: TableHistory
    concerns: list[Concern]
    calendar: Calendar
    plot: Plot | None

    @property
    def name(self) -> str:
        return str(self.status.table)

    @property
    def state(self) -> str:
        """The name of the table's badge in `templates/parts.html`, chosen by its most urgent concern."""
        if worst := next(iter(self.concerns), None):
            return f"file_{worst.state}" if worst.files else worst.state
        return "well" if self.status.standing.state == "idle" else self.status.standing.state


@frozen
class Overview:
    made: datetime
    project: str | None
    """The project, or None for the embedded warehouse."""
    tables: list[TableView]
    is_one_table: bool
    most: int
    """The most items in each of a table's lists."""
    history_warnings: list[str]
    """The reasons why the history may lack some deliveries."""
    history_fault: str | None
    """Why the history could not be read. The list of concerns does not depend on the history."""

    @cached_property
    def concerns(self) -> list[Concern]:
        return concerns.ranked(it for table in self.tables for it in table.concerns)

    @property
    def concern_count(self) -> int:
        return sum(it.files or 1 for it in self.concerns)


def overview_of(
    inputs: ReportInputs, only: TableRef | None, suggest: Suggest, project: str | None
) -> Overview:
    tables, most = ([only], MOST_OF_EACH_ALONE) if only else (inputs.catalog.all(), MOST_OF_EACH)
    settings = {table: inputs.catalog.router.settings_of(table) for table in tables}
    warnings = inputs.history.catch_up()
    now, fault = inputs.time.now(), None
    try:
        histories = read_histories(inputs, only, most)
    except ServiceError as error:
        histories, fault = {}, str(error)

    def view(table: TableRef) -> TableView:
        status, own = inputs.tables.status(table), settings[table]
        history = histories.get(str(table)) or TableHistory()
        arrivals = inputs.arrivals.of(table)
        stopped = [it.entry.as_of.astimezone(UTC) for it in status.problems]
        stopped_dates = {text for it in stopped for text in (it.isoformat(), it.date().isoformat())}
        found = [
            *concerns.of_standing(status, suggest, now),
            *concerns.of_files(status, suggest, most),
            *concerns.of_arrivals(table, arrivals, stopped_dates, suggest),
            *concerns.of_drift(table, inputs.tables.drift(table), suggest),
        ]
        missing = _missing_days(own.expect, arrivals, history, now) if own and own.expect else set()
        today = now.astimezone(UTC).date()
        calendar = calendar_of(history.days, missing, today)
        plot = plot_of(history.days, calendar.cells[-1].day, today)
        return TableView(status, own, arrivals, history, concerns.ranked(found), calendar, plot)

    views = list(inputs.ports.drainers.map(view, tables))
    return Overview(now, project, views, only is not None, most, warnings, fault)


def _missing_days(
    expect: ExpectSettings, arrivals: Arrivals, history: TableHistory, now: datetime
) -> set[date]:
    """Returns the days that lack an expected delivery, both between deliveries and after the last."""
    days = {date.fromisoformat(it[:10]) for it in arrivals.missing}
    if arrivals.is_overdue and arrivals.due:
        times = islice(times_missed(expect, arrivals.due, now), _MOST_TIMES_MISSED)
        missed = (it for it in times if not is_excused(it, expect, arrivals.excused))
        days |= {it.astimezone(UTC).date() for it in missed} - history.days.keys()
    return days
