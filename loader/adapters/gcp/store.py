"""Keeps the loader's state in a Cloud Storage bucket. An object's version is its generation."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO, cast

from loader.adapters.gcp.calls import call
from loader.adapters.gcp.failures import HttpError, as_version_conflict, ignoring
from loader.adapters.gcp.objects import blob, pages
from loader.adapters.gcp.upload import ResumableUpload
from loader.model.ports import Deadline, Stored


class BucketStore:
    def __init__(self, bucket: str, prefix: str, deadline: Deadline) -> None:
        self._bucket = bucket
        self._root = f"{prefix.strip('/')}/".lstrip("/")
        self._deadline = deadline

    def get(self, key: str) -> Stored | None:
        def download(timeout: float) -> Stored:
            handle = blob(self._bucket, self._root + key)
            data = handle.download_as_bytes(timeout=timeout, retry=None)
            return Stored(data, str(handle.generation))

        with ignoring("notFound"):
            return call(self._deadline, download)
        return None

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        """Writes over version `replacing`, or with None only creates. Raises `VersionConflict` otherwise."""

        def upload(timeout: float) -> str:
            handle = blob(self._bucket, self._root + key)
            handle.upload_from_string(
                data, if_generation_match=int(replacing or 0), timeout=timeout, retry=None
            )
            return str(handle.generation)

        with as_version_conflict(f"{self.uri(key)} has changed"):
            return call(self._deadline, upload)

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        """A bucket gains nothing from knowing in advance which objects will be written."""
        return nullcontext()

    def delete(self, key: str) -> None:
        name = self._root + key
        with ignoring("notFound"):
            call(self._deadline, lambda timeout: blob(self._bucket, name).delete(timeout=timeout, retry=None))

    def read(self, key: str, start: int, size: int) -> bytes:
        def download(timeout: float) -> bytes:
            handle, last = blob(self._bucket, self._root + key), start + size - 1
            # Cloud Storage has no checksum for a part of an object.
            data = handle.download_as_bytes(start=start, end=last, checksum=None, timeout=timeout, retry=None)
            return bytes(data)

        try:
            return call(self._deadline, download)
        except HttpError as error:
            if error.status in (404, 416):  # 416: the object ends before `start`.
                return b""
            raise

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        first = start and self._root + start
        for page in pages(self._bucket, self._root + prefix, "items(name)", self._deadline, start=first):
            for item in page:
                yield item.name.removeprefix(self._root)

    def versions(self, prefix: str) -> dict[str, str]:
        listing = pages(self._bucket, self._root + prefix, "items(name,generation)", self._deadline)
        return {item.name.removeprefix(self._root): str(item.generation) for page in listing for item in page}

    def folders(self, prefix: str) -> list[str]:
        parent = self._root + prefix
        listing = pages(self._bucket, parent, "prefixes", self._deadline, delimiter="/")
        return sorted({folder[len(parent) : -1] for page in listing for folder in page.prefixes})

    @contextmanager
    def writer(self, key: str) -> Iterator[BinaryIO]:
        upload = ResumableUpload(self._bucket, self._root + key, self._deadline)
        try:
            yield cast(BinaryIO, upload)
            upload.finish()
        finally:
            upload.close()

    def uri(self, key: str) -> str:
        return f"gs://{self._bucket}/{self._root}{key}"
