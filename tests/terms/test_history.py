"""History terms against their definitions, and the rule that none looks ahead."""

import dataclasses

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.specification import Specification
from brandchoice.simulation.simulator import redraw_choices
from brandchoice.terms.grid import Sample

DATA = plain.toy(0, households=70, length=14, stocked=0.8)
BOUGHT = np.eye(4)[DATA.choice]
WARMUP = 3

SMOOTHED = ("uniform", "market", "first", "feat")
TERMS = [
    *(f"loyalty({of}start={start})" for of in ("", "size, ") for start in (*SMOOTHED, "share", "last")),
    *(f"loyalty(start={start}, gamma_pre={pre})" for start in SMOOTHED for pre in (0.4, "free", "iterate")),
    *("loyalty(gamma=0.8)", "loyalty():income", "last()", "last(feat)", "lags(4)", "first()"),
    *("initial_share()", "initial_share(3)", "gain(price)", "loss(price)"),
]


def columns(panel, term, **options):
    """(K, J, n) every column that the kernels see."""
    with open_problem(panel, Specification(term, **options)) as problem:
        design, [chunk] = problem.likelihood.design, problem.total(lambda chunk: [chunk])
        return np.concatenate([chunk.static, design.dynamic_columns(chunk, design.parameters.start)])


@pytest.mark.parametrize("options", [{"warmup": WARMUP}, {"period": (WARMUP + 1, None)}])
@pytest.mark.parametrize("term", TERMS)
def test_a_purchase_never_changes_history_at_or_before_it(term, options):
    panel, modelled = DATA.panel(), np.flatnonzero(DATA.position >= WARMUP)
    before, random, moved = columns(panel, term, **options), np.random.default_rng(0), False
    for changed in random.choice(modelled, 12):
        choice = panel.choice.copy()
        choice[changed] = random.choice(
            np.flatnonzero(DATA.offered[changed] & (np.arange(4) != choice[changed]))
        )
        after = columns(dataclasses.replace(panel, choice=choice), term, **options)
        later = (modelled > changed) & (DATA.household[modelled] == DATA.household[changed])
        np.testing.assert_array_equal(after[..., ~later], before[..., ~later])
        moved |= (after != before).any()
    assert moved == (not term.startswith(("initial", "first", "gain", "loss")))


def lagged(values, lag):
    return np.roll(values, lag, axis=0) * (DATA.position >= lag)[:, None]


def reference_gap(gamma):
    gap = np.zeros_like(DATA.price)
    for n, t in enumerate(DATA.position):
        reference = np.full(4, np.nan) if t == 0 else reference  # noqa: F821
        reference = np.where(np.isnan(reference) & DATA.offered[n], DATA.price[n], reference)
        gap[n] = np.where(DATA.offered[n], reference - DATA.price[n], 0)
        reference = np.where(DATA.offered[n], gamma * reference + (1 - gamma) * DATA.price[n], reference)
    return gap


SHARES = np.array([BOUGHT[DATA.household == h][:WARMUP].mean(axis=0) for h in DATA.household])
FIRST_FEAT = (DATA.feat * DATA.offered)[np.arange(len(BOUGHT)) - DATA.position]
DEFINITIONS = {
    "last() + initial_share()": {"last": lagged(BOUGHT, 1), "initial_share": SHARES},
    "last(feat)": {"last(feat)": lagged(BOUGHT * DATA.feat, 1)},
    "lags(5)": {f"lags[{k}]": lagged(BOUGHT, k) for k in range(1, 6)},
    "initial_share(2)": {
        "initial_share[1]": SHARES * (DATA.position == WARMUP)[:, None],
        "initial_share[2+]": SHARES * (DATA.position > WARMUP)[:, None],
    },
    "gain(price, gamma=0.6) + loss(price)": {
        "gain(price)": np.maximum(reference_gap(0.6), 0),
        "loss(price)": np.maximum(-reference_gap(0.6), 0),
    },
    "loyalty(gamma=0.6, start=feat)": {"loyalty": plain.loyalty(DATA, 0.6, FIRST_FEAT)},
    "loyalty(gamma=0.6) * income - income": {
        "loyalty": plain.loyalty(DATA, 0.6),
        "loyalty:income": plain.loyalty(DATA, 0.6) * np.cos(DATA.household * 1.7)[:, None],
    },
    **{
        f"loyalty(size, gamma=0.6, start={start}{f', gamma_pre={pre}' if pre else ''})": {
            "loyalty(size)": plain.loyalty(DATA, 0.6, start, WARMUP, pre, DATA.size)
        }
        for start, pre in [
            *((s, None) for s in ("market", "first", "share", "last")),
            ("first", 0.3),
            ("market", 0.3),
        ]
    },
    "loyalty(gamma=0.6, start=market)": {"loyalty": plain.loyalty(DATA, 0.6, "market", WARMUP)},
}


