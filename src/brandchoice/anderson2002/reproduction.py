"""`brandchoice reproduce`: Anderson's (2002) results beside ours."""

from pathlib import Path

import polars as pl

from brandchoice.anderson2002 import examples, figures
from brandchoice.anderson2002.studies import HOUSEHOLDS, READINGS, run_studies, summarise
from brandchoice.display.tables import markdown_table
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.maxima import Maximum
from brandchoice.files import atomic_output
from brandchoice.options import whole_number


def reproduce(folder: Path, panels: int = 20, seed: int = 0) -> str:
    """Writes the figures, the studies' cells and results.md to `folder`, and returns the text of the last."""
    whole_number("panels", panels, 2, 10_000)
    whole_number("seed", seed, 0, 2**32)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrandChoiceError(f"Can't make the folder {folder}: {error.strerror}.") from error
    households = {part: examples.figure_1(part) for part in examples.FIGURE_1}
    simulated, switcher = examples.figure_3(), examples.figure_4()
    figures.draw_figure_1(households, folder / "figure1.png")
    figures.draw_figure_2(households["c"], folder / "figure2.png")
    figures.draw_figure_3(simulated, folder / "figure3.png")
    figures.draw_figure_4(switcher, folder / "figure4.png")
    results = run_studies(panels, seed)
    figures.draw_studies(results, folder / "studies.png")
    with atomic_output(folder / "studies.csv") as scratch:
        summarise(results, *results.drop("gamma", "beta", "rejects_zero").columns).write_csv(scratch)
    blocks = [
        "# Anderson (2002), reproduced",
        *_figures(households, simulated, switcher),
        *_asides(households["c"]),
        *_studies(results, panels),
    ]
    text = "\n\n".join(blocks) + "\n"
    with atomic_output(folder / "results.md") as scratch:
        scratch.write_text(text, encoding="utf-8")
    return text


def _described(maximum: Maximum) -> str:
    coef = maximum.coef
    size = f"δ {coef['loyalty.delta']:.5f}" if maximum.kind == "limit" else f"β {coef['loyalty']:.4f}"
    return f"γ {coef['loyalty.gamma']:.4f}, {size}, ℓ {maximum.log_likelihood:.4f}"


def _figures(households: dict[str, Estimate], simulated: Estimate, switcher: Estimate) -> list[str]:
    def every(fit: Estimate) -> str:
        return "; ".join(map(_described, fit.maxima))

    rows = [
        ["1(a)", "γ 0, β 1.93, ℓ -9.92", every(households["a"])],
        ["1(b)", "γ 0.18, β 1.13, ℓ -16.5", every(households["b"])],
        ["1(c)", "γ 0.39, β 0.63, ℓ -22.82", _described(households["c"].maxima[0])],
        ["1(d)", "γ 0.995, β 9.05, ℓ -23.3", _described(households["c"].maxima[1])],
        ["3", "γ 0.65, β 5.4; γ 0.95, β 22.4", every(simulated)],
        ["4(b), others pooled", "maxima at 0 and inside", every(switcher)],
        ["4(b), five brands", "maxima at 0 and inside", every(examples.figure_4(others=3))],
    ]
    return [
        "## The figures",
        markdown_table(["Figure", "Paper", "Here"], rows, labels=3),
        "- 1(b): the paper's β is a little off the maximum, on a flat top.\n"
        "- 1(d): the paper's point isn't stationary. It lies on a ridge β = δ/(1 - γ) that rises all the way "
        "to γ = 1, where β has no finite value. The same ridge explains the shape of Figure 2.\n"
        "- 3: the detergent data isn't public. The panel here is simulated, from habit plus fixed tastes.\n"
        "- 4: the two maxima appear only if the three other brands are one pooled alternative.",
        "\n\n".join(f"![Figure {number}](figure{number}.png)" for number in range(1, 5)),
    ]


