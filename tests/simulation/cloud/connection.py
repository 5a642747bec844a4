"""One invocation's line to the services: its clock, its deadline, and what can befall each call."""

from contextlib import suppress

from loader.model.errors import LoaderError, OutOfTime, ServiceError
from tests.simulation.cloud.scheduler import moment

_WRITES = frozenset({"put", "upload", "delete", "start_load", "start_append", "start_query", "schedule"})
# Polls are many and change nothing, so they would soak up the faults that the rare writes deserve.
_FAULT_WEIGHTS = dict.fromkeys(_WRITES, 3) | {"job": 0.3, "start_load": 5, "start_query": 5, "upload": 12}


class Crash(BaseException):
    """The process is dead. It is no `Exception`, so the product cannot handle it."""


class Connection:
    def __init__(self, cloud, process, seconds, *, oversleeps=False):
        self.calls = 0
        self._cloud, self._process = cloud, process
        self._scheduler, self._random = cloud.scheduler, cloud.random
        self._skew = process.skew
        self._ends = self._scheduler.time + self._skew + seconds
        self._started, self._oversleeps = self._scheduler.time, oversleeps
        self._offline_until = 0
        self._last_seconds = self._last_moment = None
        self.hiccups = 0.0
        """The share of calls that take seconds to arrive."""

    def now(self):
        if (seconds := self._scheduler.time + self._skew) != self._last_seconds:
            self._last_seconds, self._last_moment = seconds, moment(seconds)
        return self._last_moment

    def sleep(self, seconds):
        # No real sleep ends early, as this one might through rounding.
        seconds += 1e-5
        if self._oversleeps:
            seconds += min(240, self._scheduler.time - self._started) * self._random.random()
        self._scheduler.sleep(seconds)
        self._check_alive()

    def crash(self):
        self._process.dead = True
        raise Crash

    def call(self, effect, *arguments):
        cloud, scheduler, name = self._cloud, self._scheduler, effect.__name__
        self._check_alive()
        if scheduler.time + self._skew >= self._ends:
            raise OutOfTime("the invocation's deadline has passed")
        if cloud.cues and (cue := next((it for it in cloud.cues if it[0](name, str(arguments))), None)):
            cloud.cues.remove(cue)
            cue[1](self)
        self.calls += 1
        cloud.calls[name] += 1
        cloud.calls_left -= 1
        if cloud.calls_left < 0:
            cloud.stopped = True
        chance = self._random.random()
        scheduler.sleep(
            4 * chance / self.hiccups if chance < self.hiccups else cloud.latency * (0.5 + chance)
        )
        self._check_alive()
        if scheduler.time < self._offline_until:
            raise ServiceError("backendError", "Service unavailable")
        if cloud.ambushes and name in _WRITES:
            self._approach_ambushes()
        fault = cloud.faults.at_call(_FAULT_WEIGHTS.get(name, 1))
        if cloud.trace:
            cloud.trace(self._process.name(), name, arguments, fault)
        return self._suffer(fault, effect, arguments) if fault else effect(*arguments)

    def _suffer(self, fault, effect, arguments):
        def unanswered():
            with suppress(LoaderError):
                effect(*arguments)

        match fault:
            case "crash before call":
                self.crash()
            case "crash after call":
                unanswered()
                self.crash()
            case "reply lost":
                unanswered()
            case "request lands late":
                self._later(unanswered)
            case "outage":
                unanswered()
                self._offline_until = self._scheduler.time + self._random.uniform(5, 40)
            case "permission denied":
                raise ServiceError("accessDenied", "Access Denied")
            case "stall before call" | "freeze":
                self._stall(unnoticed=fault == "freeze")
                return effect(*arguments)
            case "stall after call":
                try:
                    return effect(*arguments)
                finally:
                    self._stall(unnoticed=False)
        raise ServiceError("backendError", "Connection reset")

    def _stall(self, *, unnoticed):
        """An unnoticed one stops the clock too, so the holder carries on as if its lease were good."""
        since = self._scheduler.time
        self._scheduler.wait_for(lambda wake: self._later(wake, past_timeout=unnoticed))
        self._skew -= self._scheduler.time - since if unnoticed else 0
        self._check_alive()

    def _later(self, action, *, past_timeout=False):
        """Soon, or at the worst time: among the writes of whoever takes over once the lease has run out."""
        if not past_timeout and self._random.random() < 0.5:
            self._scheduler.after(self._random.choice((3, 40, 200)) * self._random.random(), action)
            return
        ambushes = self._cloud.ambushes
        ambush = [self._random.randint(1, 12), action]

        def spring():
            if ambush[0] > 0:
                ambushes.remove(ambush)
                action()

        lease = max(0, min(600, self._ends - self._skew - self._scheduler.time)) + 5.1
        self._scheduler.after(lease, ambushes.append, ambush)
        self._scheduler.after(lease + 100, spring)

    def _approach_ambushes(self):
        for ambush in list(self._cloud.ambushes):
            ambush[0] -= 1
            if not ambush[0]:
                self._cloud.ambushes.remove(ambush)
                self._scheduler.after(0, ambush[1])

    def _check_alive(self):
        if self._process.dead or self._cloud.stopped:
            raise Crash
