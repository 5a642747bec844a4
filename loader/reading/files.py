"""Reads a stored file, which is one table's rows or an archive of such files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from loader.config.settings.read import LOADER_ONLY
from loader.model.errors import DeliveryError, Rejected
from loader.model.faults import Remedy
from loader.model.patterns.object_names import parse_pattern
from loader.model.values import SourceFile
from loader.planning.schema.inputs import ReadReport, ReadRequest
from loader.reading import limits
from loader.reading.formats.choice import IsArchive
from loader.reading.read import Sink, read_whole, trying_advice
from loader.reading.stored import open_stored


def read_file(
    open_file: Callable[[], BinaryIO], file: SourceFile, request: ReadRequest, sink: Sink
) -> ReadReport:
    """Gives the file's typed rows to the sink, and reports on them. `open_file` may be called many times.

    A fault of the file raises `Rejected` or `Held`. Errors of the stream and of the sink pass through.
    """
    try:
        return _read(open_file, file, request, sink)
    except DeliveryError as found:
        error = (found.without_values() if request.hides_values else found).in_file(file.name)
        # A remedy may name a setting that a load job lacks, and then the engine has to change too.
        suggested = {name for fault in error.faults for it in fault.remedies for name in it.names}
        named = [f"`read.{name}`" for name in LOADER_ONLY if f"read.{name}" in suggested]
        if not named or request.settings.engine != "bigquery":
            raise error from None
        raise error.advising(Remedy(f"To set {' or '.join(named)}", {"read.engine": None})) from None


def _read(
    open_file: Callable[[], BinaryIO], file: SourceFile, request: ReadRequest, sink: Sink
) -> ReadReport:
    settings = request.settings
    if file.size > limits.FILE_BYTES and not request.sample and settings.engine == "loader":
        raise limits.too_large(f"its size, {limits.spell_size(file.size)},", limits.FILE_BYTES)
    opener = partial(open_stored, open_file, file, settings)
    if settings.members is None:
        with suppress(IsArchive), trying_advice(opener, file, request):
            return read_whole(opener, file, request, sink)
    if request.sample and settings.engine == "bigquery":
        raise Rejected(
            "load_job", "a load job cannot read an archive", "Unpack it", Remedy("Or", {"read.engine": None})
        )
    # Few files need tarfile and zipfile, which are slow to import.
    from loader.reading.archives.archive import Archive, NoArchive
    from loader.reading.archives.joining import read_archive

    with suppress(NoArchive):
        return read_archive(Archive(open_file, file, settings), request, sink)
    # Several tables may share a pattern of `files`, and then only `members` says whose a plain file is.
    pattern = settings.members or "**"
    if parse_pattern(pattern.rpartition("/")[2]).match(file.name.rpartition("/")[2]) is None:
        raise Rejected(
            "wrong_format",
            "it is no archive",
            "Rename it",
            "Or set `members` only on an entry of `files` that is for archives",
            detail=f", and its own name does not match `read.members`, which is {pattern!r}",
        )
    with trying_advice(opener, file, request):
        report = read_whole(opener, file, request, sink)
    return replace(report, notes=(*report.notes, "It is no archive, but its name matches `read.members`."))
