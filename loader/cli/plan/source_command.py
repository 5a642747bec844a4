"""`loader plan SOURCE` prints what `loader run` would do with a whole folder or bucket prefix."""

from collections import Counter
from typing import TYPE_CHECKING

from loader.cli.common import CommonOptions
from loader.cli.outcomes import (
    drained_changes,
    drains_json,
    exit_status,
    last_rounds_of,
    receipt_json,
    say_drift,
)
from loader.cli.source import Source, nothing_matches
from loader.cli.terminal import say, say_json
from loader.model.values import TableRef
from loader.model.wording import counted, listed

if TYPE_CHECKING:
    from loader.cli.plan.source_preview import SourcePreview

_MOST_FILES = 20
_MOST_TABLES = 5


def plan_source(text: str, common: CommonOptions) -> int:
    """Prints the plan, and returns the exit status."""
    from loader.cli.plan.source_preview import preview_source

    source, progress = Source.parse(text), common.progress
    with common.open(buckets=source.as_bucket, claim=False) as session:
        session.invocation.check_config()
        progress.start("Looking for new files")
        files = source.files(session.invocation.landing)
        preview = preview_source(session, files, lambda total: progress.start("Planning", total))
        drift = {table: session.tables.drift(table) for table in preview.drains}
    reason = None if preview.drains else nothing_matches(text)
    results = Counter[str](it.result for it in preview.sightings)
    if common.as_json:
        counts = {"seen_before": results["finished"], "unwanted": results["unwanted"]}
        counts["before_since"] = results["before_since"]
        unfed = preview.entries_without_files
        say_json({**_preview_json(preview, drift), **counts, "unfed": unfed, "reason": reason})
    elif reason:
        say(reason)
    else:
        for table in preview.drains:
            _say_table(preview, table)
            say_drift(str(table), drift[table], common.suggest)
        _say_left_out(preview, results)
    return int(bool(reason or exit_status(preview.drains) or any(it.is_problem for it in preview.waiting)))


def _say_table(preview: "SourcePreview", table: TableRef) -> None:
    drained = preview.drains[table]
    receipts, waiting = last_rounds_of(drained), [it for it in preview.waiting if it.table == table]
    states = Counter([*(it.verdict.state for it in receipts), *("waiting" for _ in waiting)])
    summary = ", ".join(f"{counted(number, 'file')} would be {state}" for state, number in states.items())
    say(
        f"{table}: {summary or 'nothing new'}" + (f"; {drained_changes(drained)}" if states["loaded"] else "")
    )
    for change in preview.schema_changes[table]:
        say(f"  schema: {change}")
    # Every stopped file is listed. Of the others, those with bad rows or notes are listed first.
    usual = [it for it in receipts if not it.verdict.is_problem]
    shown = {id(it) for it in sorted(usual, key=lambda it: not (it.bad_rows or it.remarks))[:_MOST_FILES]}
    for receipt in (it for it in receipts if it.verdict.is_problem or id(it) in shown):
        set_aside = f", and {counted(receipt.bad_rows, 'bad row')} set aside" if receipt.bad_rows else ""
        loaded = f"{receipt.entry.file.uri}: {counted(receipt.rows, 'row')}{set_aside}"
        say(f"  {receipt.verdict.state}: {receipt.verdict.reason or loaded}")
        for remark in receipt.remarks:
            say(f"    note: {remark}")
    for it in waiting[:_MOST_FILES]:
        say(f"  waiting: {it.file.uri}" + ("" if it.is_problem else f": {it.reason}"))
    if more := len(usual[_MOST_FILES:]) + len(waiting[_MOST_FILES:]):
        say(f"  and {more:,} more, which --json lists")
    if drained.stop.state != "idle":
        say(f"  The table would be {drained.stop.state}: {drained.stop.reason}")
    for remark in preview.remarks[table]:
        say(f"  note: {remark}")


def _say_left_out(preview: "SourcePreview", results: Counter[str]) -> None:
    """Prints which files a run would not load, and which tables would get none."""
    if seen := results["finished"]:
        say(f"A run would pass over {counted(seen, 'file')} seen before. A new --state plans them too.")
    if example := next((it.file for it in preview.sightings if it.table is None), None):
        say(f"No table wants {counted(results['unwanted'], 'file')}, such as {example.name}.")
    if unused := preview.entries_without_files:
        say(f"No file is for {listed(unused, _MOST_TABLES)}.")
    if early := results["before_since"]:
        say(f"A run would pass over {counted(early, 'file')} created before the table's `since`.")


def _preview_json(preview: "SourcePreview", drift: dict[TableRef, list[str]]) -> dict[str, object]:
    more = {
        str(it): {
            "schema_changes": preview.schema_changes[it],
            "drift": drift[it],
            "remarks": preview.remarks[it],
        }
        for it in preview.drains
    }
    # The rehearsal's batch and jobs are not those that a run would have, so they are left out.
    no_ids: dict[str, object] = {"batch": None, "job_ids": []}
    drains = preview.drains.items()
    files = [receipt_json(table, it) | no_ids for table, drained in drains for it in last_rounds_of(drained)]
    for it in preview.waiting:
        file = {"table": str(it.table), "file": it.file.uri, "generation": it.file.generation}
        outcome = {"state": "waiting", "code": it.code, "reason": it.reason}
        files.append({**file, **outcome, "rows": 0, "bad_rows": 0, **no_ids, "remarks": []})
    return drains_json(preview.drains, more) | {"files": files}
