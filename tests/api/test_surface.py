"""What an editor shows of the package, and how its modules depend on each other."""

import doctest
import inspect
import json
import re
from typing import Unpack, get_origin

import grimp
import numpy as np
import polars as pl
import pytest
from scipy.sparse.csgraph import connected_components

import brandchoice as bc

MADE_BY_USERS = (bc.Change, bc.Deal, bc.Item, bc.LatentClass, bc.Mixed, bc.Nested)
PUBLIC = {name: getattr(bc, name) for name in bc.__all__}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or each in MADE_BY_USERS}
METHODS = {
    f"{owner.__name__}.{name}": method
    for owner in (
        bc.Fit,
        bc.Panel,
        bc.Dataset,
        bc.Demand,
        bc.Stage,
        bc.DemandScenario,
        bc.DemandValidation,
        bc.Draft,
        bc.Plan,
        bc.Coupons,
        bc.Assortment,
        bc.Delistings,
        bc.Equilibrium,
        bc.Replies,
        bc.Launch,
        bc.Comparison,
        bc.Maximum,
        bc.Pricing,
        bc.Scenario,
        bc.TestResult,
        bc.Validation,
    )
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
}


def arguments(function):
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


@pytest.mark.parametrize("name", FUNCTIONS | METHODS)
def test_every_argument_is_typed_and_explained(name):
    function = (FUNCTIONS | METHODS)[name]
    text = (inspect.getdoc(function) or "").partition("Example:")[0]
    listed = ", ".join(re.findall(r"^    ([\w, ]+): \S", text, re.MULTILINE)).split(", ")
    for each in arguments(function):
        assert each.name in listed or f"`{each.name}`" in text, each.name
        assert each.annotation is not each.empty
        assert each.kind != each.VAR_KEYWORD or get_origin(each.annotation) is Unpack
    assert name in METHODS or "Example:" in function.__doc__


def test_the_examples_run(cracker, demand, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel = cracker.select_households(slice(50))
    names = {"bc": bc, "panel": panel, "demand": demand, "fit": bc.fit(panel, "price + feat + loyalty()")}
    for text in {each.__doc__ or "" for each in (FUNCTIONS | METHODS).values()}:
        for example in doctest.DocTestParser().get_examples(text):
            if not example.options:
                exec(example.source, names)


def test_the_panel_can_always_follow_the_main_arguments():
    for name, function in (FUNCTIONS | METHODS).items():
        assert all(
            each.kind == each.POSITIONAL_OR_KEYWORD for each in arguments(function) if each.name == "panel"
        ), name


def test_results_give_plain_values_and_show_in_notebooks(cracker):
    frame = (
        cracker.select_households(slice(50))
        .to_frame()
        .with_columns(pl.col("alternative").replace("private", "<b>"))
    )
    fit = bc.fit(
        bc.read(frame, household="id", alternative="alternative", occasion="occasion", choice="choice"),
        "price + loyalty()",
    )
    small = {"periods": 3, "paths": 1000, "tastes": False}
    scenario = fit.scenario(bc.Change("price", "<b>", scale=0.8), **small)
    results = [
        fit,
        fit.maxima[0],
        fit.validate(),
        scenario,
        fit.best_prices({"<b>": 30}, **small),
        bc.lag_weights(fit, 2),
        bc.compare([fit]),
    ]
    for result in results:
        assert type(result) in PUBLIC.values()
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert "<table>" in result._repr_html_() and "<b>" not in result._repr_html_()
    for name in ("share", "share_change", "revenue", "revenue_change"):
        low, value, high = scenario.totals[f"{name}_low", name, f"{name}_high"].to_numpy().T
        assert ((low < value) & (value < high)).all()


def test_tables_join_and_maxima_count_from_zero(cracker_fit):
    joined = (
        cracker_fit.predict()
        .join(cracker_fit.shares(), "alternative")
        .group_by("alternative")
        .agg(pl.mean("probability", "share"))
    )
    np.testing.assert_allclose(joined["probability"], joined["share"])
    table = cracker_fit.vcov_table
    assert table.filter(term="price")["price"].item() == pytest.approx(cracker_fit.se["price"] ** 2)
    assert table.columns[1:] == table["term"].to_list() == list(cracker_fit.coef)
    fit = bc.fit(bc.read("example:two-maxima"), "price + feat + loyalty()")
    by_maximum = fit.scenario(bc.Change("feat", "A", to=1), periods=2, paths=800, tastes=False).by_maximum
    for rank, value in by_maximum["maximum", "log_likelihood"].rows():
        assert fit.at(rank).log_likelihood == value


def test_no_circle_of_imports_spans_two_folders():
    graph = grimp.build_graph("brandchoice", cache_dir=None)
    names = sorted(graph.modules - {"brandchoice"})  # which only lists the public names
    links = np.array([[graph.direct_import_exists(importer=a, imported=b) for b in names] for a in names])
    circles = connected_components(links, connection="strong")[1]
    for circle in set(circles):
        members = np.array(names)[circles == circle]
        assert len({name.rpartition(".")[0] for name in members}) == 1, members
