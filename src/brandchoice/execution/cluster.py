"""Households spread over a Dask cluster. Each worker loads and keeps one share of them."""

import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import methodcaller
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
lazy from distributed import get_worker

from brandchoice.data.panel import Panel
from brandchoice.data.spill import Budget, Spill
from brandchoice.errors import BrandChoiceError
from brandchoice.execution.holding import Holding
from brandchoice.execution.steps import Step, Task
from brandchoice.execution.threads import Threads, add_in_order
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data

PATIENCE = 5.0  # seconds to wait for a scheduler, or for a first worker
WORKER_SHARE = 0.5  # of a worker's memory limit; by default Dask spills at 0.7 and pauses at 0.8
BATCH = 16  # results that a worker sends at a time
WAITING = 100e6  # bytes of results to hold in memory, out of turn

# On a worker: its holdings, by job and share. Keeping them outside Dask's store stops it moving them.
_held: dict[tuple[str, int], Holding] = {}
_finished: set[str] = set()
_cursors: WeakKeyDictionary[Holding, tuple[str, int, Iterator[Any]]] = WeakKeyDictionary()


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise BrandChoiceError(
            'Dask needs the `dask` extra. In the clone, run: pip install ".[dask]"'
        ) from error
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BrandChoiceError(
            f"Can't reach a Dask scheduler at {address}. Check the address, and that the scheduler is "
            "running."
        ) from error
    with client:
        yield client


def _serve(key: tuple[str, int], request: bytes, source: bytes | None) -> tuple[str, Any] | None:
    """Runs on a worker. None means that it doesn't hold this share, and needs its `source`."""

    def stop_if_finished() -> None:
        if key[0] in _finished:
            raise BrandChoiceError("The job has ended.")

    worker = get_worker()
    if key not in _held:
        if source is None:
            return None
        sources, columns, share = pickle.loads(source)
        most = WORKER_SHARE * (worker.memory_manager.memory_limit or np.inf)
        sources = [replace(s, memory=min(s.memory, most)) if isinstance(s, Dataset) else s for s in sources]
        _held[key] = Holding(sources, columns, Threads(worker.state.nthreads), stop_if_finished, share)
    return worker.address, pickle.loads(request)(_held[key])


def _release(token: str) -> None:
    _finished.add(token)
    for key in [key for key in _held if key[0] == token]:
        holding = _held.pop(key)
        _cursors.pop(holding, None)
        holding.threads.close()
        holding.close()


def _batch(step: Step, task: Task, name: str, sent: int, holding: Holding) -> list[Any]:
    """The results after the first `sent`. A worker that has taken over a share works those out again."""
    known = _cursors.get(holding)
    results = (
        known[2] if known and known[:2] == (name, sent) else islice(holding.results(step, task), sent, None)
    )
    batch = list(islice(results, BATCH))
    _cursors[holding] = (name, sent + BATCH, results)
    return batch


class Cluster:
    """Stands in for a Holding. If a worker is lost, another loads its share again."""

    def __init__(
        self, client: Any, sources: Sequence[Data | None], columns: Sequence[str], tick: Callable[[], None]
    ) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads", "run")):
            raise BrandChoiceError("`client` must be a dask.distributed.Client.")
        self.client = client
        self.sources, self.columns, self.tick = sources, columns, tick
        self.token = uuid.uuid4().hex
        self.homes = self._workers()
        if isinstance(lead := sources[0], Panel):
            ends = lead.household_start
            self.cuts = np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], len(self.homes) + 1)))
            self.homes = self.homes[: len(self.cuts) - 1]

    def _source(self, k: int) -> bytes:
        lead, *others = self.sources
        share = (k, len(self.homes))
        if isinstance(lead, Panel):
            lead, share = lead.select_households(slice(self.cuts[k], self.cuts[k + 1])), (0, 1)
        return pickle.dumps(([lead, *others], self.columns, share), protocol=5)

    def _workers(self) -> list[str]:
        deadline = time.monotonic() + PATIENCE
        try:
            while not (workers := sorted(self.client.nthreads())) and time.monotonic() < deadline:
                time.sleep(0.1)
        except Exception as error:  # Dask has no one type for a closed client or a lost connection
            raise BrandChoiceError(f"Can't reach the Dask scheduler: {error}") from error
        if not workers:
            raise BrandChoiceError("The Dask cluster has no workers. Start some, and try again.")
        return workers

    def _submit(self, k: int, request: bytes, with_source: bool) -> Any:
        source = self._source(k) if with_source else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a panel in memory must travel once
            return self.client.submit(
                _serve,
                (self.token, k),
                request,
                source,
                workers=[self.homes[k]],
                pure=False,
            )

    def _result(self, k: int, future: Any, request: bytes) -> Any:
        """A share waits for its own worker, however busy, and moves only if that one is gone."""
        while True:
            try:
                return future.result(timeout=1.0)
            except TimeoutError:
                if self.homes[k] not in (workers := self._workers()):
                    future.cancel()
                    self.homes[k] = min(workers, key=self.homes.count)
                    future = self._submit(k, request, True)
                self.tick()
            except BrandChoiceError:
                raise
            except Exception as error:
                raise BrandChoiceError(
                    f"The Dask cluster failed ({type(error).__name__}: {error}). Check that its workers have "
                    "enough memory, and this version of brandchoice."
                ) from error

    def _ask(self, question: Callable[[Holding], Any]) -> list[Any]:
        """One round trip to every share, and another to any whose worker doesn't hold it."""
        request, answers = pickle.dumps(question, protocol=5), {}
        for with_source in (False, True):
            futures = {
                k: self._submit(k, request, with_source) for k in range(len(self.homes)) if k not in answers
            }
            for k, future in futures.items():
                if (answer := self._result(k, future, request)) is not None:
                    self.homes[k], answers[k] = answer
        return [answers[k] for k in range(len(self.homes))]

    def totals(self, step: Step, tasks: Sequence[Task]) -> list[Any]:
        return add_in_order(self._ask(methodcaller("totals", step, tasks)))

    def results(self, step: Step, task: Task) -> Iterator[Any]:
        """All shares work at once, so their results wait here for their turn."""
        name, sent, places = uuid.uuid4().hex, 0, [list[int]() for _ in self.homes]
        with closing(Spill[Any](Budget(WAITING))) as waiting:
            while max(map(len, places)) == sent:
                for own, batch in zip(
                    places, self._ask(partial(_batch, step, task, name, sent)), strict=True
                ):
                    own += map(waiting.add, batch)
                sent += BATCH
            yield from (waiting[at] for own in places for at in own)

    def release(self, step: Step) -> None:
        self._ask(methodcaller("release", step))

    def close(self) -> None:
        with suppress(Exception):  # a cluster that is gone holds nothing
            self.client.run(_release, self.token)
