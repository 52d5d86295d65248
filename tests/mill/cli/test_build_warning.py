"""The warning that seqmill's C++ cannot be built, from commands that start their own Ray."""

import shutil

import pytest

from in_process import tasks_in_process
from workspace import TINY_MODEL, Workspace, numbered_pairs


@pytest.fixture
def warnings_without_compiler(tmp_path):
    """Return a function that runs a command with no g++ and an empty cache."""
    workspace, programs = Workspace(tmp_path / "project"), tmp_path / "programs"
    programs.mkdir()
    for name in ("bash", "sh", "uname"):  # Ray and Python's own library start these.
        (programs / name).symlink_to(shutil.which(name))

    def run(*arguments, **variables):
        environment = {"PATH": str(programs), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        process = workspace.start(*arguments, environment=environment | variables)
        _, err = process.communicate(timeout=600)
        assert process.returncode == 0, err
        return [line for line in err.splitlines() if "C++" in line]

    workspace.write("a.tsv", numbered_pairs(60))
    data = {"chunk_lines": 15, "holdout": 4}
    workspace.job("a.tsv", data=data, **TINY_MODEL | {"tokenizer": {"kind": "word"}})
    return run


def test_many_tasks_give_one_warning(warnings_without_compiler):
    [warning] = warnings_without_compiler("run", "job.toml", "--until", "clean")
    assert warning.startswith("warning: ")
    assert "g++ is not on PATH. Install g++" in warning


@pytest.mark.slow
def test_training_warns_once_and_a_finished_job_not_at_all(warnings_without_compiler):
    run, train = warnings_without_compiler, ["run", "job.toml", "--until", "train"]
    assert run("run", "job.toml", "--until", "encode", SEQMILL_KERNELS="plain") == []
    assert len(run(*train)) == 1
    assert run(*train) == []


@pytest.mark.slow
def test_a_sweeps_trials_give_one_warning(warnings_without_compiler, tmp_path):
    workspace, run = Workspace(tmp_path / "project"), warnings_without_compiler
    workspace.write("a.txt", numbered_pairs(30).replace("\t", " "))
    workspace.job("a.txt", task="lm", languages=["en"], data={"valid": [{"path": "b.txt"}]})
    workspace.write("b.txt", "word1 number\n")
    with tasks_in_process():  # Only the trials are then left to warn.
        workspace.run(until="encode")
    assert len(run("sweep", "job.toml", "--vary", "ngram.order=2,3")) == 1
