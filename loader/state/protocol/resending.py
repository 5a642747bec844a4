"""Decides what to do with new bytes under a name that was loaded before.

They may be a correction of the earlier upload, or simply the next delivery, as with a daily latest.csv. The
setting `resent` can say which. If nothing shows that, and it matters to the table, the upload is held.
Another version of a name, such as a_v2.csv after a.csv, is judged alike, but only a person makes it replace.
"""

from enum import Enum, auto

from loader.config.settings.tables import TableSettings
from loader.model.errors import Held, Rejected
from loader.model.faults import FORCE, Remedy, shell_word
from loader.model.values import SourceFile
from loader.state.protocol.deliveries import Entry, Receipt, content_id
from loader.state.protocol.manifests import count_mismatch

_WAYS_TO_ADD = (
    Remedy("If it is one more delivery", command=FORCE),
    Remedy("If all such files are", {"resent": "add"}),
)


class Resend(Enum):
    """What is done with the new upload."""

    ADD = auto()
    REPLACE = auto()
    HOLD = auto()
    COMPARE = auto()
    """It is added if that gives the same table as replacing would, and held otherwise."""


def resend_of(entry: Entry, previous: Receipt, settings: TableSettings, *, is_dated: bool) -> Resend:
    """Decides what to do with new bytes under a known name.

    `previous` is the last loaded upload of the name, or else of another version of it. `is_dated` is true if
    the name gives an `as_of`.
    """
    if settings.resent == "add":
        return Resend.ADD
    if has_files_of(entry, previous.entry) and takes_gained_files(settings):
        return Resend.ADD
    setting = settings.resent if previous.entry.file.name == entry.file.name else None
    if setting == "replace" or (entry.is_correction and not settings.has_result_checks):
        return Resend.REPLACE
    if entry.force:
        return Resend.ADD
    if setting == "hold":
        return Resend.HOLD
    had_no_effect = not previous.staged_rows and not settings.deletes_absent_rows
    if had_no_effect or not may_outlast_correction(settings, is_dated=is_dated):
        return Resend.ADD
    return Resend.COMPARE if overwrites(settings) else Resend.HOLD


def may_outlast_correction(settings: TableSettings, *, is_dated: bool) -> bool:
    """True if an upload's rows may stay in the table although a correction of it is added.

    Where rows overwrite, new bytes under a name with no date are the next delivery, and no correction.
    """
    replaces_all_rows = settings.traits.replaces_all_rows or (settings.snapshot and not settings.soft_delete)
    return not replaces_all_rows and (is_dated or not overwrites(settings))


def overwrites(settings: TableSettings) -> bool:
    """True if a row that comes again takes the place of the old one, and is not added to it."""
    return not (settings.traits.only_adds_rows or settings.accumulates_by_sql)


def takes_gained_files(settings: TableSettings) -> bool:
    """True if a folder that has only gained files can simply be added to what it brought before.

    `append` reads only the new files, so a `unique` check would miss a value that the old files have.
    """
    is_judged_in_part = settings.traits.only_adds_rows and any(check.unique for check in settings.checks)
    return not (settings.accumulates_by_sql or is_judged_in_part)


def is_next_delivery(settings: TableSettings, *, is_dated: bool) -> bool:
    """True if a name such as `latest.csv` is simply used again, in a mode where new rows overwrite old."""
    return settings.resent is None and overwrites(settings) and not is_dated


def is_repeat(entry: Entry, earlier: Entry) -> bool:
    """True if the two deliveries have the same files, by name and by bytes."""
    return has_files_of(entry, earlier) and has_files_of(earlier, entry)


def has_files_of(entry: Entry, earlier: Entry) -> bool:
    """True if the entry has all of the earlier one's files unchanged, as a folder that has grown does."""
    return set(map(content_id, entry.files)).issuperset(map(content_id, earlier.files))


def held_as_resent(file: SourceFile, settings: TableSettings, earlier: SourceFile) -> Held:
    """Returns the hold for `file`, which has other bytes than the loaded `earlier` upload or version."""
    if earlier.name != file.name:
        return Held(
            "resent",
            f"its name makes it another version of {earlier.uri}, which was loaded",
            _way_to_replace("If this one corrects it", file, settings)
            if file.created >= earlier.created
            else "If this one corrects it, undo that one and retry this one",
            Remedy("If it is out of date", command=f"skip {shell_word(file.uri)}"),
            *_WAYS_TO_ADD,
        )
    replacing = () if settings.has_result_checks else (Remedy("If all such files do", {"resent": "replace"}),)
    return Held(
        "resent",
        "an upload of this name with other content was loaded",
        _way_to_replace("If this one corrects it", file, settings),
        *replacing,
        *_WAYS_TO_ADD,
    )


def held_as_copy(file: SourceFile, copy: SourceFile, original: SourceFile, settings: TableSettings) -> Held:
    """Returns the hold for a copy. `copy` is the delivery's `file` itself, or a file in its folder."""
    which = "it" if copy == file else copy.name
    is_exact = copy.checksum == original.checksum
    likeness = "has the same bytes as" if is_exact else "seems to hold the same text as"
    return Held(
        "duplicate",
        f"{which} {likeness} {original.uri}, so those rows would count twice",
        Remedy("If it is a stray copy", command=f"skip {shell_word(file.uri)}"),
        _way_to_replace("If it takes the place of the other", file, settings),
        *_WAYS_TO_ADD,
    )


def _way_to_replace(words: str, file: SourceFile, settings: TableSettings) -> Remedy:
    if settings.has_result_checks:  # A `result` check cannot judge a write that also takes rows back.
        return Remedy(f"{words}, undo the earlier upload and retry this one")
    return Remedy(words, command=f"retry {shell_word(file.uri)} --replace")


def contradicted_count(entry: Entry, earlier: Entry) -> Rejected | None:
    """Returns a rejection if two manifests give the same file different row counts.

    The file may not be read a second time, so nothing else would notice.
    """
    counted = {content: rows for content, (_, rows) in _stated_rows(earlier).items()}
    for content, (name, rows) in _stated_rows(entry).items():
        if counted.get(content, rows) != rows:
            return count_mismatch(name, counted[content], rows)
    return None


def _stated_rows(entry: Entry) -> dict[str, tuple[str, int]]:
    stated = {it.name: it.rows for it in entry.listed or () if it.rows is not None}
    return {content_id(it): (it.name, stated[it.name]) for it in entry.files if it.name in stated}
