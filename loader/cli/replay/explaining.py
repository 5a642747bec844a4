"""`loader verify`, `loader blame` and `loader restore`."""

from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Annotated

import typer

from loader.cli.common import CommonOptions
from loader.cli.query import json_value
from loader.cli.replay.output import example_lines, examples_json
from loader.cli.terminal import printable, say, say_json
from loader.model.errors import ConfigError
from loader.model.patterns.moments import iso_moment
from loader.model.patterns.table_names import table_name_problem
from loader.model.values import Counts, TableRef
from loader.model.wording import counted
from loader.replay.requests import row_text, value_text

if TYPE_CHECKING:  # These bring sqlglot, which the other commands must not wait for.
    from loader.replay.blaming import Blamed, RecordedRow, ValueOrigin

TableArgument = Annotated[str, typer.Argument(metavar="TABLE", help="As dataset.table.")]
ValuesArgument = Annotated[
    list[str], typer.Argument(metavar="COLUMN=VALUE...", help="The rows that have all of these.")
]


def verify(
    common: CommonOptions,
    table: Annotated[
        str | None, typer.Argument(metavar="[TABLE]", help="A name or a pattern. Without it: each.")
    ] = None,
) -> None:
    """Compare a table with what was delivered, and show what others have changed."""
    with common.open() as session:
        session.invocation.check_config()
        named = session.catalog.select(table)
        tables = [it for it in named if session.invocation.state.table(it).head().memory.loaded]
        results = {ref: session.loading.inspector(ref).verify() for ref in tables}
    found = []
    for ref, result in results.items():
        rows = result.by_others
        counts = {"added": rows.inserted, "changed": rows.updated, "removed": rows.deleted}
        found.append(
            {
                "table": str(ref),
                **counts,
                "examples": examples_json(result.examples),
                "remarks": result.remarks,
            }
        )
        added = counted(rows.inserted, "row")
        differs = f"others have added {added}, changed {rows.updated:,} and removed {rows.deleted:,}"
        first = f"{ref}: {'it equals what was delivered' if rows == Counts() else differs}."
        for line in (
            ()
            if common.as_json
            else (first, *example_lines(result.examples), *(f"  Note:     {it}" for it in result.remarks))
        ):
            say(printable(line))
    if common.as_json:
        say_json({"tables": found})
    elif not results:
        say("Nothing to verify: no file has been loaded.")
    raise typer.Exit(int(any(it.by_others != Counts() for it in results.values())))


def blame(common: CommonOptions, table: TableArgument, values: ValuesArgument) -> None:
    """Say which file and line gave each value of some rows."""
    asked = column_values(values)
    with common.open() as session:
        session.invocation.check_config()
        rows = session.loading.inspector(session.catalog.require(table)).blame(asked)
    if common.as_json:
        say_json(
            {
                "rows": [
                    {
                        "values": list(map(_origin_json, it.values)),
                        "deliveries": list(map(_entry_json, it.entries)),
                    }
                    for it in rows
                ]
            }
        )
        return
    # Each row's lines begin with an empty one, which the first row does not need.
    for line in [line for it in rows for line in _blame_lines(it)][1:] or ["No row matches."]:
        say(printable(line))


def restore(
    common: CommonOptions,
    table: TableArgument,
    at: Annotated[
        str,
        typer.Option(
            "--at", metavar="TIME", help="A time, in UTC unless it has a zone. A date means its end."
        ),
    ],
    into: Annotated[
        str, typer.Option("--into", metavar="OTHER", help="The table to make, as dataset.table.")
    ],
) -> None:
    """Write a new table with what the loader had made of a table at some time."""
    moment = _moment(at)
    if problem := table_name_problem(into):
        raise ConfigError(f"--into: {problem}.")
    with common.open() as session:
        invocation, other = session.invocation, TableRef.parse(into)
        invocation.check_config()
        if (
            other.dataset in invocation.config.own_datasets
            or session.catalog.find(into)
            or invocation.ports.warehouse.table(other)
        ):
            raise ConfigError(f"{other} exists or is the loader's. Give --into a new name.")
        ref = session.catalog.require(table)
        rows = session.loading.inspector(ref).restore(moment, other)
    if common.as_json:
        say_json({"table": str(ref), "at": moment.isoformat(), "into": str(other), "rows": rows})
    else:
        say(f"{other}: {counted(rows, 'row')}, as {ref} was loaded by {moment:%Y-%m-%d %H:%M:%S} UTC.")


def column_values(arguments: list[str]) -> dict[str, str]:
    """Parses `COLUMN=VALUE` arguments. Raises `ConfigError` if one is malformed or repeats a column."""
    pairs = [it.partition("=") for it in arguments]
    values = {name: value for name, equals, value in pairs if name and equals}
    if len(values) < len(pairs):
        raise ConfigError("Give each column once, as COLUMN=VALUE. For example: id=42")
    return values


def _moment(text: str) -> datetime:
    try:
        moment = iso_moment(text)
    except ValueError:
        raise ConfigError(
            f"--at: {text!r} is no time. Write it as 2025-03-31 or 2025-03-31T17:00:00+02:00."
        ) from None
    return moment if ":" in text or "T" in text else datetime.combine(moment, time.max, UTC)


def _origin_json(origin: "ValueOrigin") -> dict[str, object]:
    return {
        **vars(origin),
        "value": json_value(origin.value),
        "loaded": origin.loaded and origin.loaded.isoformat(),
    }


def _entry_json(entry: "RecordedRow") -> dict[str, object]:
    undone = entry.delivery.undone
    return {
        "file": entry.file,
        "line": entry.line,
        "loaded": entry.delivery.loaded.isoformat(),
        "undone": undone and undone.isoformat(),
        "deletes": entry.deletes,
        "values": dict(entry.values),
    }


def _blame_lines(row: "Blamed") -> Iterator[str]:
    shown = [(it, value_text(None if it.value is None else str(it.value))) for it in row.values]
    names, values = (
        max(map(len, texts)) for texts in ([it.column for it, _ in shown], [text for _, text in shown])
    )
    yield ""
    for origin, text in shown:
        source = {
            "baseline": "in the table before its ledger began",
            "other": "written by somebody else",
        }.get(origin.source)
        source = source or _place(origin.file, origin.line, origin.loaded)
        yield f"{origin.column:<{names}}  {text:<{values}}  {source}"
    for number, entry in enumerate(row.entries):
        yield from ["Its deliveries, oldest first:"] if number == 0 else []
        what = "deleted it" if entry.deletes else row_text(dict(entry.values))
        undone = ", since undone" if entry.delivery.undone else ""
        yield f"  {_place(entry.file, entry.line, entry.delivery.loaded)}{undone}: {what}"


def _place(file: str | None, line: int | None, loaded: datetime | None) -> str:
    if file is None or loaded is None:
        return "made by the table's SQL"
    return f"{file}{'' if line is None else f', line {line}'}, loaded {loaded:%Y-%m-%d %H:%M:%S} UTC"
