"""Format version 1 of a demand model. Once it is released, nothing here may change."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from brandchoice.estimation.saved import version1, version2

Amount = Annotated[float, Meta(ge=1e-250, le=1e250)]
Day = Annotated[float, Meta(ge=-1e9, le=1e9)]


class DemandHeader(Struct):
    format: Literal["brandchoice demand"]
    version: int


class SavedStage(Struct):
    formula: str | None
    fixed: dict[str, version1.Number]
    survey: version1.Survey
    parameters: tuple[str, ...]
    maxima: Annotated[list[version2.Maximum], Meta(min_length=1)]


class SavedUsual(Struct):
    offered: tuple[bool, ...]
    features: dict[str, tuple[version1.Number, ...]]
    prices: dict[str, tuple[version1.Number, ...]]


class SavedCounts(Struct):
    trips: Amount
    purchases: Amount
    units: Amount
    households: Amount
    first_day: Day
    last_day: Day
    first_week: int
    last_week: int


class SavedElasticity(Struct):
    alternative: str
    elasticity: version1.Number | None
    low: version1.Number | None
    high: version1.Number | None
    choice: version1.Number | None
    incidence: version1.Number | None
    quantity: version1.Number | None


class DemandFile(DemandHeader):
    choice: Raw  # a saved fit, in whichever format it names
    incidence: SavedStage
    quantity: SavedStage
    usual: SavedUsual
    counts: SavedCounts
    theta_vcov: list[list[version1.Number]]
    elasticities: list[SavedElasticity] | None  # of price, for the summary
