"""The households that one process holds: all of a panel, or its share of a dataset."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from brandchoice.data.dataset import Dataset, Groups
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel
from brandchoice.data.shelf import Shelf
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.households import Task, Threads, add_in_order
from brandchoice.estimation.specification import Specification
from brandchoice.machine import memory_limit
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.survey import Survey


class Holding:
    def __init__(
        self,
        data: Panel | Dataset,
        specification: Specification,
        threads: Threads,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.specification, self.threads, self.tick = specification, threads, tick
        self.packed = False
        self._footprints: list[Footprint] = []
        self._whole = [self._sample(data)] if isinstance(data, Panel) else []
        self._groups: Groups | None = None
        self.chunks: Shelf[Chunk] = Shelf(np.inf if isinstance(data, Panel) else data.spare_memory * 0.3)
        if isinstance(data, Dataset):
            needs = needs_of(*specification.formulas)
            self._groups = data.groups((*needs.columns, *needs.attributes), tick)

    def _sample(self, panel: Panel) -> Sample:
        specification = self.specification
        if specification.warmup or any(formula.history for formula in specification.formulas):
            panel.require_order()
        self.tick()
        return Sample.of(panel, specification.warmup, specification.period)

    def _samples(self) -> Iterable[Sample]:
        return self._whole if self._groups is None else map(self._sample, self._groups)

    def surveys(self) -> list[Survey]:
        """One, or none if there are no households here."""
        found = [self.specification.survey(sample) for sample in self._samples()]
        return [reduce(add, found)] if found else []

    def pack(self, likelihood: Likelihood) -> None:
        for sample in self._samples():
            _check_memory(sample.panel, likelihood)
            if self._groups is not None:
                self._footprints.append(self.specification.footprint(sample.panel))
            grids = map(likelihood.with_past, sample.grids(likelihood.offers_per_chunk))
            for chunk in self.threads.map(likelihood.pack, grids):
                self.chunks.add(chunk)
                self.tick()
        self._close_groups()
        self.packed = True

    def footprints(self) -> list[Footprint]:
        """Of a dataset's households, once they are packed. A panel can give its own."""
        return self._footprints

    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        def on_chunk(position: int) -> list[Any]:
            chunk = self.chunks[position]
            return [task(chunk) for task in tasks]

        def parts() -> Iterator[list[Any]]:
            for part in self.threads.map(on_chunk, range(len(self.chunks))):
                self.tick()
                yield part

        return add_in_order(parts())

    def _close_groups(self) -> None:
        if self._groups is not None:
            self._groups.shelf.close()
        self._whole, self._groups = [], None

    def close(self) -> None:
        self._close_groups()
        self.chunks.close()


def _check_memory(panel: Panel, likelihood: Likelihood) -> None:
    offers = len(panel.offer_alternative)
    columns = len(likelihood.design.features)
    if (needed := 8 * offers * (columns + 1)) > 0.7 * (memory := memory_limit()):
        raise BrandChoiceError(
            f"{columns:,} columns for {offers:,} offers need {needed / 1e9:.1f} GB, and there are "
            f"{memory / 1e9:.1f} GB here. Use fewer terms, or save the data as Parquet and fit it "
            "with `bc.scan`."
        )
