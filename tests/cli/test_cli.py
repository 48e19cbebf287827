import json
import signal
import subprocess
import sys
import time

import plain
import pytest

from brandchoice.cli.main import run

CRACKER = ["fit", "example:cracker", "price + feat + disp + loyalty()"]
LONG = ["--household", "hh", "--time", "trip", "--alternative", "brand", "--choice", "chosen"]


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} isn't JSON"))


def test_the_summary(capsys):
    assert run(CRACKER) == 0
    text = " ".join(capsys.readouterr().out.split())
    for part in (
        "-1803.048287",
        "0.782407",
        "4.064152",
        "half-life of loyalty is 2.8",
        "Proved:",
        "U² is 0.488",
    ):
        assert part in text


def test_json_has_the_keys_of_a_fit(capsys, cracker_fit):
    assert run([*CRACKER, "--json"]) == 0
    record = strict(capsys.readouterr().out)
    for key in ("log_likelihood", "coef", "se", "n_occasions", "n_households", "upper_bound"):
        assert record[key] == getattr(cracker_fit, key)
    assert record["vcov"] == cracker_fit.vcov.tolist()
    assert record["maxima"][0]["kind"] == "interior"


def test_options_reach_the_fit(capsys, tmp_path):
    plain.toy(0).frame().write_csv(tmp_path / "toy.csv")
    options = ["--period", "2", "9", "--fixed", "price=-1", "--base", "b2", "--no-prove", "--json"]
    assert run(["fit", str(tmp_path / "toy.csv"), "price + loyalty()", *LONG, *options]) == 0
    record, position = strict(capsys.readouterr().out), plain.toy(0).position
    assert record["n_occasions"] == ((position >= 1) & (position <= 8)).sum()
    assert (record["coef"]["price"], record["se"]["price"], record["upper_bound"]) == (-1, None, None)
    assert "const[b2]" not in record["coef"]


def test_the_plot_marks_each_maximum(tmp_path):
    assert (
        run(["fit", "example:two-maxima", "price + feat + loyalty()", "--plot", str(tmp_path / "p.svg")]) == 0
    )
    assert (tmp_path / "p.svg").read_text(encoding="utf-8").count(">γ = 0.") == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "example:cracker", "prise"],
        ["fit", "missing.csv", "price"],
        ["fit"],
        [*CRACKER, "--fixed", "price"],
    ],
)
def test_errors_exit_with_2_and_no_traceback(arguments, capsys):
    assert run(arguments) == 2
    assert capsys.readouterr().err.startswith("brandchoice: ")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_that_would_never_end():
    endless = (
        "import brandchoice.estimation.proof.proving as p, brandchoice.cli.main as m\n"
        "def again(bounder):\n"
        "    print('proving', flush=True)\n"
        "    while True: p.best_bound(bounder)\n"
        "p._by_boxes = again\n"
        "m.main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", endless, *CRACKER], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "proving\n"
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in errors
