"""Waiting inside one process: quick retries of a call, and polling for the end of a job."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from random import Random
from typing import BinaryIO

from loader.model.errors import OutOfTime, ServiceError
from loader.model.frozen import frozen
from loader.model.ports import Deadline, Result, Store, Stored
from loader.model.service_failures import Kind, is_full_disk, kind_of
from loader.model.values import Job

_TRIES = 6
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=0.6), timedelta(seconds=4)
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.2, 3.0


def backoff(failures: int, initial: timedelta, longest: timedelta, random: Random) -> timedelta:
    """Returns the pause after that many failures in a row. It grows exponentially, with jitter."""
    seconds = min(longest.total_seconds(), initial.total_seconds() * 2 ** min(failures - 1, 60))
    return timedelta(seconds=seconds * random.uniform(0.5, 1))


def poll_job(look: Callable[[], Job | None], wait: Callable[[float], None]) -> Job:
    """Calls `look` until the job is done. In between it calls `wait` with a growing number of seconds."""
    seconds = FIRST_POLL_SECONDS
    while (job := look()) is None or not job.done:
        wait(seconds)
        seconds = min(seconds * 1.5, LONGEST_POLL_SECONDS)
    return job


@frozen
class Retrier:
    """Repeats a call through a few seconds of errors, such as a rate limit."""

    deadline: Deadline
    random: Random

    def call(self, action: Callable[[], Result]) -> Result:
        for failures in range(1, _TRIES):
            try:
                return action()
            except ServiceError as error:
                if kind_of(error.failure) is not Kind.RETRY or is_full_disk(error.failure):
                    raise
                pause = backoff(failures, _FIRST_PAUSE, _LONGEST_PAUSE, self.random).total_seconds()
                if pause >= self.deadline.remaining():
                    raise OutOfTime(f"no time is left to try again after: {error}") from error
                self.deadline.clock.sleep(pause)
        return action()


@frozen
class RetryingStore:
    """A `Store` whose calls are repeated through brief errors. Listings and streams retry by themselves."""

    store: Store
    retrier: Retrier

    def get(self, key: str) -> Stored | None:
        return self.retrier.call(lambda: self.store.get(key))

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        return self.retrier.call(lambda: self.store.put(key, data, replacing=replacing))

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        return self.store.creating(objects)

    def delete(self, key: str) -> None:
        self.retrier.call(lambda: self.store.delete(key))

    def read(self, key: str, start: int, size: int) -> bytes:
        return self.retrier.call(lambda: self.store.read(key, start, size))

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        return self.store.keys(prefix, start)

    def versions(self, prefix: str) -> dict[str, str]:
        return self.retrier.call(lambda: self.store.versions(prefix))

    def folders(self, prefix: str) -> list[str]:
        return self.retrier.call(lambda: self.store.folders(prefix))

    def writer(self, key: str) -> AbstractContextManager[BinaryIO]:
        return self.store.writer(key)

    def uri(self, key: str) -> str:
        return self.store.uri(key)
