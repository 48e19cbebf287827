"""The search and the bound against a dense-grid profile. `--thorough` runs 500 panels of each form."""

import dataclasses

import numpy as np
import plain
import pytest

import brandchoice as bc
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import evaluate
from brandchoice.estimation.proof import branching as proof
from brandchoice.estimation.search.peaks import search

GRID = np.unique(np.concatenate([np.linspace(0, 0.995, 200), 1 - np.logspace(-7, -1, 61)]))


def random_toy(seed, brands=(2, 3, 4, 7), shortest=4, fewest=1):
    rng = np.random.default_rng([1, seed])
    long = seed % 6 == 0
    return plain.toy(
        seed,
        households=fewest + rng.integers(3) if long else rng.integers(3, 20),
        length=rng.integers(100, 400) if long else rng.integers(shortest, 30),
        brands=rng.choice(brands),
        beta=rng.uniform(-3, 3),
        gamma=rng.random(),
        tastes=rng.choice([0, 0.5, 1.2]),
        habit=rng.uniform(-1, 1.5),
        stocked=rng.choice([1, 0.7, 0.35]),
        weighted=rng.random() < 0.4,
    )


def fits(count, make, formula, **options):
    """`count` random panels with their fits. Those too small to have a finite estimate are passed over."""
    found = 0
    for seed in range(2 * count + 10):
        data = make(seed)
        try:
            fit = bc.fit(data.panel(alternatives=data.brands), formula(seed), **options)
        except bc.BrandChoiceError as error:
            causes = ("separated", "never chosen", "too short", "rises towards 1")
            assert any(cause in str(error) for cause in causes), seed
            continue
        yield seed, data, fit
        found += 1
        if found == count:
            return
    pytest.fail("too many panels were refused")


def check_bound(seed, fit, values):
    assert values.max() <= fit.upper_bound + 1e-7, seed
    assert fit.upper_bound - fit.log_likelihood <= 0.01, seed


def check_none_missed(seed, fit, values):
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    edges = np.concatenate([[0], GRID, [1]])
    gammas = [maximum.coef["loyalty.gamma"] for maximum in fit.maxima]
    margin = 1e-7  # above the noise of the plain profile
    for i in np.flatnonzero((values > padded[:-2] + margin) & (values > padded[2:] + margin)):
        assert any(edges[i] <= gamma <= edges[i + 2] for gamma in gammas), (seed, GRID[i], gammas)
    if values[-1] > values[-30] + margin and (np.diff(values[-30:]) > -margin).all():
        assert max(gammas) >= GRID[-30], (seed, gammas)
    assert values.max() <= fit.log_likelihood + 1e-6, seed


def test_uniform_start(thorough):
    several = negative = 0
    for seed, data, fit in fits(500 if thorough else 24, random_toy, lambda _: "price + feat + loyalty()"):
        values = plain.profile(data, [plain.loyalty(data, GRID)])
        check_bound(seed, fit, values)
        check_none_missed(seed, fit, values)
        several += len(fit.maxima) > 1
        negative += fit.coef["loyalty"] < 0
    print(f"{several} panels with several maxima, {negative} with negative loyalty")
    assert several and negative


OWN_STARTS = [("share", None), ("last", None), ("first", None), ("market", None), ("uniform", 0.6)]


def test_other_starts(thorough):
    def formula(seed):
        start, pre = OWN_STARTS[seed % 5]
        return f"price + feat + loyalty(start='{start}'{f', gamma_pre={pre}' if pre else ''})"

    def make(seed):
        """If all own starts are the same, the limit at γ = 1 can't be listed: see docs/maxima.md."""
        data, (start, pre) = random_toy(seed, shortest=9, fewest=4), OWN_STARTS[seed % 5]
        differ = np.ptp(plain.loyalty(data, 1.0, start, 2, pre)[data.position == 2], axis=0).any()
        return data if differ or start == "market" else make(seed + 10_000)

    for seed, data, fit in fits(500 if thorough else 9, make, formula, warmup=2):
        start, pre = OWN_STARTS[seed % 5]
        columns = plain.loyalty(data, GRID, start, 2, pre)
        values = plain.profile(data, [columns], warmup=2)
        check_bound(seed, fit, values)
        check_none_missed(seed, fit, values)


def test_two_loyalty_terms(thorough):
    side = np.append(np.linspace(0, 0.95, 20), [0.98, 0.995, 1 - 1e-6])
    first, second = (index.ravel() for index in np.indices((len(side),) * 2))

    def make(seed):
        return random_toy(seed, brands=(4, 5), shortest=9)

    for seed, data, fit in fits(
        500 if thorough else 5, make, lambda _: "price + feat + loyalty() + loyalty(size)"
    ):
        columns = [plain.loyalty(data, side)[first], plain.loyalty(data, side, level=data.size)[second]]
        check_bound(seed, fit, plain.profile(data, columns))


