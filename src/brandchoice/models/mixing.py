"""The mixed logit's parameters, and how they make each household's coefficients."""

from collections.abc import Mapping, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.kernels import draws
from brandchoice.kernels.mixed import Chain
from brandchoice.kernels.modes import Past
from brandchoice.models.logit import utility
from brandchoice.models.model import Settings
from brandchoice.models.wtp import price_position
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.formula import Formula
from brandchoice.terms.parameters import Parameter, Parameters
from brandchoice.terms.traits import Trait, code_traits

MAX_RANDOM, MAX_COEFFICIENTS = 60, 200


class Distribution(NamedTuple):
    shape: int
    link: int
    width: str  # what its second parameter is called


DISTRIBUTIONS = {
    "normal": Distribution(draws.NORMAL, draws.IDENTITY, "sd"),
    "lognormal": Distribution(draws.NORMAL, draws.EXP, "sd"),
    "negative lognormal": Distribution(draws.NORMAL, draws.NEGATIVE_EXP, "sd"),
    "censored normal": Distribution(draws.NORMAL, draws.CENSORED, "sd"),
    "uniform": Distribution(draws.UNIFORM, draws.IDENTITY, "spread"),
    "triangular": Distribution(draws.TRIANGULAR, draws.IDENTITY, "spread"),
}


