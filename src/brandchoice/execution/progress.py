"""A progress bar that appears only on a terminal, and only once the work has proved slow."""

import sys
import time
from contextvars import ContextVar
from typing import Any

lazy from rich import console, progress

PATIENCE = 1.0  # seconds
_inside_another = ContextVar("inside another progress bar", default=False)


class Progress:
    def __init__(self) -> None:
        shown = sys.stderr and sys.stderr.isatty() and not _inside_another.get()
        self._due = time.monotonic() + PATIENCE if shown else float("inf")
        self._bar: Any = None
        self._stage, self._fraction = "Preparing", 0.0

    def __enter__(self) -> Progress:
        self._token = _inside_another.set(True)
        return self

    def __exit__(self, *_: object) -> None:
        _inside_another.reset(self._token)
        if self._bar is not None:
            self._bar.stop()

    def show(self, stage: str, fraction: float = 0.0) -> None:
        self._stage, self._fraction = stage, fraction
        self.tick()

    def tick(self) -> None:
        if self._bar is None and time.monotonic() > self._due:
            self._start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], description=self._stage, completed=self._fraction)

    def _start(self) -> None:
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bar.add_task(self._stage, total=1.0 + 1e-9)  # a finished task would stop its clock
        self._bar.start()
