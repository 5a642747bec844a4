"""Reads the options that are not in the config file, from flags and the LOADER_* environment variables."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.patterns.object_names import WatchedPrefixes
from loader.model.values import split_uri

DEFAULT_CONFIG = "loader.yaml"
DEFAULT_STATE = ".loader"
_TASK_VARIABLES = ("LOADER_TASKS_QUEUE", "LOADER_URL", "LOADER_INVOKER")


@frozen
class Tasks:
    """The Cloud Tasks queue for wake-ups, the function's URL, and the account that calls it."""

    queue: str
    url: str
    invoker: str


@frozen
class Options:
    """Where the config, the state and the buckets are, and the limits that a deployment sets."""

    config: str
    state: str
    buckets: Mapping[str, Path | None]
    """The buckets that events may name, each with the folder that stands in for it, if one does."""
    watched: WatchedPrefixes
    tasks: Tasks | None
    events_topic: str | None
    dead_letters_topic: str | None
    deployed_at: datetime | None
    bad_rows_kept: timedelta | None
    timeout: timedelta
    max_drains: int
    decoders_mib: int | None
    environ: Mapping[str, str]

    @property
    def deployed(self) -> bool:
        """True inside Cloud Run, which sets this variable."""
        return bool(self.environ.get("K_SERVICE"))


def is_cloud(location: str) -> bool:
    return location.startswith("gs://")


def absolute(path: str) -> Path:
    """Makes a path absolute without following links, as a link's own name is the bucket's."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def read_options(environ: Mapping[str, str], config: str | None = None, state: str | None = None) -> Options:
    state = state or environ.get("LOADER_STATE") or DEFAULT_STATE
    if "://" in state and not (is_cloud(state) and split_uri(state)[0]):
        raise ConfigError(f"The state should be a folder or gs://bucket, and is {state}.")
    buckets = _buckets(environ)
    if is_cloud(state) and split_uri(state)[0] in buckets:
        raise ConfigError(
            f"The state {state} is in one of LOADER_BUCKETS, where each write to it would be an event. "
            "Give it a bucket of its own."
        )
    return Options(
        config=config or environ.get("LOADER_CONFIG") or DEFAULT_CONFIG,
        state=state,
        buckets=buckets,
        watched=watched_prefixes(environ),
        tasks=_tasks(environ),
        events_topic=_topic(environ, "LOADER_EVENTS_TOPIC"),
        dead_letters_topic=_topic(environ, "LOADER_DEAD_LETTERS_TOPIC"),
        deployed_at=_deployed_at(environ),
        bad_rows_kept=timedelta(_whole_number(environ, "LOADER_BAD_ROWS_DAYS", 0, least=0)) or None,
        timeout=timedelta(seconds=_whole_number(environ, "LOADER_TIMEOUT", 540, least=10)),
        max_drains=_whole_number(environ, "LOADER_MAX_DRAINS", 4, least=1),
        decoders_mib=_whole_number(environ, "LOADER_DECODERS_MIB", 0, least=0) or None,
        environ=environ,
    )


def watched_prefixes(environ: Mapping[str, str]) -> WatchedPrefixes:
    """Returns the parts of each bucket that LOADER_BUCKETS lists, without those that lie inside another."""
    kept: dict[str, tuple[str, ...]] = {}
    for bucket, prefix in sorted(split_uri(item) for item in _listed_buckets(environ) if is_cloud(item)):
        if not prefix.startswith(earlier := kept.get(bucket, ())):
            kept[bucket] = (*earlier, prefix)
    return WatchedPrefixes(kept)


def _listed_buckets(environ: Mapping[str, str]) -> list[str]:
    return [item.strip() for item in environ.get("LOADER_BUCKETS", "").split(",") if item.strip()]


def _buckets(environ: Mapping[str, str]) -> dict[str, Path | None]:
    buckets: dict[str, Path | None] = {}
    for item in _listed_buckets(environ):
        folder = None if is_cloud(item) else absolute(item)
        name, prefix = (folder.name, "") if folder else split_uri(item)
        if not name or (prefix and not prefix.endswith("/")):
            raise ConfigError(
                f"LOADER_BUCKETS takes gs://bucket, gs://bucket/prefix/ or a folder, and has {item}."
            )
        if buckets.setdefault(name, folder) != folder:
            raise ConfigError(f"LOADER_BUCKETS names two buckets {name}. Rename one of the folders.")
    return buckets


def _tasks(environ: Mapping[str, str]) -> Tasks | None:
    if not environ.get("LOADER_TASKS_QUEUE"):
        return None
    if missing := [name for name in _TASK_VARIABLES if not environ.get(name)]:
        raise ConfigError(f"LOADER_TASKS_QUEUE is set, so {' and '.join(missing)} must be too.")
    return Tasks(*(environ[name] for name in _TASK_VARIABLES))


def _topic(environ: Mapping[str, str], name: str) -> str | None:
    topic = environ.get(name)
    if topic and not re.fullmatch("projects/[^/]+/topics/[^/]+", topic):
        raise ConfigError(f"{name} should be projects/PROJECT/topics/NAME, and is {topic!r}.")
    return topic or None


def _deployed_at(environ: Mapping[str, str]) -> datetime | None:
    if not (text := environ.get("LOADER_DEPLOYED_AT")):
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text.upper())).tzinfo:
            return time
    raise ConfigError(f"LOADER_DEPLOYED_AT should be a time such as 2025-03-01T09:00:00Z, and is {text!r}.")


def _whole_number(environ: Mapping[str, str], name: str, default: int, *, least: int) -> int:
    text = environ.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 7 and int(text) >= least):
        raise ConfigError(f"{name} should be a whole number from {least} up, and is {text!r}.")
    return int(text)
