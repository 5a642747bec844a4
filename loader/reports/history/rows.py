"""Turns receipts, the bad rows that they name, and changes to whole tables into rows of the history."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from loader.model.values import Row, TableRef
from loader.state.protocol.deliveries import Receipt
from loader.state.storage.journal import TableChange
from loader.state.storage.table import TableState

MOST_BAD_ROWS = 1_000_000
"""The most bad rows of one delivery that the history takes, so that one sweep can copy them."""


def epoch_row(table: TableRef, series: datetime, epoch: int) -> Row:
    """Returns the columns that all of a table's rows share. The views show the latest series and epoch."""
    return {"table_name": str(table), "series": series, "epoch": epoch}


def change_row(change: TableChange, epoch: Row) -> Row:
    """Returns the row that records an undo, a migration or a rebuild."""
    return epoch | {
        "state": change.command,
        "batch": change.batch,
        "finished": change.finished,
        **vars(change.rows),
        "bytes_billed": change.bytes_billed,
        "schema_changes": change.schema_changes,
    }


def rows_of(receipt: Receipt, epoch: Row, state: TableState) -> Iterator[Row]:
    """Yields a row for the delivery's outcome, and then one for each of its bad rows."""
    if state.hides_values:  # The journal's copy may be from before a column became private.
        receipt = receipt.without_values()
    entry, verdict = receipt.entry, receipt.verdict
    delivery = epoch | {
        "file": entry.file.uri,
        "generation": entry.file.generation,
        "round": entry.round,
        "finished": receipt.finished,
    }
    yield delivery | {
        "state": verdict.state,
        "code": verdict.code,
        "reason": verdict.reason,
        "as_of": entry.as_of,
        "created": entry.file.created,
        "row_count": receipt.rows,
        "bad_row_count": receipt.bad_rows,
        "batch": receipt.batch,
        "remarks": [str(it) for it in receipt.remarks],
        "failed_checks": receipt.failed_checks,
        "file_bytes": sum(file.size for file in entry.files),
        "batch_files": receipt.batch_files,
        **vars(receipt.counts),
        "bytes_billed": receipt.bytes_billed,
        "schema_changes": receipt.schema_changes,
    }
    for place, row in enumerate(islice(state.bad_rows(receipt.bad_row_keys), MOST_BAD_ROWS)):
        fields = row.summary()
        yield delivery | {
            "place": str(place),
            "source_file": fields["file"],
            "line": fields["line"] or None,
            "column_name": fields["column"],
            "value": fields["value"],
            "reason": fields["reason"],
        }
