"""Where a fit of choices alone can't give money, because nobody in it can walk away."""

from collections.abc import Sequence

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.data.names import match
from brandchoice.decisions.changes import AVAILABLE, Change, periods_of
from brandchoice.terms.design import Design

SLIVER = 0.05  # of purchases
USE_DEMAND = "Use `fit_demand`, which models whether households buy."
NO_MONEY = (
    "There is no revenue or profit with these changes. It depends on how many buyers walk away, and in a fit "
    f"of choices alone nobody can. {USE_DEMAND}"
)


def has_outside_option(purchases: Floats, revenue: Floats) -> bool:
    """From each alternative's totals (J): one that is chosen but costs nothing."""
    return bool(((purchases > 0) & (revenue == 0)).any())


def all_but_a_sliver(priced: Bools, purchases: Floats) -> bool:
    return bool(purchases[~priced].sum() < SLIVER * purchases.sum())


def needs_walking_away(design: Design, changes: Sequence[Change], price: str, base: Floats) -> bool:
    """`base` (purchases or revenue, periods, J) is the run with no change."""
    purchases, revenue = base.sum(axis=1)
    priced = np.zeros(base.shape[1:], np.bool_)
    for change in changes:
        if match(change.column, [price]):
            priced[periods_of(change), [design.find_alternative(each) for each in change.brands]] = True
    return not has_outside_option(purchases, revenue) and (
        any(change.column == AVAILABLE for change in changes)
        or any(all_but_a_sliver(each, purchases) for each in priced)
    )
