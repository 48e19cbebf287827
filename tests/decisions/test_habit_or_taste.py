"""Whether defaults tell habit from taste, in worlds whose truth is known. `--thorough` runs them in full."""

import numpy as np
import plain
import polars as pl
import pytest
import worlds
from scipy.special import softmax

import brandchoice as bc

MODELS = {1.0: bc.Mixed({"const": "normal"}), "classes": bc.LatentClass(2, starts=6)}


def loyalty_of(fit):
    """Each class's estimate and interval, or the one."""
    return fit.tidy().filter(pl.col("term").str.ends_with("loyalty"))["estimate", "low", "high"].to_numpy()


@pytest.mark.parametrize("warmup", [0, 6])
@pytest.mark.parametrize("unseen", [pytest.param(0, marks=pytest.mark.thorough), 30])
@pytest.mark.parametrize("tastes", MODELS)
def test_habit_and_carry_over_are_recovered(tastes, unseen, warmup, thorough):
    loyalty, effects, covered = [], [], []
    for seed in range(100 if thorough else 1):
        world = worlds.World(
            seed, tastes=tastes, unseen=unseen, warmup=warmup, households=600 if thorough else 1500
        )
        fit, truth = world.fit(MODELS[tastes]), world.true_effect(10)
        _, later, (low, high) = worlds.effect(fit, paths=40_000, seed=seed)
        loyalty += list(loyalty_of(fit))
        effects.append((later, truth[1]))
        covered.append(low <= sum(truth) <= high)
    estimate, low, high = np.transpose(loyalty)
    found, true = np.mean(effects, axis=0)
    print(
        f"\ntastes {tastes}, {unseen} unseen, warm-up {warmup}: loyalty {estimate.mean():.3f}, covered in "
        f"{np.mean((low <= 2) & (high >= 2)):.0%}; carry-over {found / true - 1:+.1%}; "
        f"total effect covered in {np.mean(covered):.0%}"
    )
    assert estimate.mean() == pytest.approx(2, rel=0.1 if thorough else 0.2)
    assert found == pytest.approx(true, rel=0.2 if thorough else 0.35)


@pytest.mark.parametrize("warmup", [0, pytest.param(6, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("model", [None, MODELS[1.0]], ids=["plain", "mixed"])
def test_tastes_alone_leave_no_carry_over(model, warmup, thorough):
    effects = []
    for seed in range(100 if thorough else 1):
        world = worlds.World(seed, loyalty=0, warmup=warmup, households=600 if thorough else 1500)
        fit = world.fit(model)
        now, later, (low, high) = worlds.effect(fit, paths=40_000, seed=seed)
        as_fitted = worlds.effect(fit, paths=4000, tastes=False)[1]
        effects.append((now, later, as_fitted, low <= world.true_effect(3)[0] <= high))
    now, later, as_fitted, covered = np.mean(effects, axis=0)
    print(
        f"\nno habit, {fit.likelihood.title}, warm-up {warmup}: carry-over {later / now:+.1%} of the "
        f"immediate effect ({as_fitted / now:+.1%} as fitted); total effect covered in {covered:.0%}"
    )
    assert abs(later) < (0.05 if thorough else 0.15) * now
    assert model or as_fitted > 0.4 * now


@pytest.mark.parametrize("name", ["cracker", "yogurt", "catsup"])
def test_the_interval_for_gamma_covers_in_household_bootstraps(name, thorough):
    panel, random = bc.read(f"example:{name}"), np.random.default_rng(0)
    formula = "price + feat + loyalty()" + " + disp" * (name != "yogurt")
    gamma, covered = bc.fit(panel, formula).coef["loyalty.gamma"], []
    for _ in range(600 if thorough else 30):
        drawn = panel.select_households(random.integers(panel.n_households, size=panel.n_households))
        pieces = bc.fit(drawn, formula, prove=False).gamma_intervals["loyalty.gamma"]
        covered.append(any(low <= gamma <= high for low, high in pieces))
    print(f"\nγ on {name} is covered in {np.mean(covered):.1%} of {len(covered)} bootstraps")
    assert np.mean(covered) >= (0.9 if thorough else 0.8)


def persistent_prices(seed, households=120, purchases=14):
    """No habit, but prices that persist and households that mind them more or less."""
    random, shape = np.random.default_rng([3, seed]), (households, purchases, 3)
    price = random.normal(size=shape)
    for t in range(1, purchases):
        price[:, t] = 0.85 * price[:, t - 1] + np.sqrt(1 - 0.85**2) * price[:, t]
    price = 3 + 0.5 * price
    utility = random.normal(size=(households, 1, 3)) + random.normal(-2, 2, (households, 1, 1)) * price
    return plain.wide(price, (utility + random.gumbel(size=shape)).argmax(axis=2))


def test_state_dependence_is_not_found_in_persistent_prices(thorough):
    panels = map(persistent_prices, range(200 if thorough else 3))
    p = np.array(
        [bc.test_state_dependence(panel, "price + loyalty()", shuffles=39).p_value for panel in panels]
    )
    print(
        f"\nstate dependence is found in {np.mean(p <= 0.05):.1%} of {len(p)} panels with persistent prices"
    )
    assert 0.02 <= np.mean(p <= 0.05) <= 0.09 if thorough else np.sum(p <= 0.05) <= 1


def test_the_gain_from_best_prices_is_not_overstated(thorough):
    """The prices in use are near the best, so most of an estimated gain is error."""
    slopes, constants, costs = (
        np.array([-1.5, -2, -1.2, -1.8]),
        np.array([0, 1.2, -0.6, 0.9]),
        [1.3, 1.5, 1.15, 0],
    )
    gains = []
    for seed in range(300 if thorough else 40):
        random = np.random.default_rng(seed)
        price = 2.5 * random.lognormal(0, 0.1, (100, 10, 4))
        choice = (constants + slopes * price + random.gumbel(size=price.shape)).argmax(axis=2)
        fit = bc.fit(plain.wide(price, choice), "price:brand")
        try:
            result = fit.best_prices({"A": costs[0], "B": costs[1]}, periods=10, paths=5000)
        except bc.BrandChoiceError as error:
            assert "can't be told from zero" in str(error)
            continue
        best = price * [*(result.prices["price"] / result.prices["current"]), 1, 1]
        before, after = (
            (softmax(constants + slopes * p, axis=2) * (p - costs))[..., :2].sum() for p in (price, best)
        )
        low, high = result.gain_interval
        gains.append(
            (after - before, result.gain, result.gain + result.optimism, low <= after - before <= high)
        )
    true, claimed, uncorrected, covered = np.mean(gains, axis=0)
    print(
        f"\ngain over {len(gains)} panels: true {true:.1f}, claimed {claimed:.1f}, "
        f"uncorrected {uncorrected:.1f}; covered in {covered:.1%}"
    )
    assert abs(claimed - true) < 0.5 * (uncorrected - true)
    assert covered >= (0.9 if thorough else 0.8)
