"""Virtual time, and threads that take turns on it."""

from collections import deque
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from itertools import count

from greenlet import getcurrent, greenlet

from tests.support.frames import with_room

START = datetime(2026, 1, 1, tzinfo=UTC)
_idle_threads = []


def moment(seconds):
    return START + timedelta(0, seconds)


class Scheduler:
    """Runs one thread at a time, each until it sleeps. Also a `Clock`."""

    def __init__(self):
        self.time = 0.0
        self._agenda = []
        self._order = count()
        self._threads = set()

    def now(self):
        return moment(self.time)

    def after(self, seconds, action, *arguments):
        """For an action that does not sleep."""
        heappush(self._agenda, (self.time + seconds, next(self._order), action, arguments))

    def spawn(self, seconds, action, *arguments):
        self.after(seconds, self._start, action, arguments)

    def sleep(self, seconds):
        until = self.time + seconds
        if not self._agenda or self._agenda[0][0] > until:
            self.time = until
        elif (thread := getcurrent()) in self._threads:
            self.after(seconds, thread.switch)
            thread.parent.switch()
        else:
            self.run(until)
            self.time = until

    def wait_for(self, subscribe):
        """Sleeps until the function that is handed to `subscribe` is called."""
        thread = getcurrent()
        subscribe(lambda: self.after(0, thread.switch))
        thread.parent.switch()

    def run(self, until=float("inf")):
        """Says whether nothing is left to do."""
        agenda = self._agenda
        while agenda and agenda[0][0] <= until:
            self.time, _, action, arguments = heappop(agenda)
            action(*arguments)
        return not agenda

    def _start(self, action, arguments):
        if not _idle_threads:
            greenlet(with_room).switch(_work)
        thread = _idle_threads.pop()
        thread.parent = getcurrent()
        self._threads.add(thread)
        thread.switch(self, action, arguments)

    def _run(self, action, arguments):
        try:
            action(*arguments)
        finally:
            self._threads.remove(getcurrent())


def _work():
    """Runs one action after another, as a new thread would have to map memory for its frames."""
    thread = getcurrent()
    while True:
        _idle_threads.append(thread)
        Scheduler._run(*thread.parent.switch())


class _Future:
    def __init__(self, scheduler, call, item):
        self._scheduler, self._call, self._item = scheduler, call, item
        self._done, self._waiting = False, []
        self._value = self._error = None

    def run(self):
        try:
            self._value = self._call(self._item)
        except BaseException as error:
            self._error = error
        self._done = True
        for wake in self._waiting:
            wake()

    def join(self):
        if not self._done:
            self._scheduler.wait_for(self._waiting.append)

    def result(self):
        self.join()
        if self._error:
            raise self._error
        return self._value


class Threads:
    """The `Workers` port on the scheduler's threads."""

    def __init__(self, scheduler, count):
        self._scheduler, self._count = scheduler, count

    def map(self, call, items):
        if self._count == 1 or (hasattr(items, "__len__") and len(items) <= 1):
            for item in items:
                yield call(item)
            return
        ahead = deque()
        try:
            for item in items:
                ahead.append(_Future(self._scheduler, call, item))
                self._scheduler.spawn(0, ahead[-1].run)
                if len(ahead) >= self._count:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.join()


class Slots:
    """A semaphore."""

    def __init__(self, scheduler, count):
        self._scheduler, self._free = scheduler, count

    def acquire(self, timeout):
        give_up = self._scheduler.time + timeout
        while not self._free:
            if self._scheduler.time >= give_up:
                return False
            self._scheduler.sleep(0.5)
        self._free -= 1
        return True

    def release(self):
        self._free += 1
