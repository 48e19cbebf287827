"""The result of any test."""

from dataclasses import dataclass

import polars as pl

from brandchoice.display.result import Block, Result


@dataclass(frozen=True, repr=False)
class TestResult(Result):
    """What a test found. Attributes that don't apply to it are None.

    Attributes:
        null: The hypothesis that was tested.
        statistic: A likelihood ratio, a Wald χ² or, for state dependence, the `gain`.
        p_value: The chance of a statistic as large, if the hypothesis is true. NaN where none is known.
        conclusion: The finding in words.
        df: The degrees of freedom, where the statistic is compared with χ².
        replications: How many simulated or shuffled panels it is compared with.
        log_likelihood: Of the model without the restriction.
        repeat_probability: The one that γ = 0 implies, with all else equal.
        gain: How much better the true order of purchases fits than the mean of the shuffled ones.
        shuffled: The log-likelihood of each shuffled order.
        model: The kind of model that those were fitted with.
        weights: For each `kind` ("lag" or "initial") and `k`, the `restricted` weight, and the `free` one
            with its interval.
        estimates: Each `expression` of a hypothesis, as its left side less its right, with its interval.
    """

    __test__ = False  # tells pytest that this is no test

    null: str
    statistic: float
    p_value: float
    conclusion: str
    df: int | None = None
    replications: int | None = None
    log_likelihood: float | None = None
    repeat_probability: float | None = None
    gain: float | None = None
    shuffled: tuple[float, ...] | None = None
    model: str | None = None
    weights: pl.DataFrame | None = None
    estimates: pl.DataFrame | None = None

    def blocks(self) -> list[Block]:
        return [*(each for each in (self.weights, self.estimates) if each is not None), self.conclusion]


def verdict(null: str, name: str, statistic: float, df: int, p_value: float, verb: str = "is") -> str:
    """For a statistic with degrees of freedom."""
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    return (
        f"{null} {verb}{"n't" * (p_value > 0.05)} rejected at the 5% level: {name} {statistic:.2f} on {df} "
        f"degree{'s' * (df > 1)} of freedom, {chance}."
    )
