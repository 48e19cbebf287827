"""The mixed logit's parameters, and how they make each household's coefficients."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.kernels import draws
from brandchoice.kernels.modes import Medians
from brandchoice.kernels.offers import Purchases
from brandchoice.models.mixed.chain import chain_of
from brandchoice.models.model import Settings
from brandchoice.models.offers import purchases_of
from brandchoice.models.wtp import price_position
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.expansion import Formula
from brandchoice.terms.parameters import Parameter, Parameters, Role
from brandchoice.terms.traits import Trait, code_traits

MAX_RANDOM, MAX_COEFFICIENTS = 60, 200


class Distribution(NamedTuple):
    shape: int
    link: int
    width: str  # what its second parameter is called
    ends_at_zero: bool = False  # that parameter is the same as its mean

    @property
    def keeps_sign(self) -> bool:
        return self.link != draws.IDENTITY or self.ends_at_zero

    def width_name(self, coefficient: str) -> str:
        return f"{self.width}({coefficient})"


def shift_name(coefficient: str, trait: str) -> str:
    return f"mean({coefficient}):{trait}"


class _Loading(NamedTuple):
    """A parameter that adds to the η of a design's coefficient: times a draw, or times a trait."""

    name: str
    latent: int
    draw: int = -1
    trait: int = -1


