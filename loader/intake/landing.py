"""Looks at the buckets in which files land, and makes the inbox entry for each delivery.

A delivery is one file, or the files that a marker such as _SUCCESS stands for: those in its folder, or those
that it lists if it is a manifest. Which files those are is fixed here, when the marker is recorded.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from loader.config.settings.sections import ManifestSettings
from loader.intake.listed_names import with_object_names
from loader.intake.routing import Route, Router
from loader.model.errors import DeliveryError, FileGone, Held, Rejected
from loader.model.faults import FORCE, Remedy
from loader.model.frozen import frozen
from loader.model.patterns.object_names import parent_folder
from loader.model.ports import Sources, Workers
from loader.model.values import SourceFile, TableRef
from loader.runtime.retrying import Retrier
from loader.runtime.timing import TimeBudget
from loader.state.protocol.deliveries import (
    BEFORE_SINCE,
    MAX_FILES,
    Entry,
    FinalState,
    Verdict,
    content_id,
    verdict_for,
)
from loader.state.protocol.manifests import Listed, mismatch, missing_names


@frozen
class Landing:
    sources: Sources
    router: Router
    is_folder: Callable[[str], bool]
    """True if a bucket is a local folder."""
    read_manifest: Callable[[SourceFile, ManifestSettings], list[Listed]]
    retrier: Retrier
    time: TimeBudget
    workers: Workers

    def live(self, bucket: str, name: str) -> SourceFile | None:
        """Returns the upload that has this name now, or None if there is none."""
        return self.retrier.call(lambda: self.sources.stat(bucket, name))

    def can_be_read(self, file: SourceFile) -> bool:
        """True if the upload's bytes are still there, under its own generation or a later one."""
        if file.is_local != self.is_folder(file.bucket):
            return False
        found = self.retrier.call(lambda: self.sources.resolve(file.bucket, file.name, file.generation))
        found = found or self.live(file.bucket, file.name)
        return found is not None and (
            found.generation == file.generation or content_id(found) == content_id(file)
        )

    def wanted_files(self, bucket: str, prefix: str = "", start: str = "") -> Iterator[SourceFile]:
        """Lists only the parts of `prefix` that some pattern can match, in name order from `start` on."""
        for wanted in self.router.prefixes():
            if (wanted.startswith(prefix) or prefix.startswith(wanted)) and wanted >= start[: len(wanted)]:
                for file in self.sources.files(bucket, max(wanted, prefix, key=len), start):
                    self.time.check()
                    yield file

    def entry_for(self, file: SourceFile, route: Route, *, epoch: int = 0, force: bool = False) -> Entry:
        """Makes the inbox entry for a file or a marker, without storing it.

        A marker's folder is listed, or its manifest read, to find the delivery's files. If that already shows
        that the delivery cannot load, the entry carries the verdict. `epoch` is the table's, or 0 if the
        caller has not read the head. `force` is `--force`, which here also takes files that are newer than
        their marker.
        """
        file = self._with_checksum(file)
        entry = Entry(file, route.as_of or file.created, self.time.now(), epoch=epoch, force=force)
        if route.role != "marker":
            return entry
        if manifest := route.settings.manifest:
            return self._with_manifest(replace(entry, parts=(), listed=()), route, manifest)
        return self._with_folder(entry, route)

    def entry_after_undo(self, undone: Entry, route: Route, *, epoch: int = 0, force: bool = False) -> Entry:
        """Makes the entry that brings an undone delivery back, as `entry_for` would.

        If a marker or its files have left the bucket since, the entry keeps the old list of files, as their
        rows may still come back from the ledger.
        """
        entry = self.entry_for(undone.file, route, epoch=epoch, force=force)
        is_gone = entry.waits or (entry.verdict and entry.verdict.code in ("overwritten", "empty_folder"))
        if undone.parts and is_gone:
            return replace(entry, parts=undone.parts, listed=undone.listed, waits=False, verdict=None)
        return entry

    def with_listed_files(self, table: TableRef, entry: Entry) -> Entry:
        """Looks in the bucket for each file that the entry's manifest lists, and returns the updated entry.

        The entry waits while any file is missing. Once all are there, its `parts` are those that `table`
        wants. It is rejected if a file's size is not the listed one, and skipped if the table wants none.
        """

        def look_for(it: Listed) -> Listed:
            return replace(it, found=self.live(entry.file.bucket, it.name))

        listed = tuple(self.workers.map(look_for, entry.listed or ()))
        entry = replace(entry, parts=(), listed=listed, waits=bool(missing_names(listed)))
        if entry.waits:
            return entry
        parts = tuple(it.found for it in listed if it.found and table in self._tables_wanting(it.name))
        for it in listed:
            if it.found and it.size not in (None, it.found.size):
                error = mismatch(it.name, f"{it.found.size:,} bytes", f"{it.size:,}")
                return replace(entry, parts=parts, verdict=verdict_for(error, entry.file))
        return replace(entry, parts=parts) if parts else _skipped_as_unwanted(entry, listed)

    def _with_manifest(self, entry: Entry, route: Route, settings: ManifestSettings) -> Entry:
        manifest = entry.file
        if route.problem:
            return replace(entry, verdict=verdict_for(Rejected("bad_name", route.problem), manifest))
        fed = {it.table for it in self.router.routes(manifest.name) if it.role == "marker"}
        try:
            written = self.retrier.call(lambda: self.read_manifest(manifest, settings))
            listed = with_object_names(manifest, written, lambda name: bool(fed & self._tables_wanting(name)))
        except DeliveryError as error:
            return replace(entry, verdict=verdict_for(error, manifest))
        except FileGone:
            if self.live(manifest.bucket, manifest.name):
                return replace(entry, verdict=superseded_manifest(manifest))
            gone = Rejected("overwritten", "the manifest was deleted before it was read")
            return replace(entry, verdict=verdict_for(gone, manifest))
        if not any(route.table in self._tables_wanting(it.name) for it in listed):
            return _skipped_as_unwanted(entry, listed)
        return self.with_listed_files(route.table, replace(entry, listed=listed))

    def _tables_wanting(self, name: str) -> set[TableRef]:
        return {route.table for route in self.router.routes(name) if route.role == "member"}

    def _with_folder(self, entry: Entry, route: Route) -> Entry:
        marker = entry.file
        folder = parent_folder(marker.name)

        def stopped(state: FinalState, code: str, problem: str, *remedies: Remedy | str) -> Entry:
            verdict = Verdict(state, code, f"{marker.uri}: {problem.removesuffix('.')}.")
            if verdict.is_problem:
                error = (Held if state == "held" else Rejected)(code, problem, *remedies)
                verdict = verdict_for(error, marker)
            return replace(entry, parts=(), verdict=verdict)

        found: list[SourceFile] = []
        for file in self.sources.files(marker.bucket, folder):
            member = self.router.route_to(route.table, file.name)
            if member and member.role == "member" and not member.predates_table(file):
                found.append(file)
            if len(found) > MAX_FILES:
                limit = f"the folder has more than {MAX_FILES:,} files"
                return stopped("rejected", "too_many_files", limit, "Write fewer, larger ones")

        # The listing is only this marker's folder if the marker outlived it.
        live = self.live(marker.bucket, marker.name)
        if live is None:
            return stopped("rejected", "overwritten", "the marker was deleted before its folder was listed.")
        if live.generation != marker.generation:
            return stopped("skipped", "superseded", "a later upload of the marker brings the folder's files.")

        # Copying a local folder does not keep the order of its files' times.
        takes_all = entry.force or marker.is_local
        parts = tuple(file for file in found if takes_all or file.created <= marker.created)
        if len(parts) < len(found) and (route.settings.deletes_absent_rows or not parts):
            return stopped(
                "held",
                "files_after_marker",
                f"{len(found) - len(parts)} of the folder's files are newer than the marker, so it may be "
                "half written",
                "Upload the marker again once it is whole",
                Remedy("To take it as it is", command=FORCE),
            )
        if not parts:
            return stopped("skipped", "empty_folder", "the folder holds no file that the table wants.")
        if not all(file.checksum for file in parts):
            parts = tuple(self.workers.map(self._with_checksum, parts))
        return replace(entry, parts=parts)

    def _with_checksum(self, file: SourceFile) -> SourceFile:
        """Fetches the checksum, which a listing leaves out for an object under a customer-managed key."""
        if file.checksum:
            return file
        return (
            self.retrier.call(lambda: self.sources.resolve(file.bucket, file.name, file.generation)) or file
        )


def before_since(file: SourceFile, route: Route) -> Verdict:
    """Returns the verdict on a file that was created before its table's `since`."""
    times = (it.isoformat(" ", "seconds") for it in (file.created, route.settings.since) if it)
    reason = "it was created at {}, and the table takes only files from its `since` on, which is {}"
    return Verdict("skipped", BEFORE_SINCE, f"{file.uri}: {reason.format(*times)}.")


def superseded_manifest(manifest: SourceFile) -> Verdict:
    return Verdict("skipped", "superseded", f"{manifest.uri}: a later upload of the manifest took its place.")


def _skipped_as_unwanted(entry: Entry, listed: tuple[Listed, ...]) -> Entry:
    first = f" Its first is {listed[0].name}." if listed else ""
    reason = f"{entry.file.uri}: it lists no file that the table wants.{first}"
    return replace(entry, verdict=Verdict("skipped", "empty_folder", reason))
