"""`loader status` shows how the tables stand, or what became of a file."""

from collections import Counter
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from loader.app.session import Session
from loader.cli.common import CommonOptions
from loader.cli.outcomes import changes_text, receipt_json, say_drift
from loader.cli.story import say_story, story_json
from loader.cli.terminal import iso, moment, say, say_json, say_table, span
from loader.intake.arrivals.monitor import Arrivals
from loader.intake.places import Place
from loader.model.values import TableRef
from loader.model.wording import counted
from loader.reports.status.next_steps import Suggest, excuse_command, file_commands, table_commands
from loader.reports.status.tables import TableStatus

_MOST_PROBLEMS = 20
_MOST_MISSING = 10
_STOPPED = ("rejected", "held", "paused")


def status(
    common: CommonOptions,
    subject: Annotated[
        str | None, typer.Argument(metavar="[TABLE or FILE]", help="Or a pattern. Without it: every table.")
    ] = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Exit with 1 if anything is rejected, held, paused, overdue or missing."
        ),
    ] = False,
) -> None:
    """Show how the tables stand, or what became of a file."""
    subjects = [] if subject is None else [subject]
    with common.open_for(*subjects) as (session, named):
        tables = session.catalog.all() if subject is None else session.catalog.matching(subject)
        if not tables and named and isinstance(named[0], Place):
            is_well = _report_file(session, named[0], common)
        else:
            tables = tables or [it for it in named if isinstance(it, TableRef)]
            is_well = _report_tables(session, tables, common)
    raise typer.Exit(int(strict and not is_well))


def _report_file(session: Session, place: Place, common: CommonOptions) -> bool:
    """Prints what became of the file, and returns whether all is well with it."""
    stories = session.files.stories_of(place)
    states = [it.state for it in stories]
    states += [
        session.tables.status(it.table).standing.state for it in stories if it.table and it.state == "waiting"
    ]
    is_well = not any(state in _STOPPED for state in states)
    if common.as_json:
        arrivals_of = session.invocation.arrivals.of
        statuses = [session.tables.status(story.table) for story in stories if story.table]
        tables = [_table_json(session, it, arrivals_of(it.table), common.suggest) for it in statuses]
        files = [story_json(session.files, place, it, common.suggest) for it in stories]
        say_json({"tables": tables, "files": files})
        return is_well
    for number, story in enumerate(stories):
        if number:
            say()
        say_story(session.files, place, story, common.suggest)
    return is_well


def _report_tables(session: Session, tables: list[TableRef], common: CommonOptions) -> bool:
    """Prints how the tables stand, and returns whether all is well with them."""
    threads = session.invocation.ports.drainers
    statuses = list(threads.map(session.tables.status, tables))
    arrivals = dict(zip(tables, threads.map(session.invocation.arrivals.of, tables), strict=True))
    is_well = not (
        any(it.problems or it.standing.state in _STOPPED for it in statuses)
        or any(it.is_overdue or it.missing for it in arrivals.values())
    )
    now = session.invocation.time.now()
    if common.as_json:
        files = [receipt_json(it.table, problem) for it in statuses for problem in it.problems]
        described = [_table_json(session, it, arrivals[it.table], common.suggest) for it in statuses]
        say_json({"tables": described, "files": files})
        return is_well
    if not statuses:
        say("No table has had a file yet.")
        return is_well
    header = ["TABLE", "STATE", "BACKLOG", "OLDEST", "REJECTED", "HELD", "LAST BATCH"]
    say_table(header, [_table_row(it, now) for it in statuses])
    for it in statuses:
        _say_details(it, common.suggest, most=_MOST_PROBLEMS if len(statuses) == 1 else 1)
        if len(statuses) == 1:
            _say_habits(it)
        _say_arrivals(it.table, arrivals[it.table], common.suggest)
        say_drift(str(it.table), session.tables.drift(it.table), common.suggest)
        for workspace in it.workspaces:
            say(f"{it.table} has an unfinished {workspace.command}, started {moment(workspace.started)}.")
            say(f"  Next: run it again, or {common.suggest('migrate', str(it.table), '--cancel')}")
    return is_well


