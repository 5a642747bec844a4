"""`loader report` writes one HTML file, about the tables or for a file's sender."""

from pathlib import Path
from typing import Annotated

import typer

from loader.cli.common import CommonOptions
from loader.cli.terminal import complain, say, say_json
from loader.config.options import is_cloud
from loader.intake.places import Place
from loader.model.errors import ConfigError


def report(
    common: CommonOptions,
    out: Annotated[str, typer.Option("--out", metavar="PATH", help="The HTML file to write.")],
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[TABLE or FILE]", help="A file's report is for its sender. Without it: every table."
        ),
    ] = None,
) -> None:
    """Write a page that shows how the tables stand, or tells a sender what became of a file."""
    # Imported here, so that the other commands do not wait for Jinja.
    from loader.reports.pages.overview import overview_of
    from loader.reports.pages.rendering import letter_page, overview_page
    from loader.reports.pages.sender import letter_for

    path, history_fault, subjects = _output_path(out), None, [] if subject is None else [subject]
    with common.open_for(*subjects) as (session, named):
        found = next(iter(named), None)
        if isinstance(found, Place):
            if found.folder and (found.folder / found.name).resolve() == path.resolve():
                raise ConfigError(f"--out {out} is the file that the report is about. Name another file.")
            letter = letter_for(session.report_inputs, found)
            html, problems = letter_page(letter), len(letter.findings)
        else:
            project = session.invocation.config.project if is_cloud(common.state) else None
            overview = overview_of(session.report_inputs, found, common.suggest, project)
            for warning in overview.history_warnings:
                complain(warning)
            html, problems = overview_page(overview), overview.concern_count
            history_fault = overview.history_fault
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        written = path.write_bytes(html.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write --out {out}: {error.strerror}. Name another file.") from None
    if common.as_json:
        say_json({"out": out, "bytes": written, "problems": problems})
    else:
        say(f"Wrote {out}")
    if history_fault:
        complain(f"The report lacks the deliveries, as the history could not be read: {history_fault}")
        raise typer.Exit(1)


def _output_path(out: str) -> Path:
    path = Path(out)
    if is_cloud(out):
        raise ConfigError(f"--out {out}: name a file on this machine, and then copy it to the bucket.")
    if path.is_dir() or out.endswith("/"):
        raise ConfigError(f"--out {out} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--out {out} exists, and its name does not end in .html. Name another file.")
    return path
