"""Monte Carlo checks of intervals and of the state-dependence test. `--thorough` runs them at full size."""

import dataclasses

import numpy as np
import pytest

import brandchoice as bc

HOUSEHOLDS, PURCHASES, BRANDS = 300, 12, 4
COMMON = {
    "price": -1.5,
    "feat": 0.6,
    "loyalty": 2.0,
    "loyalty.gamma": 0.6,
    "const[B]": 0.3,
    "const[C]": -0.3,
    "const[D]": 0.5,
}
CLASSES = {
    "class1:price": -0.8,
    "class2:price": -3.5,
    "class1:const[D]": 1.2,
    "class2:const[D]": -1.0,
    "class2:membership": -0.6,
}
MODELS = {
    "plain": (None, COMMON),
    "nested": (bc.Nested({"x": ["A", "B"]}), COMMON | {"nest[x]": 0.6}),
    "latent class": (
        bc.LatentClass(2, common=["feat", "loyalty", "const[B]", "const[C]"]),
        {name: value for name, value in COMMON.items() if name not in ("price", "const[D]")}
        | CLASSES
        | {"unseen_history": 0},
    ),
    "mixed": (
        bc.Mixed({"price": "normal", "const": "normal"}),
        COMMON
        | {
            "unseen_history": 0,
            "sd(price)": 1.0,
            "sd(const[A])": 0.6,
            "sd(const[B])": 0.8,
            "sd(const[C])": 0.8,
            "sd(const[D])": 0.8,
        },
    ),
}


def simulated(truth, seed):
    """Choices drawn in plain NumPy, on the shelves of a simulated panel."""
    panel = bc.simulate(households=HOUSEHOLDS, purchases=PURCHASES, brands=BRANDS, seed=seed)
    price, feat = (
        panel.variable(name).values.reshape(HOUSEHOLDS, PURCHASES, BRANDS) for name in ("price", "feat")
    )
    random = np.random.default_rng([7, seed])
    second = random.random(HOUSEHOLDS) < 1 / (1 + np.exp(-truth.get("class2:membership", 0)))

    def own(name):
        if name not in truth:
            return np.where(second, truth[f"class2:{name}"], truth[f"class1:{name}"])[:, None]
        return truth[name] + truth.get(f"sd({name})", 0) * random.normal(size=(HOUSEHOLDS, 1))

    base = truth.get("sd(const[A])", 0) * random.normal(size=(HOUSEHOLDS, 1))
    constants = np.hstack([base, *(own(f"const[{b}]") for b in "BCD")])
    slope = own("price")
    loyal = np.full((HOUSEHOLDS, BRANDS), 1 / BRANDS)
    choice = np.zeros((HOUSEHOLDS, PURCHASES), np.int32)
    scale, gamma = truth.get("nest[x]", 1), truth["loyalty.gamma"]
    for t in range(PURCHASES):
        v = constants + slope * price[:, t] + truth["feat"] * feat[:, t] + truth["loyalty"] * loyal
        v[:, :2] = v[:, :2] / scale + (scale - 1) * np.logaddexp(*(v[:, :2] / scale).T)[:, None]
        choice[:, t] = (v + random.gumbel(size=v.shape)).argmax(axis=1)
        loyal = gamma * loyal + (1 - gamma) * np.eye(BRANDS)[choice[:, t]]
    return dataclasses.replace(panel, choice=choice.ravel())


@pytest.mark.parametrize("name", MODELS)
def test_default_intervals_cover_the_truth(name, thorough):
    (model, truth), covered = MODELS[name], []
    for seed in range(300 if thorough else 6):
        table = bc.fit(simulated(truth, seed), "price + feat + loyalty()", model=model, prove=False).tidy()
        assert set(table["term"]) == set(truth)
        rows = table.filter(table["term"] != "unseen_history")["term", "low", "high"].rows()
        covered.append([low is not None and low <= truth[term] <= high for term, low, high in rows])
    rates = np.mean(covered, axis=0)
    print(f"{name}: {rates.mean():.1%} on average and {rates.min():.1%} at least, over {len(covered)} panels")
    assert 0.92 <= rates.mean() <= 0.98 and rates.min() >= 0.88 if thorough else rates.mean() > 0.85


def test_a_climb_that_ends_on_a_saddle_goes_on():
    """In this panel, steps from the scores alone stop with the base's spread near 0."""
    model, truth = MODELS["mixed"]
    fit = bc.fit(simulated(truth, 200), "price + feat + loyalty()", model=model)
    assert fit.coef["sd(const[A])"] > 0.15 and fit.se["price"] < 0.2


def test_state_dependence_is_rarely_found_in_tastes_alone(thorough):
    panels = (
        bc.simulate("tastes", households=60, purchases=10, brands=3, seed=s)
        for s in range(300 if thorough else 4)
    )
    p = np.array(
        [bc.test_state_dependence(panel, "price + feat + disp + loyalty()").p_value for panel in panels]
    )
    print(f"state dependence is found in {np.mean(p <= 0.05):.1%} of {len(p)} taste-only panels")
    assert np.mean(p <= 0.05) <= (0.08 if thorough else 0.25)


def test_the_habit_behind_two_maxima_is_found():
    fit = bc.fit(bc.read("example:two-maxima"), "price + feat + loyalty()")
    assert "test_state_dependence" in str(fit)
    result = bc.test_state_dependence(fit, shuffles=19)
    assert result.p_value == 0.05
    assert result.gain > 20
    assert "evidence of state dependence" in str(result)