def _say_habits(status: TableStatus) -> None:
    """Prints the date format, decimal mark and the like that the table has learned from its files."""
    if habits := [(name, value) for name, value in sorted(status.habits.items()) if value]:
        say()
        say("Earlier files were written like this, and one that differs is held:")
        for name, value in habits:
            say(f"  {name.replace('.', ' of ', 1)}: {value}")


def _say_arrivals(table: TableRef, arrivals: Arrivals, suggest: Suggest) -> None:
    if arrivals.is_overdue and arrivals.due:
        last = (
            f"The last that loaded came {moment(arrivals.last)}" if arrivals.last else "None has ever loaded"
        )
        say(f"{table} is overdue: a delivery was due {moment(arrivals.due)}. {last}.")
    if missing := arrivals.missing:
        earlier = ", and earlier ones that --json lists" if len(missing) > _MOST_MISSING else ""
        say(f"{table} is missing the deliveries for {', '.join(missing[-_MOST_MISSING:])}{earlier}.")
        say(f"  If none will come: {excuse_command(table, missing[-1], suggest)}")


def _table_row(status: TableStatus, now: datetime) -> list[str]:
    problems = Counter(problem.verdict.state for problem in status.problems)
    since, last = status.backlog.since, status.last_commit
    batch = "never"
    if last:
        batch = f"{span(now - last.at)} ago: {counted(last.files, 'file')}, {changes_text(last.counts, {})}"
    return [
        str(status.table),
        status.standing.state,
        f"{status.backlog.files:,}",
        span(now - since) if since else "-",
        f"{problems['rejected']:,}",
        f"{problems['held']:,}",
        batch,
    ]


def _say_details(status: TableStatus, suggest: Suggest, most: int) -> None:
    """Prints why the table is not idle, and at most `most` of its stopped files, with what to run next."""
    standing, commands = status.standing, table_commands(status, suggest)
    if not (standing.reason or commands or status.problems):
        return
    say()
    until = f" until {moment(standing.until)}" if standing.until else ""
    code = f" ({standing.code})" if standing.code not in (None, standing.state) else ""
    reason = f": {standing.reason}" if standing.reason else "."
    say(f"{status.table} is {standing.state}{until}{code}{reason}")
    for command in commands:
        say(f"  Next: {command}")
    for problem in status.problems[:most]:
        verdict = problem.verdict
        say(f"  {verdict.state} ({verdict.code}): {verdict.reason}")
        ways = file_commands(verdict, problem.entry.file.uri, suggest)
        say(f"    Next: {', or '.join(ways)}")
    if (more := len(status.problems) - most) > 0:
        listing = suggest("status", str(status.table), *(["--json"] if most > 1 else []))
        say(f"  and {more:,} more: {listing}")


def _table_json(
    session: Session, status: TableStatus, arrivals: Arrivals, suggest: Suggest
) -> dict[str, object]:
    now, drift = session.invocation.time.now(), session.tables.drift(status.table)
    problems = Counter(problem.verdict.state for problem in status.problems)
    since, last = status.backlog.since, status.last_commit
    return {
        "table": str(status.table),
        **asdict(status.standing),
        "until": iso(status.standing.until),
        "backlog": status.backlog.files,
        "backlog_age_seconds": round((now - since).total_seconds()) if since else 0,
        "rejected": problems["rejected"],
        "held": problems["held"],
        "last_batch": last
        and {"batch": last.batch, "time": iso(last.at), "files": last.files, **asdict(last.counts)},
        "overdue": arrivals.is_overdue,
        "due": iso(arrivals.due),
        "missing": list(arrivals.missing),
        "habits": dict(status.habits),
        "drift": drift,
        "unfinished": [{"command": it.command, "started": iso(it.started)} for it in status.workspaces],
        "next": [
            *([suggest("migrate", str(status.table))] if drift else []),
            *table_commands(status, suggest),
        ],
    }
