"""Rehearses `loader run` on all the files of a source, and collects the outcome for `loader plan`."""

from collections.abc import Callable, Iterable, Iterator

from loader.app.session import Session
from loader.cli.plan.rehearsal import Rehearsal
from loader.config.between_tables import entry_of
from loader.intake.places import Place, markers_of
from loader.intake.recorder import Sighting
from loader.loading.loop import Drains
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.planning.schema.changes import describe_changes
from loader.state.protocol.deliveries import delivery_id

_UNDER_WAY = "A batch is under way, so the table may change meanwhile, and its files may count twice here."


@frozen
class WaitingFile:
    """A file that would still be waiting when the run ends."""

    table: TableRef
    file: SourceFile
    code: str | None
    reason: str | None

    @property
    def is_problem(self) -> bool:
        """A folder that lacks its marker is no problem, as its upload may still be going on."""
        return self.code != "no_marker"


@frozen
class SourcePreview:
    sightings: list[Sighting]
    drains: Drains
    waiting: list[WaitingFile]
    schema_changes: dict[TableRef, list[str]]
    remarks: dict[TableRef, list[str]]
    entries_without_files: list[str]
    """The names under the config's `tables` that match no file of the source."""


def preview_source(
    session: Session, files: Iterable[SourceFile], start_loading: Callable[[int], None]
) -> SourcePreview:
    """Rehearses a run. `start_loading` is called with the number of deliveries."""
    real = session.invocation
    with Rehearsal(real) as rehearsal:
        invocation = rehearsal.invocation
        sightings = list(invocation.recorder.record_new(files))
        tables = {it.table for it in sightings if it.table}
        heads = {table: rehearsal.copy_head(table) for table in rehearsal.loading.references.in_order(tables)}
        start_loading(sum(it.result == "recorded" for it in sightings))
        drains = rehearsal.loading.drain_until_stuck(tables)
        waiting = [*_queued(sightings, drains), *_without_marker(rehearsal.session, sightings, drains)]
        changes = {}
        for table in drains:
            before, after = (it.ports.warehouse.table(table) for it in (real, invocation))
            changes[table] = describe_changes(before.spec if before else None, after.spec) if after else []
    entries = {entry_of(str(table), real.config.tables, real.config.project) for table in tables}
    return SourcePreview(
        sightings,
        drains,
        waiting,
        changes,
        {table: [_UNDER_WAY] if heads[table].batch else [] for table in drains},
        [name for name in real.config.tables if name not in entries],
    )


def _queued(sightings: list[Sighting], drains: Drains) -> Iterator[WaitingFile]:
    """Yields the files that would stay in a table's inbox, because the table is held, paused or waiting."""
    ended = {(table, receipt.entry.id) for table, it in drains.items() for receipt in it.receipts}
    for it in sightings:
        if not it.table or it.result not in ("recorded", "table_damaged"):
            continue
        stop = drains[it.table].stop
        # In an idle table, a file without a receipt here has been finished by another loader meanwhile.
        if stop.state != "idle" and (it.table, delivery_id(it.file)) not in ended:
            yield WaitingFile(it.table, it.file, stop.code, stop.reason)


def _without_marker(session: Session, sightings: list[Sighting], drains: Drains) -> Iterator[WaitingFile]:
    """Yields the files that would go on waiting for their folder's marker or manifest."""
    delivered = {
        (table, file) for table, it in drains.items() for one in it.receipts for file in one.entry.files
    }
    finished = {(it.table, it.file.name) for it in sightings if it.result == "finished"}
    for it in sightings:
        if not it.table or it.result != "member" or (it.table, it.file) in delivered:
            continue
        place = Place(it.file.bucket, it.file.name)
        markers = markers_of(session.invocation.router, place, it.table)
        if not any((it.table, marker.name) in finished for marker in markers):
            story = session.files.story_in(it.table, place, it.file)
            if story and story.code == "no_marker":
                yield WaitingFile(it.table, it.file, story.code, story.reason)
