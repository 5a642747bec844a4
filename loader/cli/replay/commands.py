"""`loader undo`, `loader erase`, `loader migrate` and `loader rebuild`."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import typer

from loader.app.session import Session
from loader.cli.common import CommonOptions, require_file, update_history
from loader.cli.outcomes import drains_json, exit_status, say_drains
from loader.cli.replay.explaining import TableArgument, ValuesArgument, column_values
from loader.cli.replay.output import proposal_json, proposal_lines
from loader.cli.replay.running import Restatements, Results, rebuild_from, upload_to_undo
from loader.cli.source import Source
from loader.cli.terminal import complain, printable, say, say_json
from loader.config.private_columns import hides_values
from loader.loading.loop import Drained
from loader.model.errors import ConfigError, LoaderError
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.planning.schema.assignments import reads_a_table
from loader.replay.requests import Erase, Migrate, Request, Undo
from loader.state.protocol.actions import Stop
from loader.state.protocol.deliveries import UNDONE
from loader.state.storage.folders import KnownFolders
from loader.state.storage.forgetting import forget_all_values, forget_matching_values

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Go on even if files are gone, or others' changes would be lost.")
]
CancelOption = Annotated[bool, typer.Option("--cancel", help="Give up what an earlier call left unfinished.")]


@frozen
class Dialogue:
    """How a command shows a change, and asks whether to make it."""

    common: CommonOptions
    yes: bool
    dry_run: bool

    def carry_out(self, session: Session, requests: Mapping[TableRef, Request]) -> int:
        """Shows what each table's request would change, asks, makes the changes, and prints the outcome.

        Files that waited meanwhile are then loaded. Returns the exit status. It is 1 if a request was
        refused, declined or stopped before its swap, and otherwise follows from how the tables' drains ended.
        """
        invocation, shown = session.invocation, []

        def approve(results: Results) -> bool:
            self.common.progress.close()
            shown.append(results)
            asks = not (self.yes or self.dry_run)
            for line in proposal_lines(results) if asks or not self.common.as_json else ():
                complain(printable(line)) if self.common.as_json else say(line)
            return _is_confirmed() if asks else not self.dry_run

        self.common.progress.start("Replaying the table")
        results = Restatements(session.loading.restater, invocation.time).carry_out(requests, approve)
        self.common.progress.close()
        drains = {table: Drained(it.stop or Stop("idle"), list(it.receipts)) for table, it in results.items()}
        done = [table for table, it in results.items() if it.state == "done" and it.is_committed]
        # A migration retries the deliveries that were held or rejected. If they stop again, that is left out
        # of the exit status.
        stopped_before: set[str] = set()
        for table in (it for it, result in results.items() if result.state == "done" and not self.dry_run):
            stopped = _after_swap(session, table, requests[table])
            stopped_before, done = stopped_before | stopped, [*done, *([table] if stopped else [])]
        # Files may have waited for the swap.
        for table, later in session.loading.drain_until_stuck(done).items():
            earlier = drains[table].receipts if table in drains else []
            drains[table] = replace(later, receipts=[*earlier, *later.receipts])
        if not self.dry_run:
            update_history(session.loading)
        if self.common.as_json:
            tables = {str(table): proposal_json(result) for table, result in results.items()}
            say_json(drains_json(drains, tables))
        else:
            was_shown = bool(shown) and not any(it.state == "refused" for it in results.values())
            for line in proposal_lines(results, only_outcome=was_shown):
                say(line)
            say_drains(drains, self.common.suggest)
        is_unmet = any(
            not (it.is_committed or it.state == "done" or (it.state == "proposed" and self.dry_run and shown))
            for it in results.values()
        )
        news = {
            table: replace(it, receipts=[own for own in it.receipts if own.entry.id not in stopped_before])
            for table, it in drains.items()
        }
        return int(is_unmet) or exit_status(news)

    def cancel(self, session: Session, tables: list[TableRef]) -> int:
        """Gives up the tables' unfinished commands. Returns the exit status: 1 if it is too late for one."""
        if self.dry_run:
            status = self.common.suggest("status")
            raise ConfigError(f"--cancel cannot be a dry run. `{status}` shows what is unfinished.")
        cancelled = {str(table): session.cancel(table) for table in tables}
        if self.common.as_json:
            say_json(
                {"tables": [{"table": table, **found} for table, found in cancelled.items()], "files": []}
            )
        for table, found in () if self.common.as_json else cancelled.items():
            say(f"{table}: cancelled: {', '.join(found['cancelled']) or 'nothing'}.")
            for command in found["too_late"]:
                retry = self.common.suggest("retry", table)
                say(f"  It is too late for the {command}. Finish it with: {retry}")
        return int(any(found["too_late"] for found in cancelled.values()))


