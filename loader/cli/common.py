"""Declares the options that every command takes, and opens the loader that they name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from loader.app.invocation import Invocation
from loader.app.loading import Loading
from loader.app.session import Session
from loader.app.wiring import Installation
from loader.cli.terminal import complain
from loader.config.options import DEFAULT_CONFIG, DEFAULT_STATE, read_options
from loader.intake.places import Place, find_place
from loader.model.errors import ConfigError
from loader.model.faults import shell_word
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.runtime.logs import Log
from loader.state.storage.folders import KnownFolders

NO_DEADLINE = timedelta(days=3650)

ConfigOption = Annotated[
    str,
    typer.Option(
        "--config", envvar="LOADER_CONFIG", metavar="FILE", help="The config: a path or a gs:// object."
    ),
]
StateOption = Annotated[
    str,
    typer.Option(
        "--state",
        envvar="LOADER_STATE",
        metavar="PLACE",
        help="A folder for DuckDB, or gs://bucket for BigQuery.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="A path, or gs://bucket/name.")]


@frozen
class Suggest:
    """Spells a command that can be pasted into the shell that ran this one."""

    config: str
    state: str

    def __call__(self, *words: str) -> str:
        if self.config != (os.environ.get("LOADER_CONFIG") or DEFAULT_CONFIG):
            words += ("--config", self.config)
        if self.state != (os.environ.get("LOADER_STATE") or DEFAULT_STATE):
            words += ("--state", self.state)
        return " ".join(map(shell_word, ("loader", *words)))


@contextmanager
def open_loader(
    config: str,
    state: str,
    *,
    log: Log = lambda line: None,
    buckets: Mapping[str, Path | None] | None = None,
    claim: bool = True,
) -> Iterator[Session]:
    with closing(Installation(read_options(os.environ, config, state), log=log)) as installation:
        yield Session(installation.invocation(NO_DEADLINE, buckets=buckets, claim=claim))


@contextmanager
def open_subjects(
    config: str, state: str, texts: list[str], *, log: Log = lambda line: None, claim: bool = True
) -> Iterator[tuple[Session, list[TableRef | Place]]]:
    """Yields a session that can read the named files, and the table or file that each text names."""
    with closing(Installation(read_options(os.environ, config, state), log=log)) as installation:
        session = Session(installation.invocation(NO_DEADLINE, claim=claim))
        buckets = installation.options.buckets
        subjects = [
            session.catalog.find(text) or _find_file(session.invocation, buckets, text) for text in texts
        ]
        folders = {it.bucket: it.folder for it in subjects if isinstance(it, Place) and it.folder}
        yield Session(installation.invocation(NO_DEADLINE, buckets=folders, claim=claim)), subjects


def earlier_sources(invocation: Invocation) -> list[Path]:
    """Returns the folders that earlier commands loaded from, the deepest first."""
    return sorted(KnownFolders(invocation.state).all(), key=lambda folder: -len(folder.parts))


def _find_file(invocation: Invocation, buckets: Mapping[str, Path | None], text: str) -> Place:
    place = find_place(text, [*filter(None, buckets.values()), *earlier_sources(invocation)])
    if place.folder is None or (place.folder / place.name).exists():
        return place
    # It may be the bare name of an object, if just one of the buckets in the cloud has it.
    found = [
        name for name, folder in buckets.items() if folder is None and invocation.landing.live(name, text)
    ]
    return Place(found[0], text) if len(found) == 1 else place


def require_file(subject: TableRef | Place) -> Place:
    if isinstance(subject, TableRef):
        raise ConfigError(f"{subject} is a table, and this command takes a file.")
    return subject


def update_history(loading: Loading) -> None:
    """Brings `loads` and `bad_rows` up to date. A failure is printed, and does not change the exit status."""
    for failure in loading.history.catch_up():
        complain(failure)
