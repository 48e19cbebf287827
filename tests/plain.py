"""An independent, slow version of the models in plain NumPy. It shares no code with the package."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import brandchoice as bc


@dataclass
class Toy:
    """A panel as dense arrays: N occasions by J brands."""

    household: np.ndarray
    choice: np.ndarray
    offered: np.ndarray
    price: np.ndarray
    feat: np.ndarray
    weight: np.ndarray

    @property
    def brands(self):
        return [f"b{j}" for j in range(self.offered.shape[1])]

    @property
    def position(self):
        return np.arange(len(self.household)) - np.searchsorted(self.household, self.household)

    @property
    def size(self):
        return np.arange(len(self.brands)) % 2

    def frame(self):
        n, j = np.nonzero(self.offered)
        return pl.DataFrame(
            {
                "hh": self.household[n],
                "trip": self.position[n] + 1,
                "brand": np.array(self.brands)[j],
                "chosen": self.choice[n] == j,
                "price": self.price[n, j],
                "feat": self.feat[n, j],
                "size": self.size[j],
                "income": np.cos(self.household[n] * 1.7),
                "region": np.array(["east", "north", "west"])[self.household[n] % 3],
                "w": self.weight[n],
            }
        )

    def panel(self, frame=None, **options):
        roles = {"household": "hh", "time": "trip", "alternative": "brand", "choice": "chosen", "weight": "w"}
        return bc.read(self.frame() if frame is None else frame, **roles | options)


def toy(seed, households=40, length=12, brands=4, beta=2.5, gamma=0.7, tastes=0.5, habit=0.0, stocked=1.0,
        weighted=False, ragged=True):  # fmt: skip
    rng = np.random.default_rng(seed)
    lengths = rng.integers(max(1, length // 3), length + 1, households) if ragged else [length] * households
    household = np.repeat(np.arange(households), lengths)
    shape = (len(household), brands)
    price, feat = rng.uniform(1, 3, shape), (rng.random(shape) < 0.25).astype(float)
    rank = rng.random(shape)
    offered = (rank < stocked) | (rank <= np.sort(rank, axis=1)[:, [1]])
    utility = -price + 0.5 * feat + tastes * rng.normal(size=(households, brands))[household]
    utility = np.where(offered, utility + rng.gumbel(size=shape), -np.inf)
    choice = np.zeros(len(household), int)
    for n in range(len(household)):
        if n == 0 or household[n] != household[n - 1]:
            loyal, last = np.full(brands, 1 / brands), np.zeros(brands)
        choice[n] = np.argmax(utility[n] + beta * loyal + habit * last)
        last = np.eye(brands)[choice[n]]
        loyal = gamma * loyal + (1 - gamma) * last
    weight = rng.uniform(0.3, 2.5, households)[household] if weighted else np.ones(len(household))
    return Toy(household, choice, offered, price, feat, weight)


def loyalty(data, gamma, start="uniform", warmup=0, gamma_pre=None, level=None):
    """(..., N, J) loyalty by its definition, for one γ or an array of them."""
    level = np.arange(len(data.brands)) if level is None else level
    n_levels, position = level.max() + 1, data.position
    y = np.eye(n_levels)[level[data.choice]]
    gamma = np.asarray(gamma, float)[..., None]
    given, start = (start, "given") if isinstance(start, np.ndarray) else (None, start)
    pre = gamma if gamma_pre is None else gamma_pre
    out = np.zeros((*gamma.shape[:-1], len(y), n_levels))
    for n, t in enumerate(position):
        if t == 0 and start == "market":
            warm = position < warmup
            state = np.average(y[warm], axis=0, weights=data.weight[warm])
        elif t == 0:
            state = given[n] if start == "given" else np.full(n_levels, 1 / n_levels)
        else:
            g = pre if t <= warmup else gamma
            state = g * state + (1 - g) * y[n - 1]
            if start == "first" and t == 1:
                state = g * y[n - 1] + (1 - g) * (1 - y[n - 1]) / (n_levels - 1)
        if t == warmup and start in ("share", "last"):
            state = y[n - warmup : n].mean(axis=0) if start == "share" else y[n - 1]
        out[..., n, :] = state
    return out[..., level]


def earlier(data, values, steps):
    """(..., N, J) the values so many purchases earlier, or 0 before the first."""
    rows = np.arange(len(data.choice)) - steps
    return np.where((data.position >= steps)[:, None], values[..., np.maximum(rows, 0), :], 0.0)


def lag(data, steps):
    return earlier(data, np.eye(len(data.brands))[data.choice], steps)


def price_gap(data, gamma):
    """(..., N, J) the reference price less the price, with each brand's first price as its start."""
    gamma = np.asarray(gamma, float)[..., None]
    out = np.zeros((*gamma.shape[:-1], *data.price.shape))
    for n, t in enumerate(data.position):
        if t == 0:
            reference = np.full(out[..., n, :].shape, np.nan)
        known = np.where(np.isnan(reference), data.price[n], reference)
        out[..., n, :] = known - data.price[n]
        reference = np.where(data.offered[n], gamma * known + (1 - gamma) * data.price[n], reference)
    return out