def undo(
    common: CommonOptions,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="FILE#GENERATION names an earlier upload.")
    ],
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    force: ForceOption = False,
    cancel: CancelOption = False,
) -> None:
    """Take files back, so that each table becomes what it would be without them."""
    dialogue = Dialogue(common, yes, dry_run)
    # A name that itself ends like a generation is given with a final #.
    named = [
        match.groups() if (match := re.fullmatch(r"(.+)#(\d*)", it, re.DOTALL)) else (it, "") for it in files
    ]
    with common.open_for(*(name for name, _ in named)) as (session, found):
        session.invocation.check_config()
        uploads: dict[TableRef, list[SourceFile]] = {}
        for place, (_, generation) in zip(map(require_file, found), named, strict=True):
            stories = [it for it in session.files.stories_of(place) if it.table]
            if place.folder and place.folder.is_dir():
                KnownFolders(session.invocation.state).remember(place.folder)
            for story in stories:
                assert story.table
                upload = upload_to_undo(place, generation or None, story)
                # An undo that was killed after it wrote its receipts has yet to be finished.
                batch = None if upload or cancel else session.invocation.state.table(story.table).head().batch
                if upload or cancel or (batch and batch.swap):
                    uploads.setdefault(story.table, []).extend([upload] if upload else [])
            rounds = [it for story in stories for it in story.records.receipts]
            rounds = [it for it in rounds if generation in ("", it.entry.file.generation)]
            if not cancel and not any(
                it.verdict.state == "loaded" or it.verdict.code == UNDONE for it in rounds
            ):
                which = f"generation {generation}" if generation else "upload"
                raise LoaderError(
                    f"No {which} of {place} has been loaded. See: {common.suggest('status', str(place))}"
                )
        if cancel:
            raise typer.Exit(dialogue.cancel(session, list(uploads)))
        if not (any(uploads.values()) or common.as_json):
            say("Nothing to undo: it has been taken back already. FILE#GENERATION names an earlier upload.")
        requests = {table: Undo(tuple(dict.fromkeys(own)), force=force) for table, own in uploads.items()}
        raise typer.Exit(dialogue.carry_out(session, requests))


def erase(
    common: CommonOptions,
    table: TableArgument,
    values: ValuesArgument,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Go on even if other rows would lose values, or the ledger keep some."),
    ] = False,
) -> None:
    """Remove rows from a table and from all that the loader keeps, and never load them again."""
    dialogue, request = Dialogue(common, yes, dry_run), Erase(column_values(values), force)
    with common.open() as session:
        session.invocation.check_config()
        raise typer.Exit(dialogue.carry_out(session, dict.fromkeys(session.catalog.select(table), request)))


def migrate(
    common: CommonOptions,
    table: Annotated[
        str | None,
        typer.Argument(
            metavar="[TABLE]", help="Or a pattern, such as '*.orders'. Without it: each that has drifted."
        ),
    ] = None,
    from_now: Annotated[
        bool, typer.Option("--from-now", help="Accept the config for later files, and change no row.")
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    force: ForceOption = False,
    cancel: CancelOption = False,
) -> None:
    """Apply today's config to the rows that are already loaded."""
    if from_now and table is None:
        raise ConfigError("--from-now needs a TABLE, as it would accept every change to every table.")
    dialogue = Dialogue(common, yes, dry_run)
    with common.open() as session:
        session.invocation.check_config()
        tables = session.catalog.select(table)
        if cancel:
            raise typer.Exit(dialogue.cancel(session, tables))
        tables = [it for it in tables if table or session.tables.drift(it)]
        if not (tables or common.as_json):
            say("Nothing to migrate: no table differs from the config.")
        raise typer.Exit(dialogue.carry_out(session, dict.fromkeys(tables, Migrate(force, from_now))))


def rebuild(
    common: CommonOptions,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="As dataset.table.")],
    source: Annotated[
        str | None, typer.Argument(metavar="SOURCE", help="A folder, or gs://bucket/prefix.")
    ] = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    force: ForceOption = False,
    cancel: CancelOption = False,
) -> None:
    """Load a source again beside a table, and swap the result in."""
    dialogue = Dialogue(common, yes, dry_run)
    if cancel:
        with common.open() as session:
            raise typer.Exit(dialogue.cancel(session, [session.catalog.require(table)]))
    if source is None:
        raise ConfigError("Give the SOURCE to load: a folder, or gs://bucket/prefix.")
    place = Source.parse(source)
    with common.open(buckets=place.as_bucket) as session:
        invocation = session.invocation
        invocation.check_config()
        ref = session.catalog.require(table)
        common.progress.start("Looking for files")
        request = rebuild_from(
            invocation.state.table(ref), invocation.landing, place.files(invocation.landing), force=force
        )
        if not request.files:
            raise ConfigError(f"{source} has no file for {ref}, so the table is left as it is.")
        place.remember(invocation.state)
        raise typer.Exit(dialogue.carry_out(session, {ref: request}))


def _after_swap(session: Session, table: TableRef, request: Request) -> set[str]:
    """Removes from the state, such as from stored bad rows, the values that must no longer be kept.

    A migration also retries the table's held and rejected deliveries, and their ids are returned.
    """
    invocation = session.invocation
    state, workers = invocation.state, invocation.ports.workers
    if isinstance(request, Erase):
        forget_matching_values(state, table, request.values, workers)
    elif not isinstance(request, Undo):
        info = invocation.ports.warehouse.table(table)
        settings = session.loading.destination(table).settings
        # A `where` that reads a table may be a list of people to erase, and cannot judge a bad row.
        if hides_values(settings, info.spec if info else None) or reads_a_table(settings.where or ""):
            forget_all_values(state, table, workers)
    if not isinstance(request, Migrate) or request.from_now:
        return set()
    own = state.table(table)
    stopped = {it.entry.id for it in own.receipts(own.head().epoch).open_problems()}
    if stopped:
        session.retries.retry_table(table)
    return stopped


def _is_confirmed() -> bool:
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except (EOFError, OSError):
        raise ConfigError("Nothing was changed. Add --yes to go ahead.") from None
