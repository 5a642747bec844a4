"""Parses a command's SOURCE, which is a gs:// prefix or a folder that stands in for a bucket."""

import os
from collections.abc import Iterator
from pathlib import Path

from loader.config.options import absolute, is_cloud, watched_prefixes
from loader.intake.landing import Landing
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.values import SourceFile, split_uri
from loader.state.storage.folders import KnownFolders
from loader.state.storage.table import State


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
        if self.folder:
            KnownFolders(state).remember(self.folder)
        else:
            KnownFolders(state).forget(self.bucket)

    def files(self, landing: Landing) -> Iterator[SourceFile]:
        return landing.wanted_files(self.bucket, self.prefix)


def nothing_matches(source: str) -> str:
    return f"Nothing in {source} matches a table's `files`. Patterns start at the folder or bucket itself."
