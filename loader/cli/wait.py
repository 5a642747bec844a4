"""`loader wait` lets a scheduler wait until the function, or another command, has loaded some files."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Literal

import typer

from loader.app.session import Session
from loader.cli.common import CommonOptions, require_file
from loader.cli.story import say_story, story_json
from loader.cli.terminal import complain, say, say_json
from loader.config.settings.values import seconds_in
from loader.intake.places import Place
from loader.model.errors import ConfigError
from loader.model.patterns.moments import iso_moment
from loader.model.patterns.name_dates import date_in
from loader.model.values import TableRef
from loader.reports.status.files import NameRecords, Story
from loader.state.protocol.deliveries import BEFORE_SINCE, last_rounds

_WaitState = Literal["done", "failed", "open"]
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10.0
_RECENT_HOURS = 12


def wait(
    common: CommonOptions,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Paths, or gs://bucket/name.")],
    timeout: Annotated[
        str, typer.Option("--timeout", metavar="DURATION", help="How long to wait, such as 90s or 2h.")
    ] = "1h",
    since: Annotated[
        str | None,
        typer.Option(
            "--since",
            metavar="TIME",
            help="For a name that is used again: ignore uploads before this time, or older than, say, 6h.",
        ),
    ] = None,
) -> None:
    """Wait until files are loaded. Exit with 1 if one is stopped, or if time is up. It loads nothing."""
    patience = _parse_timeout(timeout)
    with common.open_for(*files) as (session, subjects):
        places = list(dict.fromkeys(map(require_file, subjects)))
        earliest = None if since is None else _parse_since(since, session.invocation.time.now())
        stories, progress = _wait_for(session, places, patience, earliest)
        timed_out = "open" in progress.values() and "failed" not in progress.values()
        is_ok = all(it == "done" for it in progress.values())
        all_stories = [(place, story) for place in places for story in stories[place]]
        if common.as_json:
            described = [story_json(session.files, *it, common.suggest) for it in all_stories]
            say_json({"ok": is_ok, "timed_out": timed_out, "files": described})
        else:
            for place, story in all_stories:
                if progress[place] == "done":
                    say(f"{place} -> {story.table}: {story.state}")
                else:
                    say_story(session.files, place, story, common.suggest)
    if timed_out:
        complain(f"Not all files were loaded within {timeout}.")
    raise typer.Exit(0 if is_ok else 1)


def _parse_timeout(text: str) -> timedelta:
    with suppress(ValueError):
        if (seconds := seconds_in(text)) <= seconds_in("366d"):
            return timedelta(seconds=seconds)
    raise ConfigError(f"--timeout {text}: give a duration from 0s to 366d, as in 90s or 1h30m.")


def _parse_since(text: str, now: datetime) -> datetime:
    with suppress(ValueError):
        return iso_moment(text)
    with suppress(ValueError, OverflowError):
        return now - timedelta(seconds=seconds_in(text))
    raise ConfigError(f"--since {text}: give a time, as in 2025-03-31T02:00+01:00, or an age, as in 6h.")


def _wait_for(
    session: Session, places: list[Place], patience: timedelta, earliest: datetime | None
) -> tuple[dict[Place, list[Story]], dict[Place, _WaitState]]:
    """Polls until every file is done, one has failed, or time is up. Returns how each stands then."""
    time = session.invocation.time
    give_up, pause = time.now() + patience, _FIRST_PAUSE_SECONDS
    stories: dict[Place, list[Story]] = {}
    progress: dict[Place, _WaitState] = dict.fromkeys(places, "open")
    while True:
        for place in [it for it in places if progress[it] == "open"]:
            stories[place] = _stories(session, place, earliest)
            in_tables = {_wait_state(session, story) for story in stories[place]}
            if all(story.code == BEFORE_SINCE for story in stories[place]):
                in_tables = {"failed"}  # No table will ever load it.
            progress[place] = "failed" if "failed" in in_tables else "open" if "open" in in_tables else "done"
        left = (give_up - time.now()).total_seconds()
        if "failed" in progress.values() or "open" not in progress.values() or left <= 0:
            return stories, progress
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


def _stories(session: Session, place: Place, earliest: datetime | None) -> list[Story]:
    """Returns the file's status in each table that wants it, even if the file has not been uploaded yet."""
    files, landing, no_records = session.files, session.invocation.landing, NameRecords(0, [], [])
    routes = landing.router.routes(place.name)
    if not routes:
        return [Story(None, place, no_records, "skipped", "no_table", files.why_unwanted(place))]
    live = landing.live(place.bucket, place.name)
    when = f"since {earliest:%Y-%m-%d %H:%M:%S} UTC" if earliest else "yet"

    def story_in(table: TableRef) -> Story:
        story = files.story_in(table, place, live)
        # A file that was deleted once it had loaded is known only from its records.
        uploads = [live] if live else [it.file for it in story.records.entries] if story else []
        if story is None or (earliest and not any(it.created >= earliest for it in uploads)):
            reason = f"It has not been uploaded {when}."
        elif earliest is None and _is_previous_upload(story, session.invocation.time.started):
            reason = (
                f"Its name is one that is used again, and its last upload was {story.state} over "
                f"{_RECENT_HOURS} hours ago. To accept that one, give an earlier time or an age as --since."
            )
        else:
            return story
        return Story(table, place, no_records, "waiting", "not_recorded", reason)

    return [story_in(route.table) for route in routes]


def _is_previous_upload(story: Story, started: datetime) -> bool:
    """True if the story is of an old upload of a name such as latest.csv, and today's is yet to come."""
    if story.receipt is None or story.receipt.finished >= started - timedelta(hours=_RECENT_HOURS):
        return False
    name, uploads = story.delivery.name, {it.id for it in story.records.entries}
    return len(uploads) > 1 and date_in(name) is None


def _wait_state(session: Session, story: Story) -> _WaitState:
    """Says whether one table is done with the file, has failed on it, or may still load it ("open")."""
    if story.table is None or story.state in ("rejected", "held", "undone") or story.code == "skipped":
        return "failed"
    if story.state in ("pending", "waiting"):
        is_queued = bool(story.records.queued) or story.code == "state_damaged"
        is_stuck = is_queued and session.tables.status(story.table).standing.state in ("held", "paused")
        return "failed" if is_stuck else "open"
    if story.code == "duplicate":
        # The upload that this one repeats may have been undone since.
        records = session.files.records_of(story.table, story.delivery)
        states = {it.verdict.state for it in last_rounds(records.receipts)}
        return "failed" if "undone" in states and "loaded" not in states else "done"
    # The other causes of a skip, such as having no rows, mean that the table lacks nothing.
    return "done"
