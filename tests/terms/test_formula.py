import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc

DATA = plain.toy(0, households=90, stocked=0.8)
INCOME = np.cos(DATA.household * 1.7)[:, None]


def brand(j):
    return (np.arange(4) == j) * np.ones_like(DATA.price)


def region(k):
    return (DATA.household % 3 == k)[:, None]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("", {}),
        ("log(price)", {"log(price)": np.log(DATA.price)}),
        (
            "price + I(price ^ 2 / 2 - feat)",
            {"price": DATA.price, "I(price^2/2-feat)": DATA.price**2 / 2 - DATA.feat},
        ),
        ("price * feat", {"price": DATA.price, "feat": DATA.feat, "price:feat": DATA.price * DATA.feat}),
        ("price * income - income", {"price": DATA.price, "price:income": DATA.price * INCOME}),
        ("(price + feat):income", {"price:income": DATA.price * INCOME, "feat:income": DATA.feat * INCOME}),
        ("`price`:brand", {f"price:brand[b{j}]": DATA.price * brand(j) for j in range(4)}),
        ("income:brand", {f"income:brand[b{j}]": INCOME * brand(j) for j in range(1, 4)}),
        (
            "price:region",
            {f"price:region[{n}]": DATA.price * region(k) for k, n in enumerate(["east", "north", "west"])},
        ),
        (
            "price + price:C(size)",
            {"price": DATA.price, "price:size[1]": DATA.price * DATA.size},
        ),
        (
            "region:brand",
            {
                f"region[{n}]:brand[b{j}]": region(k) * brand(j)
                for k, n in ((1, "north"), (2, "west"))
                for j in (1, 2, 3)
            },
        ),
    ],
)
def test_formulas_give_the_columns_they_name(formula, columns):
    columns = columns | {f"const[b{j}]": brand(j) for j in range(1, 4)}
    value, coef = plain.fit_logit(DATA, np.dstack(list(columns.values())))
    fit = bc.fit(DATA.panel(), formula)
    assert fit.log_likelihood == pytest.approx(value)
    assert fit.coef == pytest.approx(dict(zip(columns, coef, strict=True)), abs=1e-6)


def test_without_constants_the_null_is_equal_shares():
    fit = bc.fit(DATA.panel(), "price + C(size)", constants=False)
    assert list(fit.coef) == ["price", "size[1]"]
    assert fit.null_log_likelihood == pytest.approx(-np.log(DATA.offered.sum(axis=1)).sum())
    assert "equal shares" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("prise", "Did you mean `price`"),
        ("loyality()", "Did you mean `loyalty`"),
        ("price +", "needs a column or a term"),
        ("price feat", "backticks"),
        ("chosen ~ price", "right-hand side"),
        ("price - 1", "constants=False"),
        ("price - feat", r"I\(a - b\)"),
        ("log(price", r"needs `\)`"),
        ("log(region)", "holds text"),
        ("log(feat)", "is -inf for .* where `feat` is 0"),
        ("loyalty(gamma=1.5)", "from 0 to 1"),
        ("loyalty(gama=0.5)", "It takes `attribute`, `gamma`"),
        ("loyalty() + loyalty(gamma=0.5)", "appears twice"),
        ("loyalty():last()", "can't be multiplied"),
        ("loyalty():price", "differs between brands"),
        ("loyalty(price)", "isn't an attribute"),
        ("loyalty(start='share')", "no household has any"),
        ("gain(price, gamma=0.2) + loss(price, gamma=0.3)", "two different values"),
        ("lags(1000)", "from 1 to 100"),
        ("(" * 50 + "price" + ")" * 50, "nests deeper"),
        ("C(price):feat", "over the limit"),
        ("income", "same for every brand.*`income:price` or `income:brand`"),
        ("region", "same for every brand"),
        ("price + I(2 * price + feat) + feat", r"`price`, `I\(2\*price\+feat\)`, `feat` are collinear"),
        ("size", r"`const\[b1\]`, `const\[b3\]`, `size` are collinear"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(plain.toy(0, households=120).panel(), formula)


@pytest.mark.parametrize(
    "code", ["open({}, 'w')", "I(open({}, 'w'))", "__import__('os').mkdir({})", "{{open({}, 'w')}}"]
)
def test_code_in_a_formula_is_refused_and_not_run(code, tmp_path):
    with pytest.raises(bc.BrandChoiceError):
        bc.fit(DATA.panel(), "price + " + code.format(repr(str(tmp_path / "ran"))))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("leak", "named"),
    [
        (pl.col("chosen"), "`leak`"),
        (pl.col("chosen") & (pl.col("hh") == 3), "`leak`"),
        (pl.col("price") * 1e6 - (pl.col("chosen") & (pl.col("hh") < 5)) * 1e6, "`price`, `leak`"),
    ],
)
@pytest.mark.parametrize("history", ["", "+ loyalty()"])
def test_separation_is_named(leak, named, history):
    with pytest.raises(bc.BrandChoiceError, match=f"separated by .*{named}"):
        bc.fit(DATA.panel(DATA.frame().with_columns(leak=leak)), f"price + leak {history}")


def test_an_outlier_is_not_separation():
    typo = (
        pl.when(((~pl.col("chosen")).cum_sum() == 9) & ~pl.col("chosen")).then(1e9).otherwise(pl.col("price"))
    )
    frame = DATA.frame().with_columns(price=typo)
    assert frame["price"].max() == 1e9
    without = bc.fit(DATA.panel(frame.filter(pl.col("price") < 1e9)), "price + loyalty()")
    assert bc.fit(DATA.panel(frame), "price + loyalty()").coef == pytest.approx(without.coef, rel=1e-5)


def test_households_that_never_switch_are_separation():
    frame = pl.DataFrame({"id": np.repeat(np.arange(12), 5), "choice": np.repeat(list("ABC") * 4, 5)})
    with pytest.raises(bc.BrandChoiceError, match="separated by `loyalty`"):
        bc.fit(bc.read(frame, household="id", choice="choice"), "loyalty()")


def test_a_brand_that_is_never_chosen_is_named():
    frame = DATA.frame().filter(~(pl.col("chosen") & (pl.col("brand") == "b2")).any().over("hh", "trip"))
    with pytest.raises(bc.BrandChoiceError, match="`b2` is never chosen"):
        bc.fit(DATA.panel(frame), "price")


@pytest.mark.parametrize(
    ("trips", "message"), [(1, "loyalty .* can't be estimated"), (2, "`loyalty.gamma` can't be")]
)
def test_histories_too_short_for_loyalty(trips, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(DATA.panel(DATA.frame().filter(pl.col("trip") <= trips)), "price + loyalty()")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "b9"}, "no alternative `b9`"),
        ({"errors": "clustered"}, "Did you mean `cluster`"),
        ({"fixed": {"prise": 1}}, "Did you mean `price`"),
        ({"fixed": {"price": np.nan}}, "finite"),
        ({"warmup": -1}, "whole number"),
        ({"warmup": 99}, "No purchases are left"),
        ({"period": 3}, "first and a last"),
        ({"threads": 0}, "whole number"),
    ],
)
def test_a_bad_option_is_explained(options, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(DATA.panel(), "price", **options)
