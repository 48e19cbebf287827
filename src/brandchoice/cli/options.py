"""The options that commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.output import check_outputs
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.api.demand import Demand
lazy from brandchoice.api.result import Fit
lazy from brandchoice.data.panel import Panel
lazy from brandchoice.execution.cluster import connected
lazy from brandchoice.reading.dataset import Dataset

Json = Annotated[bool, Parameter(negative=(), help="Print one JSON object.")]
Data = Annotated[str, Parameter(help="A data file, or example:cracker, yogurt, catsup or two-maxima.")]
FormulaText = Annotated[str, Parameter(help='The terms, such as "price + feat + loyalty()".')]
Plot = Annotated[Path | None, Parameter(help="Save a plot as .png, .svg or .pdf.")]
Table = Annotated[Path | None, Parameter(help="Save the table as .csv, .parquet or .xlsx.")]
Saved = Annotated[Path, Parameter(help="A fit saved with `brandchoice fit --save`.")]
Tastes = Annotated[bool, Parameter(help="First refit a model that has no control for brand tastes with one.")]
History = Annotated[str | None, Parameter(help="A file of the households' earlier purchases.")]
Pairs = Annotated[list[str] | None, Parameter(negative=())]
Errors = Annotated[Literal["cluster", "robust", "classical"], Parameter(help="The kind of standard errors.")]
Cluster = Annotated[
    list[str] | None,
    Parameter(
        negative=(), help="A column to cluster errors by, or a pair as in store:week. May be given twice."
    ),
]


@Parameter(name="*", group="Data")
@dataclass(frozen=True)
class Columns:
    household: str | None = None
    "The column of household ids. Without it, each choice is another person's."
    choice: str | None = None
    "The column with the brand bought (wide) or the chosen flag (long)."
    occasion: str | None = None
    "The column that numbers a household's purchases."
    alternative: str | None = None
    "The column of brands. Giving it means one row per brand and occasion."
    time: str | None = None
    "The column of dates or week numbers."
    available: str | None = None
    "The column that is 0 where a brand wasn't on offer."
    weight: str | None = None
    "The column of weights."
    units: str | None = None
    "The column of units bought. Giving it makes each occasion a shopping trip."
    timestamp: str | None = None
    "The column with the moment of each trip, where --time is only its week."
    spend: str | None = None
    "The column of what each trip paid for its units."
    attributes: Path | None = None
    "A file with one row per brand, giving its maker, size and so on."
    code: Pairs = None
    "CODE=BRAND names a code that the data uses for a brand, as in 1=tide. May be repeated."
    date_format: str | None = None
    "How dates are written, such as %d/%m/%Y."
    decimal: str | None = None
    "The decimal mark, where the file leaves it in doubt."
    sheet: str | None = None
    "The sheet of a workbook."
    rows: Pairs = None
    "COLUMN=VALUE,VALUE reads only the rows with one of those values. May be repeated."

    def given(self) -> dict[str, Any]:
        options = {
            name: value for name, value in asdict(self).items() if value is not None and name != "code"
        }
        options |= {"rows": lists("--rows", self.rows)} if self.rows else {}
        return options | ({"alternatives": pairs("--code", self.code)} if self.code else {})

    def read(self, source: str) -> Panel:
        return bc.read(source, **self.given())

    def open(self, source: str, work: Work, like: Fit | Demand | None = None) -> Panel | Dataset:
        """A folder stays on disk. So does a Parquet file, with --memory or --scheduler."""
        path, options = Path(source), self.given()
        if work.memory or path.is_dir() or (work.scheduler and path.suffix.lower() == ".parquet"):
            if options.pop("sheet", None):
                raise BrandChoiceError("--sheet is for workbooks, and only Parquet data can stay on disk.")
            refuse_options("data that stays on disk", rows=options.pop("rows", None))
            return bc.scan(path, memory=work.memory, like=like, **options)
        return bc.read(source, like=like, **options)

    def open_for(
        self, saved: Path, source: str, work: Work, *outputs: Path | None
    ) -> tuple[Fit, Panel | Dataset]:
        """A saved fit, or the choice stage of a demand model, and data for it."""
        model, data = self.open_either(saved, source, work, *outputs)
        return choice_of(model), data

    def open_either(
        self, saved: Path, source: str, work: Work, *outputs: Path | None
    ) -> tuple[Fit | Demand, Panel | Dataset]:
        """Columns keep the roles that they were fitted with."""
        model = bc.load(saved)
        data = self.open(source, work, model)
        check_outputs([saved, *data.inputs], *outputs)
        return model, data


def choice_of(model: Fit | Demand) -> Fit:
    return model if isinstance(model, bc.Fit) else model.choice


def refuse_options(model: str, **given: object) -> None:
    """Those that were given, but aren't for this kind of model."""
    if names := [f"--{name.replace('_', '-')}" for name, value in given.items() if value]:
        raise BrandChoiceError(f"{' and '.join(names)} can't be used with {model}.")


@Parameter(name="*", group="Work")
@dataclass(frozen=True)
class Work:
    threads: int | None = None
    "How many threads to use. All cores by default."
    memory: str | None = None
    "Keep Parquet data on disk, and work within this much memory, such as 2GB."
    scheduler: str | None = None
    "The address of a Dask scheduler to work on."

    @contextmanager
    def started(self) -> Iterator[dict[str, Any]]:
        """The arguments `threads` and `client`."""
        with connected(self.scheduler) if self.scheduler else nullcontext() as client:
            yield {"threads": self.threads, "client": client}


