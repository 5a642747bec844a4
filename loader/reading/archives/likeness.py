"""Checks that an archive's members have the same columns, for a table with no `read.members`."""

from contextlib import closing, suppress
from itertools import chain

from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.planning.schema.inputs import ReadRequest
from loader.reading.archives.archive import Archive, OpenMember
from loader.reading.archives.members import ArchiveMember, listed
from loader.reading.chunks import Context, Reread
from loader.reading.formats.choice import read_chunks
from loader.reading.read import naming_file
from loader.reading.together import joinable_text

_PATTERN = {"read.members": "a pattern for the members that this table takes"}


def check_alike(archive: Archive, request: ReadRequest) -> None:
    """Refuses members with unlike columns. Reading them would fail later, with a misleading fault."""
    first: tuple[ArchiveMember, frozenset[str]] | None = None
    blank, layouts = Context(request, archive.file.name), set[object]()
    with closing(archive.open_groups()) as groups:
        for it in chain.from_iterable(groups):
            # A header that an earlier member had gives the same columns, so the rows need not be split.
            if it.data and (text := joinable_text(0, it.file, it.data, blank)):
                if text.layout in layouts:
                    continue
                layouts.add(text.layout)
            try:
                with naming_file(it.file):
                    columns = member_columns(it, request)
            except Rejected as error:
                if error.code == "file_too_large":
                    raise
                raise error.advising(Remedy("Or, to leave it out", asks=_PATTERN)) from error
            first = first or ((it.member, columns) if columns else None)
            if first and columns and columns != first[1]:
                raise Rejected(
                    "mixed_files",
                    f"its members {first[0].path!r} and {it.member.path!r} have unlike columns. "
                    f"It holds {listed(archive.members)}",
                    Remedy(asks=_PATTERN),
                    Remedy("To take them all", {"read.members": "**"}),
                )


def member_columns(member: OpenMember, request: ReadRequest) -> frozenset[str]:
    """Returns the match keys of the member's columns. An alias counts as its column."""
    aliased = {match_key(alias): match_key(it.field.name) for it in request.columns for alias in it.aliases}
    context, found = Context(request, member.file.name), set()
    with closing(read_chunks(member.open, context)) as chunks, suppress(Reread):
        for chunk in chunks:
            found |= {match_key(header) for header, _ in chunk.columns}
            if context.tabular or request.sample:  # Only in JSON can a later row bring a new column.
                break
    return frozenset(aliased.get(key, key) for key in found)
