"""The latent-class logit: each household belongs to one of a few classes, each with its own logit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from brandchoice.arrays import Floats, normalised
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.luck import TASTES, Luck
from brandchoice.models.class_logit import ClassLogit
from brandchoice.models.components import Component
from brandchoice.models.likelihood import Evaluation, Evidence, Pilot
from brandchoice.models.mixture import Mixture
from brandchoice.models.model import Model, Settings, may_be_constant, refuse_wtp
from brandchoice.options import flag, names_of, settle, text, whole_number
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.expansion import Formula, read_formula
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.parameters import Parameter, check_count, in_class
from brandchoice.terms.traits import code_traits

MAX_CLASSES = 30


@dataclass(frozen=True)
class LatentClass(Model):
    """The latent-class logit. Classes are numbered from the largest.

    Args:
        classes: How many there are.
        common: The coefficients that all classes share. "const" stands for all brand constants.
        separate_gamma: Give each class its own γ for each loyalty term.
        membership: A formula of household variables that predict the class.
        starts: How many random starts to climb from. By default, 10 per class and 10 more.
        unseen_history: Allow for purchases made before the data began. False says that there were none.
        learn_from_warmup: Let warm-up purchases tell which class a household is in.

    Example:
        >>> bc.fit(panel, "price", model=bc.LatentClass(2, starts=2)).details
    """

    classes: int
    common: Sequence[str] = ()
    separate_gamma: bool = False
    membership: str = ""
    starts: int | None = None
    unseen_history: bool = True
    learn_from_warmup: bool = True

    def __post_init__(self) -> None:
        settle(
            self,
            classes=whole_number("classes", self.classes, 1, MAX_CLASSES),
            common=names_of("common", self.common),
            separate_gamma=flag("separate_gamma", self.separate_gamma),
            membership=text("membership", self.membership),
            unseen_history=flag("unseen_history", self.unseen_history),
            learn_from_warmup=flag("learn_from_warmup", self.learn_from_warmup),
            starts=None if self.starts is None else whole_number("starts", self.starts, 1, 10_000),
        )

    @property
    def household_formulas(self) -> list[Formula]:
        return [read_formula(self.membership)]

    def holds(self, name: str, restricted: Collection[str]) -> bool:
        return any(in_class(name, segment) in restricted for segment in (None, *range(1, self.classes + 1)))

    def absorbs(self, feature: str) -> bool:
        return feature in self.common or not any(map(may_be_constant, self.common))

    def likelihood(self, design: Design, settings: Settings) -> LatentClassLogit:
        refuse_wtp(settings)
        return LatentClassLogit(design, self)


class LatentClassLogit(Mixture):
    may_run_away = True  # a class that never buys a brand is a finding, not a fault in the data

    def __init__(self, design: Design, model: LatentClass) -> None:
        self.title = f"Latent-class logit, {model.classes} classes"
        self.model, self.learns_from_warmup = model, model.learn_from_warmup
        self.traits = code_traits(model.household_formulas[0], design)
        own = _class_specific(design, model)
        check_count(model.classes * (sum(own) + len(self.traits)))
        entries = [
            entry for entry, separate in zip(design.parameters.entries, own, strict=True) if not separate
        ]
        self.index = np.tile(np.cumsum(np.logical_not(own)) - 1, (model.classes, 1))  # class, design's θ
        for s in range(model.classes):
            for at in np.flatnonzero(own):
                entry = design.parameters.entries[at]
                self.index[s, at] = len(entries)
                entries.append(entry.in_class(s + 1))
        self.own, self.first_membership = np.array(own), len(entries)
        labels = ["membership", *(f"membership:{trait.name}" for trait in self.traits)]
        entries += [
            Parameter(label, "membership").in_class(s + 1)
            for s in range(1, model.classes)
            for label in labels
        ]
        constants = own[: len(design.with_constant)]
        self.has_brand_tastes = model.classes > 1 and bool(constants) and all(constants)
        self.labelled = any(entry.segment and entry.name in design.restrictions.names for entry in entries)
        super().__init__(design, design.restrictions.applied_to(entries))

    def _membership(self, theta: Floats) -> Floats:
        """(S, 1 + T), with zeros for the first class."""
        width = 1 + len(self.traits)
        return np.vstack([np.zeros(width), theta[self.first_membership :].reshape(-1, width)])

    def log_prior(self, theta: Floats, traits: Floats) -> Floats:
        """(S, H)."""
        membership = self._membership(theta)
        logits = membership[:, :1] + membership[:, 1:] @ traits.T
        return logits - normalised(logits, 0)[1]

    def _classes(self, theta: Floats, chunk: Chunk) -> list[ClassLogit]:
        found: list[ClassLogit] = []
        for own in theta[self.index]:
            if not found or self.model.separate_gamma:
                dynamic, unseen = (
                    self.design.dynamic_columns(chunk, own),
                    self.design.unseen_weights(chunk, own),
                )
            found.append(ClassLogit.of(self.design, own, chunk, dynamic, unseen))
        return found

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        classes, weight = self._classes(theta, chunk), chunk.household_weight
        log_prior = self.log_prior(theta, chunk.traits)
        prior, logs = np.exp(log_prior).T, np.array([each.log_chosen for each in classes])
        traits = np.column_stack([np.ones(len(weight)), chunk.traits])
        members = np.arange(self.first_membership, len(theta))
        given = np.where(chunk.scored, 0.0, 1.0)
        hessian, spread = np.zeros((len(theta), len(theta))), np.zeros(len(theta))
        value, scores, masses = 0.0, np.zeros((len(weight), len(theta))), np.zeros(logs.shape)
        # With nothing given, the second part only takes off the curvature of the prior.
        for sign, counted in ((1.0, np.ones(len(given))), (-1.0, given)):
            posterior, values = normalised(log_prior + chunk.per_household(logs * counted), 0)
            part = np.zeros(scores.shape)
            for s, (index, logit) in enumerate(zip(self.index, classes, strict=True)):
                joining = (np.eye(len(classes))[s] - prior)[:, 1:, None] * traits[:, None, :]
                both, places = joining.reshape(len(weight), -1), members
                if counted.any():
                    both, places = np.hstack([logit.scores(counted), both]), np.append(index, members)
                hessian[np.ix_(places, places)] += sign * both.T @ (both * (weight * posterior[s])[:, None])
                part[:, places] += both * posterior[s][:, None]
            hessian -= sign * part.T @ (part * weight[:, None])
            value += sign * float(weight @ values)
            scores += sign * part * weight[:, None]
            masses += sign * chunk.per_occasion(weight * posterior) * counted
        for index, logit, mass in zip(self.index, classes, masses, strict=True):
            within = logit.sums(mass)
            hessian[np.ix_(index, index)] += within.hessian
            spread[index] = np.maximum(spread[index], within.spread_by_theta)
        spread[members] = np.tile(np.abs(traits).max(axis=0), len(classes) - 1)
        return Evaluation(value, scores.sum(axis=0), hessian, spread), scores

    def report(self, theta: np.ndarray) -> Named:
        design, common, separate = self.design, {}, {}
        for s, index in enumerate(self.index):
            for name, value in design.report(theta[index]).items():
                if self.own[design.parameters.position[design.parameters.by_reported_name[name].name]]:
                    separate[in_class(name, s + 1)] = value
                else:
                    common[name] = value
        members = slice(self.first_membership, None)
        return common | separate | dict(zip(self.parameters.names[members], theta[members], strict=True))

    def segments(self, theta: np.ndarray) -> dict[str, Named]:
        return {in_class("", s + 1): self.design.report(theta[index]) for s, index in enumerate(self.index)}

    def starts(self, pilot: Pilot, random: np.random.Generator) -> list[Floats]:
        """The plain logit with each class pushed in a random direction, by a little or a lot."""
        linear = self.own & (np.arange(len(self.own)) < self.design.n_linear)
        count = self.model.starts or (10 * len(self.index) + 10 if len(self.index) > 1 else len(pilot.thetas))
        starts = []
        for k in range(count):
            theta, origin = self.parameters.start, pilot.thetas[k % len(pilot.thetas)]
            size = (0.15, 0.4, 0.8)[k % 3] * linear * (len(self.index) > 1)
            for index in self.index:
                # With their own γ, classes also start from different parts of its range.
                mine = (
                    pilot.thetas[random.integers(len(pilot.thetas))]
                    if self.model.separate_gamma and k
                    else origin
                )
                push = self._direction(origin, random)
                theta[index] = np.where(self.own, mine, origin) + size * pilot.units * push
            starts.append(theta)
        return starts

    def regrouped(self, theta: Floats, units: Floats, random: np.random.Generator) -> list[Floats]:
        """Starts near a maximum, in which one class is given up so that another can split in two."""
        linear = self.own & (np.arange(len(self.own)) < self.design.n_linear)
        pairs, starts = random.permutation(list(permutations(self.index, 2))), []
        for k in range(10 * len(self.index)):
            freed, split = pairs[k % len(pairs)]
            start, push = theta.copy(), 0.4 * linear * units * self._direction(theta[split], random)
            start[freed], start[split] = theta[split] + push, theta[split] - push / 4
            start[self.first_membership :] /= 2
            starts.append(start)
        return starts

    def _direction(self, origin: Floats, random: np.random.Generator) -> Floats:
        """Brands take their turns by popularity, the base too, so that names and the base don't matter."""
        design, count = self.design, len(self.design.alternatives)
        push, brands = random.normal(size=len(origin)), np.empty(count)
        brands[np.argsort(design.coefficients(origin)[:count])] = random.normal(size=count)
        push[: len(design.with_constant)] = brands[design.with_constant] - brands[design.base]
        return push

    def class_sizes(self, theta: Floats, chunk: Chunk) -> Floats:
        return np.exp(self.log_prior(theta, chunk.traits)) @ chunk.household_weight

    def relabelled(self, theta: Floats, order: np.ndarray) -> Floats:
        arranged, membership = theta.copy(), self._membership(theta)[order]
        arranged[self.index] = theta[self.index[order]]
        arranged[self.first_membership :] = (membership - membership[0])[1:].ravel()
        return arranged

    def in_units_of(self, name: str) -> list[int]:
        if name in self.parameters.position:
            return super().in_units_of(name)
        return np.unique(self.index[:, self.design.parameters.position[name]]).tolist()

    def typical_theta(self, theta: Floats) -> Floats:
        return theta[self.index[0]]

    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        logs = self.log_prior(theta, chunk.traits) + [
            chunk.per_household(each.log_chosen) for each in self._classes(theta, chunk)
        ]
        own = theta[self.index].T
        return np.broadcast_to(own, (chunk.n_households, *own.shape)), normalised(logs, 0)[0].T

    def household_thetas(self, thetas: Floats, evidence: Evidence, luck: Luck) -> Floats:
        lanes, places = np.arange(thetas.shape[1]), luck.uniform(TASTES)[:, None]
        same = (thetas == thetas[:, :1]).all()
        below = np.dstack(
            [self.class_probabilities(t, evidence).cumsum(axis=1) for t in thetas.T[: 1 if same else None]]
        )
        chosen = ((places + same * lanes / len(lanes)) % 1 >= below[:, :-1]).sum(axis=1)
        return thetas[self.index][chosen, :, lanes].transpose(0, 2, 1)

    def weighted_thetas(self, theta: Floats, evidence: Evidence, draws: int = 0) -> tuple[Floats, Floats]:
        return theta[self.index].T[None], self.class_probabilities(theta, evidence)

    def class_probabilities(self, theta: Floats, evidence: Evidence) -> Floats:
        """(H, S)."""
        probabilities = np.exp(self.log_prior(theta, evidence.traits)).T
        if evidence.past is not None:
            probabilities[evidence.with_past] = self.posterior(theta, evidence.past)[1][evidence.rows]
        return probabilities

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        classes = self._classes(theta, chunk)
        logs = chunk.per_occasion(self.log_prior(theta, chunk.traits))
        if conditional:
            logs += chunk.before_each(np.array([each.log_chosen for each in classes]))
        for weight, logit in zip(normalised(logs, 0)[0], classes, strict=True):
            yield Component(weight, logit.theta, logit.p)


def _class_specific(design: Design, model: LatentClass) -> list[bool]:
    """For each of the design's parameters, whether each class has its own."""
    common = {at for name in model.common for at in design.positions_named(name)}
    leaders = list(map(design.parameters.leader_of, design.parameters.names))
    common |= {leaders[at] for at in common}
    own = [
        entry.free and at not in common and at < design.n_linear
        for at, entry in enumerate(design.parameters.entries)
    ]
    for each in design.dynamic:
        if model.separate_gamma and isinstance(each.term, Loyalty) and design.parameters.free[each.gammas[0]]:
            if each.position in common:
                raise BrandChoiceError(
                    f"With separate_gamma, `{each.feature.name}` can't be common: its size depends on γ."
                )
            own[each.gammas[0]] = each.gammas[0] not in common
    own = [own[leader] for leader in leaders]
    if not any(own):
        raise BrandChoiceError("The classes need at least one coefficient that isn't common or fixed.")
    return own