@Parameter(name="*", group="Model")
@dataclass(frozen=True)
class Modelling:
    warmup: int = 0
    "How many of each household's first purchases feed its history but not the likelihood."
    period: tuple[str, str] | None = None
    "The first and last time to model. Earlier purchases are warm-up, and later ones are held out."
    base: str | None = None
    "The brand without a constant."
    constants: bool = True
    "Include brand constants."
    fixed: Pairs = None
    "NAME=VALUE holds a coefficient. May be repeated."
    same: Pairs = None
    "NAME,NAME holds coefficients equal. May be repeated."
    bound: Pairs = None
    "NAME=LOWEST,HIGHEST limits a coefficient. Either may be empty, as in price=,0. May be repeated."
    start: Pairs = None
    "NAME=VALUE gives a coefficient's starting value. May be repeated."
    scale: str | None = None
    "A formula of household columns that multiply all utility, such as C(group)."
    wtp: str | None = None
    "The price column, to estimate in willingness-to-pay space."
    nest: Pairs = None
    "NAME=BRAND,BRAND makes a nested logit. May be repeated, and nests may overlap."
    classes: int | None = None
    "The number of latent classes."
    common: Pairs = None
    "A coefficient that all classes share. May be repeated."
    separate_gamma: Annotated[bool, Parameter(negative=())] = False
    "Give each class its own γ."
    membership: str = ""
    "A formula of household variables that predict the class."
    random: Pairs = None
    "NAME=DISTRIBUTION makes a mixed logit, as in price=normal or const=normal. May be repeated."
    correlated: Annotated[bool, Parameter(negative=())] = False
    "Let all random coefficients be correlated."
    correlate: Pairs = None
    "A random coefficient to let correlate with the others named. May be repeated."
    mean: Pairs = None
    "NAME=FORMULA lets a random coefficient's mean depend on the household. May be repeated."
    draws: int | None = None
    "Draws per household. By default, as many as accuracy needs."
    starts: int | None = None
    "How many starts a latent-class or mixed logit climbs from."
    unseen_history: bool = True
    "In a mixture, allow for purchases made before the data began."
    learn_from_warmup: bool = True
    "In a mixture, let warm-up purchases inform each household's tastes."
    errors: Errors = "cluster"
    cluster: Cluster = None
    seed: int = 0
    "The seed of anything random."
    threads: int | None = None
    "How many threads to use. All cores by default."

    def given(self) -> dict[str, Any]:
        period = self.period and tuple(map(number_or_text, self.period))
        unchanged = {
            name: getattr(self, name)
            for name in (
                "warmup",
                "base",
                "constants",
                "wtp",
                "scale",
                "errors",
                "cluster",
                "seed",
                "threads",
            )
        }
        return unchanged | {
            "model": self._model(),
            "period": period,
            "fixed": numbers("--fixed", self.fixed),
            "same": [listed(each) for each in self.same or ()],
            "bounds": {
                name: tuple(number_or_text(end) if end else None for end in ends)
                for name, ends in lists("--bound", self.bound).items()
            },
            "start": numbers("--start", self.start),
        }

    def _model(self) -> Any:
        if sum(map(bool, (self.nest, self.classes is not None, self.random))) > 1:
            raise BrandChoiceError("Choose one of --nest, --classes and --random.")
        if self.classes is None and (self.common or self.separate_gamma or self.membership):
            raise BrandChoiceError("--common, --separate-gamma and --membership need --classes.")
        if not self.random and (self.correlated or self.correlate or self.mean or self.draws is not None):
            raise BrandChoiceError("--correlated, --correlate, --mean and --draws need --random.")
        past = self.unseen_history, self.learn_from_warmup
        if self.random:
            means = pairs("--mean", self.mean)
            correlated = self.correlate or self.correlated
            return bc.Mixed(pairs("--random", self.random), correlated, self.draws, means, self.starts, *past)
        if self.classes is not None:
            return bc.LatentClass(
                self.classes, self.common or (), self.separate_gamma, self.membership, self.starts, *past
            )
        if self.starts is not None or not all(past):
            raise BrandChoiceError(
                "--starts, --no-unseen-history and --no-learn-from-warmup need --classes or --random."
            )
        nests = lists("--nest", self.nest)
        return bc.Nested(nests) if nests else None

    def fit(self, panel: Panel, formula: str) -> Fit:
        return bc.fit(panel, formula, prove=False, **self.given())


def number_or_text(text: str) -> float | str:
    """A week number or a price as a number; a date or a name stays text."""
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def listed(text: str) -> list[str]:
    """Split at its commas, but for those inside brackets, as in `allocation[train,rail]`."""
    return [each.strip() for each in re.split(r",(?![^\[(]*[\])])", text)]


def lists(option: str, given: list[str] | None) -> dict[str, list[str]]:
    return {name: listed(values) for name, values in pairs(option, given).items()}


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    split = [each.rpartition("=") for each in given or ()]
    for name, _, value in split:
        if not name or not value:
            raise BrandChoiceError(f"{option} takes NAME=VALUE, not `{name}{value}`.")
    return {name.strip(): value.strip() for name, _, value in split}


def numbers(option: str, given: list[str] | None) -> dict[str, float]:
    found = pairs(option, given)
    try:
        return {name: float(value) for name, value in found.items()}
    except ValueError:
        raise BrandChoiceError(f"{option} takes NAME=NUMBER, such as price=-1.5.") from None
