"""Households spread over a Dask cluster. Each worker loads and keeps one share of them."""

import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from brandchoice.data.dataset import Dataset
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.holding import Holding
from brandchoice.estimation.households import Task, Threads, add_in_order
from brandchoice.estimation.specification import Specification
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.survey import Survey

PATIENCE = 5.0  # seconds to wait for a scheduler, or for a first worker
WORKER_SHARE = 0.5  # of a worker's memory limit; by default Dask spills at 0.7 and pauses at 0.8

# On a worker: its holdings, by fit and share. Keeping them outside Dask's store stops it moving them.
_held: dict[tuple[str, int], Holding] = {}
_finished: set[str] = set()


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
    from distributed import get_worker

    def stop_if_finished() -> None:
        if key[0] in _finished:
            raise BrandChoiceError("The fit has ended.")

    worker = get_worker()
    if key not in _held:
        if source is None:
            return None
        data, specification = pickle.loads(source)
        if isinstance(data, Dataset) and (limit := worker.memory_manager.memory_limit):
            data = replace(data, memory=min(data.memory, WORKER_SHARE * limit))
        _held[key] = Holding(data, specification, Threads(worker.state.nthreads), stop_if_finished)
    return worker.address, pickle.loads(request)(_held[key])


def _release(token: str) -> None:
    _finished.add(token)
    for key in [key for key in _held if key[0] == token]:
        holding = _held.pop(key)
        holding.threads.close()
        holding.close()


def _once_packed(likelihood: Likelihood, question: Callable[[Holding], Any], holding: Holding) -> Any:
    if not holding.packed:
        holding.pack(likelihood)
    return question(holding)


class Cluster:
    """Stands in for a Holding. If a worker is lost, another loads its share again."""

    def __init__(
        self, client: Any, data: Panel | Dataset, specification: Specification, tick: Callable[[], None]
    ) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads", "run")):
            raise BrandChoiceError("`client` must be a dask.distributed.Client.")
        self.client = client
        self.specification = specification
        self.tick = tick
        self.token = uuid.uuid4().hex
        self.homes = self._workers()
        count = len(self.homes)
        self.share: Callable[[int], Panel | Dataset]
        if isinstance(data, Dataset):
            self.share = data.split(count).__getitem__
        else:
            ends = data.offer_start[data.household_start]
            cuts = np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], count + 1))).tolist()
            self.homes = self.homes[: len(cuts) - 1]
            self.share = lambda k: data.select_households(slice(cuts[k], cuts[k + 1]))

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
        source = pickle.dumps((self.share(k), self.specification), protocol=5) if with_source else None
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

    def surveys(self) -> list[Survey]:
        return [survey for found in self._ask(Holding.surveys) for survey in found]

    def pack(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood  # workers pack when they are first asked for totals

    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        return add_in_order(self._ask(partial(_once_packed, self.likelihood, methodcaller("totals", tasks))))

    def footprints(self) -> list[Footprint]:
        found = self._ask(partial(_once_packed, self.likelihood, Holding.footprints))
        return [footprint for part in found for footprint in part]

    def close(self) -> None:
        with suppress(Exception):  # a cluster that is gone holds nothing
            self.client.run(_release, self.token)