def static_columns(data):
    """(N, J, K) the constants of all but the first brand, then price and feat."""
    constants = np.broadcast_to(np.eye(len(data.brands))[:, 1:], (*data.price.shape, len(data.brands) - 1))
    return np.dstack([constants, data.price, data.feat])


def log_probabilities(data, utility):
    utility = np.where(data.offered, utility, -np.inf)
    utility = utility - utility.max(axis=-1, keepdims=True)
    return utility - np.log(np.exp(utility).sum(axis=-1, keepdims=True))


def log_chosen(data, utility):
    return log_probabilities(data, utility)[..., np.arange(len(data.choice)), data.choice]


def fit_logit(data, x, warmup=0, steps=60):
    """Damped Newton on columns x (..., N, J, K). Returns the log-likelihood and the coefficients."""
    weight = data.weight * (data.position >= warmup)
    x = x - x[..., np.arange(len(data.choice)), data.choice, None, :]
    x = np.ascontiguousarray(x.swapaxes(-1, -3))  # (..., K, J, N), since sums over a short last axis are slow
    flat, closed = x.reshape(*x.shape[:-2], -1), np.where(data.offered.T, 0.0, -np.inf)

    def at(coef):
        utility = (coef[..., None, :] @ flat).reshape(*x.shape[:-3], *closed.shape) + closed
        top = utility.max(axis=-2, keepdims=True)
        odds = np.exp(utility - top)
        total = odds.sum(axis=-2, keepdims=True)
        return -(top + np.log(total))[..., 0, :] @ weight, odds / total

    coef = np.zeros(x.shape[:-2])
    value, p = at(coef)
    for _ in range(steps):
        weighted = x * p[..., None, :, :]
        mean = weighted.sum(axis=-2)
        information = (weighted * weight).reshape(flat.shape) @ flat.mT - (mean * weight) @ mean.mT
        gradient = -mean @ weight
        step = (np.linalg.pinv(information, hermitian=True) @ gradient[..., None])[..., 0]
        if (gradient * step).sum(axis=-1).max() < 1e-13:
            break
        for _ in range(30):
            trial, p = at(coef + step)
            if not (worse := trial < value - 1e-11).any():
                break
            step = np.where(worse[..., None], step / 2, step)
        coef, value = coef + step, trial
    return value, coef


def profile(data, loyalties, warmup=0):
    """The best log-likelihood for each entry of the loyalty columns, which are (G, N, J) each."""
    static = static_columns(data)
    static = np.broadcast_to(static, (len(loyalties[0]), *static.shape))
    scaled = [each - each.mean(axis=-1, keepdims=True) for each in loyalties]
    scaled = [each / np.maximum(each.std(axis=(1, 2), keepdims=True), 1e-300) for each in scaled]
    return fit_logit(data, np.concatenate([static, np.stack(scaled, axis=-1)], axis=-1), warmup)[0]


def derivative(function, x, step=1e-5):
    """Central differences, with the derivative's axis last."""
    moves = step * np.eye(len(x))
    return np.stack([(function(x + move) - function(x - move)) / (2 * step) for move in moves], axis=-1)


def one_household(purchases):
    return bc.read(pl.DataFrame({"id": 1, "choice": list(purchases)}), household="id", choice="choice")


def wide(price, choice):
    """A panel from prices (H, T, J) and choices (H, T), with brands A, B and so on."""
    households, purchases, count = price.shape
    brands = np.array(list("ABCDEFGH"[:count]))
    columns = {"id": np.repeat(np.arange(households), purchases), "choice": brands[choice.ravel()]}
    columns |= {f"price.{brand}": price[..., j].ravel() for j, brand in enumerate(brands)}
    return bc.read(pl.DataFrame(columns), household="id", choice="choice")