def test_fixed_coefficient():
    data = plain.toy(3, households=10, habit=1.0)
    fit = bc.fit(data.panel(), "price + loyalty()", constants=False, fixed={"loyalty": 4.0, "price": -1.0})
    values = plain.log_chosen(data, 4 * plain.loyalty(data, GRID) - data.price).sum(axis=-1)
    check_bound(0, fit, values)
    check_none_missed(0, fit, values)


def test_the_proof_finds_a_best_maximum_that_the_search_missed(monkeypatch):
    panel = plain.one_household("CCAAAABBBBBAAAAABABABABABA")

    def only_the_worse(problem, start, profiles):
        findings = search(problem, start)
        del findings.peaks[0]
        return findings

    monkeypatch.setattr("brandchoice.estimation.fitting.search", only_the_worse)
    assert bc.fit(panel, "loyalty()", prove=False).kind == "limit"
    assert bc.fit(panel, "loyalty()").log_likelihood == pytest.approx(-22.828190, abs=1e-6)


def test_a_spent_budget_leaves_a_true_bound_and_says_so(monkeypatch, cracker):
    monkeypatch.setattr(proof, "MOST_BOXES", 4)
    fit = bc.fit(cracker, "price + feat + disp + loyalty()")
    assert fit.upper_bound > fit.log_likelihood + 0.01
    assert "Partly proved" in str(fit)


def test_without_the_proof_nothing_is_claimed(cracker):
    fit = bc.fit(cracker, "price + loyalty()", prove=False)
    assert fit.upper_bound is None
    assert "Not proved" in str(fit)


@pytest.mark.parametrize("weight", [1e3, 1e5, 1e6])
def test_the_gap_closes_where_a_tiny_step_is_worth_more_than_it(monkeypatch, cracker, weight):
    """Large weights stand in for a large panel."""
    monkeypatch.setattr(proof, "MOST_BOXES", 100)
    frame = cracker.to_frame().with_columns(weight=weight)
    panel = bc.read(
        frame,
        household="id",
        occasion="occasion",
        alternative="alternative",
        choice="choice",
        weight="weight",
    )
    for formula in ("price + feat + disp + loyalty()", "price + loyalty(start=first)", "feat + loyalty()"):
        fit = bc.fit(panel, formula, warmup=int("first" in formula))
        assert fit.upper_bound - fit.log_likelihood <= 0.01


def test_loyalty_beside_lags(cracker):
    with_last = bc.fit(cracker, "price + last() + loyalty()")
    assert with_last.upper_bound - with_last.log_likelihood <= 0.01
    with_lags = bc.fit(cracker, "price + lags(3) + loyalty()")
    assert with_lags.log_likelihood > with_last.log_likelihood
    assert with_lags.upper_bound is None
    assert "free lags" in str(with_lags)


def test_loyalty_that_is_only_one_more_lag_is_named_as_such():
    panel = plain.toy(0, households=300, beta=0.0)
    choice = panel.panel().choice.copy()
    copies = np.random.default_rng(0).random(len(choice)) < 0.4
    for i in np.flatnonzero(copies & (panel.position >= 3)):  # repeats lag 2, and avoids lag 3
        choice[i] = choice[i - 2] if choice[i - 2] != choice[i - 3] else choice[i]
    with pytest.raises(bc.BrandChoiceError, match=r"falls towards 0.*lags\(2\)"):
        bc.fit(dataclasses.replace(panel.panel(), choice=choice), "price + last() + loyalty()")


def test_a_start_that_repeats_another_term_is_named_as_such():
    panel = bc.simulate(households=100, purchases=12, brands=4, loyalty=0, seed=2)
    with pytest.raises(bc.BrandChoiceError, match="rises towards 1"):
        bc.fit(panel, "price + initial_share() + loyalty(start=share)", warmup=3)


@pytest.mark.parametrize("slope", [-1e8, -30.0, 0.0, 1e8])
def test_a_steps_reach_bounds_its_gain_even_where_predictions_are_certain(slope):
    panel, step = plain.toy(0).panel(), np.array([-np.copysign(1.0, slope)])
    with open_problem(panel, bc.fit(panel, "price", constants=False).specification) as problem:
        here = problem.solve(evaluate(problem.likelihood, np.array([slope])))
    assert 0 < here.gradient @ step <= panel.n_occasions * here.reach(step)
