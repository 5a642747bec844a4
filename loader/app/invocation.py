"""Holds what one event or command works with: the config, the adapters, and the time that it has.

It also builds the parts that record an upload. Those import nothing heavy, so that a new instance can record
its first file quickly. `loading.py` builds the rest.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property
from random import Random
from threading import Semaphore
from typing import TYPE_CHECKING

from loader.config.private_columns import has_private_columns
from loader.config.settings.sections import ManifestSettings
from loader.config.settings.top import Config
from loader.intake.awaiting import ManifestWatcher
from loader.intake.landing import Landing
from loader.intake.recorder import Recorder
from loader.intake.routing import Router
from loader.loading.wakeups import Alarms
from loader.model.patterns.object_names import WHOLE_BUCKETS, WatchedPrefixes
from loader.model.ports import Ports
from loader.model.values import SourceFile, TableRef
from loader.runtime.logs import Logger
from loader.runtime.retrying import Retrier, RetryingStore
from loader.runtime.timing import TimeBudget
from loader.state.protocol.manifests import Listed
from loader.state.storage.table import State, TableState

# Recording an upload needs none of these, so a cold start does not wait for them.
if TYPE_CHECKING:
    from loader.intake.arrivals.monitor import ArrivalMonitor
    from loader.intake.orders import Orders
    from loader.state.storage.head_writer import HeadWriter


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """The config, ports and time of one event or command, with the parts that record files."""

    config: Config
    router: Router
    check_config: Callable[[], None]
    """Runs the checks that are too slow for the start of a function. Raises `ConfigError`."""
    ports: Ports
    buckets: Collection[str]
    """The buckets that events may name."""
    is_folder: Callable[[str], bool]
    """Takes a bucket's name, and says whether a local folder stands in for that bucket."""
    reading_slots: Semaphore
    """Limits how many batches the whole process reads at once, and so its memory."""
    time: TimeBudget
    alarms: Alarms
    random: Random
    log: Logger
    deployed_at: datetime | None = None
    """When the loader was deployed, if that is known. It limits the search for lost events."""
    bad_rows_kept: timedelta | None = None
    """How long the history keeps bad rows, or None if the sweep is not to remove any."""
    watched: WatchedPrefixes = WHOLE_BUCKETS
    """The parts of shared buckets that are the loader's."""

    @cached_property
    def retrier(self) -> Retrier:
        return Retrier(self.time.deadline, self.random)

    @cached_property
    def state(self) -> State:
        """The loader's stored state, with calls that are retried after a temporary failure."""

        @cache
        def is_private(table: TableRef) -> bool:
            settings = self.router.settings_of(table)
            return settings is not None and has_private_columns(settings)

        store = RetryingStore(self.ports.store, self.retrier)
        return State(store, self.random, self.ports.machine_store, is_private)

    @cached_property
    def landing(self) -> Landing:
        sources, workers = self.ports.sources, self.ports.workers

        def read_manifest(manifest: SourceFile, settings: ManifestSettings) -> list[Listed]:
            from loader.reading import manifests  # Recording any other file must not wait for pyarrow.

            return manifests.read_manifest(lambda: sources.open(manifest), manifest, settings)

        return Landing(sources, self.router, self.is_folder, read_manifest, self.retrier, self.time, workers)

    @cached_property
    def manifests(self) -> ManifestWatcher:
        return ManifestWatcher(self.state, self.landing)

    @cached_property
    def arrivals(self) -> "ArrivalMonitor":
        from loader.intake.arrivals.monitor import ArrivalMonitor

        return ArrivalMonitor(self.state, self.router, self.ports.workers, self.time)

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.state, self.landing, self.ports.workers, self.log)

    @cached_property
    def orders(self) -> "Orders":
        from loader.intake.orders import Orders

        return Orders(self.state, self.landing, lambda table: self.writer(self.state.table(table)))

    def writer(self, state: TableState) -> "HeadWriter":
        """Returns a new writer of the table's head. It does not share another writer's lease."""
        from loader.state.storage.head_writer import HeadWriter

        return HeadWriter(state, self.ports.presence, self.time.deadline, self.random)
