"""A project's folder is renamed, copied or made read-only."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqmill
from seqcore.base.errors import InputError
from seqmill.store import hash_folder, open_store
from seqmill.tracking.client import existing_tracker
from workspace import Workspace, computed

MODEL = "models:/test/1"
TEXT = "".join(f"word{i % 7} number {i % 11} of {i}\n" for i in range(60))


@pytest.fixture(scope="module")
def first(tmp_path_factory, shared_ray):
    """A project with a registered model, what its run gave, and the model's score of a line."""
    space = Workspace(tmp_path_factory.mktemp("first") / "a project é")
    space.write("a.txt", TEXT)
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 5}, gate={"set": "valid"})
    return space, space.run(until=None), score(space)


def score(space, model=MODEL):
    outcome = space.command("score", model, stdin=b"word1 number 3\n")
    assert outcome.status == 0, outcome.err
    return outcome.out


def copy_of(space, folder):
    shutil.copytree(space.folder, folder)
    return Workspace(folder)


@pytest.mark.parametrize("name", ["новое имя", "100%25 sure? #1"])
def test_every_command_works_after_a_rename(first, tmp_path, name):
    (original, result, expected), before = first, copy_of(first[0], tmp_path / "before")
    assert score(before) == expected
    space = Workspace(before.folder.rename(tmp_path / name))
    for model in (MODEL, "models:/test@champion", "models:/test/latest"):
        assert score(space, model) == expected
    for command in (
        ("report", result["run_id"], "-o", tmp_path / "page.html"),
        ("compare", MODEL, result["run_id"]),
        ("export", MODEL, "--to", "arpa", "-o", tmp_path / "model.arpa"),
        ("gc",),
    ):
        outcome = space.command(*command)
        assert outcome.status == 0, outcome.err
    [found] = seqmill.list_models(trained_on=space.folder / "a.txt", store=space.store)
    assert found["uri"] == MODEL
    again = space.run(until=None)
    assert (again["run_id"], again["model"]["version"]) == (result["run_id"], 1)
    assert not any(computed(again).values())
    assert not before.folder.exists()
    with existing_tracker(open_store(space.store)) as client:
        assert client.get_model_version("test", "1").source.startswith(space.store.as_uri())
    assert score(original) == expected


def test_a_copy_and_its_original_go_their_own_ways(first, tmp_path):
    original = copy_of(first[0], tmp_path / "original")
    score(original)
    copy = copy_of(original, tmp_path / "copy")
    untouched = hash_folder(original.folder).files
    second = json.loads(copy.command("run", copy.job_file, "ngram.order=2", "--json").out)
    assert (second["model"]["version"], second["gate"]["champion"]) == (2, 1)
    assert hash_folder(original.folder).files == untouched
    shutil.rmtree(original.folder)
    assert score(copy) == first[2] != score(copy, "models:/test/LATEST")


def test_a_named_tracker_is_followed_too_and_then_serves_plain_mlflow(first, tmp_path, monkeypatch):
    import mlflow

    tracker = tmp_path / "my tracker"
    shutil.copytree(first[0].store / "mlartifacts", tracker / "mlartifacts")
    shutil.copy(first[0].store / "mlflow.db", tracker / "runs.db")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///my tracker/runs.db")
    assert Workspace(tmp_path).command("models").status == 0
    uri = f"sqlite:///{tracker}/runs.db"
    source = mlflow.MlflowClient(uri, uri).get_model_version_download_uri("test", "1")
    assert source.startswith(tracker.as_uri())
    expected = seqmill.load_model(first[1]["model"]["path"]).score(["word1"], separately=True)
    assert mlflow.pyfunc.load_model(source).predict(["word1"]) == expected.log_probs.tolist()


def test_files_that_stayed_behind_are_brought_along(first, tmp_path):
    original = copy_of(first[0], tmp_path / "original")
    score(original)
    space = Workspace(tmp_path / "elsewhere")
    shutil.move(original.store / "mlflow.db", space.write("store/mlflow.db", b""))
    assert score(space) == first[2]
    shutil.rmtree(original.folder)
    assert score(space) == first[2]


@pytest.mark.parametrize("lost", ["mlartifacts", "**/data/model/weights.safetensors", "**/MLmodel"])
def test_a_rerun_puts_back_the_files_of_its_version(first, tmp_path, lost):
    space = copy_of(first[0], tmp_path / "copy")
    score(space)
    [path] = space.store.glob(lost)
    if path.is_dir():
        shutil.rmtree(path)
        with pytest.raises(InputError, match="Run its job again"):
            seqmill.load_model(MODEL, store=space.store)
    else:
        path.unlink()
    assert space.run(until=None)["model"]["version"] == 1
    assert score(space) == first[2]
    assert space.command("report", MODEL, "-o", tmp_path / "page.html").status == 0
    assert len(space.mlflow().search_logged_models(["1"])) == 1


READER = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout
from seqmill.cli.main import main

for arguments in json.loads(sys.argv[1]):
    sys.stdin = io.TextIOWrapper(io.BytesIO(b"word1 number 3\\n"))
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([*arguments, "--store", "store"])
    print(json.dumps([status, out.getvalue(), err.getvalue()]))
"""


def test_a_moved_read_only_store_is_read_and_refuses_writing(first, tmp_path):
    before = copy_of(first[0], tmp_path / "before")
    rows = before.texts()
    score(before)
    space = Workspace(before.folder.rename(tmp_path / "after"))
    reading = [
        ["score", MODEL],
        ["show", "job.toml", "rows", "--json"],
        ["plan", "job.toml"],
        ["lineage", MODEL],
        ["models"],
        ["report", MODEL, "-o", "page.html"],
        ["export", "job.toml", "--to", "parquet", "-o", "rows"],
        ["gc", "--dry-run"],
    ]
    writing = [["run", "job.toml"], ["gc"], ["show", "job.toml", "rows", "data.chunk_lines=7"]]
    mount = 'mount --bind -o ro store store && exec "$@"'
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", mount, "sh", sys.executable]
    printed = subprocess.check_output(
        [*command, "-c", READER, json.dumps(reading + writing)], cwd=space.folder, text=True
    )
    answers = list(map(json.loads, printed.splitlines()))
    assert [each[0] for each in answers] == [0] * len(reading) + [2] * len(writing), answers
    assert answers[0][1] == first[2]
    assert [tuple(json.loads(line)["text"]) for line in answers[1][1].splitlines()] == rows
    assert all("is read-only" in err for _, _, err in answers[len(reading) :])


def test_the_job_file_of_a_version_follows_corpora_that_moved_with_it(first, tmp_path):
    def root(space):
        space.write("again.toml", seqmill.lineage(MODEL, store=space.store)["job"])
        return Path(seqmill.load_job(space.folder / "again.toml").data.root)

    space = copy_of(first[0], tmp_path / "whole")
    assert root(space) == space.folder
    (space.folder / "a.txt").unlink()
    assert root(space) == first[0].folder
