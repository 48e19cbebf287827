"""The households that one process holds: all of the data, or its share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from brandchoice.data.spill import Budget, Spill
from brandchoice.execution.steps import Step, Task
from brandchoice.execution.threads import Threads, add_in_order
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data, groups_of

GROUPS, CHUNKS = 0.1, 0.3  # the shares of spare memory in which each is kept


class Holding:
    def __init__(
        self,
        sources: Sequence[Data | None],
        columns: Sequence[str],
        threads: Threads,
        tick: Callable[[], None],
        share: tuple[int, int] = (0, 1),
    ) -> None:
        self.threads, self.tick = threads, tick
        self._groups = partial(groups_of, sources, columns, share, tick)
        spare = min((each.spare_memory for each in sources if isinstance(each, Dataset)), default=np.inf)
        self._for_groups, self.for_chunks = Budget(GROUPS * spare), Budget(CHUNKS * spare)
        self._kept: dict[str, Spill[Any]] = {}

    def _made(self, step: Step) -> Iterator[Callable[[], Any]]:
        """What makes each part, on whichever thread calls it."""
        for whole in self._groups() if step.parent is None else self.results(step.parent, _itself):
            for piece in step.split(whole):
                yield partial(step.pack or _itself, piece)

    def _parts(self, step: Step) -> Iterable[Callable[[], Any]]:
        if step.keep == "no":
            return self._made(step)
        if step.key not in self._kept:
            budget = self.for_chunks if step.pack else self._for_groups
            with ExitStack() as unfinished:
                spill = unfinished.enter_context(
                    closing(Spill[Any](Budget(np.inf) if step.keep == "in memory" else budget))
                )
                for part in self._run(step, self._made(step), _itself):
                    spill.add(part)
                self._kept[step.key] = spill
                unfinished.pop_all()
        kept = self._kept[step.key]
        return (partial(kept.__getitem__, position) for position in range(len(kept)))

    def _run(self, step: Step, parts: Iterable[Callable[[], Any]], task: Task) -> Iterator[Any]:
        for result in (self.threads.map if step.pack else map)(lambda part: task(part()), parts):
            self.tick()
            yield result

    def results(self, step: Step, task: Task) -> Iterator[Any]:
        return self._run(step, self._parts(step), task)

    def totals(self, step: Step, tasks: Sequence[Task]) -> list[Any]:
        return add_in_order(self.results(step, lambda part: [task(part) for task in tasks]))

    def release(self, step: Step) -> None:
        if step.key in self._kept:
            self._kept.pop(step.key).close()

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()


def _itself(part: Any) -> Any:
    return part
