"""Each set of adapters, with the means to act on it from outside.

To run the suites on another set, write a class like these and add it to WORLDS.
"""

import json
import threading
import time
import uuid
from datetime import timedelta

import pytest

from loader.adapters.embedded.notifier import FileNotifier
from loader.adapters.embedded.sources import FolderSources
from loader.adapters.embedded.store import FolderStore
from loader.adapters.embedded.wakeups import TimerWakeups
from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.adapters.gcp.messaging import PubSubNotifier, TaskWakeups
from loader.adapters.gcp.sources import BucketSources
from loader.adapters.gcp.store import BucketStore
from loader.adapters.gcp.warehouse import BigQueryWarehouse
from loader.model.ports import Deadline
from tests.simulation.world import Simulated
from tests.support.clock import FakeClock


class World:
    """Has the ports `store`, `sources`, `warehouse`, `wakeups` and `notifier`, on its `clock`, and the
    names of its `project`, an empty `bucket` and an unused `dataset`."""

    def __init__(self, request):
        self.clock = FakeClock()
        self.dataset = f"dataset_{uuid.uuid4().hex[:12]}"

    def unless_emulator(self, lack):
        """Ends a test that asks for more than an emulator can do. The adapter is not at fault."""

    def upload(self, name, data):
        raise NotImplementedError

    def remove(self, name):
        raise NotImplementedError

    def woken(self):
        """The tables that were woken since the last call, by the clock's present time."""
        raise NotImplementedError

    def published(self, topic):
        """The data and attributes of each message."""
        raise NotImplementedError


class Embedded(World):
    project = "test-project"
    bucket = "landing"

    def __init__(self, request):
        super().__init__(request)
        self._root = request.getfixturevalue("tmp_path")
        (self._root / self.bucket).mkdir()
        self._woken = []
        self.store = FolderStore(self._root / "state")
        self.sources = FolderSources(self._root / self.bucket)
        self.warehouse = DuckWarehouse(self._root / "warehouse.duckdb", self.project, self.clock)
        self.wakeups = TimerWakeups(self.clock, self._woken.append)
        self.notifier = FileNotifier(self._root / "messages.jsonl")
        request.addfinalizer(self.warehouse.close)
        request.addfinalizer(self.wakeups.close)

    def upload(self, name, data):
        path = self._root / self.bucket / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def remove(self, name):
        (self._root / self.bucket / name).unlink()

    def woken(self):
        """Marks the present with a wake-up of its own, which is started after all that were due."""
        marker = f"~{uuid.uuid4()}"
        self.wakeups.schedule(marker, self.clock.now())
        while marker not in self._woken or any(it.name.startswith("wake ") for it in threading.enumerate()):
            time.sleep(0.01)
        woken, self._woken[:] = [table for table in self._woken if table != marker], []
        return woken

    def published(self, topic):
        messages = map(json.loads, (self._root / "messages.jsonl").read_text().splitlines())
        return [(it["data"].encode(), it["attributes"]) for it in messages if it["topic"] == topic]


class Cloud(World):
    """Google's clients, on the emulators."""

    def __init__(self, request):
        super().__init__(request)
        self._emulators = emulators = request.getfixturevalue("emulators")
        self._url = f"https://{self.dataset}.example"
        deadline = Deadline(self.clock, self.clock.now() + timedelta(days=30))
        self.project, self.bucket = emulators.project, emulators.new_bucket()
        self.store = BucketStore(emulators.new_bucket(), "state", deadline)
        self.sources = BucketSources(deadline)
        self.warehouse = BigQueryWarehouse(self.project, emulators.location, deadline)
        self.wakeups = TaskWakeups(emulators.queue, self._url, "invoker@example.com", deadline)
        self.notifier = PubSubNotifier(self.project, deadline)

    def unless_emulator(self, lack):
        pytest.skip(f"the emulator {lack}")

    def upload(self, name, data):
        self._emulators.upload(self.bucket, name, data)

    def remove(self, name):
        self._emulators.delete(self.bucket, name)

    def woken(self):
        calls = (task.http_request for task in self._emulators.tasks.take_due(self.clock.now()))
        return [json.loads(call.body)["table"] for call in calls if call.url == self._url]

    def published(self, topic):
        return [(it.data, it.attributes) for it in self._emulators.pubsub.messages if it.topic == topic]


WORLDS = {"embedded": Embedded, "cloud": Cloud, "simulated": Simulated}
