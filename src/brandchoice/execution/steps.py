"""How the data is turned into the parts that tasks work on."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Task = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Step:
    """A recipe, so that any process can make its own share of the parts, and make it again if it is lost.

    Without a `parent`, it starts from groups of whole households, which are large and so are taken one at a
    time. With `pack`, it gives chunks, which are small and are shared among threads.
    """

    parent: Step | None
    split: Callable[[Any], Iterable[Any]]
    pack: Callable[[Any], Any] | None = None
    keep: Literal["no", "within budget", "in memory"] = "no"
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


class Executor(Protocol):
    def totals(self, step: Step, tasks: Sequence[Task]) -> list[Any]:
        """Each task's sum over the step's parts, in one pass. Empty if there are no parts."""

    def results(self, step: Step, task: Task) -> Iterator[Any]:
        """The task's result for each part, in the order of the households."""

    def release(self, step: Step) -> None: ...

    def close(self) -> None: ...