@pytest.mark.parametrize("terms", DEFINITIONS)
def test_terms_match_their_definitions(terms):
    defined = DEFINITIONS[terms]
    value, coef = plain.fit_logit(DATA, np.dstack([plain.static_columns(DATA), *defined.values()]), WARMUP)
    fit = bc.fit(DATA.panel(), f"price + feat + {terms}", warmup=WARMUP)
    assert fit.log_likelihood == pytest.approx(value)
    names = ["const[b1]", "const[b2]", "const[b3]", "price", "feat", *defined]
    assert [fit.coef[name] for name in names] == pytest.approx(coef, abs=1e-6)


def test_the_reference_constant_is_shared_and_beats_a_grid(cracker):
    formula = "price + feat + disp + loyalty(gamma=0.8) + gain(price) + loss(price)"
    fit = bc.fit(cracker, formula)
    grid = [bc.fit(cracker, formula, fixed={"reference(price).gamma": g}) for g in np.linspace(0, 1, 41)]
    assert fit.log_likelihood >= max(each.log_likelihood for each in grid) - 1e-6
    assert fit.n_parameters == grid[0].n_parameters + 1
    assert fit.upper_bound - fit.log_likelihood <= 0.01


def test_period_splits_warmup_modelled_and_held_out():
    weeks = DATA.frame().with_columns(trip=pl.col("trip") + pl.col("hh") % 5)
    fit = bc.fit(DATA.panel(weeks), "price + loyalty(start='share')", period=(4, 10))
    week = DATA.position + 1 + DATA.household % 5
    assert fit.n_occasions == ((week >= 4) & (week <= 10)).sum()
    assert fit.n_without_warmup == 28
    assert "28 households have no warm-up" in " ".join(str(fit).split())
    cut = bc.fit(
        DATA.panel(weeks.filter(pl.col("trip") <= 10)), "price + loyalty(start='share')", period=(4, None)
    )
    assert fit.coef == pytest.approx(cut.coef)


def test_iterate_reaches_a_fixed_point_that_is_not_the_joint_maximum(catsup):
    fit = bc.fit(catsup, "price + feat + disp + loyalty(gamma_pre='iterate')", warmup=5)
    gamma = fit.coef["loyalty.gamma"]
    again = bc.fit(catsup, f"price + feat + disp + loyalty(gamma_pre={gamma})", warmup=5)
    assert (fit.coef["loyalty.gamma_pre"], again.coef["loyalty.gamma"]) == pytest.approx(
        (gamma, gamma), abs=1e-6
    )
    assert fit.log_likelihood < bc.fit(catsup, "price + feat + disp + loyalty()", warmup=5).log_likelihood
    assert fit.upper_bound is None


def test_iterate_says_when_there_is_no_fixed_point(cracker):
    with pytest.raises(bc.BrandChoiceError, match="no fixed point"):
        bc.fit(cracker, "price + feat + disp + loyalty(gamma_pre='iterate')", warmup=5)


def test_static_loyalty_from_an_own_start_is_a_boundary():
    panel = bc.simulate("tastes", purchases=64, households=60, seed=2)
    fit = bc.fit(panel, "price + loyalty(start='share', gamma=1)", warmup=60)
    static = bc.fit(panel, "price + initial_share()", warmup=60)
    assert fit.coef["loyalty"] == pytest.approx(static.coef["initial_share"])
    free = bc.fit(panel, "price + loyalty(start='share')", warmup=60)
    assert free.log_likelihood >= fit.log_likelihood
    assert free.kind == ("boundary" if free.coef["loyalty.gamma"] == 1 else "interior")
    assert np.isfinite(free.coef["loyalty"])


@pytest.mark.parametrize(
    "terms",
    [
        "loyalty(start=market) + last(feat)",
        "loyalty(size, start=first) + lags(4)",
        "loyalty(gamma_pre=free) * income + gain(price) + initial_share(2) - income",
    ],
)
def test_simulation_uses_the_same_history_as_the_likelihood(terms):
    """If the two agree, the score of simulated panels at the truth has mean zero."""
    specification, panel, scores = Specification(f"price + {terms}", warmup=2), DATA.panel(), []
    with open_problem(panel, specification) as problem:
        likelihood = problem.likelihood
    theta = np.random.default_rng(1).uniform(0.4, 0.9, len(likelihood.parameters))
    for choice in redraw_choices(likelihood, theta, Sample.of(panel, 2), 150, seed=0):
        [grid] = Sample.of(dataclasses.replace(panel, choice=choice), 2).grids(10**6)
        scores.append(likelihood.with_scores(theta, likelihood.pack(grid), True)[1].sum(axis=0))
    assert (np.abs(np.mean(scores, axis=0)) < 3.5 * np.std(scores, axis=0) / np.sqrt(150)).all()
