"""Rehearses the load of one file into one table, and returns what `loader plan FILE` shows of it."""

from dataclasses import replace
from itertools import count

from loader.app.session import Session
from loader.cli.plan.preview_watcher import Preview, PreviewWatcher, SeenEnough
from loader.cli.plan.rehearsal import Rehearsal
from loader.cli.story import SHOWN_BAD_ROWS
from loader.intake.places import Place, markers_of
from loader.intake.routing import Route
from loader.loading.loop import Drained
from loader.model.errors import LoaderError
from loader.model.sql.variables import masked
from loader.model.values import SourceFile
from loader.reports.status.files import FileStatusReader
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import Verdict
from loader.state.protocol.head import Head
from loader.state.protocol.manifests import MISSING_FILES, missing_files
from loader.state.storage.receipts import Receipts


def preview(
    session: Session, place: Place, file: SourceFile, route: Route, *, force: bool, counts_rows: bool
) -> Preview:
    """Rehearses the file's load into the route's table.

    With `counts_rows`, the write really runs, on a clone of the table. Otherwise it is only dry-run.
    """
    table, real = route.table, session.invocation
    head = real.state.table(table).head()
    receipts = real.state.table(table).receipts(head.epoch)
    result = _preview_of_delivery(session.files, place, file, route, force)
    result.remarks += _reasons_to_wait(result, head, receipts)
    result.remarks += [f"{it}. Run `loader migrate {table}`." for it in session.tables.drift(table)]
    if result.entry.waits:
        missing = missing_files(result.entry.file, result.entry.listed or ())
        return replace(result, verdict=Verdict("held", MISSING_FILES, faults=(missing,)))
    next_round = next(it for it in count() if receipts.get(result.entry.file, it) is None)
    entry = replace(result.entry, round=next_round, epoch=head.epoch)
    watcher = PreviewWatcher(result, counts_rows, real.ports.warehouse.table(table))
    with Rehearsal(real, for_one_file=True, perform=watcher.perform) as rehearsal:
        for member in real.router.group_of(table):
            rehearsal.copy_head(member)
        rehearsal.invocation.state.table(table).inbox.add(entry)
        _fill_in_verdict(result, rehearsal.loading.drain(table, skips_interval=True))
        files = rehearsal.session.files
        result.first_bad_rows = files.bad_rows_of(table, watcher.bad_row_keys, SHOWN_BAD_ROWS)
    result.remarks = list(dict.fromkeys(result.remarks))
    return result


def _preview_of_delivery(
    files: FileStatusReader, place: Place, file: SourceFile, route: Route, force: bool
) -> Preview:
    """Returns an empty preview of the file's delivery: the file alone, or the whole folder that it is in."""
    landing = files.landing
    if route.role != "member":
        return Preview(route, landing.entry_for(file, route, force=force))
    markers = markers_of(landing.router, place, route.table)
    listing = files.manifest_listing(route.table, place) if route.settings.manifest else None
    for marker in [listing, *markers] if listing else markers:
        live, marker_route = (
            landing.live(marker.bucket, marker.name),
            landing.router.route_to(route.table, marker.name),
        )
        if live and marker_route:
            entry = landing.entry_for(live, marker_route, force=force)
            if not entry.listed or entry.lists(file.name):
                return Preview(route, entry)
    alone = replace(landing.entry_for(replace(file, name=markers[0].name), route, force=force), parts=(file,))
    remark = f"Its folder waits for {markers[0]}. This plan takes the file as the folder's only one."
    if route.settings.manifest:
        remark = "No manifest lists it, so it would wait. This plan takes it as a delivery of its own."
        alone = replace(alone, listed=(), waits=False, verdict=None)
    return Preview(route, alone, remarks=[remark])


def _reasons_to_wait(result: Preview, head: Head, receipts: Receipts) -> list[str]:
    """Returns a remark for each reason why a real run would not load the file now."""
    entry, remarks = result.entry, []
    if receipts.get(entry.file, 0):
        remarks.append("This upload has had its turn, so `loader run` would pass over it.")
    if head.hold:
        remarks.append(f"The table is held: {head.hold.reason}")
    if result.route.settings.on_reject == "pause":
        stopped = (it.entry for it in receipts.open_problems() if it.entry.position < entry.position)
        if earlier := next((it for it in stopped if it.file.name != entry.file.name), None):
            remarks.append(f"The table is paused, so it would wait behind {earlier.file.uri}.")
    return remarks


def _fill_in_verdict(result: Preview, drained: Drained) -> None:
    stop = drained.stop
    if receipt := next((it for it in drained.receipts if it.entry.id == result.entry.id), None):
        result.verdict = receipt.verdict
        result.remarks += receipt.remarks
        if receipt.verdict == LOADED:
            result.counts, result.notes = result.counts or receipt.counts, dict(receipt.notes)
    elif stop.state != "held":
        raise LoaderError(f"The plan could not be finished: {stop.reason}")
    elif stop.code != SeenEnough.CODE:  # That is no real hold. It only ends the rehearsal before its write.
        reason = masked(str(stop.reason), result.route.settings.variables)
        result.verdict = Verdict("held", stop.code, f"The table would be held: {reason}")
