"""Households whose tastes, habits and unseen pasts are known, simulated in plain NumPy."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import brandchoice as bc

BRANDS, CONSTANTS = ["A", "B", "C"], np.array([0.0, 0.4, -0.3])
CLASSES = np.array([[1.2, 0.0, -0.4], [-0.6, 0.9, 0.5]])
PRICE, FEAT = -1.5, 0.8
FORMULA = "price + feat + loyalty()"
HORIZON = 12
PROMOTION = [
    bc.Change("price", "A", scale=0.75, periods=(1, 1)),
    bc.Change("feat", "A", to=1, periods=(1, 1)),
]


@dataclass
class World:
    seed: int
    loyalty: float = 2.0
    gamma: float = 0.7
    tastes: float | str = 1.0  # the standard deviation of each brand's, or "classes"
    unseen: int = 0  # purchases before the data
    warmup: int = 0  # each household has from none to this many purchases before week 1
    households: int = 1000
    purchases: int = 12

    def __post_init__(self):
        self.random = random = np.random.default_rng([11, self.seed])
        if self.tastes == "classes":
            self.liking = CLASSES[(random.random(self.households) < 0.4).astype(int)]
        else:
            self.liking = CONSTANTS + self.tastes * random.normal(size=(self.households, 3))
        first = 1 - random.integers(0, self.warmup + 1, self.households)
        self.loyal, tables = np.full((self.households, 3), 1 / 3), []
        for week in range(1 - self.warmup - self.unseen, self.purchases + 1):
            price, feat = self.shelves()
            choice = (self.utility(price, feat, self.loyal) + random.gumbel(size=price.shape)).argmax(axis=1)
            self.loyal = np.where(
                (week >= first - self.unseen)[:, None], self.fed(self.loyal, choice), self.loyal
            )
            columns = {"id": np.arange(self.households), "choice": np.array(BRANDS)[choice]}
            columns |= {f"price.{b}": price[:, j] for j, b in enumerate(BRANDS)}
            columns |= {f"feat.{b}": feat[:, j] for j, b in enumerate(BRANDS)}
            tables.append(pl.DataFrame(columns).with_columns(week=week).filter(week >= first))
        self.frame = pl.concat(tables)
        self.panel = bc.read(self.frame, household="id", time="week", choice="choice")

    def shelves(self):
        shape = (self.households, 3)
        return 2.5 * self.random.lognormal(0, 0.15, shape), (self.random.random(shape) < 0.15) * 1.0

    def utility(self, price, feat, loyal):
        return self.liking + PRICE * price + FEAT * feat + self.loyalty * loyal

    def fed(self, loyal, choice):
        return self.gamma * loyal + (1 - self.gamma) * np.eye(3)[choice]

    def fit(self, model=None, formula=FORMULA):
        return bc.fit(self.panel, formula, model=model, period=(1, None) if self.warmup else None)

    def true_effect(self, copies=30):
        """What PROMOTION adds to A's share in its own period, and in all later ones together."""
        effect = np.zeros(HORIZON)
        for _ in range(copies):
            loyal = [self.loyal, self.loyal]
            for period in range(HORIZON):
                (price, feat), luck = self.shelves(), self.random.gumbel(size=self.loyal.shape)
                for promoted in (0, 1):
                    if promoted and period == 0:
                        price[:, 0], feat[:, 0] = 0.75 * price[:, 0], 1
                    v = self.utility(price, feat, loyal[promoted])
                    effect[period] += (2 * promoted - 1) * np.mean(np.exp(v[:, 0]) / np.exp(v).sum(axis=1))
                    loyal[promoted] = self.fed(loyal[promoted], (v + luck).argmax(axis=1))
        return effect[0] / copies, effect[1:].sum() / copies


def effect(fit, **options):
    """The same two figures from a fit, and its interval for their sum."""
    result = fit.scenario(PROMOTION, periods=HORIZON, **options)
    change = result.periods.filter(alternative="A")["share_change"]
    ends = result.totals.filter(alternative="A")["share_change_low", "share_change_high"].row(0)
    return change[0], change[1:].sum(), (HORIZON * ends[0], HORIZON * ends[1])
