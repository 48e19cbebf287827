"""The search and the bound against a dense-grid profile. `--thorough` runs 500 panels of each form."""

import numpy as np
import plain
import pytest

import brandchoice as bc
from brandchoice.estimation.maxima import examine
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import evaluate
from brandchoice.estimation.proof import branching, listing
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
    """A panel so small that some γ separates its choices gets no bound. Returns whether this one did."""
    if fit.upper_bound is not None:
        assert values.max() <= fit.upper_bound + 1e-7, seed
        assert fit.upper_bound - fit.log_likelihood <= 0.01, seed
    return fit.upper_bound is not None


def prominences(values):
    """Of each local maximum on a grid, by its index: how far down one must go to reach higher ground."""

    def descent(onward):
        higher = np.flatnonzero(onward > onward[0])
        return onward[0] - onward[: higher[0]].min() if len(higher) else np.inf

    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    return {i: min(descent(values[i:]), descent(values[i::-1])) for i in tops}


def check_complete(seed, fit, values):
    """A peak that stands out by more than `complete_to` is joined to a listed one without such a dip."""
    if fit.complete_to is not None:
        assert fit.complete_to <= 0.01, seed
        listed = [np.abs(GRID - each.coef["loyalty.gamma"]).argmin() for each in fit.maxima]
        for i, height in prominences(values).items():
            dips = [values[i] - values[min(i, j) + 1 : max(i, j)].min(initial=values[i]) for j in listed]
            assert min(height, *dips) <= fit.complete_to + 1e-6, (seed, GRID[i])
    return fit.complete_to is not None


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
    found = []
    for seed, data, fit in fits(500 if thorough else 24, random_toy, lambda _: "price + feat + loyalty()"):
        values = plain.profile(data, [plain.loyalty(data, GRID)])
        check_none_missed(seed, fit, values)
        proved = check_bound(seed, fit, values), check_complete(seed, fit, values)
        found.append([*proved, len(fit.maxima) > 1, fit.coef["loyalty"] < 0])
    proved, complete, several, negative = np.sum(found, axis=0)
    print(f"{proved} proved, {complete} complete, {several} with several maxima, {negative} negative")
    assert several and negative and complete >= 0.9 * len(found)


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

    found = []
    for seed, data, fit in fits(500 if thorough else 9, make, formula, warmup=2):
        start, pre = OWN_STARTS[seed % 5]
        columns = plain.loyalty(data, GRID, start, 2, pre)
        values = plain.profile(data, [columns], warmup=2)
        check_none_missed(seed, fit, values)
        found.append([check_bound(seed, fit, values), check_complete(seed, fit, values)])
    print("{} proved, {} complete".format(*np.sum(found, axis=0)))
    assert np.mean(found) >= 0.85


def test_fixed_coefficient():
    data = plain.toy(3, households=10, habit=1.0)
    fit = bc.fit(data.panel(), "price + loyalty()", constants=False, fixed={"loyalty": 4.0, "price": -1.0})
    values = plain.log_chosen(data, 4 * plain.loyalty(data, GRID) - data.price).sum(axis=-1)
    assert check_bound(0, fit, values) and check_complete(0, fit, values)
    check_none_missed(0, fit, values)


@pytest.mark.parametrize("dropped", [0, 1])
@pytest.mark.parametrize("case", ["paper", "two-maxima"])
def test_a_maximum_that_the_search_missed_is_found(monkeypatch, case, dropped):
    panel = (
        plain.one_household("CCAAAABBBBBAAAAABABABABABA") if case == "paper" else bc.read(f"example:{case}")
    )
    formula = "loyalty()" if case == "paper" else "price + feat + loyalty()"
    both = [each.log_likelihood for each in bc.fit(panel, formula, prove=False).maxima]

    def forgetful(problem, start, profiles):
        findings = search(problem, start)
        del findings.peaks[dropped]
        return findings

    monkeypatch.setattr("brandchoice.estimation.fitting.search", forgetful)
    assert len(bc.fit(panel, formula, prove=False).maxima) == 1
    fit = bc.fit(panel, formula)
    assert [each.log_likelihood for each in fit.maxima] == pytest.approx(both, abs=1e-6)
    assert "There are exactly two maxima, to within 0.01." in " ".join(str(fit).split())


def test_a_maximum_that_is_lost_after_the_proof_shows_in_complete_to(monkeypatch):
    def only_the_best(problem, peak, errors, best):
        return (yield from examine(problem, peak, errors, best)) if best else None

    monkeypatch.setattr("brandchoice.estimation.fitting.examine", only_the_best)
    purchases = "CCAAAABBBBBAAAAABABABABABA"
    fit = bc.fit(plain.one_household(purchases), "loyalty()")
    lesser = min(prominences(fit.profile()["log_likelihood"].to_numpy()).values())
    assert 0.01 < lesser <= fit.complete_to < lesser + 0.02
    assert "exactly" not in str(fit)


@pytest.mark.parametrize("name", ["cracker", "yogurt", "catsup"])
def test_the_examples_have_complete_lists(name):
    panel = bc.read(f"example:{name}")
    assert bc.fit(panel, "price + feat + loyalty()").complete_to <= 0.01
    assert bc.fit(panel, "price + feat").complete_to == 0


def test_a_spent_budget_leaves_a_true_bound_and_says_so(monkeypatch, cracker):
    monkeypatch.setattr(listing, "MOST_STRETCHES", 4)
    monkeypatch.setattr(branching, "MOST_BOXES", 4)
    fit = bc.fit(cracker, "price + feat + disp + loyalty()")
    assert fit.upper_bound > fit.log_likelihood + 0.01
    assert "Partly proved" in str(fit) and fit.complete_to is None


def test_without_the_proof_nothing_is_claimed(cracker):
    fit = bc.fit(cracker, "price + loyalty()", prove=False)
    assert fit.upper_bound is None and fit.complete_to is None
    assert "Not proved" in str(fit)


@pytest.mark.parametrize("weight", [1e3, 1e5, 1e6])
def test_the_gap_closes_where_a_tiny_step_is_worth_more_than_it(monkeypatch, cracker, weight):
    """Large weights stand in for a large panel."""
    monkeypatch.setattr(listing, "MOST_STRETCHES", 100)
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
        assert fit.upper_bound - fit.log_likelihood <= 0.01 and fit.complete_to <= 0.01


@pytest.mark.parametrize("slope", [-1e8, -30.0, 0.0, 1e8])
def test_a_steps_reach_bounds_its_gain_even_where_predictions_are_certain(slope):
    panel, step = plain.toy(0).panel(), np.array([-np.copysign(1.0, slope)])
    with open_problem(panel, bc.fit(panel, "price", constants=False).specification) as problem:
        here = problem.solve(evaluate(problem.likelihood, np.array([slope])))
    assert 0 < here.gradient @ step <= panel.n_occasions * here.reach(step)
