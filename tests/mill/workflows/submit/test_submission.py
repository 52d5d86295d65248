import os

import pytest

from seqmill.config.job_file import job_from_text, job_text, load_job
from seqmill.workflows.submit.submission import apply_environment, forwarded_environment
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
