"""Finds and records files whose events never came, by comparing each bucket's listing with the receipts.

One pass over a bucket may take several sweeps, so a stored cursor says where the next sweep goes on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime, timedelta
from functools import cached_property

from loader.app.invocation import Invocation
from loader.intake.recorder import FILES_AT_ONCE
from loader.model.errors import LoaderError, OutOfTime, ServiceError, VersionConflict, describe_bug
from loader.model.frozen import frozen
from loader.model.ports import CLOCK_SKEW
from loader.model.service_failures import Kind, kind_of
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.head import Head
from loader.state.storage import codec
from loader.state.storage.identity import claim_state

RECONCILED = timedelta(days=7)
"""A pass looks at files up to this old, and at older ones only if the last finished pass was longer ago."""
_LONGEST_PASS = timedelta(hours=20)


@frozen
class BucketPass:
    """An unfinished pass over one bucket."""

    began: datetime
    start: str = ""
    """The first name that has yet to be compared with the receipts."""
    is_wanted_again: bool = False
    """True if another pass was asked for after this one began."""


@frozen
class Passes:
    """What is stored between sweeps: the unfinished pass of each bucket, and when the last ones began."""

    cursors: Mapping[str, BucketPass] = field(default_factory=dict)
    step: int = FILES_AT_ONCE
    """How many files to compare at once."""
    whole: Mapping[str, datetime] = field(default_factory=dict)
    """When each bucket's last finished pass began. After an outage, the next pass reaches back that far."""


class Reconciler:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._time = invocation, invocation.time
        self._stored = codec.Rewritable(
            invocation.state.store, "reconciling.json", Passes, replaces_damaged=True
        )
        self._passes = Passes()
        # Comparing gets the first quarter of the sweep's time, and the rest is for draining the tables.
        self._until = self._time.started + (self._time.work_until - self._time.started) / 4

    def go_on(self, *, starts: bool) -> None:
        """Continues the unfinished passes for as long as there is time.

        `starts` also asks for a new pass over every bucket. A bucket that is partway through a pass gets the
        new pass afterwards.
        """
        self._take_over_passes(starts)
        # The oldest pass goes first, so that a bucket that is always wanted again cannot starve another.
        for _, bucket in sorted((it.began, name) for name, it in self._passes.cursors.items()):
            try:
                self._go_on_or_give_up(bucket)
            except (OutOfTime, VersionConflict):  # The next sweep goes on, or another has taken over.
                return

    def _take_over_passes(self, starts: bool) -> None:
        """Reads the passes, and writes any unfinished ones back, so that an earlier sweep stops."""
        while True:
            found = self._stored.get() or Passes()
            cursors = {name: it for name, it in found.cursors.items() if name in self._invocation.buckets}
            for bucket in self._invocation.buckets if starts else ():
                cursors[bucket] = self._requested_pass(bucket, cursors.get(bucket))
            whole = {name: it for name, it in found.whole.items() if name in self._invocation.buckets}
            self._passes = Passes(cursors, found.step, whole)
            # If this sweep dies or runs out of time before its first step ends, the next takes a smaller one.
            step = max(1, found.step // 2) if cursors else found.step
            if not cursors or self._stored.put(replace(self._passes, step=step)):
                return

    def _requested_pass(self, bucket: str, unfinished: BucketPass | None) -> BucketPass:
        now = self._time.now()
        if unfinished is None:
            return BucketPass(now)
        if now - unfinished.began > _LONGEST_PASS:
            self._log_failure(bucket, f"it began on {unfinished.began:%Y-%m-%d}, and is still going on")
        return replace(unfinished, is_wanted_again=bool(unfinished.start))

    def _go_on_or_give_up(self, bucket: str) -> None:
        try:
            while bucket in self._passes.cursors and self._time.now() < self._until:
                self._compare(bucket, self._passes.cursors[bucket])
        except (OutOfTime, VersionConflict):
            raise
        except Exception as error:  # Left to rise, it would keep every later sweep from its tables.
            self._log_failure(bucket, str(error) if isinstance(error, LoaderError) else describe_bug(error))
            if not (isinstance(error, ServiceError) and kind_of(error.failure) is Kind.RETRY):
                self._store_cursor(bucket, None)

    def _compare(self, bucket: str, cursor: BucketPass) -> None:
        """Records the unrecorded files among the next `step` recent ones, and stores how far the pass got."""
        unseen_from = self._passes.whole.get(bucket, cursor.began) - CLOCK_SKEW
        since = max(self._deployed_at(), min(cursor.began - RECONCILED, unseen_from))
        recent: list[SourceFile] = []
        for number, file in enumerate(self._invocation.landing.wanted_files(bucket, start=cursor.start)):
            if number and (len(recent) >= self._passes.step or self._time.now() >= self._until):
                self._record(recent)
                return self._store_cursor(bucket, replace(cursor, start=file.name))
            if file.created >= since:
                recent.append(file)
        self._record(recent)
        self._passes = replace(self._passes, whole={**self._passes.whole, bucket: cursor.began})
        self._store_cursor(bucket, BucketPass(self._time.now()) if cursor.is_wanted_again else None)
        return self._invocation.log("INFO", "reconcile_done", f"Compared gs://{bucket} with the receipts")

    def _deployed_at(self) -> datetime:
        """Returns when the loader was deployed. Older files are a backfill, which only a person starts."""
        first_used = self._first_used
        return min(first_used, self._invocation.deployed_at or first_used)

    @cached_property
    def _first_used(self) -> datetime:
        it = self._invocation
        return claim_state(it.state.store, it.config.project, self._time.now()).created

    def _record(self, files: list[SourceFile]) -> None:
        for it in self._invocation.recorder.record_new(files, _last_rebuild):
            if marker := it.missed_marker:
                message = f"{it.file.uri} is newer than its marker. Upload {marker.uri} again to load it."
                self._invocation.log(
                    "WARNING", "file_left_behind", message, table=str(it.table), file=it.file.uri
                )
            self._time.check()

    def _store_cursor(self, bucket: str, cursor: BucketPass | None) -> None:
        """Stores where the bucket's pass goes on, or ends it if `cursor` is None, and doubles the step."""
        cursors = {name: it for name, it in {**self._passes.cursors, bucket: cursor}.items() if it}
        self._passes = replace(self._passes, cursors=cursors, step=min(2 * self._passes.step, FILES_AT_ONCE))
        if not self._stored.put(self._passes):
            raise VersionConflict("another sweep has moved the cursor")

    def _log_failure(self, bucket: str, cause: str) -> None:
        message = f"Could not compare all of gs://{bucket} with the receipts: {cause}"
        self._invocation.log("ERROR", "reconcile_failed", message)


def _last_rebuild(_table: TableRef, head: Head, _files: Sequence[SourceFile]) -> datetime | None:
    """Keeps out files from before the last rebuild, which have no receipt as its source lacked them."""
    return head.rebuilt
