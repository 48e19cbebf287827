"""How long each model's first fit spends on compiling: `python benchmarks/first_use.py`."""

import os
import tempfile
import time

from harness import alone, header, row, seconds

import brandchoice as bc

FORMULA = "price + feat + loyalty()"
MODELS = {
    "Logit": None,
    "Nested": bc.Nested({"pair": ["a", "b"]}),
    "Latent classes": bc.LatentClass(2, starts=5),
    "Mixed": bc.Mixed({"const": "normal"}),
    "Demand": bc.Mixed({"const": "normal"}),
}


def compiling(name, panel):
    """The first fit's time, less the second's."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        (bc.fit_demand if panel.is_trips else bc.fit)(panel, FORMULA, model=MODELS[name])
        times.append(time.perf_counter() - start)
    return times[0] - times[1]


if __name__ == "__main__":
    purchases, trips = (
        bc.simulate(households=400, purchases=12, brands=list("abcd"), tastes=1.0),
        bc.simulate("pantry", households=100),
    )
    header("Model", "Compiling")
    for name in MODELS:
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            row(name, seconds(alone(compiling, name, trips if name == "Demand" else purchases)))
