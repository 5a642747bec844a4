"""Parses a command's SOURCE, a gs:// prefix or a folder that stands in for a bucket, and lists its files."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loader.cli.unfinished import is_open_for_writing
from loader.config.options import absolute, is_cloud, watched_prefixes
from loader.intake.landing import Landing
from loader.intake.recorder import Sighting
from loader.intake.routing import Router
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.patterns.object_names import parent_folder
from loader.model.values import SourceFile, TableRef, split_uri
from loader.state.protocol.deliveries import Receipt
from loader.state.storage.folders import KnownFolders
from loader.state.storage.table import State

_STILL_WRITTEN = "A program is still writing it. It is loaded by the next run after that ends."


@dataclass
class SourceFindings:
    results: Counter[str] = field(default_factory=Counter)
    """Counts the files by `Sighting.result`, such as "recorded" (new) and "finished" (seen before)."""
    tables: set[TableRef] = field(default_factory=set)
    first_unwanted: SourceFile | None = None
    not_taken: dict[SourceFile, str] = field(default_factory=dict)
    """The files that a table wants but that cannot be loaded yet, each with the reason."""
    stopped: list[tuple[TableRef, Receipt]] | None = None
    """With `--strict`, the files that are rejected or held once the run has ended."""

    def add(self, sighting: Sighting) -> None:
        self.results[sighting.result] += 1
        if marker := sighting.missed_marker:
            self.not_taken[sighting.file] = (
                f"It is newer than its marker. Upload {marker.uri} again to load it."
            )
        if sighting.table:
            self.tables.add(sighting.table)
        else:
            self.first_unwanted = self.first_unwanted or sighting.file


@frozen
class Source:
    bucket: str
    prefix: str
    folder: Path | None

    @classmethod
    def parse(cls, text: str) -> "Source":
        if is_cloud(text):
            bucket, prefix = split_uri(text)
            if not bucket or "*" in text:
                raise ConfigError(
                    f"{text}: give gs://bucket or gs://bucket/prefix. The config's patterns do the rest."
                )
            if not (watched := watched_prefixes(os.environ)).within(bucket, prefix):
                raise ConfigError(
                    f"{text} is outside what LOADER_BUCKETS gives of that bucket: "
                    f"{', '.join(watched.of(bucket))}. Add it there first."
                )
            return cls(bucket, prefix, None)
        folder = absolute(text)
        if not folder.is_dir() or not folder.name:
            problem = "is a file" if folder.is_file() else "is not a folder that can be a bucket"
            raise ConfigError(
                f"{text} {problem}. Give the folder that the config's patterns start in, or gs://bucket."
            )
        return cls(folder.name, "", folder)

    @property
    def as_bucket(self) -> dict[str, Path | None]:
        return {self.bucket: self.folder}

    def remember(self, state: State) -> None:
        """Records in the state where this bucket's files are, so that a later `retry` can read them."""
        if self.folder:
            KnownFolders(state).remember(self.folder)
        else:
            KnownFolders(state).forget(self.bucket)

    def files(self, landing: Landing) -> Iterator[SourceFile]:
        return landing.wanted_files(self.bucket, self.prefix)

    def fully_written(
        self,
        files: Iterable[SourceFile],
        router: Router,
        found: SourceFindings,
        growing: Container[SourceFile] = (),
    ) -> Iterator[SourceFile]:
        """Leaves out the local files that a program is still writing, and the markers of their folders.

        The files in `growing` count as unfinished too. Each unfinished file is added to `found.not_taken`.
        """
        if self.folder is None:
            yield from files
            return
        markers, open_members = [], []
        for file in files:
            routes = router.routes(file.name)
            if routes and (file in growing or is_open_for_writing(self.folder / file.name)):
                found.not_taken[file] = _STILL_WRITTEN
                open_members += [file.name for route in routes if route.role == "member"]
            elif any(route.role == "marker" for route in routes):
                markers.append(file)
            else:
                yield file
        for marker in markers:
            if not any(name.startswith(parent_folder(marker.name)) for name in open_members):
                yield marker


def nothing_matches(source: str) -> str:
    return f"Nothing in {source} matches a table's `files`. Patterns start at the folder or bucket itself."
