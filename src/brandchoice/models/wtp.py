"""Willingness-to-pay space: V = scale × (Σ wtp × x - price)."""

import numpy as np

from brandchoice.errors import BrandChoiceError, listing, unknown
from brandchoice.models.logit import Logit
from brandchoice.models.model import Settings
from brandchoice.terms.design import Design, Named
from brandchoice.terms.parameters import Parameter


def price_position(design: Design, price: str) -> int:
    """Where the coefficient of money stands in θ."""
    names = [feature.name for feature in design.features if feature.history is None]
    if price not in names:
        raise unknown("price term in the formula called", price, names)
    if others := [
        f.name for f in design.features if f.name != price and f.history is None and price in f.columns
    ]:
        raise BrandChoiceError(
            f"Willingness to pay needs one coefficient of money, but `{price}` is also in {listing(others)}."
        )
    return design.parameters.position[price]


def in_money(design: Design, named: Named, price: str) -> Named:
    """Each coefficient over minus the price's, without the price and those that aren't utilities."""
    others = design.parameters.names[design.n_linear :]
    with np.errstate(invalid="ignore"):  # an infinite β at the limit
        return {name: -value / named[price] for name, value in named.items() if name not in {price, *others}}


class WtpLogit(Logit):
    """The same likelihood as the plain logit's, so the search and the proof carry over."""

    title = "Logit in willingness-to-pay space"

    def __init__(self, design: Design, settings: Settings) -> None:
        super().__init__(design)
        self.price = design.parameters.names[price_position(design, str(settings.wtp))]
        restrictions, entries = design.restrictions, design.parameters.entries[: design.n_linear]
        sized = [e for e in entries if (e.start and not e.free) or {e.lower, e.upper} - {-np.inf, 0, np.inf}]
        if sized or any(self.price in group for group in restrictions.same):
            raise BrandChoiceError(
                "With `wtp`, a plain logit can fix or bound coefficients only at 0, and can't tie the price."
            )

    @property
    def meanings(self) -> dict[str, Parameter]:
        return super().meanings | {"scale": Parameter("scale", "slope", "scale")}

    def report(self, theta: np.ndarray) -> Named:
        named = self.design.report(theta)
        money = in_money(self.design, named, self.price) | {self.price: -named[self.price]}
        return {
            "scale" if name == self.price else name: money.get(name, value) for name, value in named.items()
        }
