"""Compares a delivery with those that the table has: the same name again, or the same content again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from loader.config.settings.tables import TableSettings
from loader.intake.routing import Route
from loader.model.frozen import frozen
from loader.model.patterns.name_clues import without_version
from loader.model.ports import Workers
from loader.model.values import SourceFile
from loader.state.protocol import resending
from loader.state.protocol.batches import LOADED, Copy, Member
from loader.state.protocol.deliveries import Entry, Receipt, Verdict, bytes_id, content_id
from loader.state.protocol.manifests import REUSED_FILES, held_as_reused, left_over
from loader.state.protocol.resending import Resend, has_files_of, is_repeat
from loader.state.storage.uploads import Uploads

_MOST_FILES_OPENED = 100
"""With more new files than this, copies are found by checksum alone, as opening them all takes too long."""


@frozen
class Repeats:
    """Judges deliveries by the index of the table's earlier uploads.

    A "repeat" has the name and bytes of a loaded upload, and is skipped. A "resend" has its name with other
    bytes, and is added, replaces it or is held, by the `resent` setting. A "version" is a resend under a name
    such as a_v2.csv. A "copy" has its content under another name.
    """

    uploads: Uploads
    settings: TableSettings
    route_of: Callable[[SourceFile], Route | None]
    workers: Workers
    is_replay: bool
    """True in a shadow, which is given only the uploads that count, and so adds any under a known name."""
    may_replay: bool
    """True if the table has a ledger by which a delivery can be compared or brought back."""
    with_text_ids: Callable[[Sequence[SourceFile]], Sequence[SourceFile]]
    """Opens files, and returns them with ids of their text, which find a copy that is packed differently."""

    def judged(self, member: Member) -> Member:
        """Returns the member with its verdict, the files that are new to the table, and what it replaces."""
        if names := self._left_over(member.entry):
            return member.stopped_by(held_as_reused(names))
        member = self._compared_with_loaded(member)
        # An undone delivery comes back by a replay. `replaces=()` asks for one that takes no upload back.
        comes_back = member.entry.was_undone and self.may_replay and member.verdict == LOADED
        return replace(member, replaces=member.replaces or ()) if comes_back and not member.copies else member

    def _left_over(self, entry: Entry) -> list[str]:
        """Finds last night's files under tonight's names, which a manifest that comes early would load."""
        is_meant = entry.force or entry.is_correction or REUSED_FILES in self.settings.allow
        if not entry.listed or self.is_replay or is_meant:
            return []
        earlier: list[SourceFile] = []
        for found in self.uploads.loaded_under_name(entry.file), self.uploads.repeats_under_name(entry.file):
            last = next((it.entry for it in found if it.entry.file.created < entry.file.created), None)
            earlier += last.files if last else ()
        return left_over(entry.listed, earlier, entry.files)

    def _compared_with_loaded(self, member: Member) -> Member:
        entry, settings = member.entry, self.settings
        if settings.resent == "add" and not (entry.listed or settings.traits.only_adds_rows):
            return member
        previous = self._previous(entry)
        if previous and (error := resending.contradicted_count(entry, previous.entry)):
            return replace(member.stopped_by(error), files=())
        # Even under `resent: add`, a manifest that was corrected for another table must not apply twice.
        skips_repeats = settings.resent != "add" or settings.traits.order_matters(settings)
        if previous and skips_repeats and is_repeat(entry, previous.entry):
            return _skipped_as_repeat(member)
        resend = Resend.ADD
        if previous and not self.is_replay:
            resend = resending.resend_of(entry, previous, settings, is_dated=self._is_dated(entry))
        if previous and resend is Resend.REPLACE:
            return _as_correction(member, self._replaced_uploads(entry, previous))
        if settings.traits.only_adds_rows:
            are_loaded = zip(entry.files, self.workers.map(self.uploads.has_loaded, entry.files), strict=True)
            member = replace(member, files=tuple(file for file, is_loaded in are_loaded if not is_loaded))
            if not member.files:
                return _skipped_as_repeat(member)
        if (
            previous
            and resend is Resend.COMPARE
            and self.may_replay
            and previous.entry.file.created < entry.file.created
        ):
            return replace(_as_correction(member, self._replaced_uploads(entry, previous)), if_harmless=True)
        if previous and resend in (Resend.HOLD, Resend.COMPARE):
            held = resending.held_as_resent(entry.file, settings, previous.entry.file)
            return member.stopped_by(held)
        if previous and settings.traits.only_adds_rows and not has_files_of(entry, previous.entry):
            member = replace(member, remarks=("An earlier upload of this name is loaded too.",))
        return self._with_copies(member) if self.looks_for_copies else member

    @property
    def looks_for_copies(self) -> bool:
        """True if the same rows under another name would count twice, and the config does not accept that."""
        return self.settings.may_count_twice and self.settings.resent != "add"

    def loads_regardless_of_previous(self, entry: Entry) -> bool:
        """True if new bytes under the entry's name load whether or not the upload before them did.

        The two can then share a batch.
        """
        return (
            self.is_replay
            or self.settings.resent == "add"
            or resending.is_next_delivery(self.settings, is_dated=self._is_dated(entry))
        )

    def skipped_too_soon(self, member: Member) -> Entry | None:
        """Returns a later upload that was skipped as a repeat only because this member was not yet known.

        Say that `latest.csv` goes from A to B and back to A, and B's event comes last. The second A was
        skipped as a repeat of the first, and must now be applied after B.
        """
        entry = member.entry
        if not (member.verdict == LOADED and self._is_next_delivery(entry)):
            return None
        repeats = (it.entry for it in self.uploads.repeats_under_name(entry.file))
        later = list(takewhile(lambda it: it.file.created > entry.file.created, repeats))
        return later[-1] if later and not is_repeat(entry, later[-1]) else None

    def versions_id(self, entry: Entry) -> str | None:
        """Returns what all versions of the entry's name share, or None if they load like any other names."""
        if self.is_replay or self.settings.resent == "add":
            return None
        if not resending.may_outlast_correction(self.settings, is_dated=self._is_dated(entry)):
            return None
        return without_version(entry.file.uri) + path_meaning(self.route_of(entry.file))

    def _versions(self, entry: Entry) -> list[Receipt]:
        """Returns the loaded uploads of the name and, where they matter, of its versions, newest first."""
        if (shared := self.versions_id(entry)) is None:
            return list(self.uploads.loaded_under_name(entry.file))
        found = (
            it for it in self.uploads.loaded_versions(entry.file) if self.versions_id(it.entry) == shared
        )
        return sorted(found, key=lambda it: it.entry.file.created, reverse=True)

    def _previous(self, entry: Entry) -> Receipt | None:
        """Returns the loaded upload to compare the entry with, which is usually the last under its name.

        Where each upload of a name is simply the next delivery, it is the one uploaded just before the entry.
        If none has the name, it is the last of another version, unless the entry is a copy of that.
        """
        has_versions = self.versions_id(entry) is not None
        if has_versions:
            # The index has the name without a mark first, so such a name mostly costs this one listing.
            first = next(self.uploads.loaded_versions(entry.file), None)
            if first is None or first.entry.file.name == entry.file.name:
                return first
        loaded = self.uploads.loaded_under_name(entry.file)
        if self._is_next_delivery(entry):
            loaded = (it for it in loaded if it.entry.file.created <= entry.file.created)
        if (own := next(loaded, None)) or not has_versions:
            return own
        other = next(iter(self._versions(entry)), None)
        is_copy = other and set(map(bytes_id, other.entry.files)) == set(map(bytes_id, entry.files))
        return None if is_copy else other

    def _replaced_uploads(self, entry: Entry, previous: Receipt) -> list[Entry]:
        """Returns the loaded uploads that the correcting `entry` takes back, newest first.

        That is usually `previous`, with any earlier uploads whose files it includes, as a growing folder
        does. With `resent: replace`, it is every upload of the name.
        """
        loaded: Iterator[Entry] = (it.entry for it in self.uploads.loaded_under_name(entry.file))
        if self.settings.resent is None and self._is_dated(entry) and resending.overwrites(self.settings):
            # Each upload that loaded unasked covered the one before it. A forced one stands alone.
            uploads = [it.entry for it in self._versions(entry)]
            loaded = iter(uploads[: next((at + 1 for at, it in enumerate(uploads) if it.force), None)])
        elif previous.entry.file.name != entry.file.name:
            return [previous.entry]
        elif self.settings.resent != "replace":
            loaded = takewhile(lambda it: has_files_of(previous.entry, it), loaded)
        adds_gains = resending.takes_gained_files(self.settings)
        return [it for it in loaded if not (adds_gains and has_files_of(entry, it))]

    def _with_copies(self, member: Member) -> Member:
        if len(member.files) <= _MOST_FILES_OPENED:
            member = self._with_text_ids(member)
        entry = member.entry
        found = self.workers.map(lambda it: self.uploads.loaded_with_content(it, entry.file), member.files)
        matches = [(file, it.entry) for file, it in zip(member.files, found, strict=True) if it]
        their_files = [file for other in {it.id: it for _, it in matches}.values() for file in other.files]
        known = {id_: file for file in their_files for id_ in self.ids_of(file)}
        copies = [copy for file, _ in matches if (copy := self.copy_among(file, known))]
        doubled = {it.file for it in copies if it.gives_same_rows}
        originals = {other.id: other for file, other in matches if file in doubled}
        if entry.is_correction and originals and not (self.is_replay or self.settings.has_result_checks):
            own = set(map(bytes_id, (*entry.files, *(it.original for it in copies))))
            if all(own.issuperset(map(bytes_id, it.files)) for it in originals.values()):
                return replace(member, replaces=tuple(it.file for it in originals.values()))
        return replace(member, copies=tuple(copies))

    def _with_text_ids(self, member: Member) -> Member:
        """Adds the hash of its text to each file, in the entry too, so that the receipt is indexed by it."""
        entry, files = member.entry, tuple(self.with_text_ids(member.files))
        named = dict(zip(member.files, files, strict=True))
        parts = entry.parts and tuple(named.get(it, it) for it in entry.parts)
        entry = replace(entry, file=named.get(entry.file, entry.file), parts=parts)
        return replace(member, entry=entry, files=files)

    def ids_of(self, file: SourceFile) -> tuple[str, ...]:
        """Returns the ids under which a copy of the file is found.

        The last stands for its bytes alone. The others stand for its rows: its content with what its path
        says.
        """
        return *self.uploads.copy_ids(file), bytes_id(file)

    def copy_among(self, file: SourceFile, known: Mapping[str, SourceFile]) -> Copy | None:
        """Finds the file's original in `known`, which has other files under each of their `ids_of`."""
        same_rows = next(filter(None, map(known.get, self.uploads.copy_ids(file))), None)
        original = same_rows or known.get(bytes_id(file))
        return Copy(file, original, same_rows is not None) if original else None

    def _is_dated(self, entry: Entry) -> bool:
        route = self.route_of(entry.file)
        return route is not None and route.as_of is not None

    def _is_next_delivery(self, entry: Entry) -> bool:
        return resending.is_next_delivery(self.settings, is_dated=self._is_dated(entry))


