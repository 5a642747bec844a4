"""Tells the log, and the table's topic, of each outcome."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime

from loader.model.errors import ServiceError
from loader.model.faults import shell_word
from loader.model.ids import digest
from loader.model.ports import Notifier
from loader.model.service_failures import Kind, kind_of
from loader.model.values import Job, SourceFile, TableRef
from loader.runtime.logs import Logger, Severity
from loader.runtime.retrying import Retrier
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import Receipt, delivery_id
from loader.state.protocol.head import Head, Hold
from loader.state.protocol.swaps import Swap

_FILES_PER_MESSAGE = 1000


@dataclass
class Reporter:
    table: TableRef
    topic: str | None
    notifier: Notifier
    retrier: Retrier
    logger: Logger
    receipts: list[Receipt] = field(default_factory=list)
    """The receipts that have been reported so far."""

    def log(self, severity: Severity, event: str, message: str, **fields: object) -> None:
        self.logger(severity, event, message, table=str(self.table), **fields)

    def outcomes(self, receipts: list[Receipt], write: Job | None = None) -> None:
        """Logs the receipts, and tells the topic of those that were loaded, rejected or held.

        `write` is the job that wrote their rows, if there was one. This runs before the batch closes, so a
        crash may repeat a message but cannot lose one.
        """
        loaded, job_id = [it for it in receipts if it.verdict == LOADED], write.id if write else None
        commit = _commit_fields(loaded, job_id) if loaded else {}
        for start in range(0, len(loaded), _FILES_PER_MESSAGE):
            files = [_file_fields(receipt) for receipt in loaded[start : start + _FILES_PER_MESSAGE]]
            self.publish("batch_committed", (loaded[0].batch, start), commit | {"files": files})
        for receipt in receipts:
            if (verdict := receipt.verdict).is_problem:
                fields = _file_fields(receipt) | {"code": verdict.code, "reason": verdict.reason}
                identity = receipt.entry.id, receipt.batch or receipt.entry.round
                self.publish(f"file_{verdict.state}", identity, fields)

        if loaded:
            counts = loaded[0].counts
            changes = f"{counts.inserted} inserted, {counts.updated} updated, {counts.deleted} deleted"
            self.log("INFO", "batch_committed", f"{self.table}: {changes}", files=len(loaded), **commit)
        for receipt in receipts:
            self._log_receipt(receipt, job_id if receipt.verdict == LOADED else None)
        self.receipts.extend(receipts)

    def delivered(self, file: SourceFile, group: str, tables: tuple[str, ...], job_id: str) -> None:
        """Tells the topic that one transaction has committed a delivery to these tables of a group."""
        fields = {"group": group, "file": file.uri, "generation": file.generation, "tables": tables}
        self.publish("delivery_committed", (job_id, delivery_id(file)), {**fields, "job_id": job_id})

    def swapped(self, swap: Swap, batch: str) -> None:
        """Reports that an undo, an erasure, a migration or a rebuild has changed the table."""
        command, rows = swap.workspace.command, swap.rows
        fields = {
            "command": command,
            "batch": batch,
            "added": rows.inserted,
            "changed": rows.updated,
            "removed": rows.deleted,
        }
        undone = [_file_fields(it) for it in swap.receipts if it.verdict != LOADED]
        self.publish("table_restated", (batch,), fields | {"files": undone})
        changes = f"{rows.inserted} rows added, {rows.updated} changed, {rows.deleted} removed"
        self.log("INFO", "table_restated", f"{self.table}: {command}: {changes}", **fields)

    def overdue(self, due: datetime, last: datetime | None) -> None:
        fields: dict[str, object] = {"due": due.isoformat(), "last_delivery": last and last.isoformat()}
        since = (
            f"The last that loaded came at {last:%Y-%m-%d %H:%M:%S} UTC" if last else "None has ever loaded"
        )
        message = f"{self.table}: the delivery due at {due:%Y-%m-%d %H:%M:%S} UTC is overdue. {since}"
        # The log comes first, so that a broken topic cannot keep the alert quiet.
        self.log("WARNING", "delivery_overdue", message, **fields)
        self.publish("delivery_overdue", (fields["due"],), fields)

    def log_wait(self, head: Head, job_id: str | None) -> None:
        """Logs the wait that is in the head. `job_id` is the failed job that caused it, if one did."""
        wait, batch = head.wait, head.batch.id if head.batch else None
        assert wait is not None
        message = f"{self.table} waits until {wait.until:%Y-%m-%d %H:%M:%S} UTC: {wait.reason}"
        fields = {"code": wait.code, "until": wait.until, "batch": batch, "job_id": job_id}
        self.log("WARNING", "table_waiting", message, **fields)

    def announce_hold(self, head: Head, hold: Hold) -> None:
        """Tells the topic of a hold. A failure to publish is ignored, unless a retry may mend it."""
        try:
            self.publish("table_held", (head.token, hold.code), {"code": hold.code, "reason": hold.reason})
        except ServiceError as error:
            # The topic itself may be why the table is held.
            if kind_of(error.failure) is Kind.RETRY:
                raise

    def log_hold(self, hold: Hold) -> None:
        message = f"{self.table} is held: {hold.reason} Then run: loader retry {shell_word(str(self.table))}"
        self.log("ERROR", "table_held", message, code=hold.code)

    def publish(self, event: str, identity: tuple[object, ...], fields: dict[str, object]) -> None:
        """Sends a message to the table's topic, if it has one.

        Messages with the same `event` and `identity` get the same id, by which a subscriber knows a repeat.
        """
        if (topic := self.topic) is None:
            return
        attributes = {
            "event": event,
            "table": str(self.table),
            "id": digest(event, str(self.table), *identity),
        }
        data = json.dumps({**attributes, "time": self.logger.clock.now().isoformat(), **fields}).encode()
        self.retrier.call(lambda: self.notifier.publish(topic, data, attributes))

    def _log_receipt(self, receipt: Receipt, job_id: str | None) -> None:
        verdict = receipt.verdict
        warns = receipt.bad_rows or receipt.failed_checks
        severity: Severity = "ERROR" if verdict.is_problem else "WARNING" if warns else "INFO"
        message = (
            verdict.reason or f"Loaded {receipt.rows} rows of {receipt.entry.file.uri} into {self.table}"
        )
        fields = _file_fields(receipt) | {"batch": receipt.batch, "job_id": job_id, "code": verdict.code}
        self.log(
            severity, f"file_{verdict.state}", ". ".join((message, *map(str, receipt.remarks))), **fields
        )


def _file_fields(receipt: Receipt) -> dict[str, object]:
    file = receipt.entry.file
    return {
        "file": file.uri,
        "generation": file.generation,
        "rows": receipt.rows,
        "bad_rows": receipt.bad_rows,
    }


def _commit_fields(loaded: list[Receipt], job_id: str | None) -> dict[str, object]:
    first = loaded[0]
    return {
        "batch": first.batch,
        "job_id": job_id,
        "rows": sum(receipt.rows for receipt in loaded),
        "bad_rows": sum(receipt.bad_rows for receipt in loaded),
        **asdict(first.counts),
        "bytes_billed": first.bytes_billed,
        **first.notes,
    }
