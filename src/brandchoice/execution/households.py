"""The one seam between calculations and data: `sum` and `map` over parts that hold whole households."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from brandchoice.execution.cluster import Cluster
from brandchoice.execution.holding import Holding
from brandchoice.execution.progress import Progress
from brandchoice.execution.steps import Executor, Step, Task
from brandchoice.execution.threads import Threads
from brandchoice.machine import refuse_forked
from brandchoice.options import whole_number
from brandchoice.reading.groups import Data, Group


@dataclass(frozen=True)
class Workers:
    """The `threads` and the Dask `client` that a user gave."""

    threads: int | None = None
    client: Any = None


@dataclass(frozen=True)
class Households:
    """Households in parts, wherever those are held. To work on Dask, a task must be one that pickles."""

    executor: Executor
    step: Step
    progress: Progress

    def each(self, change: Callable[[Any], Any], keep: bool = False) -> Households:
        """Each group changed, or left out where that gives None."""
        return replace(
            self, step=Step(self.step, partial(_if_any, change), keep="within budget" if keep else "no")
        )

    def chunks(
        self,
        split: Callable[[Any], Iterable[Any]],
        pack: Callable[[Any], Any],
        keep: Literal["no", "within budget", "in memory"] = "no",
    ) -> Households:
        """Each group split into small pieces, which are packed on threads."""
        return replace(self, step=Step(self.step, split, pack, keep))

    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        """Each task's sum, by +, in one pass over the data. Empty if there are no parts."""
        return self.executor.totals(self.step, tasks)

    def sum(self, task: Task) -> Any:
        """None if there are no parts."""
        return next(iter(self.totals([task])), None)

    def map(self, task: Task) -> Iterator[Any]:
        return self.executor.results(self.step, task)

    def close(self) -> None:
        """Frees any parts that are kept."""
        self.executor.release(self.step)


def _if_any(change: Callable[[Any], Any], whole: Any) -> list[Any]:
    changed = change(whole)
    return [] if changed is None else [changed]


def _together(change: Callable[..., Any], group: Group) -> list[Any]:
    return _if_any(lambda panels: change(*panels), group)


@contextmanager
def hold(
    sources: Sequence[Data | None], columns: Sequence[str], workers: Workers, begin: Callable[..., Any]
) -> Iterator[Households]:
    """The first source's households in groups. `begin` takes a group's panel from each source, and what it
    returns is kept. Of data on disk, only the `columns` are read."""
    refuse_forked()
    count = None if workers.threads is None else whole_number("threads", workers.threads, 1, 1024)
    with Threads(count) as threads, Progress() as progress:
        executor: Executor = (
            Holding(sources, columns, threads, progress.tick)
            if workers.client is None
            else Cluster(workers.client, sources, columns, progress.tick)
        )
        with closing(executor):
            yield Households(executor, Step(None, partial(_together, begin), keep="within budget"), progress)
