"""Every box's bound against a plain profile on a grid inside it. `--thorough` runs 500 panels a form."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, product

import numpy as np
import plain
import pytest

import brandchoice as bc
from brandchoice.estimation.proof import boxes, branching, listing

POINTS = {1: 9, 2: 4, 3: 3}  # on each side of a box, by its dimensions
TOP = 1 - 1e-7  # at 1 itself, loyalty by its definition doesn't move


@dataclass
class Form:
    formula: str
    columns: Callable  # from the data and each estimated constant's values, a column for each dynamic feature
    static: Callable = lambda data: []
    warmup: int = 0
    households: int = 14
    brands: int = 3
    length: int = 12


def lags(data, count):
    return [plain.lag(data, k + 1) for k in range(count)]


def beside_lags(count):
    def columns(data, gamma):
        return [plain.earlier(data, plain.loyalty(data, gamma) - 1 / len(data.brands), count)]

    return Form(f"lags({count}) + loyalty()", columns, lambda data: lags(data, count), length=10 + 2 * count)


def beside_start(start, term):
    def own(data):
        return plain.loyalty(data, 1.0, start, 2)

    return Form(
        f"{term}() + loyalty(start={start})",
        lambda data, gamma: [plain.loyalty(data, gamma, start, 2) - own(data)],
        lambda data: [own(data)],
        warmup=2,
    )


def near_lags(data):
    """The user's own columns, which differ from the first three lags by noise of 1e-2 or less."""
    random = np.random.default_rng(len(data.choice))
    noise = random.choice([0, 1e-9, 1e-5, 1e-2])
    return [each + noise * random.normal(size=each.shape) for each in lags(data, 3)]


def income(data):
    return np.cos(data.household * 1.7)[:, None]


def gaps(data, gamma):
    gap = plain.price_gap(data, gamma)
    return [np.maximum(gap, 0), np.maximum(-gap, 0)]


FORMS = {
    "loyalty": lambda seed: Form("loyalty()", lambda data, g: [plain.loyalty(data, g)]),
    "beside lags": lambda seed: beside_lags(1 + seed % 4),
    "beside its start": lambda seed: beside_start(
        *[("share", "initial_share"), ("first", "first")][seed % 2]
    ),
    "near-collinear": lambda seed: Form(
        "own0 + own1 + own2 + loyalty()", lambda data, g: [plain.loyalty(data, g)], near_lags, length=16
    ),
    "interaction": lambda seed: Form(
        "loyalty() + loyalty():income",
        lambda data, g: [own := plain.loyalty(data, g) - 1 / len(data.brands), own * income(data)],
    ),
    "reference": lambda seed: Form("gain(price) + loss(price)", gaps),
    "gamma_pre": lambda seed: Form(
        "loyalty(gamma_pre=free)",
        lambda data, g, pre: [plain.loyalty(data, g, "uniform", 3, pre[:, None])],
        warmup=3,
    ),
    "two memories": lambda seed: Form(
        "loyalty() + loyalty(brand)",
        lambda data, short, long: [plain.loyalty(data, short), plain.loyalty(data, long)],
    ),
    "two terms": lambda seed: Form(
        "loyalty() + loyalty(size)",
        lambda data, g, h: [plain.loyalty(data, g), plain.loyalty(data, h, level=data.size)],
        brands=4,
    ),
    "three terms": lambda seed: Form(
        "loyalty() + loyalty(size) + loss(price)",
        lambda data, g, h, r: [
            plain.loyalty(data, g),
            plain.loyalty(data, h, level=data.size),
            gaps(data, r)[1],
        ],
        brands=4,
    ),
}


def random_toy(seed, form):
    random = np.random.default_rng([2, seed])
    return plain.toy(
        seed, form.households, form.length, form.brands, beta=random.uniform(-2, 3), gamma=random.random(),
        tastes=random.choice([0, 0.5, 1.2]), habit=random.uniform(-1, 1.5), stocked=random.choice([1, 0.7]),
        weighted=random.random() < 0.4,
    )  # fmt: skip


