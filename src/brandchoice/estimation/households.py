"""Summing a task over chunks of households, on threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from brandchoice.arrays import Floats
from brandchoice.data.footprint import Footprint
from brandchoice.machine import cores
from brandchoice.terms.chunk import Chunk

Task = Callable[[Chunk], Any]  # returns something that can be added with +
Item = TypeVar("Item")
Result = TypeVar("Result")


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


class Households(Protocol):
    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        """Each task's sum over all chunks, in one pass over the data."""

    def footprints(self) -> list[Footprint]: ...


class Threads:
    """An ordered map that looks only a little ahead, so that it holds few results and stops at once."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or _cores()
        self._pool = ThreadPoolExecutor(self.count, "brandchoice")
        self._settings = ExitStack()

    def __enter__(self) -> "Threads":
        self._settings.enter_context(_one_blas_thread())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._settings.close()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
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


@dataclass(frozen=True)
class Tally:
    """Counts of the modelled purchases."""

    occasions: int
    households: int
    clusters: int  # households with some weight
    without_warmup: int
    with_history: int  # purchases that follow an earlier one
    incomplete: int  # occasions on which some alternative isn't offered
    weight: float
    squared_weight: float
    equal_shares: float  # the log-likelihood if every offer is equally likely
    chosen: Floats  # (J) weighted purchases
    longest: int  # purchases of one household, warm-up included

    @classmethod
    def of(cls, n_alternatives: int, chunk: Chunk) -> "Tally":
        n, weight = len(chunk.chosen), chunk.weight
        sizes = chunk.offered.sum(axis=0, dtype=np.uint16)
        cold, given = int((chunk.warmup == 0).sum()), int(chunk.given.sum())
        incomplete = sizes < n_alternatives
        return cls(
            occasions=n - given,
            households=chunk.n_households,
            clusters=int((chunk.per_household(weight) > 0).sum()),
            without_warmup=cold,
            with_history=n - given - cold,
            incomplete=int((incomplete & chunk.scored if given else incomplete).sum()),
            weight=float(weight.sum()),
            squared_weight=float((weight * weight).sum()),
            equal_shares=-float((weight * np.log(sizes, dtype=np.float64)).sum()),
            chosen=np.bincount(chunk.alternative[chunk.chosen, np.arange(n)], weight, n_alternatives).astype(
                float
            ),
            longest=int((np.diff(chunk.start) + chunk.before).max()),
        )

    @property
    def mean_weight(self) -> float:
        """The log-likelihood that counts as one, for tolerances."""
        return self.weight / self.occasions

    def inflation(self, errors: str) -> float:
        """How much sampling weights scale a likelihood ratio without adding information. Classical
        errors take weights as frequencies, which do add it."""
        return 1.0 if errors == "classical" else self.squared_weight / self.weight

    def __add__(self, other: "Tally") -> "Tally":
        sums: dict[str, Any] = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Tally(**sums), longest=max(self.longest, other.longest))