DISTRIBUTIONS = {
    "normal": Distribution(draws.NORMAL, draws.IDENTITY, "sd"),
    "lognormal": Distribution(draws.NORMAL, draws.EXP, "sd"),
    "negative lognormal": Distribution(draws.NORMAL, draws.NEGATIVE_EXP, "sd"),
    "censored normal": Distribution(draws.NORMAL, draws.CENSORED, "sd"),
    "uniform": Distribution(draws.UNIFORM, draws.IDENTITY, "spread"),
    "triangular": Distribution(draws.TRIANGULAR, draws.IDENTITY, "spread"),
    "zero-ended triangular": Distribution(draws.TRIANGULAR, draws.IDENTITY, "spread", ends_at_zero=True),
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
            entries[self.scale] = Parameter("scale", "slope", "scale", start=1.0)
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
                shifted = [e for e in self._find(name) if not entries[e].spare]
                added += [
                    _Loading(shift_name(self.names[e], trait.name), e, trait=len(self.traits))
                    for e in shifted
                ]
                self.traits.append(trait)
        for each in added:
            kind: Role = "spread" if each.draw >= 0 else "shift"
            of = entries[each.latent]
            tied = each.latent in self.kinds and self.kinds[each.latent].ends_at_zero
            if tied and (kind == "shift" or each.name in design.restrictions.names):
                raise BrandChoiceError(
                    f"`{each.name}` can't be set: a zero-ended triangular has one parameter, its mean."
                )
            entries.append(
                Parameter(
                    each.name, kind, of.term, of.history, free=not tied, same_as=of.name if tied else None
                )
            )
        self.parameters = design.restrictions.applied_to(entries)
        # For each parameter: the η that it adds to, and the draw or trait that it multiplies, or -1.
        loadings = [_Loading(name, e) for e, name in enumerate(self.names)] + added
        self.latent, self.draw, self.trait = (
            np.array(each, np.int64) for each in list(zip(*loadings, strict=True))[1:]
        )
        self.is_spread = self.draw >= 0
        # The spreads that share their draw with no other parameter.
        self.alone = self.is_spread & (np.bincount(self.draw + 1)[self.draw + 1] == 1)
        # The kernels' basis has a row of ones, then the draws, then the traits.
        self.basis = 1 + np.where(self.trait >= 0, len(self.random) + self.trait, self.draw)
        self.chain = chain_of(design, self.link, self.scale)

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

    def _spreads(self, correlated: bool | Sequence[str]) -> list[_Loading]:
        """The entries of the Cholesky factor."""
        self.joint, found = self._joint(correlated), []
        for q, (e, kind) in enumerate(self.kinds.items()):
            if e in self.joint[1:]:
                found += [
                    _Loading(f"chol({self.names[e]},{self.names[other]})", e, draw)
                    for draw, other in enumerate(self.random[: q + 1])
                    if other in self.joint
                ]
            else:
                found.append(_Loading(kind.width_name(self.names[e]), e, q))
        return found

    def own_spread(self, q: int) -> int:
        """Where the q-th diagonal entry of the Cholesky factor stands in θ."""
        return int(np.argmax((self.latent == self.random[q]) & (self.draw == q)))

    def _correlation_name(self, e: int, other: int) -> str:
        return f"corr({self.names[e]},{self.names[other]})"

    @cached_property
    def meanings(self) -> dict[str, Parameter]:
        entries = self.parameters.entries
        derived = [
            Parameter(
                kind.width_name(self.names[e]), "spread", entries[e].term, entries[e].history, lower=0.0
            )
            for e, kind in self.kinds.items()
        ]
        derived += [
            Parameter(self._correlation_name(a, b), "correlation", entries[a].term, lower=-1.0, upper=1.0)
            for a, b in combinations(self.joint, 2)
        ]
        return self.parameters.by_reported_name | Parameters(derived).by_reported_name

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
        basis, jets = (
            np.empty((n, z.shape[2])) for n in (1 + z.shape[1] + traits.shape[1], 3 * own.shape[1])
        )
        draws.link_all(self.mixing(theta, traits), np.ascontiguousarray(z), basis, jets, own)
        if self.scale is not None:
            scale = own[:, [self.scale]].copy()
            own[:, : self.design.n_linear] *= scale
            own[:, [self.scale]] = -scale
        return own[:, :-1]

    def purchases(self, theta: Floats, chunk: Chunk, centre: bool = True) -> Purchases:
        return purchases_of(self.design, self._at_zero(theta), chunk, np.array(self.varying), centre)

    def kappa(self, theta: Floats) -> float:
        return float(theta[self.design.unseen.at]) if self.design.unseen else 0.0

    def at_medians(self, theta: Floats, data: Purchases) -> Medians:
        design, count = self.design, data.brands
        coef, place = design.coefficients(self._at_zero(theta)), np.full(count, -1)
        brands = design.column_of[[e for e in self.varying if e < len(design.with_constant)]]
        place[brands] = np.arange(len(brands))
        pull = data.omega @ coef[count : count + data.omega.shape[1]]
        return Medians(pull, self.kappa(theta), coef[:count], brands, place)

    def _at_zero(self, theta: Floats) -> Floats:
        return self.thetas_at(theta, np.zeros((1, len(self.traits))), np.zeros((1, len(self.random), 1)))[
            0, :, 0
        ]

    def cholesky(self, theta: np.ndarray) -> np.ndarray:
        """(Q, Q, ...)."""
        root = np.zeros((len(self.random),) * 2 + theta.shape[1:], theta.dtype)
        rows = np.searchsorted(self.random, self.latent[self.is_spread])
        root[rows, self.draw[self.is_spread]] = theta[self.is_spread]
        return root

    def with_positive_spreads(self, theta: Floats) -> Floats:
        """The same model: a draw's sign is arbitrary."""
        flipped = self.is_spread & (np.diag(self.cholesky(theta)) < 0)[self.draw]
        return self.parameters.ties.copied(np.where(self.parameters.free & flipped, -theta, theta))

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
            spreads |= self._on_users_scale(e, kind.width_name(self.names[e]), sd[q], theta)
            feature = design.feature_at(e)
            if self.is_logged(e) and feature:  # θ holds the mean of a log, which a unit shifts
                named[feature.name] = (
                    np.abs(named[feature.name])
                    if design.at_limit(feature, theta)
                    else theta[e] - np.log(design.unit(feature, theta))
                )
        for (q, e), (d, other) in combinations(enumerate(self.random), 2):
            if e in self.joint and other in self.joint:
                spreads[self._correlation_name(e, other)] = covariance[q, d] / (sd[q] * sd[d] + 1e-300)
        for a in np.flatnonzero(self.trait >= 0):
            spreads |= self._on_users_scale(self.latent[a], self.parameters.names[a], theta[a], theta)
        price = None if self.scale is None else design.parameters.names[self.scale]
        return {"scale" if name == price else name: value for name, value in named.items()} | spreads

    def _on_users_scale(self, e: int, name: str, value: np.ndarray, theta: np.ndarray) -> Named:
        return self.design.on_users_scale(
            None if self.is_logged(e) else self.design.feature_at(e), name, value, theta
        )
