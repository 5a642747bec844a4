"""Opens tar files. One may be compressed as a whole, so it is read from its start and never backwards."""

import tarfile
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, cast

from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.archives.members import ArchiveMember, is_litter, too_many_members
from loader.reading.streams import Content


class _Forward:
    """Lets tarfile seek in a stream that can only be read."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._position = 0
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if size > limits.READ_BYTES:  # tarfile reads a header of any length into memory.
            raise ValueError("a member's header is too long")
        self.last_read = self._content.read(size)
        self._position += len(self.last_read)
        return self.last_read

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(position - self._position, limits.BLOCK_BYTES)):
            pass
        if self._position != position:
            raise EOFError("a member ends too soon")

    def tell(self) -> int:
        return self._position


class TarArchive:
    """A tar is read forwards only, so an instance either lists its members or opens some in their order."""

    def __init__(self, content: Content) -> None:
        self._stream = _Forward(content)
        self._tar = tarfile.TarFile(
            fileobj=cast(BinaryIO, self._stream), encoding="utf-8", errors="backslashreplace"
        )

    def members(self) -> list[ArchiveMember]:
        members = []
        for count, entry in enumerate(self._tar, 1):
            if count > limits.MEMBERS:
                raise too_many_members()
            entry.pax_headers = {}  # These may be of any size, and are of no use here.
            if not entry.isdir() and not is_litter(entry.name):
                members.append(ArchiveMember(entry.name.removeprefix("./"), entry.size, entry))
        self._check_end()
        return members

    def _check_end(self) -> None:
        """Checks that the listing reached the archive's end, as tarfile also stops at a damaged header.

        Reading on to the last byte makes any compression around the archive test its checksum.
        """
        if self._stream.last_read != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive lacks its end")
        while rest := self._stream.read(limits.BLOCK_BYTES):
            if rest.strip(b"\0"):
                raise ValueError("the archive goes on after its end")

    def open(self, member: ArchiveMember) -> AbstractContextManager[Any]:
        stream = self._tar.extractfile(member.entry) if member.entry.isfile() else None
        if stream is None:
            raise Rejected(
                "unsupported_format",
                "it is a link or a device, not a file",
                "Pack the file itself, as `tar --dereference --hard-dereference` does",
            )
        return stream