class BatchOverlap:
    """Finds the members whose verdict depends on how an earlier member of the same batch ends."""

    def __init__(self, repeats: Repeats) -> None:
        self._repeats = repeats
        self._deliveries: set[str] = set()
        self._names: dict[str, list[Entry]] = {}
        self._deferred_names: set[str] = set()
        self._versions: set[str] = set()
        self._contents: set[str] = set()
        self._files: dict[str, SourceFile] = {}
        """The files that are to be loaded, under the ids of their bytes and of their rows."""

    def admitted(self, member: Member) -> Member | None:
        """Adds the member to the batch, and returns it with any copies of the batch's earlier files noted.

        Returns None if it must wait for a later batch, which will see this one's receipts. Call it for each
        member in order.
        """
        entry = member.entry
        if entry.id in self._deliveries:
            return None
        if self._depends_on_name(member) or self._depends_on_bytes(member):
            self._deferred_names.add(entry.file.uri)
            return None
        self._deliveries.add(entry.id)
        if member.verdict != LOADED:
            return member
        self._names.setdefault(entry.file.uri, []).append(entry)
        self._versions.update(filter(None, [self._repeats.versions_id(entry)]))
        self._contents.update(map(content_id, member.files))
        return self._with_copies(member) if self._repeats.looks_for_copies else member

    def _depends_on_name(self, member: Member) -> bool:
        entry = member.entry
        if entry.file.uri in self._deferred_names:
            return True
        if not (earlier := self._names.get(entry.file.uri)):
            return self._repeats.versions_id(entry) in self._versions
        is_new = member.verdict == LOADED and not is_repeat(entry, earlier[-1])
        return not (is_new and self._repeats.loads_regardless_of_previous(entry))

    def _depends_on_bytes(self, member: Member) -> bool:
        repeats = self._repeats
        if repeats.settings.traits.only_adds_rows and self._contents.intersection(
            map(content_id, member.files)
        ):
            return True
        if not repeats.looks_for_copies:
            return False
        known = {it.file for it in member.copies if it.gives_same_rows}
        copies = (repeats.copy_among(it, self._files) for it in member.files if it not in known)
        return any(it and it.gives_same_rows for it in copies)

    def _with_copies(self, member: Member) -> Member:
        """Adds the copies of earlier files in the same delivery or batch."""
        copies = {it.file: it for it in member.copies}
        for file in member.files:
            copy = self._repeats.copy_among(file, self._files)
            if copy and not (file in copies and copies[file].gives_same_rows):
                copies[file] = copy
            for id_ in self._repeats.ids_of(file):
                self._files.setdefault(id_, file)
        return replace(member, copies=tuple(copies.values()))


def path_meaning(route: Route | None) -> str:
    """Returns what a file's path says about its rows. Files with the same bytes and meaning are copies."""
    return repr(route and (route.as_of and route.as_of.timestamp(), sorted(route.path_values.items())))


def _skipped_as_repeat(member: Member) -> Member:
    reason = f"{member.entry.file.uri}: the same name and bytes were loaded before."
    return replace(member, files=(), verdict=Verdict("skipped", "duplicate", reason))


def _as_correction(member: Member, corrected: list[Entry]) -> Member:
    file = member.entry.file
    if any(it.file.created > file.created for it in corrected):
        reason = f"{file.uri}: a later upload was loaded."
        return replace(member, verdict=Verdict("skipped", "superseded", reason))
    return replace(member, replaces=tuple(it.file for it in reversed(corrected)))
