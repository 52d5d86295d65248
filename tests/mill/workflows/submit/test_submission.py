import os

import pytest

from seqmill.config.job_file import job_from_text, job_text, load_job
from seqmill.store import open_store
from seqmill.store.journal import open_journal
from seqmill.workflows.input_models.resolve import resolve_input_models
from seqmill.workflows.submit.submission import (
    apply_environment,
    forwarded_environment,
    pack_job,
    unpack_job,
)
from workspace import Workspace


@pytest.mark.parametrize(
    ("clients", "clusters", "used"),
    [
        ("http://me:hunter2@mlflow:5000", None, "http://mlflow:5000"),
        ("http://mlflow:5000", "http://other:5000", "http://mlflow:5000"),
        ("http://localhost:5000", "http://mlflow:5000", "http://mlflow:5000"),
        ("http://me:hunter2@mlflow", "http://it:own@mlflow", "http://it:own@mlflow"),
    ],
)
def test_which_tracker_a_submitted_job_uses(clients, clusters, used, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", clients)
    forwarded = forwarded_environment()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", clusters or "")
    apply_environment(forwarded)
    assert os.environ["MLFLOW_TRACKING_URI"] == used


def test_every_recipe_comes_to_the_cluster_as_it_was(request, tmp_path):
    extra = Workspace(tmp_path).job('it\'s "$(a)".tsv', resources={"train": {"gpus": 1}})
    for path in (*request.config.rootpath.glob("jobs/*.toml"), extra.job_file):
        job = load_job(path)
        assert job_from_text(job_text(job), job.stated) == job


def test_a_glossary_comes_to_the_cluster_with_terms_for_each_direction(tmp_path):
    space, directions = Workspace(tmp_path), [["en", "de"], ["fr", "en"], ["en", "fr"]]
    space.write("a.tsv", "en\tde\tfr\ncat\tKatze\tchat\n")
    terms = space.write("terms.csv", "fr,en,de\nchat,cat,Katze\nchat,tomcat,\n")
    keys = {"languages": ["en", "de", "fr"], "directions": directions}
    space.job("a.tsv", decode={"glossary": "terms.csv"}, **keys)
    with open_journal(store := open_store(space.store), None, is_upload=True) as journal:
        packed = pack_job(load_job(space.job_file), journal, has_local_files=True)
    terms.unlink()
    _, models = resolve_input_models(unpack_job(packed, store), store, keep=False)
    assert sorted(models.glossary) == [
        ("en", "de", "cat", "Katze"),
        ("en", "fr", "cat", "chat"),
        ("en", "fr", "tomcat", "chat"),
        ("fr", "en", "chat", "cat"),
    ]
