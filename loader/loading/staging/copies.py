"""Tells copies of a file by their text, whatever its compression, byte order mark or line ends.

A file's first characters name it in the index of uploads, which costs the same for a file of any size. Only
if two files share that name are they compared whole. A file that is no text goes by its stored bytes.
"""

import base64
import codecs
import hashlib
import io
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

import google_crc32c

from loader.config.settings.read import ReadSettings
from loader.config.settings.tables import TableSettings
from loader.loading.staging.files import FileReader, Part
from loader.loading.staging.manifest_checks import checksums_of
from loader.model.errors import DeliveryError
from loader.model.values import SourceFile
from loader.reading.stored import open_stored
from loader.reading.streams import unpack
from loader.state.protocol.batches import Copy, Member
from loader.state.protocol.deliveries import bytes_id
from loader.state.protocol.resending import held_as_copy

_START_BYTES = 64 * 1024
_UNTYPED = ReadSettings()


def with_text_id(reader: FileReader, file: SourceFile) -> SourceFile:
    """Returns the file with a `text_id`, by which a copy with other compression or line ends is found.

    The id is made from the size and checksum of the first 64 KiB of its text, as plain UTF-8. For a small,
    plain file that equals the id of its stored bytes, and is left unset. Such a file needs no second entry in
    the index, and is found even if an earlier release loaded it. A file that is no text gets no id either.
    """
    start = b""
    with suppress(DeliveryError):  # Reading the file will report the fault.
        start = reader.from_any_copy(file, partial(_start_of_text, reader))
    checksum = base64.b64encode(google_crc32c.value(start).to_bytes(4)).decode()
    text_id = bytes_id(replace(file, size=len(start), checksum=checksum))
    return replace(file, text_id=text_id) if start and text_id != bytes_id(file) else file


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
        if copy.gives_same_rows and not member.entry.force and _is_confirmed(copy, reader):
            raise held_as_copy(member.entry.file, copy.file, copy.original, settings)
    let_in = (
        it for it in copies if _has_same_checksum(it) and (member.entry.force or not it.gives_same_rows)
    )
    return [f"{it.file.name} has the same size and checksum as {it.original.uri}." for it in let_in]


def _has_same_checksum(copy: Copy) -> bool:
    return bytes_id(copy.file) == bytes_id(copy.original)


def _is_confirmed(copy: Copy, reader: FileReader) -> bool:
    """Compares strong hashes, as two files may only start alike, or share a CRC32C by chance."""

    def hash_of(file: SourceFile) -> str:
        if _has_same_checksum(copy):
            return checksums_of(file, reader).sha256
        return reader.from_any_copy(file, partial(_hash_of_text, reader))

    try:
        original = hash_of(copy.original)
    except DeliveryError:  # The original is gone, and its entry in the index is all that is known of it.
        return True
    return original == hash_of(copy.file)


def _start_of_text(reader: FileReader, file: SourceFile) -> bytes:
    start = b""
    with closing(_plain_text(reader, file)) as blocks:
        while len(start) < _START_BYTES and (block := next(blocks, b"")):
            start += block
    return start[:_START_BYTES]


def _hash_of_text(reader: FileReader, file: SourceFile) -> str:
    whole = hashlib.sha256()
    for block in _plain_text(reader, file):
        reader.time.check()
        whole.update(block)
    return whole.hexdigest()


def _plain_text(reader: FileReader, file: SourceFile) -> Generator[bytes]:
    """Yields the unpacked text as UTF-8 with no byte order mark, and LF after each line, the last included.

    It yields nothing for an archive or a binary format, whose start says little about its rows.
    """
    with open_stored(partial(reader.open_and_keep, file), file, _UNTYPED) as packed, ExitStack() as stack:
        content = unpack(packed, stack)
        is_wide = content.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if content.container or (b"\0" in content.head and not is_wide):
            return
        decoding = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("surrogateescape")
        decoder, line_ends = io.IncrementalNewlineDecoder(decoding, translate=True), 0
        while data := content.read(_START_BYTES):
            block = decoder.decode(data).encode(errors="surrogateescape")
            # Line ends are held back until more text follows, as blank lines at the end are no rows.
            if text := block.rstrip(b"\n"):
                yield b"\n" * line_ends + text
                line_ends = 0
            line_ends += len(block) - len(text)
    yield b"\n"
