"""The one place that picks adapters. Each is imported only once it is picked, to keep the start short."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from pathlib import Path
from random import SystemRandom
from threading import Lock, Semaphore
from typing import BinaryIO

from loader.adapters.embedded.presence import ProcessPresence
from loader.app.invocation import Invocation
from loader.config.files import beside, find_on_disk
from loader.config.loading import load_config
from loader.config.options import Options, is_cloud
from loader.config.settings.top import Config
from loader.intake.routing import Router
from loader.loading.wakeups import Alarms
from loader.model.errors import ConfigError, Held
from loader.model.ids import digest
from loader.model.patterns.object_names import WHOLE_BUCKETS, WatchedPrefixes
from loader.model.ports import (
    Admin,
    Clock,
    Deadline,
    FileLoads,
    Notifier,
    Ports,
    Sources,
    Store,
    Wakeups,
    Warehouse,
)
from loader.model.sql.variables import secret_strings
from loader.model.values import SourceFile, split_uri
from loader.runtime.logs import Log, Logger, write_to_stdout
from loader.runtime.threads import Threads
from loader.runtime.timing import TimeBudget
from loader.state.storage.folders import KnownFolders
from loader.state.storage.identity import claim_state

_CONFIG_TIMEOUT = timedelta(seconds=20)

_StatePorts = tuple[Store, Warehouse, Notifier, FileLoads | None]


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class NoWakeups:
    """Sets no wake-ups, because a command watches the time itself."""

    def schedule(self, table: str, at: datetime) -> None:
        pass


class AnySources:
    """Sends each call to the adapter for its bucket."""

    def __init__(
        self,
        folder_of: Callable[[str], Path | None],
        deadline: Deadline,
        is_wanted: Callable[[str], bool] = lambda name: True,
        local_store: Store | None = None,
        watched: WatchedPrefixes = WHOLE_BUCKETS,
    ) -> None:
        """`folder_of` gives the local folder that stands in for a bucket, or None for a real bucket.

        Listing a folder computes checksums, but only of names that `is_wanted`, and keeps them in
        `local_store` for the next listing. `watched` limits the listings of real buckets.
        """
        self._folder_of, self._watched = folder_of, watched

        @cache
        def adapter(bucket: str, folder: Path | None) -> Sources:
            if folder:
                from loader.adapters.embedded.sources import FolderSources

                return FolderSources(folder, is_wanted, local_store)
            from loader.adapters.gcp.sources import BucketSources

            return BucketSources(deadline)

        self._adapter = adapter

    def stat(self, bucket: str, name: str) -> SourceFile | None:
        """Returns the upload that has this name now, if any."""
        return self._adapter(bucket, self._folder_of(bucket)).stat(bucket, name)

    def resolve(self, bucket: str, name: str, generation: str | None) -> SourceFile | None:
        """Returns the upload with this generation, if it still exists. A folder has only its current one."""
        return self._adapter(bucket, self._folder_of(bucket)).resolve(bucket, name, generation)

    def files(self, bucket: str, prefix: str, start: str = "") -> Iterator[SourceFile]:
        """Lists the files under `prefix` from the name `start` on, within the bucket's watched prefixes."""
        folder = self._folder_of(bucket)
        for part in [prefix] if folder else self._watched.within(bucket, prefix):
            yield from self._adapter(bucket, folder).files(bucket, part, start)

    def open(self, file: SourceFile) -> BinaryIO:
        # A folder and a bucket may share a name, so the file says which it came from.
        folder = self._folder_of(file.bucket) if file.is_local else None
        if file.is_local and not (folder and folder.is_dir()):
            raise Held(
                "folder_missing",
                f"{file.uri} was found in a local folder named {file.bucket}, which is not here",
                "On the machine that has the folder, give the file's path to `loader retry`",
            )
        return self._adapter(file.bucket, folder).open(file)


def read_config(options: Options, clock: Clock, edited: bytes | None = None) -> tuple[Config, Router]:
    """Reads the config, and builds its router.

    `edited` is text to use in place of the config's own file, so that a change can be tried before it is
    saved.
    """

    def read(location: str) -> bytes:
        if edited is not None and location == options.config:
            return edited
        if not is_cloud(location):
            return Path(location).read_bytes()
        from loader.adapters.gcp.objects import read_object

        return read_object(location, Deadline(clock, clock.now() + _CONFIG_TIMEOUT))

    def find(location: str, pattern: str) -> Iterator[str]:
        if not is_cloud(location):
            return find_on_disk(location, pattern)
        from loader.adapters.gcp.objects import find_objects

        return find_objects(beside(location, "."), pattern, Deadline(clock, clock.now() + _CONFIG_TIMEOUT))

    config = load_config(options.config, read, options.environ, find)
    if is_cloud(options.state) and not (config.project and config.location):
        raise ConfigError(f"{options.config}: set `project` and `location`, which BigQuery needs.")
    return config, Router(config, read)


