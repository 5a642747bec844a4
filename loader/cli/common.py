"""Holds what all commands share: the options --config, --state and --json, and opening the loader."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated

import typer

from loader.app.invocation import Invocation
from loader.app.loading import Loading
from loader.app.session import Session
from loader.app.wiring import Installation
from loader.cli.progress import ProgressBar
from loader.cli.terminal import complain
from loader.config.options import DEFAULT_CONFIG, DEFAULT_STATE, read_options
from loader.intake.places import Place, find_place
from loader.model.errors import ConfigError
from loader.model.faults import shell_word
from loader.model.values import TableRef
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


@dataclass
class CommonOptions:
    """The options that every command takes. A command gets them as its first argument."""

    config: ConfigOption = DEFAULT_CONFIG
    state: StateOption = DEFAULT_STATE
    as_json: JsonOption = False
    progress: ProgressBar = field(default_factory=ProgressBar, init=False)
    """After `progress.start()`, the bar advances for each file that the open loader finishes."""

    def suggest(self, *words: str) -> str:
        """Spells a `loader` command with this config and state, so that it can be pasted into the shell."""
        if self.config != (os.environ.get("LOADER_CONFIG") or DEFAULT_CONFIG):
            words += ("--config", self.config)
        if self.state != (os.environ.get("LOADER_STATE") or DEFAULT_STATE):
            words += ("--state", self.state)
        return " ".join(map(shell_word, ("loader", *words)))

    @contextmanager
    def installation(self) -> Iterator[Installation]:
        options = read_options(os.environ, self.config, self.state)
        with closing(Installation(options, log=self.progress.on_log_line)) as installation, self.progress:
            yield installation

    @contextmanager
    def open(
        self, *, buckets: Mapping[str, Path | None] | None = None, claim: bool = True
    ) -> Iterator[Session]:
        """Opens the loader. `buckets` maps a bucket to the local folder that stands in for it, if any.

        `claim` writes the project's name into a new state. A command that must write nothing passes False.
        """
        with self.installation() as installation:
            if buckets:  # The warehouse can start up while the buckets are being listed.
                installation.start_warehouse()
            yield Session(installation.invocation(NO_DEADLINE, buckets=buckets, claim=claim))

    @contextmanager
    def open_for(
        self, *arguments: str, claim: bool = True
    ) -> Iterator[tuple[Session, list[TableRef | Place]]]:
        """Opens the loader, and finds the table or the file that each argument names."""
        with self.installation() as installation:
            session = Session(installation.invocation(NO_DEADLINE, claim=claim))
            buckets = installation.options.buckets
            named = [
                session.catalog.find(it) or _find_file(session.invocation, buckets, it) for it in arguments
            ]
            # A second session is needed, to which the folders of those files are known as buckets.
            folders = {it.bucket: it.folder for it in named if isinstance(it, Place) and it.folder}
            yield Session(installation.invocation(NO_DEADLINE, buckets=folders, claim=claim)), named


def with_common_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --config, --state and --json, and passes them to it as one `CommonOptions`."""

    @wraps(function)
    def command(config: str, state: str, as_json: bool, **own: object) -> None:
        function(CommonOptions(config, state, as_json), **own)

    _, *own_parameters = signature(function).parameters.values()
    parameters = [*own_parameters, *signature(CommonOptions).parameters.values()]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return command


def folders_loaded_before(invocation: Invocation) -> list[Path]:
    """Returns the local folders that earlier commands used as buckets, the deepest first."""
    return sorted(KnownFolders(invocation.state).all(), key=lambda folder: -len(folder.parts))


def _find_file(invocation: Invocation, buckets: Mapping[str, Path | None], text: str) -> Place:
    place = find_place(text, [*filter(None, buckets.values()), *folders_loaded_before(invocation)])
    if place.folder is None or (place.folder / place.name).exists():
        return place
    # No such local file exists. The text may be an object's name, if exactly one cloud bucket has it.
    found = [
        name for name, folder in buckets.items() if folder is None and invocation.landing.live(name, text)
    ]
    return Place(found[0], text) if len(found) == 1 else place


def require_file(subject: TableRef | Place) -> Place:
    if isinstance(subject, TableRef):
        raise ConfigError(f"{subject} is a table, and this command takes a file.")
    return subject


def update_history(loading: Loading) -> None:
    """Updates the views `loads` and `bad_rows`. A failure is printed, and leaves the exit status alone."""
    for failure in loading.history.catch_up():
        complain(failure)
