"""Predictions as a weighted sum of a few logits, and how they respond to a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.terms.chunk import Chunk


class Shifts(NamedTuple):
    """C changes that move F features, each made to one alternative at a time."""

    positions: list[int]  # of the features' coefficients in the design's θ
    moves: Floats  # (C, F, W, n)
    cross: bool  # whether the effects on other alternatives are wanted


class Response(NamedTuple):
    """Changes in probabilities over those probabilities, by the slot (W, n) whose utility moved. They are
    never worked out as differences, which would lose a small change to rounding."""

    own: Floats
    others: Floats
    mates: Sequence[
        tuple[Floats, Floats]
    ] = ()  # each slot's part in a nest, and what that gets beyond `others`


@dataclass(frozen=True)
class Component:
    weight: Floats | float  # (n)
    theta: Floats  # the design's
    p: Floats  # (W, n)

    @property
    def part(self) -> Floats:
        """(W, n) what it adds to the probabilities."""
        return self.p if isinstance(self.weight, float) else self.weight * self.p

    def response(self, shift: Floats) -> Response:
        """If any one slot's utility moved by its `shift` (W, n), and no other's did."""
        raised = np.expm1(np.minimum(shift, 300.0))
        step = raised / (1 + self.p * raised)
        return Response((1 - self.p) * step, -self.p * step)

    def moved(self, chunk: Chunk, shifts: Shifts, count: int) -> Floats:
        """(C, J, J or 1) its part of `Likelihood.responses`."""
        weighted, slopes, found = self.p * (chunk.weight * self.weight), self.theta[shifts.positions], []
        for move in shifts.moves:
            response = self.response(reduce(np.add, map(np.multiply, slopes, move, strict=True)))
            own = chunk.per_alternative(weighted * response.own, count)
            units = chunk.per_pair(response.others, weighted, count) if shifts.cross else own[:, None]
            if shifts.cross:
                for inside, extra in response.mates:
                    units += chunk.per_pair(extra, weighted * inside, count)
                np.fill_diagonal(units, own)
            found.append(units)
        return np.array(found)
