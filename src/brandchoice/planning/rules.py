"""Linear rules with names, so that an error can say which ones conflict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from highspy import Highs, HighsVarType, kSolutionStatusFeasible
from scipy.sparse import csr_array

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError

SLACK = 1e-9
MOST_NODES = 200


class Rules:
    """Each is some rows of A x ≤ b. Those named "" define the problem, and are never blamed."""

    def __init__(self, count: int, whole: bool = True) -> None:
        self.count, self.whole = count, whole
        self.rows: dict[str, list[tuple[Floats, float]]] = defaultdict(list)

    def require(self, name: str, weights: np.ndarray, least: float = -np.inf, most: float = np.inf) -> None:
        for sign, limit in ((-1.0, -least), (1.0, most)):
            if np.isfinite(limit):
                self.rows[name].append((sign * weights, limit + SLACK * max(1.0, abs(limit))))

    def matrix(self, names: Iterable[str] | None = None) -> tuple[Floats, Floats]:
        rows = [row for name in (self.rows if names is None else names) for row in self.rows[name]]
        return np.array([a for a, _ in rows]).reshape(len(rows), self.count), np.array([b for _, b in rows])

    def allow(self, x: np.ndarray) -> bool:
        weights, limits = self.matrix()
        return bool((weights @ x <= limits).all())

    def _solved(self, values: Floats, names: Iterable[str] | None = None) -> Floats | None:
        weights, limits = self.matrix(names)
        solver, rows, columns = Highs(), csr_array(weights), np.arange(self.count, dtype=np.int32)
        solver.silent()
        solver.addVars(self.count, np.zeros(self.count), np.full(self.count, 1.0 if self.whole else np.inf))
        solver.changeColsCost(self.count, columns, -values)
        solver.addRows(len(limits), limits - np.inf, limits, rows.nnz, rows.indptr, rows.indices, rows.data)
        if self.whole:
            solver.changeColsIntegrality(self.count, columns, np.full(self.count, HighsVarType.kInteger))
        if values.any():
            solver.setOptionValue("mip_rel_gap", 0.01)
            solver.setOptionValue("mip_max_nodes", MOST_NODES)
        solver.run()
        feasible = solver.getInfo().primal_solution_status == kSolutionStatusFeasible
        return np.array(solver.getSolution().col_value) if feasible else None

    def best(self, values: Floats) -> Bools | None:
        """The options with about the highest sum of `values`, if that is quickly found."""
        found = self._solved(values / max(np.abs(values).max(), 1e-300))
        return None if found is None or not self.allow(found > 0.5) else found > 0.5

    def _conflict(self, order: list[str]) -> list[str]:
        """What is left after dropping, in this order, each rule that the conflict doesn't need."""
        needed = list(self.rows)
        for name in filter(None, order):
            if self._solved(np.zeros(self.count), rest := [each for each in needed if each != name]) is None:
                needed = rest
        return needed

    def check(self, beside: Sequence[str] = ()) -> Floats:
        """Some x that they allow. Failing that, it names a set of them that conflict, with none to spare.
        `beside` are rules that the options have built in."""
        nothing = np.zeros(self.count)
        if self.allow(nothing):
            return nothing
        if (found := self._solved(nothing)) is not None:
            return found
        fewest = min((self._conflict(order) for order in (list(self.rows), list(self.rows)[::-1])), key=len)
        blamed = [*filter(None, fewest), *beside]
        if len(blamed) == 1:
            raise BrandChoiceError(f"This rule can't hold: {blamed[0]}.")
        raise BrandChoiceError(f"These rules can't all hold: {'; '.join(blamed)}. Loosen one of them.")
