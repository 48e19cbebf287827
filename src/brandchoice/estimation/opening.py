"""From data and a specification to a Problem: the likelihood on chunks of households."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from brandchoice.data.names import fold
from brandchoice.data.panel import UNLABELLED, Panel
from brandchoice.data.streams import digests
from brandchoice.data.trips import purchases_if_any
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.first_stage import with_first_stages
from brandchoice.estimation.optimiser import Problem
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.tally import Tally
from brandchoice.execution.households import Households, Workers, hold
from brandchoice.machine import memory_limit
from brandchoice.models.likelihood import Likelihood
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid, Sample, nothing_to_model
from brandchoice.terms.survey import Survey

View = Callable[[Panel], Panel | None]  # what to use of each group of households


@contextmanager
def open_problem(
    data: Data,
    specification: Specification,
    workers: Workers | None = None,
    likelihood: Likelihood | None = None,
) -> Iterator[Problem]:
    """A `likelihood` stands in for the specification's own."""
    with open_samples(data, specification, workers or Workers()) as samples:
        yield problem_on(
            samples, likelihood or likelihood_on(samples, specification, samples.sum(specification.survey))
        )


def likelihood_on(samples: Households, specification: Specification, survey: Survey) -> Likelihood:
    """With any first stages fitted."""
    likelihood = specification.likelihood(survey)
    if not specification.terms.controls:
        return likelihood
    return specification.likelihood(with_first_stages(samples, likelihood.design))


def open_samples(
    data: Data, specification: Specification, workers: Workers, view: View | None = None
) -> AbstractContextManager[Households]:
    if not isinstance(data, Panel | Dataset):
        raise BrandChoiceError("Give a panel, as made by `bc.read(data, household=..., choice=...)`.")
    data = choices_in(data)
    if not has_choices(data):
        raise BrandChoiceError("This panel has no choices to fit. Name the `choice` column when you read it.")
    return hold(
        [data],
        (*specification.variables, *specification.cluster_columns),
        workers,
        partial(_sample, specification, view),
    )


def choices_in(data: Data) -> Data:
    """Of trips in memory, the purchases. Those on disk are picked out group by group."""
    return data.purchases if isinstance(data, Panel) else data


def has_choices(data: Data) -> bool:
    return data.choice is not None if isinstance(data, Panel) else data.roles.choice is not None


def _sample(specification: Specification, view: View | None, given: Panel) -> Sample | None:
    if (panel := purchases_if_any(given)) is None:
        return None
    if specification.warmup or specification.has_history:
        panel.require_order()
    if specification.has_history and panel.roles.alternative == UNLABELLED:
        raise BrandChoiceError(
            "These options have no names, so no history term can tell which was chosen before. Name the "
            "`alternative` column when you read the data."
        )
    seen = panel if view is None else view(panel)
    return None if seen is None else specification.sample(seen)


def problem_on(samples: Households, likelihood: Likelihood) -> Problem:
    """Packs the samples, and then frees them."""
    chunks = samples.chunks(partial(_grids, likelihood), likelihood.pack, "within budget")
    tally = chunks.sum(partial(Tally.of, digests(map(fold, likelihood.design.alternatives))))
    if tally is None:
        raise nothing_to_model()
    samples.close()
    return Problem(likelihood, chunks, tally)


def _grids(likelihood: Likelihood, sample: Sample) -> Iterator[Grid]:
    offers, columns = len(sample.panel.offer_alternative), len(likelihood.design.features)
    if (needed := 8 * offers * (columns + 1)) > 0.7 * (memory := memory_limit()):
        raise BrandChoiceError(
            f"{columns:,} columns for {offers:,} offers need {needed / 1e9:.1f} GB, and there are "
            f"{memory / 1e9:.1f} GB here. Use fewer terms, or save the data as Parquet and fit it "
            "with `bc.scan`."
        )
    return map(likelihood.with_past, sample.grids(likelihood.offers_per_chunk))
