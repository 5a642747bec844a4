"""`loader plan` shows what loading would do. This file prints the plan of one file, as text or JSON."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from loader.cli.common import CommonOptions, require_file
from loader.cli.outcomes import changes_text
from loader.cli.plan.source_command import plan_source
from loader.cli.story import say_bad_rows
from loader.cli.terminal import iso, moment, say, say_json
from loader.config.options import absolute, is_cloud
from loader.intake.places import Place
from loader.model.errors import ConfigError
from loader.model.values import split_uri
from loader.model.wording import counted
from loader.planning.schema.changes import describe_type

if TYPE_CHECKING:
    from loader.cli.plan.preview_watcher import Preview


def plan(
    common: CommonOptions,
    file: Annotated[
        str, typer.Argument(metavar="FILE or SOURCE", help="A file, a folder, or gs://bucket/prefix.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Plan as a forced retry would load it.")] = False,
    count: Annotated[
        bool,
        typer.Option(
            help="Count the rows that would change, on a copy of the table. Billed like the load itself."
        ),
    ] = True,
) -> None:
    """Show what loading a file, or all that is new in a source, would do. Changes no target."""
    status = None if _names_folder(file) else _plan_file(file, force, count, common)
    if status is None and force:
        raise ConfigError(f"--force is for one file, and a run of {file} would force none.")
    if status is None and not count:
        raise ConfigError(f"--no-count is for one file. Each in {file} must meet the rows of those before.")
    raise typer.Exit(plan_source(file, common) if status is None else status)


def _names_folder(text: str) -> bool:
    if is_cloud(text):
        return text.endswith("/") or not split_uri(text)[1]
    return bool(text) and absolute(text).is_dir()


def _plan_file(file: str, force: bool, count: bool, common: CommonOptions) -> int | None:
    """Returns the exit status, or None if `file` turns out to be a prefix in a bucket."""
    from loader.cli.plan.preview import preview

    with common.open_for(file, claim=False) as (session, [subject]):
        invocation, place = session.invocation, require_file(subject)
        invocation.check_config()
        live = invocation.landing.live(place.bucket, place.name)
        if live is None:
            is_in_bucket = is_cloud(file) and not invocation.is_folder(place.bucket)
            if is_in_bucket and any(invocation.ports.sources.files(place.bucket, place.name)):
                return None
            raise ConfigError(f"There is no file {place}.")
        routes = invocation.router.routes(place.name)
        previews = [preview(session, place, live, route, force=force, counts_rows=count) for route in routes]
        reason = None if previews else session.files.why_unwanted(place)
    if common.as_json:
        say_json({"file": place.uri, "reason": reason, "tables": [_preview_json(it) for it in previews]})
    elif reason:
        say(f"{place}: {reason}")
    else:
        for number, it in enumerate(previews):
            if number:
                say()
            _say_preview(place, it)
    return int(not previews or any(it.verdict.is_problem for it in previews))


def _say_preview(place: Place, preview: "Preview") -> None:
    route, entry, verdict = preview.route, preview.entry, preview.verdict
    code = f" ({verdict.code})" if verdict.code else ""
    say(f"{place} -> {route.table}, by {route.settings.mode}: would be {preview.state}{code}")
    if verdict.reason:
        say(f"  {verdict.reason}")
    if entry.parts:
        say(f"  Folder:   {counted(len(entry.parts), 'file')} under {place.sibling(entry.file.name)}")
    say(f"  As of:    {moment(entry.as_of)}")
    if route.path_values:
        say(f"  Path:     {', '.join(f'{name} = {value}' for name, value in route.path_values.items())}")
    if preview.columns:
        say(f"  Read as:  {', '.join(f'{name} {_shown(value)}' for name, value in preview.detected.items())}")
        brought = [it for it in preview.columns if it.name not in preview.missing]
        say(f"  Columns:  {', '.join(f'{it.name} {describe_type(it)}' for it in brought)}")
        if preview.missing:
            say(f"  Lacks:    {', '.join(preview.missing)}")
        say(f"  Rows:     {preview.rows:,}")
        say(f"  Schema:   {'; '.join(preview.schema_changes) or 'no change'}")
    for check in _checks_json(preview):
        outcome = f"failed ({check['on_fail']}): {check['finding']}" if check["finding"] else check["state"]
        say(f"  Check:    {check['name']}: {outcome}")
    if preview.bad_rows:
        say_bad_rows(preview.first_bad_rows, preview.bad_rows, preview.entry.file)
    if preview.counts:
        say(f"  Changes:  {changes_text(preview.counts, preview.notes)}")
    if preview.bytes_read is not None:
        say(f"  Reads:    {counted(preview.bytes_read, 'byte')}")
    if preview.cost:
        say(f"  Bills:    {preview.cost}")
    for remark in preview.remarks:
        say(f"  Note:     {remark}")
    for statement in preview.statements:
        for line in ("", *f"{statement};".split("\n")):
            say(line)


def _checks_json(preview: "Preview") -> list[dict[str, str | None]]:
    shown = []
    for check in preview.route.settings.checks:
        failed = preview.checks.get(check.name)
        state = "failed" if failed else "passed" if check.name in preview.checks else "untried"
        on_fail, finding = (failed.action, failed.cause) if failed else (check.on_fail, None)
        shown.append({"name": check.name, "state": state, "on_fail": on_fail, "finding": finding})
    return shown


def _shown(value: str) -> str:
    return value if value.replace("-", "").isalnum() else repr(value)


def _preview_json(preview: "Preview") -> dict[str, object]:
    route, counts = preview.route, preview.counts
    return {
        "table": str(route.table),
        "mode": route.settings.mode,
        "code": preview.verdict.code,
        "reason": preview.verdict.reason,
        "state": preview.state,
        "files": [file.uri for file in preview.entry.files],
        "as_of": iso(preview.entry.as_of),
        "path_values": dict(route.path_values),
        "read": dict(preview.detected),
        "columns": [{"name": it.name, "type": describe_type(it)} for it in preview.columns],
        "missing_columns": list(preview.missing),
        "rows": preview.rows,
        "bad_rows": preview.bad_rows,
        "first_bad_rows": [it.summary() for it in preview.first_bad_rows],
        "checks": _checks_json(preview),
        "schema_changes": preview.schema_changes,
        "sql": preview.statements,
        **(asdict(counts) if counts else dict.fromkeys(("inserted", "updated", "deleted"))),
        "notes": preview.notes,
        "bytes": preview.bytes_read,
        "daily_bytes": preview.cost.bytes if preview.cost else None,
        "remarks": [str(it) for it in preview.remarks],
    }
