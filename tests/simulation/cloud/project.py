"""A cloud project: the services, the function's instances, and the events that reach them."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from random import Random

from loader.app.invocation import Invocation
from loader.app.triggers.events import handle_event
from loader.app.wiring import NoWakeups
from loader.intake.events.own import SWEEP, WAKEUP
from loader.intake.events.parsing import FINALIZED
from loader.loading.wakeups import Alarms
from loader.model.errors import LoaderError
from loader.model.ports import Deadline, Ports
from loader.runtime.logs import Logger
from loader.runtime.timing import TimeBudget
from tests.simulation.cloud import ports
from tests.simulation.cloud.bigquery import BigQuery
from tests.simulation.cloud.connection import Connection, Crash
from tests.simulation.cloud.faults import Faults
from tests.simulation.cloud.scheduler import START, Scheduler, Slots, Threads
from tests.simulation.cloud.storage import LandingBuckets, StateBucket

BUCKET = "landing"
TIMEOUT = 540
_COMMAND_SECONDS = 30 * 86_400


@dataclass
class Process:
    """Also the `Presence` port. In the cloud, nobody can tell that another process has died."""

    label: str
    revision: tuple
    skew: float
    slots: Slots
    alarms: Alarms = field(default_factory=Alarms)
    dead: bool = False

    def name(self):
        return self.label

    def is_dead(self, name):
        return False


class Cloud:
    def __init__(self, seed, engine, revision=None):
        self.random, self.scheduler = Random(seed), Scheduler()
        self.faults = Faults(self.random)
        self.state = StateBucket(self.scheduler)
        self.landing = LandingBuckets(self.scheduler, self.random)
        self.bigquery = BigQuery(self.scheduler, self.random, self.faults, self.state, engine)

        self.revisions = [revision]
        """Each a config and its router. New instances take any of them."""
        self.most_instances, self.threads, self.page_size, self.latency = 3, (24, 8, 4), 1000, 0.04
        self.deadly = set()
        """Contents that kill whoever reads them."""
        self.reading_seconds = {}
        self.ambushes = []
        """Each a count of writes, and what happens after that many more."""
        self.cues = []
        """Each is a test of a call, and an action that runs once, before the first call to pass it."""
        self.trace = None
        self.stopped = False
        self.calls_left = float("inf")
        self.command_hiccups = 0.0
        """People work over a worse line than the function has, which widens their races."""

        self.calls, self.tasks, self.messages, self.log, self.bugs = Counter(), set(), [], [], []
        self.invocations = []
        """The kind of each event that was handled to its end, and how many calls it made."""
        self._instances, self._processes = [], 0

    # Events

    def announce(self, file, delay=0.0):
        data = {
            "bucket": file.bucket,
            "name": file.name,
            "generation": file.generation,
            "size": str(file.size),
            "crc32c": file.checksum,
            "timeCreated": file.created.isoformat(),
        }
        self.send(FINALIZED, data, delay)

    def sweep(self, delay=0.0, *, reconcile=False):
        self.send(SWEEP, {"reconcile": reconcile}, delay)

    def schedule(self, table, at):
        if (table, at) in self.tasks:
            return
        self.tasks.add((table, at))
        due = max(0, (at - START).total_seconds() - self.scheduler.time)
        late = self.faults.strikes("wake-up late or twice")
        for _ in range(self.random.randint(1, 2) if late else 1):
            self.send(WAKEUP, {"table": table}, due + self.random.uniform(0, 200 if late else 0.1))

    def publish(self, topic, data, attributes):
        self.messages.append((topic, data, dict(attributes)))

    def send(self, kind, data, delay):
        self.scheduler.spawn(delay, self._deliver, kind, data)

    def _deliver(self, kind, data):
        """Delivers again after an error or a crash, and at the timeout, even if the code runs on."""
        process, answered = self._instance(), False

        def redeliver():
            nonlocal answered
            if not answered and not self.stopped:
                answered = True
                self.send(kind, data, self.random.uniform(10, 60))

        self.scheduler.after(TIMEOUT, redeliver)
        connection = Connection(self, process, TIMEOUT - 5)
        invocation = self.invocation(process, connection, TIMEOUT - 5, ports.Wakeups(self, connection))
        if self._survives(handle_event, invocation, kind, data):
            answered = True
            self.invocations.append((kind, connection.calls))
        else:
            redeliver()

    # Commands

    def command(self, action, delay=0.0, *, after_failure=None, hiccups=None):
        """Runs `action(invocation)` in a process of its own. If it fails, it or `after_failure` is run."""

        def run():
            process = self.new_process(self.revisions[-1])
            # A command polls four times a second while it waits, which would be most of a seed's work.
            connection = Connection(self, process, _COMMAND_SECONDS, oversleeps=True)
            connection.hiccups = hiccups or self.command_hiccups
            invocation = self.invocation(process, connection, _COMMAND_SECONDS, NoWakeups())
            if not self._survives(action, invocation) and not self.stopped:
                self.command(after_failure or action, self.random.uniform(1, 100))

        self.scheduler.spawn(delay, run)

    # Processes

    def deploy(self, revision, overlap):
        """Instances of the old revision go on taking events for `overlap` seconds."""
        self.revisions.append(revision)
        self._instances = self._instances[1:]
        self.scheduler.after(overlap, self.revisions.pop, 0)

    def new_process(self, revision):
        self._processes += 1
        return Process(f"p{self._processes}", revision, self.random.uniform(-1, 1), Slots(self.scheduler, 4))

    def invocation(self, process, connection, seconds, wakeups):
        started, (config, router) = connection.now(), process.revision
        return Invocation(
            config=config,
            router=router,
            check_config=lambda: None,
            ports=Ports(
                ports.Store(self, connection),
                ports.Sources(self, connection),
                ports.Warehouse(self, connection),
                wakeups,
                ports.Notifier(self, connection),
                process,
                *(Threads(self.scheduler, count) for count in self.threads),
                deleters=Threads(self.scheduler, self.threads[0]),
            ),
            buckets=(BUCKET,),
            is_folder=lambda bucket: False,
            reading_slots=process.slots,
            time=TimeBudget(started, Deadline(connection, started + timedelta(0, seconds))),
            alarms=process.alarms,
            random=self.random,
            log=Logger(connection, self._write_log),
        )

    def run(self, seconds):
        """Says whether all came to rest within that time and `calls_left`. If not, every process is ended."""
        if self.scheduler.run(self.scheduler.time + seconds):
            return not self.stopped
        self.stopped = True
        self.scheduler.run()
        return False

    def _instance(self):
        self._instances = [
            it for it in self._instances if not it.dead and any(it.revision is one for one in self.revisions)
        ]
        if len(self._instances) < self.most_instances:
            self._instances.append(self.new_process(self.random.choice(self.revisions)))
        return self.random.choice(self._instances)

    def _survives(self, action, *arguments):
        try:
            action(*arguments)
        except (Crash, LoaderError):
            return False
        except Exception:
            self.bugs.append(traceback.format_exc())
        return True

    def _write_log(self, line):
        self.log.append(line)
        if self.trace:
            self.trace("log", line.event, (line.message,), None)
