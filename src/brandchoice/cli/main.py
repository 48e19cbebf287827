"""The `brandchoice` command."""

import ctypes
import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError

from brandchoice.cli import data, deciding, diagnostics, fitting, inference, planning, predicting
from brandchoice.errors import BrandChoiceError
from brandchoice.machine import within_memory

app = App(
    name="brandchoice", help="Brand-choice models for household purchase panels.", help_format="plaintext"
)
COMMANDS: list[Callable[..., None]] = [
    data.check,
    data.draft,
    data.prepare,
    data.simulate,
    fitting.fit,
    fitting.fit_demand,
    predicting.report,
    predicting.predict,
    predicting.validate,
    predicting.elasticities,
    predicting.switching,
    deciding.scenario,
    deciding.price,
    planning.plan,
    planning.score,
    planning.delistings,
    planning.best_range,
    deciding.launch,
    planning.coupons,
    planning.replies,
    planning.equilibrium,
    fitting.compare,
    fitting.compare_classes,
    fitting.posterior,
    inference.wtp,
    inference.hypothesis,
    inference.likelihood_ratio,
    inference.errors,
    inference.marginal_effects,
    inference.surplus,
    diagnostics.state_dependence,
    diagnostics.compare_starts,
    diagnostics.test,
    diagnostics.lag_weights,
    diagnostics.surface,
    diagnostics.reproduce,
]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        within_memory(command)(*bound.args, **bound.kwargs)
    except (BrandChoiceError, CycloptsError) as error:
        print(f"brandchoice: {error}", file=sys.stderr)
        return 2
    return 0


def _keep_scratch_memory() -> None:
    """Stops glibc handing each chunk's scratch arrays back to the system, because paging them in again
    takes as long as the sums. The setting lasts, so only the command, which owns its process, makes it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
        mallopt(-1, 64 << 20)  # M_TRIM_THRESHOLD


def main() -> None:
    _keep_scratch_memory()
    gc.set_threshold(200_000)  # importing makes many objects and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page has no γ
    logging.basicConfig(format="brandchoice: %(message)s")
    logging.getLogger("brandchoice").setLevel(logging.INFO)
    try:
        status = run()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("brandchoice: stopped.", file=sys.stderr, flush=True)
        os._exit(128 + signal.SIGINT)  # without waiting for a thread that is still compiling
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(0)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        print(f"brandchoice: Can't write the output: {error.strerror}.", file=sys.stderr, flush=True)
        os._exit(2)
    gc.freeze()  # spares a last sweep over everything that was imported
    sys.exit(status)
