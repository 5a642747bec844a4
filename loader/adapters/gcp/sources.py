"""Lists, describes and opens the users' files in Cloud Storage buckets. It never writes to them."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from loader.adapters.gcp.calls import call
from loader.adapters.gcp.download import Download, gone
from loader.adapters.gcp.failures import ignoring
from loader.adapters.gcp.objects import blob, pages
from loader.model.ports import Deadline
from loader.model.values import SourceFile

if TYPE_CHECKING:
    from google.cloud.storage import Blob

_LISTED_FIELDS = "items(name,generation,size,crc32c,timeCreated)"
# No object has one of these names, and in a URL they would name the bucket or its listing.
_IMPOSSIBLE_NAMES = frozenset({"", ".", ".."})


class BucketSources:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline

    def stat(self, bucket: str, name: str) -> SourceFile | None:
        return self.resolve(bucket, name, None)

    def resolve(self, bucket: str, name: str, generation: str | None) -> SourceFile | None:
        if name in _IMPOSSIBLE_NAMES or (generation is not None and not _is_generation(generation)):
            return None

        def describe(timeout: float) -> SourceFile:
            handle = blob(bucket, name, int(generation) if generation else None)
            handle.reload(timeout=timeout, retry=None)
            return _source_file(bucket, handle)

        with ignoring("notFound"):
            return call(self._deadline, describe)
        return None

    def files(self, bucket: str, prefix: str, start: str = "") -> Iterator[SourceFile]:
        for page in pages(bucket, prefix, _LISTED_FIELDS, self._deadline, start=start):
            for item in page:
                yield _source_file(bucket, item)

    def open(self, file: SourceFile) -> BinaryIO:
        if not _is_generation(file.generation):
            raise gone(file)
        # An empty object is never fetched, so no read would find it gone.
        if file.size == 0 and self.resolve(file.bucket, file.name, file.generation) is None:
            raise gone(file)
        return io.BufferedReader(Download(file, self._deadline), buffer_size=2**16)


def _is_generation(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20 and 0 < int(text) < 2**63


def _source_file(bucket: str, item: "Blob") -> SourceFile:
    return SourceFile(bucket, item.name, str(item.generation), item.size, item.crc32c, item.time_created)
