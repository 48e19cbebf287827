"""Work on threads, with results in a fixed order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

from threadpoolctl import ThreadpoolController

from brandchoice.machine import cores

_cores = cache(cores)
_blas = cache(lambda: ThreadpoolController().select(user_api="blas"))
_limiting_blas = threading.Lock()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS's own threads would compete with ours. The setting is global, so it has one owner at a time."""
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


class Threads:
    """An ordered map that looks only a little ahead, so that it holds few results and stops at once."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or _cores()
        self._pool = ThreadPoolExecutor(self.count, "brandchoice")
        self._settings = ExitStack()

    def __enter__(self) -> Threads:
        self._settings.enter_context(_one_blas_thread())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._settings.close()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        items = iter(items)
        head = list(islice(items, 2))
        if self.count == 1 or len(head) < 2:
            yield from map(function, chain(head, items))
            return
        running: deque[Future[Result]] = deque()
        for item in chain(head, items):
            running.append(self._pool.submit(function, item))
            if len(running) > 3 * self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def add_in_order(parts: Iterable[list[Any]]) -> list[Any]:
    """Sums lists entry by entry. The fixed order is what makes results the same at any thread count."""
    totals: list[Any] = []
    for part in parts:
        totals = [a + b for a, b in zip(totals, part, strict=True)] if totals and part else totals or part
    return totals
