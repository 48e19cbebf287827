"""A model with no brand constants predicts any alternative from its columns, seen before or not."""

from dataclasses import replace
from typing import Any

from brandchoice.applying.lookup import levels_of
from brandchoice.data.alternatives import positions
from brandchoice.data.names import fold
from brandchoice.estimation.estimate import Estimate
from brandchoice.execution.households import Workers, hold
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Sample


def widened(fit: Estimate, data: Data) -> Estimate:
    """With the data's other alternatives too, if no coefficient belongs to one alternative."""
    survey, design = fit.survey, fit.likelihood.design
    known = set(map(fold, survey.alternatives))
    new = [name for name in data.alternatives if fold(name) not in known]
    if not new or design.with_constant or survey.alternatives in survey.levels.values():
        return fit
    listed = (*survey.alternatives, *new)
    with hold([data], fit.specification.variables, Workers(), Sample.of) as samples:
        rows = positions(new, data.alternatives)

        def of_new(name: str) -> list[Any]:
            levels = levels_of(samples, name)
            return [levels[row] for row in rows]

        attributes = {}
        for name, levels in survey.attributes.items():
            spelling = {fold(each): each for each in levels if each}
            attributes[name] = (*levels, *(each and spelling.get(fold(each), each) for each in of_new(name)))
    wider = replace(
        survey,
        alternatives=listed,
        attributes=attributes,
        warmup_purchases=(*survey.warmup_purchases, *[0.0] * len(new)),
        common_starts={name: (*start, *[0.0] * len(new)) for name, start in survey.common_starts.items()},
        brand_columns={name: (*values, *[None] * len(new)) for name, values in survey.brand_columns.items()},
    )
    other = replace(fit, survey=wider)
    return other if other.likelihood.parameters.names == fit.likelihood.parameters.names else fit
