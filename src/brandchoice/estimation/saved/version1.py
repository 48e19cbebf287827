"""Format version 1. Users hold these files, so nothing here may change."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Number = Annotated[float, Meta(ge=-1e250, le=1e250)]
Count = Annotated[int, Meta(ge=1, le=2**62)]


class Header(Struct):
    format: Literal["brandchoice fit"]
    version: int


class Nested(Struct, forbid_unknown_fields=True):
    nests: dict[str, tuple[str, ...]]


class LatentClass(Struct, forbid_unknown_fields=True):
    classes: int
    common: tuple[str, ...]
    separate_gamma: bool
    membership: str
    starts: int | None


class Mixed(Struct, forbid_unknown_fields=True):
    random: dict[str, str]
    correlated: bool
    draws: int | None
    means: dict[str, str]
    starts: int | None


MODELS = {"Nested": Nested, "LatentClass": LatentClass, "Mixed": Mixed}


class Specification(Struct):
    formula: str
    model: tuple[Literal["Nested", "LatentClass", "Mixed"], dict[str, Any]] | None  # as in MODELS
    warmup: int
    period: tuple[int | float | str | None, int | float | str | None] | None
    base: str | None
    constants: bool
    wtp: str | None
    fixed: dict[str, float]
    errors: str
    seed: int


class Maximum(Struct):
    log_likelihood: Number
    hits: Count
    theta: list[Number]
    theta_vcov: list[list[Number]]
    unbounded: tuple[str, ...]
    details: dict[str, Number]


class Survey(Struct):
    alternatives: tuple[str, ...]
    base: str
    levels: dict[str, tuple[str, ...]]
    by_occasion: tuple[str, ...]
    by_alternative: tuple[str, ...]
    attributes: dict[str, tuple[str | None, ...]]
    warmup_purchases: tuple[float, ...]
    common_starts: dict[str, tuple[float, ...]]
    brand_columns: dict[str, tuple[float | str | None, ...]]


class Roles(Struct):
    household: str
    choice: str | None
    occasion: str | None = None
    alternative: str | None = None
    time: str | None = None
    available: str | None = None
    weight: str | None = None


class Curve(Struct):
    gamma: tuple[float, ...]
    log_likelihood: tuple[float, ...]
    interval: tuple[tuple[float, float], ...]


class Summary(Struct):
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


class File(Header):
    specification: Specification
    parameters: tuple[str, ...]  # the names of θ's entries
    maxima: Annotated[list[Maximum], Meta(min_length=1)]
    summary: Summary
