"""The HTML page in a real browser, and users' text staying text in every output."""

import csv
import os
import re
import shutil
import subprocess
import zipfile
from html.parser import HTMLParser

import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run

NAMES = ["<b>A&B</b>", "=1+1", "50%_$x$", "</svg><script>alert(1)</script>"]


@pytest.fixture(scope="module")
def fit():
    data = plain.toy(0, households=80)
    return bc.fit(
        data.panel(data.frame().with_columns(pl.col("brand").replace(data.brands, NAMES))),
        "price + feat + loyalty()",
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        if text.strip():
            self.texts.append((self.tags[-1], text.strip()))


def test_the_page_is_offline_and_in_order(cracker_fit, tmp_path):
    cracker_fit.report(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    headings = [text for tag, text in Page(html).texts if tag == "h2"]
    assert headings == [
        "Findings",
        "Prices and promotions",
        "How well does it predict?",
        "Estimates",
        "Is this the best fit?",
        "The refit with brand tastes",
        "The data",
    ]
    assert not re.search(r'(src|href)="[^#]|@import|url\([^#]', html)
    assert all(
        part in html for part in (">4.06<", "proved upper bound", "rests on a refit", "The same, as fitted")
    )
    assert "Not available" not in html


def test_a_saved_fit_reports_without_its_data(cracker_fit, tmp_path):
    cracker_fit.save(tmp_path / "fit.json")
    assert run(["report", str(tmp_path / "fit.json"), "--out", str(tmp_path / "page.html")]) == 0
    assert "-1803.048287" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("width", [390, 1200])
@pytest.mark.parametrize("model", ["fit", "demand"])
def test_the_page_in_chromium(fit, demand_page, tmp_path, width, model):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium isn't on the PATH")
    if model == "fit":
        fit.report(tmp_path / "page.html")
    else:
        shutil.copy(demand_page[2], tmp_path)
    # A frame gives an exact width, and lets a script outside the page measure it.
    (tmp_path / "frame.html").write_text(
        f'<meta charset="utf-8"><iframe src="page.html" width="{width}" height="800" onload="'
        "const page = this.contentDocument, root = page.documentElement;"
        "const texts = selector => [...page.querySelectorAll(selector)].map(each => each.textContent);"
        "const overflow = root.scrollWidth - root.clientWidth;"
        "const found = [overflow, texts('b, script').length, ...texts('th, svg text')];"
        "const line = text => Object.assign(document.createElement('p'), {textContent: text});"
        'document.body.replaceChildren(...found.map(line))"></iframe>'
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    dumped = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        timeout=90,
        check=True,
    )
    overflow, injected, *texts = (text for _, text in Page(dumped.stdout.decode()).texts)
    assert (overflow, injected) == ("0", "0")
    assert set(NAMES[: 4 if model == "fit" else 3]) <= set(texts)


def test_names_stay_text_in_notebooks_and_plots(fit, tmp_path):
    page = Page(fit._repr_html_())
    assert not {"b", "script"} & set(page.tags)
    assert ("th", "const[<b>A&B</b>]") in page.texts
    bc.plot_scenario(fit.scenario(bc.Change("feat", "=1+1", to=1), paths=500), tmp_path / "plot.svg")
    assert {("text", name) for name in NAMES[:3]} <= set(
        Page((tmp_path / "plot.svg").read_text(encoding="utf-8")).texts
    )


def test_names_stay_text_in_latex_and_markdown(fit):
    table = bc.compare({"a_1": fit, "b|c": bc.fit(fit.panel, "price", base="=1+1")})
    latex, markdown = table.latex(), table.markdown()
    assert r"const{[}50\%\_\$x\${]} & " in latex
    assert r"\textless{}b\textgreater{}A\&B\textless{}/b\textgreater{}" in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")} == {2}
    assert r"const\[\<b\>A\&B\</b\>\]" in markdown
    assert markdown.startswith(r"|  | a\_1 | b\|c |")
    assert f"{fit.log_likelihood:.2f}" in table.text()


def test_names_stay_text_in_spreadsheets(fit, tmp_path):
    table = fit.elasticities()
    for name in ("t.csv", "t.xlsx"):
        bc.write_table(table, tmp_path / name)
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["changed"] for row in rows} == {"'=1+1", *NAMES} - {"=1+1"}
    assert float(rows[0]["elasticity"]) == table["elasticity"][0] < 0
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert pl.read_excel(tmp_path / "t.xlsx")["changed"].equals(table["changed"])


def test_the_maketables_attributes(cracker_fit):
    table = cracker_fit.__maketables_coef_table__
    assert table.loc["loyalty", ["b", "se"]].to_list() == [
        cracker_fit.coef["loyalty"],
        cracker_fit.se["loyalty"],
    ]
    assert [cracker_fit.__maketables_stat__(key) for key in ("N", "aic", "r2")] == [
        3292,
        cracker_fit.aic,
        None,
    ]
    assert cracker_fit.__maketables_depvar__ == "choice"


@pytest.fixture(scope="module")
def demand_page(trips, tmp_path_factory):
    names, path = NAMES[:3], tmp_path_factory.mktemp("report") / "page.html"
    frame = trips.to_frame().with_columns(pl.col("brand").cast(pl.String).replace(list("ABC"), names))
    roles = {
        name: getattr(trips.roles, name)
        for name in ("household", "choice", "alternative", "time", "units", "spend")
    }
    demand = bc.fit_demand(
        bc.read(frame, occasion="occasion", **roles), "price + disp + loyalty()", model=None
    )
    small = {"periods": 3, "paths": 2000}
    plan = demand.plan(1.2, bc.Deal("=1+1", 0.2, ["disp"], funding=0.5), **small)
    demand.report(path, include=[demand.best_prices(1.2, **small), plan], costs=1.2)
    return demand, plan, path


def test_a_demand_report_leads_with_units_and_quotes_its_own_figures(demand_page, trips):
    demand, plan, path = demand_page
    page = Page(path.read_text(encoding="utf-8"))
    assert [text for tag, text in page.texts if tag == "h2"][:8] == [
        "Findings",
        "Units sold",
        "Prices",
        "What promotions really add",
        "The forecast against baselines",
        "The best prices",
        "The promotion calendar",
        "Estimates: whether to buy, and how much",
    ]
    points = " ".join(text for tag, text in page.texts if tag == "li")
    recent = (trips.occasions["date"].max() - trips.occasions["date"]).dt.total_days().to_numpy() < 7 * 26
    assert (
        f"{trips.units[recent].sum() / 26:.1f} units a week, for {trips.spend[recent].sum() / 26:.0f}"
        in points
    )
    sizes = demand.elasticities(cross=False)["elasticity"].abs()
    assert f"between {sizes.min():.1f}% (" in points and f"and {sizes.max():.1f}% (" in points
    assert f"weekly units by {demand.validate().errors['brand'][0]:.1%}" in points
    assert plan.headline() in points
    off, brand, units = re.search(r"adds most is (\d+)% off for (.+?): ([\d.]+) units", points).groups()
    cut = demand.scenario(bc.Change("price", brand, scale=1 - int(off) / 100, periods=(1, 1)), periods=9)
    assert float(units) == pytest.approx(cut.sources["units"][0], rel=0.03)


def test_a_loaded_demand_model_reports_without_its_data(demand, tmp_path):
    demand.save(tmp_path / "demand.json")
    assert run(["report", str(tmp_path / "demand.json"), "--out", str(tmp_path / "page.html")]) == 0
    assert "A 1% price rise costs a brand between" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_effect_that_the_data_lack_is_not_a_finding(tmp_path):
    data = plain.toy(0, households=80)
    frame = data.frame().with_columns(pl.col("price", "feat").shuffle(1))
    bc.fit(data.panel(frame), "price + feat").report(tmp_path / "page.html")
    points = [
        text for tag, text in Page((tmp_path / "page.html").read_text(encoding="utf-8")).texts if tag == "li"
    ]
    assert points[:2] == [
        "The data don't show that prices affect what is bought.",
        "The data don't show that feat changes any brand's share of purchases.",
    ]


def test_an_item_that_has_ended_is_in_no_table_of_prices(trips, tmp_path):
    frame = trips.to_frame()
    late = pl.col("date") > pl.col("date").max() - pl.duration(weeks=3)
    ended = pl.col("brand") == "C"
    frame = frame.filter(
        ~(late & (ended | (ended & (pl.col("chosen") == 1)).any().over("household", "occasion")))
    )
    roles = {"household": "household", "alternative": "brand", "choice": "chosen", "units": "units"}
    panel = bc.read(frame, occasion="occasion", time="date", **roles)
    bc.fit_demand(panel, "price", model=None, incidence="value()").report(tmp_path / "page.html")
    texts = [text for _, text in Page((tmp_path / "page.html").read_text(encoding="utf-8")).texts]
    prices = texts[texts.index("Prices") : texts.index("What promotions really add")]
    assert "No longer on sale, and so left out: C." in texts
    assert "B" in prices and "C" not in prices
