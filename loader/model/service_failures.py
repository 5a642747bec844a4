"""Sorts the failures of BigQuery and other services into kinds, which decide what the loader does next.

A rate limit is retried, for example, while an invalid value is blamed on a file. Only a failure's reason and
message are used, so the embedded warehouse's failures are sorted in the same way.
"""

import re
from enum import StrEnum

from loader.model.values import Failure


class Kind(StrEnum):
    """The kinds of failure, each of which `loading/recovery.py` answers in its own way."""

    RETRY = "retry"  # A rate limit, an outage or a clash with another writer.
    BUFFER = "streaming_buffer"  # The rows to change were streamed in too recently.
    QUOTA = "quota"
    MISSING = "not_found"
    DATA = "data"  # The statement or a value is invalid, which may be a file's fault.
    CHECK = "check"  # One of the table's `result` checks rolled the write back.
    LIMIT = "limit"  # The statement is past a fixed limit, so waiting does not help.
    PERMANENT = "permanent"  # Any other, such as a missing permission.


CHANGED_MEANWHILE = "Another writer changed the table while its replacement was being filled"
"""The error that a swap's own SQL raises to stop before it would overwrite those changes."""
CHECK_FAILED = "loader_check_failed_"
"""The start of the error with which a `result` check rolls a write back. Its report follows, in hex."""
_CHECK_REPORT = re.compile(rf"(?:Query error: )?{CHECK_FAILED}((?:[0-9a-f]{{2}})+)")

# BigQuery sends these under reasons that otherwise mean a permanent error.
_RETRY_MESSAGES = (
    "too many dml statements outstanding",
    "exceeded quota for total number of dml jobs",
    "exceeded rate limits",
    "could not serialize access to table",
    "aborted due to concurrent update",
    "has been queued for too long",
    "limit available for shuffle",  # All the project's queries share it.
)
_LIMITS = {
    "too many partitions produced by query": (
        "Give `partition_by` a larger unit or step, and run `loader migrate`. "
        "Or skip the file, and send its rows in several."
    ),
    "partitions when the job finishes": (
        "Give `partition_by` a larger unit or step, and run `loader migrate`. Or let old partitions go, "
        "with ALTER TABLE ... SET OPTIONS (partition_expiration_days = DAYS)."
    ),
    "billingtierlimitexceeded": (
        "The statement takes too much CPU for the bytes that it reads. Simplify the table's expressions "
        "or checks, or skip the file and send its rows in several."
    ),
    "the query is too large": (
        "A statement grows with the table's columns. Exclude some, or declare a wide object as JSON."
    ),
    "query is too complex": "Simplify the table's expressions or checks, or exclude some columns.",
}
_FULL_DISK_MESSAGES = ("No space left on device", "Disk quota exceeded", "File too large")
_KINDS = {
    "rateLimitExceeded": Kind.RETRY,
    "jobRateLimitExceeded": Kind.RETRY,
    "backendError": Kind.RETRY,
    "jobBackendError": Kind.RETRY,
    "internalError": Kind.RETRY,
    "jobInternalError": Kind.RETRY,
    "badGateway": Kind.RETRY,
    "tableUnavailable": Kind.RETRY,
    "quotaExceeded": Kind.QUOTA,
    "notFound": Kind.MISSING,
    "invalid": Kind.DATA,
    "invalidQuery": Kind.DATA,
    "badRequest": Kind.DATA,
    "resourcesExceeded": Kind.DATA,
}


def is_full_disk(failure: Failure) -> bool:
    """True for a full local disk. Waiting does not mend it, and the head could not record the wait."""
    return failure.reason == "backendError" and any(text in failure.message for text in _FULL_DISK_MESSAGES)


def check_report(failure: Failure) -> str | None:
    """Returns the report of the `result` check that caused the failure, or None if none did."""
    found = _CHECK_REPORT.match(failure.message)
    return bytes.fromhex(found[1]).decode(errors="replace") if found else None


def advice_on_limit(failure: Failure) -> str | None:
    """Returns what to do if the statement is past one of BigQuery's fixed limits, and otherwise None."""
    message = f"{failure.reason} {failure.message}".lower()
    return next((advice for text, advice in _LIMITS.items() if text in message), None)


def kind_of(failure: Failure) -> Kind:
    if check_report(failure):
        return Kind.CHECK
    message = failure.message.lower()
    if "would affect rows in the streaming buffer" in message:
        return Kind.BUFFER
    if any(text in message for text in _RETRY_MESSAGES):
        return Kind.RETRY
    if advice_on_limit(failure):
        return Kind.LIMIT
    return _KINDS.get(failure.reason, Kind.PERMANENT)
