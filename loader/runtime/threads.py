"""Implements the `Workers` port with a pool of threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sized
from concurrent.futures import Future, ThreadPoolExecutor

from loader.model.frozen import frozen
from loader.model.ports import Item, Result, Workers


def for_each(workers: Workers, call: Callable[[Item], object], items: Iterable[Item]) -> None:
    for _ in workers.map(call, items):
        pass


@frozen
class Threads:
    count: int

    def map(self, call: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yields the results in order, computing at most two items ahead for each thread."""
        if self.count == 1 or (isinstance(items, Sized) and len(items) <= 1):
            yield from (call(item) for item in items)
            return
        pool = ThreadPoolExecutor(self.count)
        ahead: deque[Future[Result]] = deque()
        try:
            for item in items:
                ahead.append(pool.submit(call, item))
                if len(ahead) >= 2 * self.count:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
