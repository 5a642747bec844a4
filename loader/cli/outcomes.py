"""Prints what became of the files that a command loaded, as text or JSON, and chooses the exit status."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from loader.cli.terminal import iso, moment, say
from loader.loading.loop import Drained, Drains
from loader.model.values import Counts, TableRef
from loader.model.wording import counted
from loader.reports.status.next_steps import Suggest
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.manifests import MISSING_FILES

_MOST_LINES = 20


def exit_status(drains: Drains) -> int:
    """Returns 1 if a table is held or paused, or a file was rejected or held, and otherwise 0."""
    stopped = any(it.stop.state in ("held", "paused") for it in drains.values())
    receipts = (it for drained in drains.values() for it in last_rounds_of(drained))
    return int(stopped or any(it.verdict.is_problem for it in receipts))


def receipt_json(table: TableRef, receipt: Receipt) -> dict[str, object]:
    return {
        "table": str(table),
        "file": receipt.entry.file.uri,
        "generation": receipt.entry.file.generation,
        "state": receipt.verdict.state,
        "code": receipt.verdict.code,
        "reason": receipt.verdict.reason,
        "rows": receipt.rows,
        "bad_rows": receipt.bad_rows,
        "batch": receipt.batch,
        "job_ids": list(receipt.job_ids),
        "remarks": [str(it) for it in receipt.remarks],
    }


def drains_json(drains: Drains, more: Mapping[str, Mapping[str, object]] | None = None) -> dict[str, object]:
    """Returns the report as JSON. `more` maps a table's name to further fields for that table."""
    tables = [
        {
            "table": str(table),
            "state": drained.stop.state,
            "reason": drained.stop.reason,
            "until": iso(drained.stop.until),
            **{name: _totals(drained)[name] for name in ("inserted", "updated", "deleted", "bytes_billed")},
            "notes": dict(_notes(drained)),
            **(more or {}).get(str(table), {}),
        }
        for table, drained in drains.items()
    ]
    files = [receipt_json(table, it) for table, drained in drains.items() for it in last_rounds_of(drained)]
    return {"tables": tables, "files": files}


def say_drains(drains: Drains, suggest: Suggest) -> None:
    for table, drained in drains.items():
        if drained.receipts:
            say(f"{table}: {_summary(drained)}")
        _say_unusual_files(table, last_rounds_of(drained), suggest)
        _say_remarks(drained.receipts)
        stop = drained.stop
        if stop.state == "held":
            say(f"{table} is held: {stop.reason}")
            say(f"  Then run: {suggest('retry', str(table))}")
        elif stop.state == "paused":
            say(f"{table} is paused: {stop.reason}. Correct, retry or skip that file.")
        elif stop.code == MISSING_FILES:
            say(f"{table} is waiting: {stop.reason}")
        elif stop.state == "waiting" and stop.until:
            say(f"{table} waits until {moment(stop.until)}: {stop.reason}")


def say_drift(table: str, differences: list[str], suggest: Suggest) -> None:
    """Prints how a table differs from its config, if it does."""
    if differences:
        say(f"{table} differs from the config. {'. '.join(differences)}.")
        say(f"  Next: {suggest('migrate', table)}")


def last_rounds_of(drained: Drained) -> list[Receipt]:
    """Returns each delivery's last receipt. One drain may reject an upload, and later skip or load it."""
    return list({receipt.entry.id: receipt for receipt in drained.receipts}.values())


def _say_unusual_files(table: TableRef, receipts: list[Receipt], suggest: Suggest) -> None:
    """Prints the files that did not simply load, with the stopped ones first."""
    unusual = [receipt for receipt in receipts if receipt.verdict.reason or receipt.bad_rows]
    unusual.sort(key=lambda receipt: not receipt.verdict.is_problem)
    for receipt in unusual[:_MOST_LINES]:
        set_aside = f"{receipt.entry.file.uri}, with {counted(receipt.bad_rows, 'bad row')} set aside"
        say(f"  {receipt.verdict.state}: {receipt.verdict.reason or set_aside}")
    if len(unusual) > _MOST_LINES:
        say(f"  and {len(unusual) - _MOST_LINES:,} more")
    if unusual and unusual[0].verdict.is_problem:
        say(f"  Next: {suggest('status', str(table))}")


def _say_remarks(receipts: list[Receipt]) -> None:
    """Prints each remark once, with the first file that has it."""
    files = {remark: receipt.entry.file for receipt in reversed(receipts) for remark in receipt.remarks}
    for remark, file in list(files.items())[:_MOST_LINES]:
        say(f"  note: {file.uri}: {remark}")
    if more := len(list(files)[_MOST_LINES:]):
        say(f"  and {counted(more, 'more note')}. `loader status FILE` shows those of a file")


def _summary(drained: Drained) -> str:
    states = Counter(receipt.verdict.state for receipt in last_rounds_of(drained))
    text = ", ".join(f"{counted(number, 'file')} {state}" for state, number in states.items())
    return f"{text}; {drained_changes(drained)}" if states["loaded"] else text


def drained_changes(drained: Drained) -> str:
    totals = _totals(drained)
    return changes_text(Counts(totals["inserted"], totals["updated"], totals["deleted"]), _notes(drained))


def changes_text(counts: Counts, notes: Mapping[str, int]) -> str:
    """Words a batch's counts. `notes` has further counts of rows, by name, to list after those."""
    noted = "".join(f", {count:,} {name.replace('_', ' ')}" for name, count in notes.items())
    inserted = counted(counts.inserted, "row")
    return f"{inserted} inserted, {counts.updated:,} updated, {counts.deleted:,} deleted{noted}"


def _batches(drained: Drained) -> list[Receipt]:
    """Returns one receipt for each batch, as all receipts of a batch carry the same counts."""
    return list({it.batch: it for it in drained.receipts if it.batch_files}.values())


def _totals(drained: Drained) -> Counter[str]:
    batches = (Counter(asdict(it.counts) | {"bytes_billed": it.bytes_billed}) for it in _batches(drained))
    return sum(batches, Counter())


def _notes(drained: Drained) -> Counter[str]:
    return sum((Counter(it.notes) for it in _batches(drained)), Counter())
