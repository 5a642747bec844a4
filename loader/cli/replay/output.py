"""Shows what an undo, erasure, migration or rebuild would change and how it ended, as text or JSON."""

from collections.abc import Iterator

from loader.cli.replay.running import Results
from loader.model.wording import counted
from loader.replay.requests import Change, Examples, Restated, row_text, value_text


def proposal_lines(results: Results, *, only_outcome: bool = False) -> Iterator[str]:
    """Yields each table's change, and why it was refused or stopped, if it was.

    `only_outcome` is for when the change has been shown already. The lines then say only whether it was made,
    and where the old rows are kept.
    """
    for table, result in results.items():
        if (change := result.change) and not only_outcome:
            rows = change.rows
            added = counted(rows.inserted, "row")
            yield f"{table}: {added} added, {rows.updated:,} changed, {rows.deleted:,} removed"
            yield from example_lines(change.examples)
            yield f"  Schema:   {'; '.join(change.schema) or 'no change'}"
            yield f"  Read:     {counted(change.files_read, 'file')}"
            yield from (f"  Note:     {remark}" for remark in change.remarks)
        if result.state == "refused":
            yield f"{table} is left as it is:"
            yield from (f"  {objection}" for objection in result.objections)
            if result.may_force:
                yield "  To go ahead all the same, add --force."
        elif result.state == "stopped" and result.is_committed:
            yield f"{table} is changed once it can go on, by the function or the next command."
        elif result.state == "stopped":
            yield f"{table} is not changed yet. Run the same command again to go on, or add --cancel."
        elif only_outcome:
            yield f"{table} {'was changed' if result.is_committed else 'is left as it is'}."
        if only_outcome and result.is_committed and result.change and result.change.kept:
            yield f"  Old rows: {result.change.kept}"


def example_lines(examples: Examples) -> Iterator[str]:
    key = set(map(str.lower, examples.key))
    for row in examples.added:
        yield f"  Added:    {row_text(row)}"
    for before, after in examples.changed:
        same = {name: value for name, value in before.items() if name.lower() in key}
        changes = [
            f"{name}={value_text(value)} -> {value_text(after[name])}"
            for name, value in before.items()
            if value != after[name]
        ]
        yield f"  Changed:  {row_text(same, *(changes or ['(private columns)']))}"
    for row in examples.removed:
        yield f"  Removed:  {row_text(row)}"


def proposal_json(result: Restated) -> dict[str, object]:
    change = result.change or Change()
    return {
        "outcome": result.state,
        "added": change.rows.inserted,
        "changed": change.rows.updated,
        "removed": change.rows.deleted,
        "examples": examples_json(change.examples),
        "kept": str(change.kept) if change.kept and result.is_committed else None,
        "schema_changes": list(change.schema),
        "gap": change.has_gap,
        "files_read": change.files_read,
        "remarks": list(change.remarks),
        "objections": list(result.objections),
    }


def examples_json(examples: Examples) -> dict[str, object]:
    changed = [{"before": before, "after": after} for before, after in examples.changed]
    return {"added": list(examples.added), "changed": changed, "removed": list(examples.removed)}
