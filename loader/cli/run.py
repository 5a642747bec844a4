"""`loader run` loads all that is new in a folder or a bucket, and prints the outcome."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from loader.app.loading import Loading
from loader.app.session import Session
from loader.cli.common import CommonOptions, update_history
from loader.cli.outcomes import drains_json, exit_status, receipt_json, say_drains, say_drift
from loader.cli.source import Source, SourceFindings, nothing_matches
from loader.cli.terminal import say, say_json
from loader.cli.watch import keep_loading
from loader.config.options import is_cloud
from loader.loading.loop import Drains
from loader.loading.ownership import Ownership
from loader.model.errors import ConfigError, DamagedState
from loader.model.values import SourceFile, TableRef
from loader.model.wording import counted
from loader.reports.status.next_steps import Suggest
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.head import Head

_FILES_SHOWN = 10


def run(
    common: CommonOptions,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, or gs://bucket/prefix.")],
    watch: Annotated[bool, typer.Option("--watch", help="Keep loading new files until interrupted.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 also for files that an earlier run stopped.")
    ] = False,
) -> None:
    """Load all that is new in a folder or a gs:// prefix. Safe to interrupt, and to run again."""
    if strict and watch:
        raise ConfigError("--strict sets the exit status, and --watch never ends. Give only one of them.")
    place, progress = Source.parse(source), common.progress
    with common.open(buckets=place.as_bucket) as session:
        invocation, loading = session.invocation, session.loading
        invocation.check_config()
        place.remember(invocation.state)
        invocation.arrivals.start_expecting()
        # In the cloud, the function looks after the tables that this source does not feed.
        others = [] if is_cloud(common.state) else session.catalog.in_use()
        refuse_reload = partial(_refuse_to_load_twice, loading, common.suggest, source)
        if watch:
            for table in others if not common.as_json else ():
                say_drift(str(table), session.tables.drift(table), common.suggest)
            keep_loading(loading, place, set(others), refuse_reload, common)
        found = SourceFindings()
        progress.start("Looking for new files")
        whole = place.fully_written(place.files(invocation.landing), invocation.router, found)
        for sighting in invocation.recorder.record_new(whole, refuse_reload):
            found.add(sighting)
            progress.advance()
        progress.start("Loading", found.results["recorded"])
        drains = loading.drain_until_stuck([*found.tables, *others])
        progress.close()
        update_history(loading)
        drift = {str(table): session.tables.drift(table) for table in drains}
        found.stopped = list(_stopped_files(session, place)) if strict else None
    _report(source, found, drains, drift, common)
    raise typer.Exit(1 if found.stopped else exit_status(drains))


def _stopped_files(session: Session, source: Source) -> Iterator[tuple[TableRef, Receipt]]:
    """Yields the source's rejected and held files, even deleted ones, as their rows are still missing."""
    for table in session.catalog.in_use():
        state = session.invocation.state.table(table)
        with suppress(DamagedState):  # The table is held, which fails the run if the source feeds it.
            for problem in state.receipts(state.head().epoch).open_problems():
                file = problem.entry.file
                if file.bucket == source.bucket and file.name.startswith(source.prefix):
                    yield table, problem


def _refuse_to_load_twice(
    loading: Loading,
    suggest: Suggest,
    source: str,
    table: TableRef,
    head: Head,
    files: Sequence[SourceFile],
) -> None:
    """Raises if the table was loaded under another --state. Called before any file is recorded for it."""
    invocation, warehouse = loading.invocation, loading.invocation.ports.warehouse
    ownership = Ownership(loading.destination(table), invocation.state.store, warehouse, invocation.time.now)
    if ownership.keeps_out(invocation.retrier.call(lambda: warehouse.table(table))):
        raise ConfigError(
            f"The label of {table} shows that it is loaded under another state, or one that was deleted. "
            f"This state has no receipts for those files, and would apply them again. Give --state the other "
            f"one, or make the table again from its files with `{suggest('rebuild', str(table), source)}`. "
            "To take it over as it is, retry its next file, and force that in once it is held."
        )


def _report(
    source: str,
    found: SourceFindings,
    drains: Drains,
    drift: dict[str, list[str]],
    common: CommonOptions,
) -> None:
    seen, unwanted = found.results["finished"], found.results["unwanted"]
    if common.as_json:
        more = {
            table: {"drift": differences, "next": [common.suggest("migrate", table)] if differences else []}
            for table, differences in drift.items()
        }
        left = [{"file": file.uri, "reason": reason} for file, reason in found.not_taken.items()]
        report = drains_json(drains, more) | {"seen_before": seen, "unwanted": unwanted, "not_taken": left}
        report["before_since"] = found.results["before_since"]
        if found.stopped is not None:
            report["stopped"] = [receipt_json(*it) for it in found.stopped]
        say_json(report)
        return
    say_drains(drains, common.suggest)
    for table, differences in drift.items():
        say_drift(table, differences, common.suggest)
    _say_stopped_earlier(found.stopped or [], drains, common.suggest)
    if found.first_unwanted:
        say(f"No table wants {counted(unwanted, 'file')}, such as {found.first_unwanted.name}.")
    if early := found.results["before_since"]:
        say(f"Passed over {counted(early, 'file')} created before the table's `since`.")
    if found.not_taken:
        for file, reason in list(found.not_taken.items())[:_FILES_SHOWN]:
            say(f"{file.uri} was not taken. {reason}")
        if len(found.not_taken) > _FILES_SHOWN:
            say(f"{len(found.not_taken):,} files were not taken. --json lists them all.")
    elif not found.tables:
        say(nothing_matches(source))
    elif found.results["member"] and not seen and not found.results["recorded"]:
        say(f"Waiting for the `wait_for` marker of {counted(found.results['member'], 'file')}.")
    elif (seen or not early) and not any(it.receipts or it.stop.state != "idle" for it in drains.values()):
        say(f"Nothing new: {counted(seen, 'file')} seen before. `loader status` shows how each table stands.")


def _say_stopped_earlier(stopped: list[tuple[TableRef, Receipt]], drains: Drains, suggest: Suggest) -> None:
    told = {(table, it.entry.id) for table, drained in drains.items() for it in drained.receipts}
    earlier = [(table, it) for table, it in stopped if (table, it.entry.id) not in told]
    for table, receipt in earlier[:_FILES_SHOWN]:
        say(f"{table}: still {receipt.verdict.state}: {receipt.verdict.reason}")
    if earlier:
        say(f"{counted(len(earlier), 'file')} stopped before this run. Next: {suggest('status')}")