class Installation:
    """Holds a config and its state for the life of a process, and builds each `Invocation` on them."""

    def __init__(
        self,
        options: Options,
        *,
        clock: Clock | None = None,
        log: Log = write_to_stdout,
        wake: Callable[[str], None] | None = None,
    ) -> None:
        """`wake` is called for a table whose time has come, unless Cloud Tasks does the waking."""
        self.options = options
        self.embedded = not is_cloud(options.state)
        self.clock = clock or SystemClock()
        self.config, self.router = read_config(options, self.clock)
        self._log, self._wake = log, wake
        self._alarms = Alarms()
        self._presence = ProcessPresence(among_machines=not self.embedded)
        self._reading_slots = Semaphore(options.max_drains)
        self._closing = ExitStack()
        self._setting_up = Lock()
        self._claimed = False
        self._checked = False

    def invocation(
        self, lasting: timedelta, *, buckets: Mapping[str, Path | None] | None = None, claim: bool = True
    ) -> Invocation:
        """Starts one event or command, which may take as long as `lasting`.

        `buckets` adds sources, each with its local folder, or with None if it is a real bucket. `claim` marks
        a new state as this project's, and refuses another project's. A command that must write nothing, such
        as `loader plan`, turns it off, and then no checksums of local files are stored either.
        """
        started = self.clock.now()
        deadline = Deadline(self.clock, started + lasting)
        with self._setting_up:
            store, warehouse, notifier, file_loads = (
                self._local_ports if self.embedded else self._cloud_ports(deadline)
            )
            wakeups = self._wakeups(deadline)
        named = {**self.options.buckets, **(buckets or {})}

        @cache
        def folder_of(bucket: str) -> Path | None:
            return named[bucket] if bucket in named else KnownFolders(invocation.state).of_bucket(bucket)

        local_store = store if self.embedded else self._machine_store
        sources = AnySources(
            folder_of,
            deadline,
            lambda name: bool(self.router.routes(name)),
            local_store if claim else None,
            self.options.watched,
        )
        # On a local disk, threads that read or write would only contend for the interpreter.
        downloads = not self.embedded or None in named.values()
        invocation: Invocation = Invocation(
            config=self.config,
            router=self.router,
            check_config=self.check_config,
            ports=Ports(
                store,
                sources,
                warehouse,
                wakeups,
                notifier,
                self._presence,
                workers=Threads(24 if downloads else 1),
                readers=Threads(8 if downloads else 1),
                drainers=Threads(4),
                deleters=Threads(24 if downloads else 8),
                file_loads=file_loads,
                machine_store=self._machine_store,
            ),
            buckets=self.options.buckets,
            is_folder=lambda bucket: folder_of(bucket) is not None,
            reading_slots=self._reading_slots,
            time=TimeBudget(started, deadline),
            alarms=self._alarms,
            random=SystemRandom(),
            log=Logger(self.clock, self._log),
            deployed_at=self.options.deployed_at,
            bad_rows_kept=self.options.bad_rows_kept,
            watched=self.options.watched,
        )
        if claim and not self._claimed:
            claim_state(invocation.state.store, self.config.project, started)
            self._claimed = True
        return invocation

    def start_warehouse(self) -> None:
        """Lets DuckDB start on another core, for a command that has other work to do first."""
        if self.embedded:
            from loader.adapters.embedded.database.engine import Engine

            Engine.start_spare()

    def admin(self, deadline: Deadline) -> Admin:
        """Returns the BigQuery client for the calls that only `loader check --cloud` makes."""
        from loader.adapters.gcp.warehouse import BigQueryWarehouse

        assert self.config.project and self.config.location
        return BigQueryWarehouse(self.config.project, self.config.location, deadline)

    def check_config(self) -> None:
        """Checks the SQL in the config, which is too slow to do at the start. Raises `ConfigError`."""
        if not self._checked:
            from loader.planning.config_sql import check_expressions

            check_expressions(self.config)
            self._checked = True

    def close(self) -> None:
        self._closing.close()

    @cached_property
    def _local_ports(self) -> _StatePorts:
        from loader.adapters.embedded.notifier import FileNotifier
        from loader.adapters.embedded.store import FolderStore
        from loader.adapters.embedded.warehouse import DuckWarehouse

        root = Path(self.options.state).resolve()
        if root.exists() and not root.is_dir():
            raise ConfigError(f"The state {self.options.state} is a file. Name a folder, or gs://bucket.")
        warehouse = DuckWarehouse(root / "warehouse.duckdb", self.config.project, self.clock)
        self._closing.callback(warehouse.close)
        return FolderStore(root), warehouse, FileNotifier(root / "notifications.jsonl"), None

    @cached_property
    def _machine_store(self) -> Store | None:
        """A folder for what only this machine can use, such as local deliveries, beside a cloud state."""
        if self.embedded or self.options.deployed:
            return None
        from loader.adapters.embedded.store import FolderStore

        home = self.options.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        return FolderStore(Path(home, "gcs-bigquery-loader", digest(self.options.state.rstrip("/"))))

    def _cloud_ports(self, deadline: Deadline) -> _StatePorts:
        from loader.adapters.gcp.messaging import PubSubNotifier
        from loader.adapters.gcp.store import BucketStore
        from loader.adapters.gcp.warehouse import BigQueryWarehouse

        project, location = self.config.project, self.config.location
        assert project and location
        bucket, prefix = split_uri(self.options.state)
        store = BucketStore(bucket, prefix, deadline)
        tables = self.config.tables.values()
        secrets = {text for it in tables for text in secret_strings(it.sql_texts, it.variables)}
        warehouse = BigQueryWarehouse(project, location, deadline, self.config.own_datasets[1:], secrets)
        return store, warehouse, PubSubNotifier(project, deadline), warehouse

    def _wakeups(self, deadline: Deadline) -> Wakeups:
        if tasks := self.options.tasks:
            from loader.adapters.gcp.messaging import TaskWakeups

            return TaskWakeups(tasks.queue, tasks.url, tasks.invoker, deadline)
        return self._timers

    @cached_property
    def _timers(self) -> Wakeups:
        if self._wake is None:
            return NoWakeups()
        from loader.adapters.embedded.wakeups import TimerWakeups

        timers = TimerWakeups(self.clock, self._wake)
        self._closing.callback(timers.close)
        return timers


def plain_sources(buckets: Mapping[str, Path | None]) -> Sources:
    """Gives access to files for a command that has no config yet."""
    clock = SystemClock()
    deadline = Deadline(clock, clock.now() + timedelta(days=1))
    return AnySources(buckets.get, deadline)
