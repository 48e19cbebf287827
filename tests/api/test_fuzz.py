"""Mutated formulas, recipes and saved fits end in a result or a BrandChoiceError.

`--thorough` runs each for ten minutes.
"""

import copy
import itertools
import json
import random
import re
import time
from contextlib import suppress
from pathlib import Path

import plain
import pytest
import receipts

import brandchoice as bc

FIXTURES = Path(__file__).parents[1] / "fixtures"
WORDS = [
    "price", "feat", "income", "region", "brand", "size", "trip", "hh", "chosen", "loyalty()", "loyalty(",
    "last(", "lags(", "gain(", "loss(", "first()", "initial_share(", "log(", "exp(", "sqrt(", "I(", "C(",
    "gamma=", "start=", "gamma_pre=", "free", "iterate", "share", "market", "'first'", "0", "1", "0.5", "3",
    "99", "1e308", "1e-320", "1e999", "+", "+", "-", "*", ":", "/", "^", "(", ")", ")", ",", "=", "`", "'",
    '"', " ", "~", "é", "²", "\0", "\n", "{", "__import__", ".",
]  # fmt: skip
FORMULAS = [
    "price + feat + loyalty()",
    "log(price):region + loyalty(size, start=market, gamma_pre=0.5) + last(feat)",
    "I(price^2 / 3) * C(size) - C(size) + gain(price, gamma=0.5) + lags(2)",
    "loyalty(start=feat):income + initial_share(2) + exp(price):brand",
]
VALUES = [
    None, True, 0, 1, -1, 2, 7, 10**9, 10**30, 0.5, -1e300, 1e300, 1e-300, "", " ", "*", "^.*$", "\0",
    "price", "const", "sku", "day", "units", "offer", "b0", "other", "normal", "drop", "%d/%m", "%Q",
    "loyalty()", "till.parquet", "deals.parquet", "items.csv", ".", "..", [], [[]], [0], ["sku", "sku"],
    ["b0", "b1"], [1.5, None], {}, {"a": 1}, {"price": "normal"},
]  # fmt: skip


@pytest.fixture
def rounds(thorough):
    deadline, done = time.monotonic() + 600, itertools.count()
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, done) if thorough else range(250)
    yield (random.Random(seed) for seed in seeds)
    if thorough:
        print(f"{next(done) - 1:,} cases")


def mutated_text(text, chance):
    tokens = re.findall(r"\w+\(?|.", text, re.DOTALL)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(tokens) + 1)
        tokens[at : at + chance.choice([0, 1, 1, 3])] = chance.choices(WORDS, k=chance.choice([0, 1, 1, 2]))
    return "".join(tokens)


def places(tree):
    children = (
        tree.items() if isinstance(tree, dict) else enumerate(tree[:4]) if isinstance(tree, list) else ()
    )
    for key, child in children:
        yield tree, key
        yield from places(child)


def mutated_tree(tree, chance):
    tree = copy.deepcopy(tree)
    for _ in range(chance.choice([1, 1, 2])):
        parent, key = chance.choice(list(places(tree)))
        if chance.random() < 0.15:
            del parent[key]
        elif isinstance(parent[key], str) and chance.random() < 0.3:
            parent[key] = mutated_text(parent[key], chance)
        else:
            parent[key] = copy.deepcopy(chance.choice(VALUES))
    return tree


def survives(attempt, case):
    try:
        with suppress(bc.BrandChoiceError):
            attempt(case)
            return True
    except Exception as error:
        raise AssertionError(f"{case!r}"[:3000]) from error
    return False


def test_formulas(rounds):
    panel = plain.toy(0, households=25, stocked=0.9).panel()

    def attempt(formula):
        fit = bc.fit(panel, formula, warmup=2)
        assert fit.log_likelihood <= 0 < len(str(fit))

    assert sum(survives(attempt, mutated_text(chance.choice(FORMULAS), chance)) for chance in rounds) > 5


def test_recipes(rounds, tmp_path):
    receipts.as_parquet(tmp_path)
    receipts.as_spreadsheet_csv(tmp_path)
    recipe = copy.deepcopy(receipts.RECIPE)
    recipe["receipts"] |= {
        "add_to_price": ["units"],
        "week_starts": "monday",
        "mixed_baskets": "spend",
        "week": None,
        "date_format": None,
    }
    recipe["alternatives"] |= {"rest": "other", "ranked_until": None}
    priced = recipe | {
        "prices": {
            "file": "till.parquet",
            "product": "sku",
            "store": "shop",
            "week": "day",
            "price": "amount",
        }
    }
    priced["receipts"] = recipe["receipts"] | {"week": "day"}
    text = (FIXTURES.parents[1] / "examples" / "ketchup.toml").read_text()

    def attempt(case):
        if isinstance(case, str):
            (tmp_path / "recipe.toml").write_text(case, encoding="utf-8")
        bc.prepare(tmp_path / "recipe.toml" if isinstance(case, str) else case, tmp_path).save(
            tmp_path / "panel.parquet"
        )

    cases = (
        mutated_text(text, c) if c.random() < 0.1 else mutated_tree(c.choice([recipe, priced]), c)
        for c in rounds
    )
    assert sum(survives(attempt, case) for case in cases) > 5


def test_saved_fits(rounds, tmp_path):
    texts = [path.read_text() for path in sorted(FIXTURES.glob("v1-*.json"))]
    panel = bc.read(FIXTURES / "v1-panel.parquet").select_households(slice(2))

    def attempt(text):
        (tmp_path / "fit.json").write_text(text, encoding="utf-8")
        fit = bc.load(tmp_path / "fit.json")
        json.dumps(fit.to_dict(), allow_nan=False)
        assert str(fit)
        fit.predict(panel, given="population")

    def case(chance):
        text = chance.choice(texts)
        return (
            mutated_text(text, chance)
            if chance.random() < 0.1
            else json.dumps(mutated_tree(json.loads(text), chance))
        )

    assert sum(survives(attempt, case(chance)) for chance in rounds) > 5
