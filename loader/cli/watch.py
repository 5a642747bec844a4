"""`loader run --watch` lists a source again and again, and loads each new file once it is whole."""

from collections.abc import Iterator
from datetime import timedelta

from loader.app.invocation import Invocation
from loader.app.loading import Loading
from loader.cli.common import CommonOptions, update_history
from loader.cli.outcomes import drains_json, say_drains
from loader.cli.source import Source, SourceFindings
from loader.cli.terminal import complain, say_json
from loader.cli.unfinished import STALL_SECONDS, may_still_grow
from loader.config.options import is_cloud
from loader.intake.recorder import Floor
from loader.loading.loop import Drained, Drains
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.actions import Stop

_FOLDER_POLL_SECONDS, _BUCKET_POLL_SECONDS = 1, 10
_HISTORY_PAUSE = timedelta(minutes=5)  # BigQuery allows a table 1,500 load jobs a day.


def keep_loading(
    loading: Loading, source: Source, active: set[TableRef], before_recording: Floor, common: CommonOptions
) -> None:
    """Loads new files until interrupted. `active` has the tables that may have work left from before."""
    complain(f"Watching {source.folder or f'gs://{source.bucket}/{source.prefix}'}. Press Ctrl-C to stop.")
    invocation, last_stops = loading.invocation, dict[TableRef, Stop]()
    history_pause = _HISTORY_PAUSE if is_cloud(common.state) else timedelta()
    is_history_behind, history_due = True, invocation.time.now()
    for files in _new_files(invocation, source):
        found = SourceFindings()
        for sighting in invocation.recorder.record_new(files, before_recording):
            found.add(sighting)
        for file, reason in found.not_taken.items():
            complain(f"{file.uri} was not taken. {reason}")
        found.tables.update(invocation.manifests.tables_awaiting(source.bucket, (it.name for it in files)))
        drains: Drains = {}
        for table in loading.references.in_order(active | found.tables):
            if table not in drains:  # It may have been drained with another table of its group.
                drains |= loading.drain_group(table, skips_interval=True)
        active = {table for table, drained in drains.items() if drained.stop.state != "idle"}
        news = {table: it for table, it in drains.items() if _is_news(it, last_stops.get(table))}
        last_stops |= {table: it.stop for table, it in drains.items()}
        if news and common.as_json:
            say_json(drains_json(news))
        elif news:
            say_drains(news, common.suggest)
        is_history_behind |= any(it.receipts for it in drains.values())
        if is_history_behind and invocation.time.now() >= history_due:
            update_history(loading)
            is_history_behind, history_due = False, invocation.time.now() + history_pause
        invocation.time.sleep(_FOLDER_POLL_SECONDS if source.folder else _BUCKET_POLL_SECONDS)


def _new_files(invocation: Invocation, source: Source) -> Iterator[list[SourceFile]]:
    """Each step lists the source again, and yields the fully written files that no earlier step yielded."""
    last_listing, yielded, stalled_before = set[SourceFile](), set[SourceFile](), set[SourceFile]()
    while True:
        present = set(source.files(invocation.landing))
        new, growing = sorted(present - yielded, key=lambda file: file.name), set[SourceFile]()
        if folder := source.folder:
            wanted = (file for file in new if file in last_listing and invocation.router.routes(file.name))
            stalled = {file for file in wanted if may_still_grow(folder / file.name)}
            for file in stalled - stalled_before:
                complain(f"{file.name} has no last line end. Waiting up to {STALL_SECONDS} s for more of it.")
            # A local file is visible while it is being written, so it must be the same in two listings.
            growing, stalled_before = stalled | (present - last_listing), stalled
        whole = list(source.fully_written(new, invocation.router, SourceFindings(), growing))
        last_listing, yielded = present, (present & yielded).union(whole)
        yield whole


def _is_news(drained: Drained, before: Stop | None) -> bool:
    return bool(drained.receipts) or (drained.stop.state not in ("idle", "busy") and drained.stop != before)
