"""Living in the user's process: caches, limits, forks, disks, notebooks and pipes."""

import errno
import io
import os
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import plain
import polars as pl
import pytest
from numba.core.dispatcher import Dispatcher

import brandchoice as bc
from brandchoice import machine
from brandchoice.estimation import opening
from brandchoice.kernels import compiler

DATA = plain.toy(1, households=40)


@pytest.fixture(scope="module")
def fit():
    return bc.fit(DATA.panel(), "price + loyalty()")


def python(code, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-Bc", code],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_kernel_cache_follows_helpers_and_survives_damage(tmp_path):
    package = tmp_path / "loops"
    package.mkdir()
    shutil.copy(compiler.__file__, package)
    (package / "outer.py").write_text(
        "from loops.compiler import kernel\nfrom loops.helper import inner\n"
        "@kernel\ndef outer(): return inner()"
    )

    def answer(value):
        (package / "helper.py").write_text(
            f"from loops.compiler import inlined\n@inlined\ndef inner(): return {value}"
        )
        return python("from loops.outer import outer; print(outer(), len(outer.stats.cache_hits))", tmp_path)

    assert [answer(1), answer(1), answer(2)] == ["1 0", "1 1", "2 0"]
    for cached in package.glob("__pycache__/*.nb?"):
        cached.write_bytes(cached.read_bytes()[:40])
    assert answer(2) == "2 0"


@pytest.mark.skipif(sys.platform != "linux", reason="containers' limits are Linux's")
def test_limits_of_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    whole = (machine.cores(), machine.memory_limit())
    for cpu, memory, expected in (("max 100000", "max", whole), ("50000 100000", "900000000", (1, 9e8))):
        (tmp_path / "cpu.max").write_text(cpu)
        (tmp_path / "memory.max").write_text(memory)
        assert (machine.cores(), machine.memory_limit()) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_fails_at_once():
    code = """
import multiprocessing, brandchoice as bc
def count(_): return bc.read("example:two-maxima").n_households
count(0)
try: multiprocessing.get_context("fork").Pool(1).map(count, [0])
except bc.BrandChoiceError as error: print(error)
"""
    assert '"spawn"' in python(code)


def test_the_library_leaves_the_allocator_alone():
    code = """
import sys, brandchoice as bc
sys.addaudithook(lambda event, about: event == "ctypes.dlsym" and about[1] == "mallopt" and print("retuned"))
print(bc.fit(bc.read("example:two-maxima"), "loyalty(gamma=0.5)").n_occasions > 0)
"""
    assert python(code) == "True"


def test_too_much_is_refused_before_it_starts(fit, monkeypatch):
    with pytest.raises(bc.BrandChoiceError, match="replications"):
        bc.test_no_loyalty(fit, replications=10**12)
    monkeypatch.setattr(opening, "memory_limit", lambda: 1e4)
    with pytest.raises(bc.BrandChoiceError, match=r"bc\.scan"):
        bc.fit(DATA.panel(), "price + feat")


@pytest.mark.parametrize(
    "failure", [pl.exceptions.ComputeError(os.strerror(errno.ENOSPC)), KeyboardInterrupt()]
)
def test_a_failed_write_leaves_nothing(fit, failure, tmp_path, monkeypatch):
    def fail(*_):
        raise failure

    monkeypatch.setattr(pl.DataFrame, "write_parquet", fail)
    with pytest.raises(bc.BrandChoiceError if isinstance(failure, Exception) else KeyboardInterrupt):
        bc.write_table(fit.tidy(), tmp_path / "a.parquet")
    assert not list(Path(tmp_path).iterdir())


def test_a_fit_prints_on_a_legacy_pipe(fit, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    print(fit, fit.scenario(bc.Change("price", "b0", scale=0.9), tastes=False, periods=3), flush=True)
    assert b"gamma" in pipe.buffer.getvalue()
    assert b"?" not in pipe.buffer.getvalue()


def test_figures_show_in_a_notebook_and_hold_any_name(tmp_path):
    frame = pl.DataFrame({"hh": [1] * 30, "pick": ["a\x07b", "c", "c"] * 10})
    figure = bc.plot_validation(bc.fit(bc.read(frame, household="hh", choice="pick"), "1").validate())
    assert figure._repr_png_().startswith(b"\x89PNG")
    figure.savefig(tmp_path / "a.svg")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def test_maketables_gets_a_list(fit):
    assert ["N", *fit.__maketables_default_stat_keys__[1:]] == fit.__maketables_default_stat_keys__


def test_nothing_outside_the_kernels_calls_a_helper_that_would_compile_in_every_process():
    names = [each.name for each in pkgutil.walk_packages(bc.__path__, "brandchoice.")]
    modules = [import_module(name) for name in names if "kernels" not in name and "__main__" not in name]
    used = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    assert used
    assert [each for each in used if each.stats.cache_path is None] == []
