"""Format version 2, and the upgrade to it. Once it is released, nothing here may change."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert
from msgspec.structs import asdict

from brandchoice.estimation.saved import version1
from brandchoice.estimation.saved.version1 import Number


class Specification(version1.Specification):
    same: tuple[tuple[str, ...], ...] = ()
    bounds: dict[str, tuple[Number | None, Number | None]] = {}  # noqa: RUF012
    scale: str = ""
    cluster: tuple[str, ...] = ()


class LatentClass(version1.LatentClass):
    unseen_history: bool
    learn_from_warmup: bool


class Mixed(version1.Mixed):
    correlated: bool | tuple[str, ...]  # type: ignore[assignment]
    unseen_history: bool
    learn_from_warmup: bool


MODELS = {"Nested": version1.Nested, "LatentClass": LatentClass, "Mixed": Mixed}


class Maximum(version1.Maximum):
    intervals: dict[str, tuple[Number, Number | None]]  # None for no upper end
    overlaps: bool = False  # θ is that of the design with overlaps


class Roles(version1.Roles):
    units: str | None = None
    timestamp: str | None = None
    spend: str | None = None


class Survey(version1.Survey):
    log_sums: dict[str, tuple[Number, ...]] = {}  # noqa: RUF012
    lacking: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    first_stages: dict[str, tuple[Number, ...]] = {}  # noqa: RUF012


class FirstStage(Struct):
    term: str
    instruments: tuple[str, ...]
    estimates: tuple[Number, ...]
    errors: tuple[Number, ...]
    f: Number
    partial_r2: Number


class Summary(version1.Summary):
    survey: Survey
    roles: Roles
    mean_weight: Annotated[float, Meta(ge=1e-250, le=1e250)]
    complete_to: Annotated[float, Meta(ge=0, le=1e250)] | None = None
    totals: dict[str, Number] = {}  # noqa: RUF012
    first_stages: tuple[FirstStage, ...] = ()


class Footprint(Struct):
    """Little-endian arrays with an entry per household, and in `marks` one per purchase or none."""

    clock: Literal["number", "date"] | None
    tags: bytes  # u8
    counts: bytes  # i4
    first: bytes  # f8
    last: bytes  # f8
    marks: bytes  # u2


class Estimate(Struct):
    specification: Specification
    parameters: tuple[str, ...]
    maxima: Annotated[list[Maximum], Meta(min_length=1)]
    summary: Summary


class File(version1.Header):
    specification: Specification
    parameters: tuple[str, ...]
    maxima: Annotated[list[Maximum], Meta(min_length=1)]
    summary: Summary
    footprint: Footprint | None
    with_tastes: Estimate | None  # the refit that decisions rest on, if it had been made


def upgrade(old: version1.File) -> File:
    """The same model: a version 1 mixture has no unseen history, and learns nothing from its warm-up."""
    specification = Specification(**asdict(old.specification))
    if specification.model:
        kind, given = specification.model
        options: dict[str, Any] = asdict(convert(given, version1.MODELS[kind]))
        if kind != "Nested":
            options |= {"unseen_history": False, "learn_from_warmup": False}
        if kind == "Mixed":
            options["random"] = _one_by_one(options["random"], old.parameters)
        specification.model = (kind, options)
    maxima = [Maximum(**asdict(each), intervals={}) for each in old.maxima]
    summary = Summary(**asdict(old.summary), mean_weight=1.0)  # version 1 didn't record the weights
    return File(old.format, 2, specification, old.parameters, maxima, summary, None, None)


# In version 1, a coefficient that was named both by itself and by its term took the later of these.
_PRECEDENCE = ("normal", "lognormal", "negative lognormal", "censored normal", "uniform", "triangular")


def _one_by_one(random: dict[str, str], parameters: tuple[str, ...]) -> dict[str, str]:
    """A term such as "const" now gives the base a spread too, so its coefficients are named instead."""
    listed: dict[str, str] = {}
    for name, kind in random.items():
        members = [each for each in parameters if re.sub(r"\[.*?\](?=:|$)", "", each) == name]
        for each in members or [name]:
            listed[each] = max(kind, listed.get(each, kind), key=_PRECEDENCE.index)
    return listed
