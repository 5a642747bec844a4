"""Prints all that has happened to one file, as text or JSON, for `loader status FILE` and `loader wait`."""

from dataclasses import asdict, replace

from loader.cli.outcomes import changes_text, receipt_json
from loader.cli.terminal import iso, moment, say
from loader.intake.places import Place
from loader.model.faults import BadRow
from loader.model.patterns.object_names import parent_folder
from loader.model.values import Counts, SourceFile, TableRef
from loader.model.wording import counted
from loader.reports.status.files import FileStatusReader, Story
from loader.reports.status.next_steps import Suggest, file_commands
from loader.state.protocol.deliveries import UNDONE, Receipt

SHOWN_BAD_ROWS = 10
_NO_RECEIPT: dict[str, object] = {
    "generation": None,
    "rows": 0,
    "bad_rows": 0,
    "batch": None,
    "job_ids": [],
    "remarks": [],
    "finished": None,
    "batch_files": 0,
    **asdict(Counts()),
    "notes": {},
}


def story_json(files: FileStatusReader, place: Place, story: Story, suggest: Suggest) -> dict[str, object]:
    keys = story.receipt.bad_row_keys if story.receipt else ()
    return {
        "table": story.table and str(story.table),
        **(_outcome_json(story, story.receipt) if story.receipt else _NO_RECEIPT),
        "file": place.uri,
        "state": story.state,
        "code": story.code,
        "reason": story.reason,
        "until": iso(story.until),
        "marker": story.delivery.uri if story.delivery != place else None,
        "first_bad_rows": [it.summary() for it in files.bad_rows_of(story.table, keys, SHOWN_BAD_ROWS)],
        "bad_row_files": [files.state.store.uri(key) for key in keys],
        "history": [_outcome_json(story, receipt) for receipt in story.records.receipts],
        "next": _next_commands(story, suggest),
    }


def say_story(files: FileStatusReader, place: Place, story: Story, suggest: Suggest) -> None:
    code = f" ({story.code})" if story.code not in (None, story.state) else ""
    until = f" until {moment(story.until)}" if story.until else ""
    say(f"{place}{f' -> {story.table}' if story.table else ''}: {story.state}{until}{code}")
    if story.reason:
        say(f"  {story.reason}")
    if receipt := story.receipt:
        if story.delivery != place:
            say(f"  Folder:   one of {counted(len(receipt.entry.files), 'file')} under {story.delivery}")
        _say_receipt(files, story.table, receipt)
    if events := _history_lines(story):
        say("  History:")
        for event in events:
            say(f"    {event}")
    if commands := _next_commands(story, suggest):
        say(f"  Next: {', or '.join(commands)}")


def say_bad_rows(rows: list[BadRow], total: int, delivery: SourceFile) -> None:
    """Prints bad rows, each with its file's name if that is part of a folder or an archive."""
    folder = parent_folder(delivery.uri)
    say(f"  Bad rows: {total:,}" + (f", of which the first {len(rows)} are" if total > len(rows) > 0 else ""))
    for fault in (it for row in rows for it in row.faults):
        file = None if fault.file == delivery.uri else (fault.file or "").removeprefix(folder)
        say(f"    {replace(fault, file=file, remedies=())}")
    for remedy in dict.fromkeys(it for row in rows for fault in row.faults for it in fault.remedies):
        say(f"    {remedy}.")


def _say_receipt(files: FileStatusReader, table: TableRef | None, receipt: Receipt) -> None:
    if receipt.verdict.state == "loaded":
        changes = changes_text(receipt.counts, receipt.notes)
        say(f"  Rows:     {receipt.rows:,}")
        say(f"  Batch:    {receipt.batch}, of {counted(receipt.batch_files, 'file')}: {changes}")
        say(f"  Jobs:     {', '.join(receipt.job_ids) or 'none'}")
    for remark in receipt.remarks:
        say(f"  Note:     {remark}")
    if receipt.bad_rows:
        first = files.bad_rows_of(table, receipt.bad_row_keys, SHOWN_BAD_ROWS)
        say_bad_rows(first, receipt.bad_rows, receipt.entry.file)
        keys = receipt.bad_row_keys if first else ()  # If no row was found, their files have expired.
        for key in keys[:SHOWN_BAD_ROWS]:
            say(f"    Kept in {files.state.store.uri(key)}")
        if more := len(keys[SHOWN_BAD_ROWS:]):
            say(f"    and in {more:,} more, which --json lists")


def _history_lines(story: Story) -> list[str]:
    """Returns a line for each upload, retry and outcome of the file, in order of time."""
    events = []
    for entry in story.records.entries:
        if entry.round == 0:
            size = counted(sum(file.size for file in entry.files or (entry.file,)), "byte")
            about = f"{size}, generation {entry.file.generation}"
            events.append((entry.recorded, f"recorded the upload of {moment(entry.file.created)}, {about}"))
    rounds = [(it.entry, it.verdict.code) for it in story.records.receipts]
    for entry, code in (*rounds, *((entry, None) for entry in story.records.queued)):
        if entry.round and code not in ("skipped", "superseded", UNDONE):
            events.append((entry.recorded, "retried with --force" if entry.force else "retried"))
    for receipt in story.records.receipts:
        verdict = receipt.verdict
        reason = f": {verdict.reason}" if verdict.reason and receipt is not story.receipt else ""
        events.append((receipt.finished, f"{verdict.state}{reason}"))
    return [f"{moment(time)}  {text}" for time, text in sorted(events, key=lambda event: event[0])]


def _next_commands(story: Story, suggest: Suggest) -> list[str]:
    """Returns the commands to suggest if the file will not load without a person's help."""
    file = str(story.delivery)
    if story.receipt and story.receipt.verdict.is_problem:
        return file_commands(story.receipt.verdict, file, suggest)
    if story.state == "pending":
        return [suggest("retry", file)]
    if story.state == "waiting" and story.code not in ("no_marker", "missing_files") and story.until is None:
        return [suggest("status" if story.code == "paused" else "retry", str(story.table))]
    return []


def _outcome_json(story: Story, receipt: Receipt) -> dict[str, object]:
    assert story.table is not None
    return receipt_json(story.table, receipt) | {
        "finished": iso(receipt.finished),
        "batch_files": receipt.batch_files,
        **asdict(receipt.counts),
        "notes": dict(receipt.notes),
    }
