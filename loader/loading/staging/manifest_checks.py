"""Compares a delivery's files with the checksums and row counts in its manifest."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from loader.loading.staging.files import FileReader, Part, is_small
from loader.model.frozen import frozen
from loader.model.values import SourceFile
from loader.state.protocol.batches import Member
from loader.state.protocol.deliveries import Entry, content_id
from loader.state.protocol.manifests import Listed, count_mismatch, mismatch
from loader.state.storage import codec

_BLOCK_BYTES = 1024**2


@frozen
class FileHashes:
    md5: str
    sha256: str


def check_checksums(entry: Entry, reader: FileReader) -> None:
    """Checks every listed file, as one that differs stops the delivery for all of its tables."""

    def check(listed: Listed) -> None:
        assert listed.found is not None
        actual = checksums_of(listed.found, reader)
        for label, own, stated in (
            ("MD5", actual.md5, listed.md5),
            ("SHA-256", actual.sha256, listed.sha256),
        ):
            if stated not in (None, own):
                raise mismatch(listed.name, f"the {label} {own}", str(stated))

    stated = [it for it in entry.listed or () if it.md5 or it.sha256]
    list(reader.side_by_side(check, stated, lambda it: bool(it.found and is_small(it.found))))


def check_row_counts(member: Member, parts: Sequence[Part]) -> None:
    """Rejects the delivery if a file has another number of rows than its manifest states.

    `parts` are the member's files as they were read. Bad rows count, as the sender wrote them. With
    `read.unnest`, the parent rows are counted, and not the rows that their lists give.
    """
    by_name = {it.name: it for it in member.entry.listed or ()}
    for file, part in zip(member.files, parts, strict=True):
        if (listed := by_name.get(file.name)) and listed.rows is not None:
            header_rows = int(listed.counts_header and part.report.detected.get("header") == "true")
            rows, stated = part.report.rows + part.report.bad_rows, listed.rows - header_rows
            rows = rows if part.report.parent_rows is None else part.report.parent_rows
            if rows != stated:
                raise count_mismatch(file.name, rows, stated)


def checksums_of(file: SourceFile, reader: FileReader) -> FileHashes:
    return stored_hashes(file, reader, "", partial(_blocks, reader))


def stored_hashes(
    file: SourceFile, reader: FileReader, suffix: str, blocks: Callable[[SourceFile], Iterable[bytes]]
) -> FileHashes:
    """Returns the hashes of what `blocks` gives, and stores them for other tables, invocations and replays.

    `suffix` ends their key, and so must differ for each way of making the blocks.
    """

    def computed(readable: SourceFile) -> FileHashes:
        md5, sha256 = hashlib.md5(usedforsecurity=False), hashlib.sha256()
        for block in blocks(readable):
            reader.time.check()
            md5.update(block)
            sha256.update(block)
        return FileHashes(md5.hexdigest(), sha256.hexdigest())

    store, key = reader.objects.store, f"checksums/{content_id(file)}{suffix}"
    found = codec.load(store, key, FileHashes, reader.objects.owner)
    if found is None:
        found = reader.from_any_copy(file, computed)
        codec.create(store, key, found)
        reader.progressed = True
    return found


def _blocks(reader: FileReader, file: SourceFile) -> Iterator[bytes]:
    with reader.sources.open(file) as stream:
        yield from iter(partial(stream.read, _BLOCK_BYTES), b"")
