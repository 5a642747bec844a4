"""Recognises a copy of a loaded file by its text, whatever its compression, byte order mark or line ends.

The table's index of uploads knows each file by a `text_id`. That id is made from the text's first 64 KiB,
which is cheap for a file of any size, or from all the text if a different file already has the same start.
A binary file has no `text_id`, and is known by its size and checksum.
"""

import base64
import codecs
import io
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import google_crc32c

from loader.config.settings.read import ReadSettings
from loader.config.settings.tables import TableSettings
from loader.loading.staging.files import FileReader, Part
from loader.loading.staging.manifest_checks import checksums_of, stored_hashes
from loader.model.errors import DeliveryError, OutOfTime
from loader.model.ids import digest
from loader.model.ports import Workers
from loader.model.values import SourceFile
from loader.reading.stored import open_stored
from loader.reading.streams import Content, unpack
from loader.state.protocol.batches import Member
from loader.state.protocol.deliveries import bytes_id
from loader.state.protocol.resending import held_as_copy
from loader.state.storage.uploads import Uploads

_START_BYTES = 64 * 1024
_WORKBOOK_PROPERTIES = ("docProps/", "meta.xml")
_DEFAULT_SETTINGS = ReadSettings()


def with_text_ids(
    reader: FileReader, uploads: Uploads, workers: Workers, files: Sequence[SourceFile]
) -> list[SourceFile]:
    """Returns a delivery's files with their `text_id`, which finds copies in other compression or line ends.

    Of the long files that start alike, only the first and its copies get the id of that start. So each
    text has one id, however many share its start.
    """
    first_with: dict[str, SourceFile] = {}
    identified = []
    for file, is_long in workers.map(partial(_with_id_of_start, reader), files):
        start_id, own = uploads.copy_ids(file)[-1], file
        if is_long and (start_id in first_with or uploads.has_had(start_id)):
            first = first_with.get(start_id) or uploads.loaded_with_id(start_id)
            with suppress(DeliveryError, OutOfTime):  # Reading the file will meet the same, and deal with it.
                if not (first and (first.uri == file.uri or _has_text_of(first, file, reader))):
                    own = replace(file, text_id=digest(_hash_of_text(file, reader), length=16))
        if own is file:
            first_with.setdefault(start_id, file)
        identified.append(own)
    return identified


def _with_id_of_start(reader: FileReader, file: SourceFile) -> tuple[SourceFile, bool]:
    """Returns the file with an id made from the first 64 KiB of its text, and whether it may have more.

    For a small, plain file that equals the id of its stored bytes, and is left unset. Such a file needs no
    second entry in the index, and is found even if an earlier release loaded it.
    """
    start = b""
    with suppress(DeliveryError):  # Reading the file will report the fault.
        start = reader.from_any_copy(file, partial(_start_of_text, reader))
    checksum = base64.b64encode(google_crc32c.value(start).to_bytes(4)).decode()
    text_id = bytes_id(replace(file, size=len(start), checksum=checksum))
    named = replace(file, text_id=text_id) if start and text_id != bytes_id(file) else file
    return named, len(start) == _START_BYTES


def check_copies(
    member: Member, parts: Sequence[Part], reader: FileReader, settings: TableSettings
) -> list[str]:
    """Raises `Held` if a file of the delivery would add the same rows as another file did.

    `member.copies` are the suspects, which are confirmed here by a strong hash. One is let in if it has no
    rows, if the delivery is forced, or if its path gives its rows another date or path column. Returns a
    remark for each that is let in with rows and with the checksum of its original.
    """
    rows = {file: part.report.rows for file, part in zip(member.files, parts, strict=True)}
    copies = [it for it in member.copies if rows[it.file]]
    for copy in copies:
        if copy.gives_same_rows and not member.entry.force and _has_text_of(copy.original, copy.file, reader):
            raise held_as_copy(member.entry.file, copy.file, copy.original, settings)
    exact = (it for it in copies if bytes_id(it.file) == bytes_id(it.original))
    let_in = (it for it in exact if member.entry.force or not it.gives_same_rows)
    return [f"{it.file.name} has the same size and checksum as {it.original.uri}." for it in let_in]


def _has_text_of(original: SourceFile, file: SourceFile, reader: FileReader) -> bool:
    """Confirms a suspected copy by SHA-256, as two files may only start alike, or share a CRC32C."""

    def hash_of(one: SourceFile) -> str:
        if bytes_id(file) == bytes_id(original):
            return checksums_of(one, reader).sha256
        return _hash_of_text(one, reader)

    try:
        known = hash_of(original)
    except DeliveryError:  # The original is gone, and its entry in the index is all that is known of it.
        return True
    return known == hash_of(file)


def _start_of_text(reader: FileReader, file: SourceFile) -> bytes:
    start = b""
    with closing(_plain_text(reader, file)) as blocks:
        while len(start) < _START_BYTES and (block := next(blocks, b"")):
            start += block
    return start[:_START_BYTES]


def _hash_of_text(file: SourceFile, reader: FileReader) -> str:
    return stored_hashes(file, reader, "-text", partial(_plain_text, reader)).sha256


def _plain_text(reader: FileReader, file: SourceFile) -> Generator[bytes]:
    """Yields the unpacked text as UTF-8 with no byte order mark, and LF after each line, the last included.

    The text of a zip or a workbook is its list of members. A tar or another binary format yields nothing, as
    its start says little about its rows.
    """
    with (
        open_stored(partial(reader.open_and_keep, file), file, _DEFAULT_SETTINGS) as packed,
        ExitStack() as stack,
    ):
        content = unpack(packed, stack)
        if content.container not in (None, "tar"):
            yield _members_text(content)
            return
        is_wide = content.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if content.container or (b"\0" in content.head and not is_wide):
            return
        decoding = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("surrogateescape")
        decoder, line_ends = io.IncrementalNewlineDecoder(decoding, translate=True), 0
        for data in chain(iter(partial(content.read, _START_BYTES), b""), [b""]):
            block = decoder.decode(data, final=not data).encode(errors="surrogateescape")
            # Line ends are held back until more text follows, as blank lines at the end are no rows.
            if text := block.rstrip(b"\n"):
                yield b"\n" * line_ends + text
                line_ends = 0
            line_ends += len(block) - len(text)
    yield b"\n"


def _members_text(content: Content) -> bytes:
    """Lists the names, sizes and checksums in a zip, less the parts that say when a workbook was saved."""
    from loader.reading.archives.zips import ZipArchive  # Most runs never need zipfile.

    left_out = () if content.container == "zip" else _WORKBOOK_PROPERTIES
    members = (it for it in ZipArchive(content).members() if not it.name.startswith(left_out))
    return repr(sorted((it.name, it.size, it.entry.CRC) for it in members)).encode()
