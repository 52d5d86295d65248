import json

import pytest

from seqmill.workflows.demo import generate_corpus
from workspace import TINY_MODEL


@pytest.mark.slow
def test_a_poor_trial_is_stopped_and_only_the_best_is_registered(space):
    space.write("a.tsv", generate_corpus(1500))
    train = TINY_MODEL["train"] | {"steps": 200, "checkpoint_every": 50, "best_by": "perplexity"}
    space.job("a.tsv", data={"holdout": 10}, **TINY_MODEL | {"train": train})
    vary = "--vary", "train.learning_rate=0.01,1e-7"
    outcome = space.command("sweep", space.job_file, *vary, "--json")
    assert outcome.status == 0, outcome.err
    assert "View detailed results" not in outcome.err
    found, client = json.loads(outcome.out), space.mlflow()
    good, poor = found["trials"]
    assert (found["best"], good["status"], poor["status"]) == (0, "finished", "stopped")
    assert poor["step"] < good["step"] == 200
    assert good["score"] == found["result"]["metrics"]["valid.perplexity"] < poor["score"]
    # The poor trial's weights may be there too: a fast worker ends before it hears of the stop.
    assert len(list((space.store / "encode").iterdir())) == 1
    runs = [client.get_run(each["run_id"]) for each in (found, good, poor)]
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED", "KILLED"]
    assert [run.data.tags["mlflow.parentRunId"] for run in runs[1:]] == [found["run_id"]] * 2
    assert [each.run_id for each in client.search_model_versions()] == [good["run_id"]]
