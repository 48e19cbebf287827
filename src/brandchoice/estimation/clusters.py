"""Scores by any cluster, and by several at once (Cameron, Gelbach and Miller 2011)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.data.names import match
from brandchoice.data.streams import digests, stirred
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.covariance import FEWEST_CLUSTERS, Scores
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.control import Control
from brandchoice.terms.grid import Grid


@dataclass(frozen=True)
class Dimension:
    """One way of clustering."""

    name: str
    keys: Callable[[Grid], np.ndarray]  # (n), the same for a cluster wherever it is held
    local: bool = False  # no cluster spans two households


def _households(grid: Grid) -> np.ndarray:
    return grid.modelled(grid.owner).astype(np.uint64)


def _occasions(grid: Grid) -> np.ndarray:
    return np.arange(grid.shape[1], dtype=np.uint64)


HOUSEHOLD, OCCASION = Dimension("household", _households, True), Dimension("purchase", _occasions, True)


def columns_in(cluster: str) -> list[str]:
    """`store:week` is one cluster for each pair."""
    return [name.strip() for name in cluster.split(":")]


def by_columns(cluster: str, household: str) -> Dimension:
    names = columns_in(cluster)
    if len(names) == 1 and match(names[0], [household, "household"]):
        return HOUSEHOLD
    return Dimension(f"`{cluster}`", partial(_column_keys, names))


def _column_keys(names: Sequence[str], grid: Grid) -> np.ndarray:
    keys = []
    for name in names:
        labels, variable = grid.sample.labels(name)
        codes = grid.values(variable, modelled=True)
        own = grid.on_each_occasion(codes)
        if len(differs := np.argwhere(((codes != own) & grid.modelled(grid.offered)).T)):
            raise BrandChoiceError(
                f"`{name}` differs between the alternatives of one purchase (see "
                f"{grid.place(*differs[0, ::-1])}), so it can't be a cluster of purchases."
            )
        used, which = np.unique(own, return_inverse=True)
        keys.append(digests(labels[code] for code in used)[which])
    return reduce(stirred, keys)


def by_market(control: Control) -> Dimension:
    return Dimension("market", partial(_market_keys, control))


def _market_keys(control: Control, grid: Grid) -> np.ndarray:
    """Purchases that face the same prices share whatever moved those."""
    offered, prices = grid.modelled(grid.offered), control.endogenous.on(grid) + 0.0
    bits = np.ascontiguousarray(np.where(offered, prices, 0.0)).view(np.uint64)
    return (stirred(stirred(bits), grid.modelled(grid.alternative).astype(np.uint64)) * offered).sum(axis=0)


@dataclass(frozen=True)
class Clustered:
    """The scores under each of the dimensions, and under each intersection of them."""

    parts: dict[tuple[int, ...], Scores]

    @classmethod
    def of(cls, rows: Floats, keys: Sequence[np.ndarray], dimensions: Sequence[Dimension]) -> Clustered:
        parts = {}
        for size in range(1, len(keys) + 1):
            for some in combinations(range(len(keys)), size):
                scores = Scores.of(rows, reduce(stirred, (stirred(keys[k]) for k in some)).astype(np.int64))
                parts[some] = scores.closed() if any(dimensions[k].local for k in some) else scores
        return cls(parts)

    def __add__(self, other: Clustered) -> Clustered:
        return Clustered({some: scores + other.parts[some] for some, scores in self.parts.items()})

    def meat(self, dimensions: Sequence[Dimension]) -> Floats:
        """Each part has its factor G / (G - 1). Their signed sum is cut to be positive semi-definite."""
        parts = {some: scores.closed() for some, scores in self.parts.items()}
        for k, each in enumerate(dimensions):
            if (count := parts[k,].count) < FEWEST_CLUSTERS:
                raise BrandChoiceError(
                    f"There are only {count} clusters by {each.name}, and errors need at least "
                    f'{FEWEST_CLUSTERS}. Give a finer `cluster`, such as "store:week".'
                )
        terms = [
            each.meat * each.count / (each.count - 1) * (-1) ** (len(k) - 1) for k, each in parts.items()
        ]
        if len(terms) == 1:
            return terms[0]
        unit = unit_diagonal(np.sum(terms[: len(dimensions)], axis=0))[1]
        sizes, directions = np.linalg.eigh(sum(terms) * np.outer(unit, unit))
        return (directions * np.maximum(sizes, 0.0)) @ directions.T / np.outer(unit, unit)


def by_occasion(
    likelihood: Likelihood, theta: Floats, grid: Grid, totals: Floats, keys: Sequence[np.ndarray]
) -> Floats:
    """(n, P) a mixture's scores, from the households' `totals`. A run of purchases with the same keys gets
    what it adds to the score of those before it, which is put on its last."""
    start, n = grid.start, grid.shape[1]
    ends = np.append(np.logical_or.reduce([each[1:] != each[:-1] for each in keys]), True)
    ends[start[1:] - 1] = False
    cuts: Ints = np.flatnonzero(ends)
    owner = np.searchsorted(start, cuts, "right") - 1
    turn, running = np.arange(len(cuts)) - np.searchsorted(owner, owner), np.zeros((n, totals.shape[1]))
    running[start[1:] - 1] = totals
    for k in range(turn.max(initial=-1) + 1):
        own, last = owner[turn == k], cuts[turn == k]
        extent = grid.extent.only(own)
        extent = extent._replace(end=extent.first + last + 1 - start[own])
        part = likelihood.with_past(Grid(grid.sample, grid.households[own], other_extent=extent))
        running[last] = likelihood.with_scores(theta, likelihood.pack(part), True)[1]
    marks = np.union1d(cuts, start[1:] - 1)
    rows = running.copy()
    follows = np.isin(marks[:-1], cuts)
    rows[marks[1:][follows]] -= running[marks[:-1][follows]]
    return rows
