"""Saving and loading. A file holds what prediction needs, and no household's id or choices."""

import math
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from brandchoice.data.alternatives import declared_alternatives
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Roles
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Curve, Estimate, Refit
from brandchoice.estimation.first_stage import FirstStage
from brandchoice.estimation.maxima import Maximum, Summit
from brandchoice.estimation.saved import version1
from brandchoice.estimation.saved import version2 as latest
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.uncertainty import delta_method
from brandchoice.files import PathLike, atomic_output
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.mixed.options import Mixed
from brandchoice.models.nested import Nested
from brandchoice.terms.features import needs_of
from brandchoice.terms.survey import Survey

FILES = {1: version1.File, 2: latest.File}
UPGRADES = {1: latest.upgrade}  # from each version to the next
VERSION = max(FILES)
LARGEST_FILE = 400_000_000  # bytes
MODELS: dict[str, Any] = {model.__name__: model for model in (Nested, LatentClass, Mixed)}
_ARRAYS = {"tags": "<u8", "counts": "<i4", "first": "<f8", "last": "<f8", "marks": "<u2"}


def save_estimate(fit: Estimate, path: PathLike) -> None:
    write_json(file_of(fit), path, fit.inputs)


def write_json(content: msgspec.Struct, path: PathLike, inputs: Iterable[PathLike]) -> None:
    with atomic_output(path, inputs) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1))


def as_struct[Struct: msgspec.Struct](record: object, kind: type[Struct]) -> Struct:
    return msgspec.convert(msgspec.to_builtins(record, enc_hook=_plain), kind)


def file_of(fit: Estimate) -> latest.File:
    footprint, refit = fit.footprint(), fit.refit.fit if fit.refit.of_fitted_data else None
    record = {
        "format": "brandchoice fit",
        "version": VERSION,
        **_estimate_record(fit),
        "footprint": footprint
        and {"clock": footprint.clock}
        | {name: getattr(footprint, name).astype(kind).tobytes() for name, kind in _ARRAYS.items()},
        "with_tastes": refit and _estimate_record(refit),
    }
    return as_struct(record, latest.File)


def _estimate_record(fit: Estimate) -> dict[str, Any]:
    options = {field.name: getattr(fit.specification, field.name) for field in fields(fit.specification)}
    if model := options["model"]:
        kind = type(model).__name__
        # An option that the format lacks fails here, and isn't lost.
        options["model"] = (kind, msgspec.convert(asdict(model), latest.MODELS[kind]))
    return {
        "specification": options,
        "parameters": fit.likelihood.parameters.names,
        "maxima": list(map(maximum_record, fit.maxima)),
        "summary": {name: getattr(fit, name) for name in latest.Summary.__struct_fields__},
    }


def maximum_record(maximum: Maximum) -> dict[str, Any]:
    intervals = {
        name: (low, high if high < math.inf else None) for name, (low, high) in maximum.intervals.items()
    }
    plain = {name: getattr(maximum, name) for name in version1.Maximum.__struct_fields__}
    return plain | {"intervals": intervals, "overlaps": True}


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, np.datetime64) else value.tolist()


def estimate_in(text: str | bytes, inputs: tuple[Path, ...]) -> Estimate:
    """Raises a ValueError if the text is no saved fit."""
    version = msgspec.json.decode(text, type=version1.Header).version
    if version not in FILES:
        raise BrandChoiceError(f"it has format version {version}, so it needs a newer brandchoice")
    content: Any = msgspec.json.decode(text, type=FILES[version])
    for older in range(version, VERSION):
        content = UPGRADES[older](content)
    refit = Refit(_rebuild(content.with_tastes), of_fitted_data=True) if content.with_tastes else Refit()
    footprint = content.footprint and _footprint(content.footprint)
    return replace(_rebuild(content), inputs=inputs, kept_footprint=footprint, refit=refit)


def _footprint(saved: latest.Footprint) -> Footprint:
    arrays = {name: np.frombuffer(getattr(saved, name), kind) for name, kind in _ARRAYS.items()}
    footprint = Footprint(saved.clock, **arrays)
    if not footprint.is_whole:
        raise BrandChoiceError("its record of which purchases were fitted is damaged")
    return footprint


def _rebuild(content: latest.File | latest.Estimate) -> Estimate:
    options, summary = msgspec.structs.asdict(content.specification), msgspec.structs.asdict(content.summary)
    if options["model"]:
        kind, arguments = options["model"]
        options["model"] = MODELS[kind](
            **msgspec.structs.asdict(msgspec.convert(arguments, latest.MODELS[kind]))
        )
    specification = Specification(**options)
    survey = Survey(**msgspec.structs.asdict(summary["survey"]))
    curves = {name: Curve(**msgspec.structs.asdict(curve)) for name, curve in summary["curves"].items()}
    summary |= {
        "survey": survey,
        "curves": curves,
        "first_stages": tuple(FirstStage(**msgspec.structs.asdict(each)) for each in summary["first_stages"]),
        "roles": Roles(**msgspec.structs.asdict(summary["roles"])),
    }
    declared_alternatives(survey.alternatives)
    controls = {each.label for each in specification.terms.controls}
    if not survey.answers(needs_of(*specification.formulas)) or set(survey.first_stages) != controls:
        raise BrandChoiceError("its description of the data is damaged")
    likelihood = specification.likelihood(survey)
    gammas = {likelihood.parameters.names[at] for at in likelihood.parameters.smoothing}
    curves_fit = all(name in gammas and len(c.gamma) == len(c.log_likelihood) for name, c in curves.items())
    if (
        likelihood.parameters.names != content.parameters
        or summary["rank"] >= len(content.maxima)
        or not curves_fit
    ):
        raise BrandChoiceError("its estimates don't belong to its model")
    return Estimate(
        specification, maxima=tuple(saved_maximum(likelihood, each) for each in content.maxima), **summary
    )


def saved_maximum(likelihood: Likelihood, saved: latest.Maximum) -> Maximum:
    parameters = likelihood.parameters
    theta = np.array(saved.theta)
    vcov = np.array(saved.theta_vcov)
    if theta.shape != (len(parameters),) or vcov.shape != (len(parameters),) * 2:
        raise BrandChoiceError("its estimates don't belong to its model")
    if (theta < parameters.lower).any() or (theta > parameters.upper).any():
        raise BrandChoiceError("one of its estimates is out of range")
    if not saved.overlaps and any(each.term.repeats for each in likelihood.design.dynamic):
        _, theta, vcov = delta_method(
            lambda old: dict(zip(parameters.names, likelihood.design.from_plain(old), strict=True)),
            theta,
            vcov,
        )
    intervals = {
        name: (low, math.inf if high is None else high) for name, (low, high) in saved.intervals.items()
    }
    summit = Summit(saved.log_likelihood, saved.hits, theta, vcov, saved.unbounded, saved.details, intervals)
    with np.errstate(all="ignore"):
        return Maximum.of(likelihood, summit)
