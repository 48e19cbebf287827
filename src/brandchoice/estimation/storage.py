"""Fits as versioned JSON. A file holds what prediction needs, and nothing about any household."""

from dataclasses import asdict, fields
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from brandchoice.data.alternatives import declared_alternatives
from brandchoice.data.panel import Roles
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.maxima import Maximum, Summit
from brandchoice.estimation.result import Curve, Fit
from brandchoice.estimation.specification import Specification
from brandchoice.files import PathLike, atomic_output, read_text
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.mixed import Mixed
from brandchoice.models.nested import Nested
from brandchoice.terms.features import needs_of
from brandchoice.terms.survey import Survey

VERSION = 1
LARGEST_FILE = 400_000_000  # bytes
MODELS: dict[str, Any] = {model.__name__: model for model in (Nested, LatentClass, Mixed)}

Number = Annotated[float, Meta(ge=-1e250, le=1e250)]
Count = Annotated[int, Meta(ge=1, le=2**62)]


class _Header(Struct):
    format: Literal["brandchoice fit"]
    version: int


class _Specification(Struct):
    formula: str
    model: tuple[Literal["Nested", "LatentClass", "Mixed"], dict[str, Any]] | None
    warmup: int
    period: tuple[int | float | str | None, int | float | str | None] | None
    base: str | None
    constants: bool
    wtp: str | None
    fixed: dict[str, float]
    errors: str
    seed: int


class _Maximum(Struct):
    log_likelihood: Number
    hits: Count
    theta: list[Number]
    theta_vcov: list[list[Number]]
    unbounded: tuple[str, ...]
    details: dict[str, Number]


class _Summary(Struct):
    """The fields of a Fit that are saved as they are."""

    survey: Survey
    roles: Roles
    upper_bound: Number | None
    unproved_because: str | None
    errors: Literal["cluster", "robust", "classical"]
    null_log_likelihood: Number
    n_occasions: Count
    n_households: Count
    n_without_warmup: Annotated[int, Meta(ge=0)]
    curves: dict[str, Curve]
    rank: Annotated[int, Meta(ge=0)]


class _File(_Header):
    specification: _Specification
    parameters: tuple[str, ...]  # the names of θ's entries
    maxima: Annotated[list[_Maximum], Meta(min_length=1)]
    summary: _Summary


def save(fit: Fit, path: PathLike) -> None:
    options = {field.name: getattr(fit.specification, field.name) for field in fields(fit.specification)}
    options["model"] = options["model"] and (type(options["model"]).__name__, asdict(options["model"]))
    content = _File(
        "brandchoice fit",
        VERSION,
        _Specification(**options),
        fit.likelihood.parameters.names,
        [
            _Maximum(*(getattr(maximum, name) for name in _Maximum.__struct_fields__))
            for maximum in fit.maxima
        ],
        _Summary(*(getattr(fit, name) for name in _Summary.__struct_fields__)),
    )
    with atomic_output(path, fit.inputs) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(content, enc_hook=_plain), indent=1))


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, np.datetime64) else value.tolist()


def load(path: PathLike) -> Fit:
    """Opens a fit that `Fit.save` wrote. Nothing in the file is ever run as code."""
    text = read_text(path, LARGEST_FILE)
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version != VERSION:
            raise BrandChoiceError(f"it has format version {version}, so it needs a newer brandchoice")
        return _rebuild(msgspec.json.decode(text, type=_File), Path(path).expanduser().resolve())
    except (ValueError, RecursionError) as error:
        raise BrandChoiceError(f"Can't open {path} as a saved fit: {error}") from error


def _rebuild(content: _File, path: Path) -> Fit:
    options = msgspec.structs.asdict(content.specification)
    summary = content.summary
    if options["model"]:
        kind, arguments = options["model"]
        if set(arguments) != {field.name for field in fields(MODELS[kind])}:
            raise BrandChoiceError(f"the options of its {kind} model are damaged")
        options["model"] = MODELS[kind](**arguments)
    specification = Specification(**options)
    declared_alternatives(summary.survey.alternatives)
    if not summary.survey.answers(needs_of(*specification.formulas)):
        raise BrandChoiceError("its description of the data is damaged")
    likelihood = specification.likelihood(summary.survey)
    gammas = {likelihood.parameters.names[at] for at in likelihood.parameters.smoothing}
    curves_fit = all(
        name in gammas and len(c.gamma) == len(c.log_likelihood) for name, c in summary.curves.items()
    )
    if (
        likelihood.parameters.names != content.parameters
        or summary.rank >= len(content.maxima)
        or not curves_fit
    ):
        raise BrandChoiceError("its estimates don't belong to its model")
    maxima = tuple(_maximum(likelihood, each) for each in content.maxima)
    return Fit(specification=specification, maxima=maxima, inputs=(path,), **msgspec.structs.asdict(summary))


def _maximum(likelihood: Likelihood, saved: _Maximum) -> Maximum:
    parameters = likelihood.parameters
    theta = np.array(saved.theta)
    vcov = np.array(saved.theta_vcov)
    if theta.shape != (len(parameters),) or vcov.shape != (len(parameters),) * 2:
        raise BrandChoiceError("its estimates don't belong to its model")
    if (theta < parameters.lower).any() or (theta > parameters.upper).any():
        raise BrandChoiceError("one of its estimates is out of range")
    summit = Summit(saved.log_likelihood, saved.hits, theta, vcov, saved.unbounded, saved.details)
    with np.errstate(all="ignore"):
        return Maximum.of(likelihood, summit)
