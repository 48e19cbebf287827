"""Saving and loading a demand model. As for a fit, a file holds no household's id or choices."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import asdict as values_of

from brandchoice.demand.elasticities import price_elasticities
from brandchoice.demand.estimate import Counts, DemandEstimate, Stage
from brandchoice.demand.saved.version1 import (
    DemandFile,
    DemandHeader,
    SavedCounts,
    SavedElasticity,
    SavedStage,
    SavedUsual,
)
from brandchoice.demand.stages import StageSpecification
from brandchoice.demand.usual import Usual
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.saved.storage import (
    as_struct,
    estimate_in,
    file_of,
    maximum_record,
    saved_maximum,
    write_json,
)
from brandchoice.files import PathLike
from brandchoice.terms.features import needs_of
from brandchoice.terms.survey import Survey


def save_demand(demand: DemandEstimate, path: PathLike) -> None:
    def record(stage: Stage) -> SavedStage:
        specification = {"formula": stage.specification.formula, "fixed": stage.specification.fixed}
        found = {
            "survey": stage.survey,
            "parameters": stage.likelihood.parameters.names,
            "maxima": list(map(maximum_record, stage.maxima)),
        }
        return as_struct(specification | found, SavedStage)

    table = price_elasticities(demand)
    content = DemandFile(
        "brandchoice demand",
        1,
        msgspec.Raw(msgspec.json.encode(file_of(demand.choice))),
        record(demand.incidence),
        record(demand.quantity),
        as_struct(demand.usual, SavedUsual),
        as_struct(demand.counts, SavedCounts),
        demand.theta_vcov.tolist(),
        None if table is None else [as_struct(row, SavedElasticity) for row in table.to_dicts()],
    )
    write_json(content, path, demand.inputs)


def demand_in(text: str, inputs: tuple[Path, ...]) -> DemandEstimate:
    """Raises a ValueError if the text is no saved demand model."""
    if (version := msgspec.json.decode(text, type=DemandHeader).version) != 1:
        raise BrandChoiceError(f"it has format version {version}, so it needs a newer brandchoice")
    content = msgspec.json.decode(text, type=DemandFile)
    choice = estimate_in(bytes(content.choice), inputs)
    design, usual, counts = (
        choice.likelihood.design,
        Usual(**values_of(content.usual)),
        Counts(**values_of(content.counts)),
    )

    def stage(name: Any, saved: SavedStage) -> Stage:
        specification, survey = (
            StageSpecification(name, saved.formula, saved.fixed),
            Survey(**values_of(saved.survey)),
        )
        if survey.alternatives != design.alternatives or not survey.answers(
            needs_of(specification.terms(design))
        ):
            raise BrandChoiceError("its description of the data is damaged")
        likelihood = specification.likelihood(design, survey, counts.period)
        if likelihood.parameters.names != saved.parameters:
            raise BrandChoiceError("its estimates don't belong to its model")
        return Stage(
            specification, survey, likelihood, tuple(saved_maximum(likelihood, each) for each in saved.maxima)
        )

    incidence, quantity, vcov = (
        stage("incidence", content.incidence),
        stage("quantity", content.quantity),
        np.array(content.theta_vcov),
    )
    size = len(choice.maximum.theta) + len(incidence.theta) + len(quantity.theta)
    if vcov.shape != (size, size) or not usual.suits(design) or counts.weeks < 1:
        raise BrandChoiceError("its estimates don't belong to its model")
    table = (
        pl.DataFrame(map(values_of, content.elasticities), infer_schema_length=None)
        if content.elasticities
        else None
    )
    return DemandEstimate(
        choice, incidence, quantity, usual, counts, vcov, None, inputs, {"elasticities": table}
    )
