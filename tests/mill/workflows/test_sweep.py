import json
import math
from statistics import median

import pytest

from seqcore.base.errors import InputError
from seqmill.config.job_file import load_job
from seqmill.workflows.demo import generate_corpus
from seqmill.workflows.sweep.space import trial_overrides
from workspace import TINY_MODEL, Workspace


def test_a_grid_has_each_combination_of_values_of_any_type(tmp_path):
    space = Workspace(tmp_path).job("a.tsv")
    vary = ["tokenizer.kind=word, bpe", 'data.train=[[{path="a,é.tsv", weight=2}], [{path="b"}]]']
    jobs = [load_job(space.job_file, each) for each in trial_overrides(vary, None, seed=1)]
    found = [(job.tokenizer.kind, job.data.train[0].path) for job in jobs]
    assert found == [("word", "a,é.tsv"), ("word", "b"), ("bpe", "a,é.tsv"), ("bpe", "b")]


def test_a_random_search_follows_its_seed_and_its_ranges():
    vary = ["rate=log:1e-5..0.1", "layers=2..4", "dropout=0.0..0.3"]
    trials = trial_overrides(vary, 400, seed=1)
    assert trials[:5] == trial_overrides(vary, 5, seed=1) != trial_overrides(vary, 5, seed=2)
    rates, layers, dropouts = zip(*([e.partition("=")[2] for e in t] for t in trials), strict=True)
    assert median(math.log10(float(each)) for each in rates) == pytest.approx(-3, abs=0.3)
    assert set(layers) == {"2", "3", "4"}
    assert 0 <= min(map(float, dropouts)) < 0.01 < 0.29 < max(map(float, dropouts)) <= 0.3
    assert len(trial_overrides(["a=1,2"], 9, seed=1)) == 2


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["a=1..2"], "--trials"),
        (["a"], "empty value"),
        (["a=log:0..1"], "above 0"),
        (["a=[x]"], "quotes"),
        (["a=1", "a=2"], "each key once"),
        ([f"{key}=1,2,3,4" for key in "abcde"], "1,024 trials"),
    ],
)
def test_a_faulty_space_is_refused(vary, message):
    with pytest.raises(InputError, match=message):
        trial_overrides(vary, None, seed=1)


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