class Layout:
    """θ is the design's parameters, then the Cholesky factor of the random ones, then shifts in their means.

    In willingness-to-pay space the price's place holds the scale, which multiplies all other coefficients.
    """

    def __init__(
        self,
        design: Design,
        random: Mapping[str, str],
        correlated: bool | Sequence[str],
        shifts: dict[str, Formula],
        settings: Settings,
    ) -> None:
        self.design, self.n_latent = design, len(design.parameters)
        self.scale = None if settings.wtp is None else price_position(design, settings.wtp)
        entries = list(design.parameters.entries)
        if self.scale is not None:
            entries[self.scale] = Parameter("scale", 1.0).held_if(settings.fixed)
        self.names = [entry.name for entry in entries]
        # A coefficient that is named by itself overrides its term.
        named = sorted(random.items(), key=lambda each: each[0] in self.names)
        self.kinds = dict(
            sorted({e: DISTRIBUTIONS[kind] for n, kind in named for e in self._find(n)}.items())
        )
        self._check()
        self.random = list(self.kinds)
        # A random scale makes every coefficient vary.
        self.varying = list(range(design.n_linear)) if self.scale in self.kinds else self.random
        self.link = np.zeros(self.n_latent, np.int64)
        self.link[self.random] = [kind.link for kind in self.kinds.values()]
        self.shape = np.array([kind.shape for kind in self.kinds.values()], np.int64)
        added = self._spreads(correlated)
        self.traits: list[Trait] = []
        for name, formula in shifts.items():
            for trait in code_traits(formula, design):
                row = 1 + len(self.random) + len(self.traits)
                shifted = [e for e in self._find(name) if not entries[e].spare]
                added += [(f"mean({self.names[e]}):{trait.name}", e, row) for e in shifted]
                self.traits.append(trait)
        self.latent = np.array([*range(self.n_latent), *(e for _, e, _ in added)], np.int64)
        self.basis = np.array([0] * self.n_latent + [row for _, _, row in added], np.int64)
        self.is_spread = (self.basis >= 1) & (self.basis <= len(self.random))
        for (name, _, _), spread in zip(added, self.is_spread[self.n_latent :], strict=True):
            entries.append(Parameter(name, spread=bool(spread)).held_if(settings.fixed))
        self.parameters = Parameters(entries)
        self.chain = self._chain()

    def _find(self, name: str) -> list[int]:
        return (
            [self.scale] if name == "scale" and self.scale is not None else self.design.positions_named(name)
        )

    def _check(self) -> None:
        if len(self.kinds) > MAX_RANDOM or self.n_latent > MAX_COEFFICIENTS:
            raise BrandChoiceError(
                f"A mixed logit can have at most {MAX_RANDOM} random coefficients, and {MAX_COEFFICIENTS} in "
                "all. Pool the small alternatives, or use attributes in place of brand constants."
            )
        if any(e >= self.design.n_linear for e in self.kinds):
            raise BrandChoiceError(
                "A smoothing constant or the unseen history can't be random. LatentClass can give each "
                "class its own."
            )
        if self.scale in self.kinds and self.kinds[self.scale].link == draws.NEGATIVE_EXP:
            self.kinds[self.scale] = DISTRIBUTIONS["lognormal"]  # the scale is minus the price coefficient

    def _joint(self, correlated: bool | Sequence[str]) -> list[int]:
        normal = [e for e, kind in self.kinds.items() if kind.shape == draws.NORMAL]
        if isinstance(correlated, bool):
            return normal * correlated
        joint = sorted({e for name in correlated for e in self._find(name)})
        if wrong := [self.names[e] for e in joint if e not in normal]:
            raise BrandChoiceError(
                f"{listing(wrong)} can't be correlated: only random coefficients that are built on a normal "
                "can. Change `random`, or take it out of `correlated`."
            )
        if len(joint) == 1:
            raise BrandChoiceError("`correlated` needs at least two coefficients, or True for all.")
        return joint

    def _spreads(self, correlated: bool | Sequence[str]) -> list[tuple[str, int, int]]:
        """The name, η and basis row of each entry of the Cholesky factor."""
        joint = self._joint(correlated)
        found = []
        for q, (e, kind) in enumerate(self.kinds.items()):
            if e in joint[1:]:
                found += [
                    (f"chol({self.names[e]},{self.names[other]})", e, 1 + d)
                    for d, other in enumerate(self.random[: q + 1])
                    if other in joint
                ]
            else:
                found.append((f"{kind.width}({self.names[e]})", e, 1 + q))
        self.joint = joint
        return found

    def _chain(self) -> Chain:
        design, one = self.design, 3 * (self.n_latent + 1)

        def factors(e: int) -> list[int]:
            return [e] if self.scale in (None, e) else [e, self.scale]

        def rows(e: int, *differentiated: int) -> list[int]:
            found = [3 * each + differentiated.count(each) for each in factors(e)]
            return [*found, one + (e == self.scale), one][:3]

        linear = list(enumerate(design.column_of.tolist()))
        slopes = [[column, *rows(e, by), by] for e, column in linear for by in factors(e)]
        slopes += [[column, *rows(e), gamma] for column, e, gamma in design.slopes]
        slopes += [[design.n_columns + 1, one, one, one, design.unseen.at]] if design.unseen else []
        curves = [
            [column, *rows(e, a, b), a, b] for e, column in linear for a, b in permutations(factors(e), 2)
        ]
        curves += [
            [column, *rows(e, by, by), by, by]
            for e, column in linear
            for by in factors(e)
            if self.link[by] != draws.IDENTITY
        ]
        mixed = [(column, rows(e, by), by, gamma) for column, e, gamma in design.slopes for by in factors(e)]
        mixed += [(column, rows(e), gamma, other) for column, e, gamma, other in design.curves]
        curves += [[column, *found, *pair] for column, found, a, b in mixed for pair in ((a, b), (b, a))]
        return Chain(
            np.array([[column, *rows(e)] for e, column in linear], np.int64),
            np.array(slopes, np.int64),
            np.array(curves, np.int64).reshape(-1, 6),
            0 if design.with_constant else len(design.alternatives),
            design.curved,
        )

    def mixing(self, theta: Floats, traits: Floats, products: Sequence[tuple[int, int]] = ()) -> draws.Mixing:
        """θ is followed by zeros, τ, that add τ·z and τ times the `products` of z to the log-likelihood.
        Derivatives by them are the posterior moments that `Motion` needs."""
        count = len(self.random)
        rows = np.append(1 + np.arange(count), 1 + count + len(self.traits) + np.arange(len(products)))
        return draws.Mixing(
            np.append(theta, np.zeros(len(rows))),
            np.append(self.latent, [self.n_latent] * len(rows)),
            np.append(self.basis, rows),
            self.shape,
            np.append(self.link, 0),
            traits,
            np.array(products, np.int64).reshape(-1, 2),
        )

    def thetas_at(self, theta: Floats, traits: Floats, z: Floats) -> Floats:
        """(H, P', R) the design's θ for standard normal draws z (H, Q, R)."""
        own = np.empty((len(z), self.n_latent + 1, z.shape[2]))
        draws.link_all(self.mixing(theta, traits), np.ascontiguousarray(z), own)
        if self.scale is not None:
            scale = own[:, [self.scale]].copy()
            own[:, : self.design.n_linear] *= scale
            own[:, [self.scale]] = -scale
        return own[:, :-1]

    def split_utility(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> tuple[Floats, Floats]:
        """The utility (W, n) that all households share, and the columns (V, W, n) of the coefficients that
        vary, measured from the chosen slot's."""
        shared = self._at_zero(theta, chunk)
        shared[self.varying] = 0.0
        x = np.stack([self.design.column(chunk, dynamic, e) for e in self.varying])
        x -= x[:, chunk.chosen, np.arange(x.shape[2])][:, None]
        return utility(chunk, dynamic, self.design.coefficients(shared)), x

    def kappa(self, theta: Floats) -> float:
        return float(theta[self.design.unseen.at]) if self.design.unseen else 0.0

    def past(self, theta: Floats, chunk: Chunk) -> Past:
        """The unseen past, at the medians of the history terms' coefficients."""
        design, count = self.design, len(self.design.alternatives)
        coef = design.coefficients(self._at_zero(theta, chunk))
        weights = design.unseen_weights(chunk, theta)
        brands = design.column_of[[e for e in self.varying if e < len(design.with_constant)]]
        pull = weights @ coef[count : count + weights.shape[1]]
        return Past(pull, self.kappa(theta), coef[:count], brands, chunk.alternative)

    def _at_zero(self, theta: Floats, chunk: Chunk) -> Floats:
        return self.thetas_at(theta, chunk.traits[:1], np.zeros((1, len(self.random), 1)))[0, :, 0]

    def cholesky(self, theta: np.ndarray) -> np.ndarray:
        """(Q, Q, ...)."""
        root = np.zeros((len(self.random),) * 2 + theta.shape[1:], theta.dtype)
        rows = np.searchsorted(self.random, self.latent[self.is_spread])
        root[rows, self.basis[self.is_spread] - 1] = theta[self.is_spread]
        return root

    def with_positive_spreads(self, theta: Floats) -> Floats:
        """The same model: a draw's sign is arbitrary."""
        signs = np.concatenate(
            [[1], np.where(np.diag(self.cholesky(theta)) < 0, -1, 1), np.ones(len(self.traits))]
        )
        return np.where(self.parameters.free, theta * signs[self.basis], theta)

    def is_logged(self, e: int) -> bool:
        return self.link[e] in (draws.EXP, draws.NEGATIVE_EXP)

    def wrong_signs(self, plain: Floats) -> dict[int, str]:
        """The random coefficients that can't take their sign in the plain logit, each with a remedy."""
        found, price = {}, self.scale
        for e, kind in self.kinds.items():
            name, sign = self.design.parameters.names[e], np.sign(plain[e])
            if e == price and kind.link != draws.IDENTITY and sign > 0:
                found[e] = (
                    f"The coefficient of `{name}` is positive there, but this `scale` can't be negative. "
                    "Check the prices."
                )
            elif (
                e != price and kind.link != draws.IDENTITY and (sign < 0) != (kind.link == draws.NEGATIVE_EXP)
            ):
                side, other = ("negative", "negative lognormal") if sign < 0 else ("positive", "lognormal")
                found[e] = (
                    f"The coefficient of `{name}` is {side} there, which its distribution rules out. "
                    f'Use "{other}" or "normal".'
                )
        return found

    def medians(self, theta: np.ndarray) -> np.ndarray:
        """The design's parameters where every draw and trait is 0."""
        middle = theta[: self.n_latent].copy()
        for e in self.random:
            if self.is_logged(e):
                middle[e] = np.exp(theta[e]) * (1 if self.link[e] == draws.EXP else -1)
            elif self.link[e] == draws.CENSORED:
                middle[e] = theta[e] * (theta[e].real > 0)
        return middle

    def report(self, theta: np.ndarray) -> Named:
        design, root = self.design, self.cholesky(theta)
        named = design.report(theta)
        covariance = np.einsum("ik...,jk...->ij...", root, root)
        sd = [np.sqrt(covariance[q, q]) for q in range(len(root))]
        spreads: Named = {}
        for q, (e, kind) in enumerate(self.kinds.items()):
            spreads |= self._on_users_scale(e, f"{kind.width}({self.names[e]})", sd[q], theta)
            feature = design.feature_at(e)
            if self.is_logged(e) and feature and feature.history and feature.history.counts:
                gamma = theta[design.gammas_of(feature.history)[0]]
                at_limit = design.at_limit(feature, theta)  # then `.delta` holds the mean of log δ
                named[feature.name] = (
                    np.abs(named[feature.name]) if at_limit else theta[e] - np.log(1 - gamma)
                )
        for (q, e), (d, other) in combinations(enumerate(self.random), 2):
            if e in self.joint and other in self.joint:
                spreads[f"corr({self.names[e]},{self.names[other]})"] = covariance[q, d] / (
                    sd[q] * sd[d] + 1e-300
                )
        for a in np.flatnonzero(self.basis > len(self.random)):
            spreads |= self._on_users_scale(self.latent[a], self.parameters.names[a], theta[a], theta)
        price = None if self.scale is None else design.parameters.names[self.scale]
        return {"scale" if name == price else name: value for name, value in named.items()} | spreads

    def _on_users_scale(self, e: int, name: str, value: np.ndarray, theta: np.ndarray) -> Named:
        return self.design.on_users_scale(
            None if self.is_logged(e) else self.design.feature_at(e), name, value, theta
        )
