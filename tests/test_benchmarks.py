import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.generate import pairs, write_pairs
from benchmarks.gpu_check import __main__ as gpu_check
from benchmarks.gpu_check.cases import Case
from benchmarks.gpu_check.comparisons import CPU, gradient_errors
from benchmarks.scale.report import Run

ABSENT = "ray mlflow pyarrow pydantic sentencepiece sacrebleu sacremoses xxhash rich seqmill"


def on_a_bare_machine(folder, command):
    for name in ABSENT.split():
        (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError({name!r})")
    done = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_training_benchmark_needs_only_what_a_bare_gpu_machine_has(tmp_path):
    arguments = "--vocabulary 64 --batch-tokens 128 --warm-steps 1 --steps 1 --rounds 1"
    assert "TFLOP/s of model work" in on_a_bare_machine(tmp_path, f"benchmarks.train {arguments}")


@pytest.mark.slow
def test_the_gpu_check_needs_no_more(tmp_path):
    out = on_a_bare_machine(tmp_path, "benchmarks.gpu_check --device cpu --kinds window --steps 0")
    assert out.count("ok   lm-window") == 4
    assert "ok   losses on 2 worker(s)" in out


def test_the_gpu_check_fails_on_a_wrong_gradient_and_goes_on_after_an_error(capsys):
    def check(compare):
        return gpu_check._passes("case", 0.01, compare)

    case = Case("lm", "window")
    wrong = case.trainer(CPU)
    wrong.model.tokens.table.register_hook(lambda gradient: gradient * 1.1)
    assert check(lambda: gradient_errors(case, case.trainer(CPU)))
    assert not check(lambda: gradient_errors(case, wrong))
    assert not check(lambda: {"loss": float("nan")})
    assert not check(lambda: {}["missing"])
    assert capsys.readouterr().out.count("FAIL") == 3


def rows_of(rows, seed=0):
    return list(zip(*(side.to_pylist() for side in pairs(rows, seed)), strict=True))


def test_a_generated_row_depends_only_on_its_number_and_the_seed(tmp_path):
    whole, sides = tmp_path / "a.tsv", [tmp_path / "a.en", tmp_path / "a.de"]
    write_pairs([whole], 10_050)
    write_pairs(sides, 30)
    rows = [tuple(line.split("\t")) for line in whole.read_text().splitlines()]
    assert rows[9_900:] == rows_of(range(9_900, 10_050))
    assert rows[:30] == list(zip(*(side.read_text().splitlines() for side in sides), strict=True))
    assert not set(rows) & set(rows_of(range(100), seed=1))


def test_generated_text_has_long_rows_repeats_and_a_growing_vocabulary():
    rows = rows_of(range(20_000))
    first_seen = {row: index for index, row in reversed(list(enumerate(rows)))}
    distances = np.array([index - first_seen[row] for index, row in enumerate(rows)])
    assert 0.045 < (distances > 0).mean() < 0.055
    assert min(((distances > 0) & (distances < 10)).sum(), (distances > 10_000).sum()) > 30
    assert max(Counter(rows).values()) > 10

    sides = [[line.split(" ") for line in side] for side in zip(*rows, strict=True)]
    lengths = np.array([list(map(len, side)) for side in sides])
    assert (abs(lengths.mean(axis=1) - 24) < 1.5).all()
    assert 0.9 < np.corrcoef(lengths)[0, 1] < 0.97
    assert (lengths.max(axis=0) > 3 * lengths.min(axis=0)).mean() < 0.001
    for side in sides:
        few, many = (len({word for row in side[:count] for word in row}) for count in (2000, None))
        assert 0.6 < np.log10(many / few) < 0.8  # The exponent of Heaps' law.


def test_a_scale_run_adds_up_costs_and_takes_the_highest_peaks():
    def step(name, tasks, peak):
        return {"kind": "steps", "name": name, "seconds": 2, "tasks": tasks, "task_peak_mb": peak}

    steps = [step("level", 4, 300), step("level", 2, 700), step("reduce", 1, 500)]
    interrupted = Run(1_000_000, "encode", 0.01, steps)
    assert interrupted.to_json()["steps"]["level"] == {
        "seconds": 4,
        "tasks": 6,
        "task_peak_mb": 700,
    }
    assert interrupted.rows is None
    assert list(interrupted.table())[1].split() == ["level", "4.00", "6", "700"]

    whole = {"kind": "whole", "name": "all", "seconds": 9, "rows": {"read": 1_000_000}}
    finished = Run(1_000_000, "encode", 0.01, [*steps, whole])
    assert finished.whole == {"seconds": 9, "tasks": 7, "task_peak_mb": 700}
