"""`loader retry` tries stopped files again, and `loader skip` gives them up."""

from contextlib import suppress
from datetime import date
from typing import Annotated

import typer

from loader.app.session import Session
from loader.cli.common import CommonOptions, update_history
from loader.cli.outcomes import drains_json, exit_status, say_drains
from loader.cli.terminal import complain, say, say_json
from loader.intake.places import Place
from loader.loading.loop import Drains
from loader.model.errors import ConfigError
from loader.model.patterns.moments import iso_moment
from loader.model.wording import counted
from loader.reports.status.files import Story
from loader.state.protocol.deliveries import UNDONE
from loader.state.storage.folders import KnownFolders


def retry(
    common: CommonOptions,
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE or TABLE]", help="A table: all its stopped files. Neither: every table."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Load held files in spite of the brake or check that held them.")
    ] = False,
    replaces: Annotated[
        bool,
        typer.Option("--replace", help="Take held files as corrections of the uploads that they repeat."),
    ] = False,
) -> None:
    """Try stopped files again, and let a held table go on."""
    if subject is None and (force or replaces):
        raise ConfigError(
            f"{'--force' if force else '--replace'} needs a FILE or a TABLE, as it would let in every "
            "held file of every table. "
            f"`{common.suggest('status')}` lists the tables that have some."
        )
    subjects = [] if subject is None else [subject]
    with common.open_for(*subjects) as (session, named):
        invocation, found = session.invocation, next(iter(named), None)
        invocation.check_config()
        if found is None:
            tables = session.retries.retry_stopped(session.catalog.in_use())
            nothing = "Nothing to retry: no table of the config is held or has a rejected or held file."
        elif isinstance(found, Place):
            stories = _stories(session, found)
            tables = session.retries.retry_file(stories, force=force, replaces=replaces)
            nothing = f"Nothing to retry. {_how_it_stands(found, stories)}"
        else:
            session.retries.retry_table(found, force=force, replaces=replaces)
            tables, nothing = [found], f"Nothing to retry: {found} has no rejected, held or waiting file."
        common.progress.start("Loading")
        drains = session.loading.drain_until_stuck(tables)
        common.progress.close()
        update_history(session.loading)
    _report(drains, nothing, common)
    raise typer.Exit(exit_status(drains))


def skip(
    common: CommonOptions,
    subject: Annotated[str, typer.Argument(metavar="FILE or TABLE", help="A table needs --missing.")],
    missing: Annotated[
        list[str] | None,
        typer.Option("--missing", metavar="DATE", help="A day or time for which no delivery will come."),
    ] = None,
) -> None:
    """Give a file up for good, and load those that waited behind it. Or accept that a day has none."""
    if missing:
        return _accept_missing(subject, list(map(_expected_time, missing)), common)
    with common.open_for(subject) as (session, [place]):
        if not isinstance(place, Place):
            raise ConfigError(f"{place} is a table. Name one of its files, or a day with --missing DATE.")
        session.invocation.check_config()
        drains = session.retries.skip_file(place, _stories(session, place))
        update_history(session.loading)
        stories = session.files.stories_of(place)
    is_skipped = any(story.state in ("skipped", UNDONE) for story in stories)
    is_settled = all(story.state in ("skipped", "loaded", UNDONE) for story in stories)
    nothing = f"Nothing to skip. {_how_it_stands(place, stories)}" if is_skipped else None
    _report(drains, nothing, common)
    if not is_settled:
        complain(f"The skip is recorded, and waits for the batch under way. {_how_it_stands(place, stories)}")
    elif not is_skipped:
        remedy = f"To take its rows out: {common.suggest('undo', str(place))}"
        complain(f"Too late to skip. {_how_it_stands(place, stories)} {remedy}")
    raise typer.Exit(exit_status(drains) if is_skipped and is_settled else 1)


def _expected_time(text: str) -> str:
    """Parses the value of --missing, and returns it in the ISO form that `loader status` prints."""
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat()
    with suppress(ValueError):
        return iso_moment(text).isoformat()
    raise ConfigError(f"--missing {text}: give a date or a time as `loader status` does, as in 2025-12-25.")


def _accept_missing(name: str, times: list[str], common: CommonOptions) -> None:
    """Records that no delivery will come for these times, so that they no longer count as missing."""
    with common.open() as session:
        table = session.catalog.require(name)
        if session.loading.destination(table).settings.expect is None:
            raise ConfigError(f"{table} has no `expect`, so none of its deliveries counts as missing.")
        session.invocation.arrivals.excuse(table, times)
        missing = list(session.invocation.arrivals.of(table).missing)
    if common.as_json:
        say_json({"tables": [{"table": str(table), "excused": times, "missing": missing}], "files": []})
    else:
        others = f" It still lacks {counted(len(missing), 'other')}." if missing else ""
        say(f"{table} no longer expects a delivery for {', '.join(times)}.{others}")


def _stories(session: Session, place: Place) -> list[Story]:
    """Returns the file's status in each table. Also stores a local file's folder, for the load to find it."""
    stories = session.files.stories_of(place)
    if stories[0].table is None:
        raise ConfigError(f"{place}: {stories[0].reason}")
    if place.folder:
        KnownFolders(session.invocation.state).remember(place.folder)
    return stories


def _how_it_stands(place: Place, stories: list[Story]) -> str:
    states = ", and ".join(f"{story.state} in {story.table}" for story in stories)
    marker = next((f" {story.reason}" for story in stories if story.code == "no_marker"), "")
    return f"{place} is {states}.{marker}"


def _report(drains: Drains, if_nothing: str | None, common: CommonOptions) -> None:
    """Prints what the drains did, or the text `if_nothing` if they did nothing."""
    if common.as_json:
        say_json(drains_json(drains))
    elif any(it.receipts or it.stop.state != "idle" for it in drains.values()):
        say_drains(drains, common.suggest)
    elif if_nothing:
        say(if_nothing)
