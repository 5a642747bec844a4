"""Decides what a failed call or job leads to: a wait, a rejected delivery or a held table.

`loading/recovery.py` calls these functions, and their outcomes go into the table's head.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

from loader.config.settings.sections import RetrySettings
from loader.model.errors import DeliveryError, TableHeld
from loader.model.ids import digest
from loader.model.service_failures import CHANGED_MEANWHILE, Kind, advice_on_limit, kind_of
from loader.model.values import Failure, TableInfo
from loader.runtime.retrying import backoff
from loader.state.protocol.batches import BatchRecord
from loader.state.protocol.head import FailureStreak, Head, Split, Wait
from loader.state.protocol.outcomes import AttemptFailed, LongWait, ShortWait

PASSING = (Kind.RETRY, Kind.QUOTA, Kind.BUFFER)
"""The failures that go away by themselves."""

_LONGEST_SLEEP = timedelta(seconds=20)
_QUOTA_PAUSE = timedelta(minutes=15)
_LEAST_PATIENCE_FOR_LONG_WAITS = timedelta(hours=24)
_ALIKE_TO_HOLD = 3
_STREAMING_WINDOW = timedelta(minutes=30)
"""Rows that were streamed over REST cannot be updated or deleted for this long."""
_PAUSE_AFTER_BUFFER_ERROR = timedelta(minutes=5)
_REMEDIES_BY_MESSAGE = {
    "No matching signature": "CAST the value in the config's SQL, or declare its column with another type",
    CHANGED_MEANWHILE: "Pause that writer, and run this again",
}
_HOLDS = {
    "accessDenied": ("permission", "Grant the permission: `loader check --cloud` names the role."),
    "bytesBilledLimitExceeded": ("bytes_billed", "Raise max_bytes_billed, or partition the table."),
    "notFound": ("not_found", "Restore it, or correct the config."),
}


def hold_for(failure: Failure) -> TableHeld:
    """Returns the hold for a failure that will not pass by itself, with advice that suits it."""
    if advice := advice_on_limit(failure):
        return TableHeld("past_limit", failure.message, advice)
    for words, remedy in _REMEDIES_BY_MESSAGE.items():
        if words in failure.message:
            return TableHeld("statement_failed", failure.message.partition("\n")[0], remedy)
    code, fix = _HOLDS.get(failure.reason, ("statement_failed", "Correct the config or the table."))
    return TableHeld(code, failure.message, fix)


def failed_attempt(head: Head, failure: Failure, retry: RetrySettings, now: datetime) -> AttemptFailed:
    """Returns the outcome of a failed job. The plan is made afresh, unless the job is simply repeated."""
    is_repeated = kind_of(failure) is Kind.RETRY and not _is_exhausted(head, Kind.RETRY, retry, now)
    batch = head.open_batch
    return AttemptFailed(keeps_plan=batch.has_fixed_plan or (is_repeated and batch.joint is None))


def wait_after(
    head: Head,
    failure: Failure,
    retry: RetrySettings,
    target: TableInfo | None,
    now: datetime,
    work_until: datetime,
    random: Random,
) -> ShortWait | LongWait:
    """Returns the wait after a failure, or raises `TableHeld` once the failures have lasted too long.

    The drain sleeps through a `ShortWait`, which must end before its own time does, at `work_until`. A
    `LongWait` is left to a wake-up. `target` is only needed for a failure on the streaming buffer.
    """
    kind = kind_of(failure) if kind_of(failure) in PASSING else Kind.RETRY
    streak = _extended_streak(head, kind, now)
    if _is_exhausted(head, kind, retry, now):
        reason = f"Gave up after {streak.count} tries: {failure.message.rstrip('.')}. Remove the cause."
        raise TableHeld("retries_exhausted", reason)
    if kind is Kind.BUFFER:
        until = _next_try_after_buffer_error(target, now)
    elif kind is Kind.QUOTA:
        until = now + _QUOTA_PAUSE * random.uniform(1, 1.5)
    else:
        until = now + backoff(streak.count, retry.initial, retry.max_delay, random)
    is_short = until - now <= _LONGEST_SLEEP and until < work_until
    return (ShortWait if is_short else LongWait)(Wait(kind.value, failure.message, until), streak)


def wait_before_mutating(
    head: Head, recorded: Iterable[datetime], target: TableInfo | None, now: datetime
) -> Wait | None:
    """Returns the wait before an update of a table with newly streamed rows, if one is needed.

    `recorded` has the times at which the deliveries were recorded. A streaming buffer does not prove that the
    update would fail, and some tables always have one. So deliveries that have waited once go on to try.
    """
    end, waited = _streaming_window_end(target), head.window_waited
    if end is None or end <= now or (waited and any(time <= waited for time in recorded)):
        return None
    return Wait("streaming_buffer", "the table has streamed rows that are less than 30 minutes old", end)


def count_lone_failure(split: Split, message: str) -> Split:
    """Counts the failure of a delivery that had a batch to itself.

    If several in a row fail with the same error, the config is the likelier cause, and the table is held.
    """
    # Words with digits, such as job ids and line numbers, differ even where the cause is the same.
    likeness = digest(re.sub(r"\w*\d\w*", "", message))
    alike = split.alike + 1 if split.failure == likeness else 1
    if alike >= _ALIKE_TO_HOLD:
        problem = f"{alike} files in a row failed alike"
        raise TableHeld("statement_failed", problem, "Correct the config", quote=message)
    return replace(split, failure=likeness, alike=alike)


def with_refusal(record: BatchRecord, error: DeliveryError) -> BatchRecord:
    """Returns the record of a batch whose only delivery to load has failed, with `error` as its verdict.

    Later members go back to the inbox, as they were judged against the columns that it would have brought.
    """
    [culprit] = record.staged_members
    earlier = [member for member in record.members if member.number < culprit.number]
    members = (*earlier, culprit.stopped_by(error))
    return BatchRecord(members, cut_short=record.cut_short or len(members) < len(record.members))


def _extended_streak(head: Head, kind: Kind, now: datetime) -> FailureStreak:
    if head.streak and head.streak.kind == kind:
        return replace(head.streak, count=head.streak.count + 1)
    return FailureStreak(kind.value, now, 1)


def _is_exhausted(head: Head, kind: Kind, retry: RetrySettings, now: datetime) -> bool:
    patience = retry.give_up_after
    if kind is not Kind.RETRY:
        patience = max(patience, _LEAST_PATIENCE_FOR_LONG_WAITS)
    return now - _extended_streak(head, kind, now).since >= patience


def _streaming_window_end(target: TableInfo | None) -> datetime | None:
    buffer = target.streaming_buffer if target else None
    return buffer.oldest_entry + _STREAMING_WINDOW if buffer and buffer.oldest_entry else None


def _next_try_after_buffer_error(target: TableInfo | None, now: datetime) -> datetime:
    soonest = now + _PAUSE_AFTER_BUFFER_ERROR
    return max(soonest, _streaming_window_end(target) or soonest)
