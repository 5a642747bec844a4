"""Declares what a manifest says of each file that it lists, and words the faults of a delivery that differs.

A manifest is a marker file that lists the files of its delivery, perhaps with their sizes and checksums.
"""

from collections.abc import Sequence

from loader.model import wording
from loader.model.errors import Held, Rejected
from loader.model.faults import FORCE, Fault, Remedy
from loader.model.frozen import frozen
from loader.model.values import SourceFile

MISSING_FILES = "missing_files"
MISMATCH = "manifest_mismatch"
REUSED_FILES = "reused_files"
_SHOWN = 10


@frozen
class Listed:
    """One file of a manifest. A field is None if the manifest does not state it."""

    name: str
    rows: int | None = None
    size: int | None = None
    md5: str | None = None
    sha256: str | None = None
    found: SourceFile | None = None
    """The upload that had this name at the last look."""
    counts_header: bool = False
    """True if `rows` includes the file's header, if it has one."""


def missing_names(listed: Sequence[Listed]) -> list[str]:
    return [it.name for it in listed if it.found is None]


def missing_files(manifest: SourceFile, listed: Sequence[Listed]) -> Fault:
    names = missing_names(listed)
    count = f"{len(names):,} of {len(listed):,}"
    problem = f"it lists files that have not come, {count}: {wording.listed(names, _SHOWN)}"
    return Fault(MISSING_FILES, problem, file=manifest.uri)


def mismatch(name: str, actual: str, stated: str) -> Rejected:
    problem = f"it has {actual}, but the manifest says {stated}"
    return Rejected(MISMATCH, problem, "Upload a corrected file, or a corrected manifest", file=name)


def left_over(
    listed: Sequence[Listed], earlier: Sequence[SourceFile], files: Sequence[SourceFile]
) -> list[str]:
    """Names the files of a manifest that seem to be left over from the `earlier` delivery.

    Say that a sender uploads a.csv and a manifest under the same names every night. If tonight's manifest
    comes first, a.csv is still last night's, and must not load as tonight's. `files` are the uploads that now
    have the listed names.

    A file for which the manifest states a size, a checksum or a count is not named, as comparing that would
    expose an old one. Nor is any file of a manifest that adds a name, which is taken to extend the earlier
    delivery.
    """
    if not {it.name for it in files} <= {it.name for it in earlier}:
        return []
    only_named = {it.name for it in listed if (it.rows, it.size, it.md5, it.sha256) == (None,) * 4}
    earlier_uploads = {(it.name, it.generation) for it in earlier}
    return [it.name for it in files if it.name in only_named and (it.name, it.generation) in earlier_uploads]


def held_as_reused(names: Sequence[str]) -> Held:
    """Returns the hold for a manifest that lists files which `left_over` has named."""
    which = wording.listed(names, 1)
    return Held(
        REUSED_FILES,
        f"it lists files that have not been uploaded again since the last manifest: {which}",
        "It loads by itself once they are",
        Remedy("If they are meant to stay as they are", command=FORCE),
        Remedy("If the sender always uploads the manifest last", adds={"allow": [REUSED_FILES]}),
    )


def count_mismatch(name: str, actual: int, stated: int) -> Rejected:
    return mismatch(name, f"{wording.counted(actual, 'row')} of data", f"{stated:,}")