def values_at(data, form, gammas, signs=None):
    """The best fit at each row of constants. A column whose coefficient goes against `signs` is left out."""
    distinct, which = np.unique(np.minimum(gammas, TOP), axis=0, return_inverse=True)
    moving = np.stack(form.columns(data, *distinct.T), axis=-1)
    moving -= moving.mean(axis=-2, keepdims=True)
    moving /= np.maximum(moving.std(axis=(1, 2), keepdims=True), 1e-300)
    static = np.dstack([plain.static_columns(data), *form.static(data)])
    x = np.concatenate([np.broadcast_to(static, (len(moving), *static.shape)), moving], axis=-1)
    values, coef = (each[which] for each in plain.fit_logit(data, x, form.warmup, steps=12))
    kept = np.ones(coef.shape, bool)
    while signs is not None and (wrong := coef[:, static.shape[-1] :] * signs < -1e-9).any():
        kept[:, static.shape[-1] :] &= ~wrong
        rows = wrong.any(axis=1)
        masks, back = np.unique(np.column_stack([which[rows], kept[rows]]), axis=0, return_inverse=True)
        again = plain.fit_logit(data, x[masks[:, 0]] * masks[:, None, None, 1:], form.warmup, steps=12)
        values[rows], coef[rows] = (each[back] for each in again)
    return values


@pytest.fixture
def claims(monkeypatch):
    """What the proofs claim: ceilings by box, and stretches of the outline."""
    made, bound, run = {"boxes": [], "stretches": []}, boxes.Bounder.bound, listing.Lister.run

    def recording_bound(self, box, target, *rest, **options):
        found = yield from bound(self, box, target, *rest, **options)
        # An open box's bound is never relied on, unless it is the last word.
        if found.bound <= target or (rest and rest[0]):
            made["boxes"].append((list(self.ranges(box.spans).values()), box.signs, found.bound))
        return found

    def recording_run(self):
        outline = run(self)
        made["stretches"] += [(self.axis.gamma(s.low), self.axis.gamma(s.high), s) for s in outline or ()]
        return outline

    monkeypatch.setattr(boxes.Bounder, "bound", recording_bound)
    monkeypatch.setattr(listing.Lister, "run", recording_run)
    monkeypatch.setattr(branching, "MOST_BOXES", 4_000)
    return made


def check_boxes(data, form, made, ordered):
    for first in range(0, len(made), 60):
        points, signs, bounds = [], [], []
        for ranges, own, bound in made[first : first + 60]:
            inside = product(*(np.linspace(*ends, POINTS[len(ranges)]) for ends in ranges))
            inside = [point for point in inside if not ordered or point[0] <= point[1]]
            points, signs, bounds = (
                points + inside,
                signs + [own] * len(inside),
                bounds + [bound] * len(inside),
            )
        assert (values_at(data, form, np.array(points), np.array(signs)) <= np.array(bounds) + 1e-6).all()


def check_stretches(data, form, made):
    inside = np.array([np.linspace(low, high, POINTS[1]) for low, high, _ in made])
    profile = values_at(data, form, inside.reshape(-1, 1)).reshape(inside.shape)
    for values, (*_, stretch) in zip(profile, made, strict=True):
        assert (np.diff(values) * stretch.trend >= -1e-6).all()
        assert stretch.floor - 2e-4 <= values.min() and values.max() <= stretch.ceiling + 1e-6


@pytest.mark.parametrize("name", FORMS)
def test_no_box_is_exceeded(name, claims, thorough):
    seen, wanted = Counter(), 500 if thorough else 2
    for seed in count():
        data = random_toy(seed, form := FORMS[name](seed))
        own = {f"own{k}": each[data.offered] for k, each in enumerate(form.static(data))}
        panel = data.panel(data.frame().with_columns(**own), alternatives=data.brands)
        claims["boxes"], claims["stretches"] = [], []
        try:
            fit = bc.fit(panel, f"price + feat + {form.formula}", warmup=form.warmup)
        except bc.BrandChoiceError:
            seen["refused"] += 1
            assert seen["refused"] < 3 * wanted + 5
            continue
        check_boxes(data, form, claims["boxes"], ordered=name == "two memories")
        if claims["stretches"]:
            check_stretches(data, form, claims["stretches"])
        proved = fit.upper_bound is not None and fit.upper_bound - fit.log_likelihood <= 0.01
        assert "faulty" not in (fit.unproved_because or "")
        seen.update(
            panels=1,
            boxes=len(claims["boxes"]),
            proved=int(proved),
            complete=int(fit.complete_to is not None),
        )
        if seen["panels"] == wanted:
            break
    print(name, dict(seen))
    assert seen["boxes"] and (name == "near-collinear" or seen["proved"] >= wanted / 2)