def _asides(household: Estimate) -> list[str]:
    (gamma, beta), roots = examples.saddle(household)
    rows = [
        [str(count), "; ".join(map(_described, examples.extended(count).maxima))]
        for count in range(26, 36, 2)
    ]
    return [
        "## Note 2: the Hessian",
        f"Figure 1(c)'s two maxima are joined by a pass at γ {gamma:.3f}, β {beta:.3f}. With the constants "
        f"refitted, the Hessian by γ and β has roots of {roots[0]:.3g} and {roots[1]:+.3g} there. One is "
        "positive, so the likelihood isn't concave.",
        "## §3.1: the example extended",
        "The paper says that a longer example can have its best maximum near γ = 1. Here the household goes "
        "on alternating. Each row has all the maxima, best first.",
        markdown_table(["Purchases", "Maxima"], rows, labels=2),
        "Alternating is avoiding the last brand, so the best fit moves to γ = 0 with a negative β. The "
        "paper's claim holds only among the maxima whose β is positive.",
    ]


def _study_table(results: pl.DataFrame, study: str, by: list[str], paper: dict[tuple, str]) -> str:
    rows = []
    for row in summarise(results.filter(study=study), *by).iter_rows(named=True):
        key = tuple(row[name] for name in by)
        rate = []
        if row["rejects_zero"] is not None:
            rate = [f"{row['beta_ratio']:.2f}", f"{row['rejects_zero']:.1%} ± {row['rejects_error']:.1%}"]
        mean = f"{row['mean_gamma']:.3f} ± {row['gamma_error']:.3f}"
        rows.append([*map(str, key), paper.get(key, ""), mean, *rate, str(row["panels"])])
    names = [name.replace("true_gamma", "True γ").replace("method", "Method") for name in by]
    header = [
        *names,
        "Paper",
        "Mean γ",
        *(["β over the true β", "γ = 0 rejected"] if study == "markov" else []),
        "Panels",
    ]
    return markdown_table(header, rows, labels=len(by) + 1)


def _studies(results: pl.DataFrame, panels: int) -> list[str]:
    markov = {("last brand",): "recovers γ = 0 and β"} | {
        (name,): "rejects in over half" for name in READINGS
    }
    noisy = results.filter(pl.col("method").is_in(list(READINGS)))
    rates, short = (
        summarise(noisy, *by)["rejects_zero"].to_numpy() for by in (["method"], ["method", "purchases"])
    )
    smoothing = {
        (0.7, "one γ"): "0.70",
        (0.7, "free γ_pre"): "0.70",
        (1.0, "one γ"): "0.84",
        (1.0, "free γ_pre"): "0.88",
    }
    return [
        "## The simulation studies",
        f"Each cell of the paper's designs has {panels} panels of {HOUSEHOLDS} households. Estimates are the "
        "best maximum found, and ± gives the Monte Carlo standard error. studies.csv has every cell.",
        "![The studies](studies.png)",
        "### A Markov chain",
        _study_table(results, "markov", ["method"], markov),
        "The paper doesn't say how long its pre-period is, whether that counts among the 8 or 15 purchases, "
        "or how it is smoothed. Each row after the first is one reading, smoothed at 0.7. They reject in "
        f"{rates.min():.0%} to {rates.max():.0%} of panels, and in up to {short.max():.0%} for one length of "
        "history. A wrongly smoothed pre-period misstates loyalty on one modelled purchase only, so it "
        "matters most where few are modelled. The ratio for β is the median. The test is the likelihood "
        "ratio at the 5% level, against an even mix of χ²(0) and χ²(1).",
        "### The loyalty model",
        _study_table(results, "smoothing", ["true_gamma", "method"], smoothing),
        "The means include the cells with β = 1, where γ is weakly identified. With true γ = 1 and a uniform "
        "start, loyalty never moves and choices are pure noise. γ then isn't identified at all, and the mean "
        "reflects the optimiser: a local search stays near its start, while a global one goes wherever the "
        "noise is best fitted. So neither the paper's figures nor ours in those rows measure a bias.",
        "### γ = 1 with households that differ",
        _study_table(results, "tastes", ["method"], {}),
        "This study isn't in the paper. Households have fixed tastes (standard deviation 1) and no state "
        "dependence, so γ = 1 has a meaning, and estimates below it are the bias that the paper describes. "
        "Every purchase reveals more about a household's tastes, and loyalty can learn from them only by "
        "moving.",
    ]
