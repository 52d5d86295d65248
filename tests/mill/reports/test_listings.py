"""`runs` and `models`."""

import json
from datetime import UTC, datetime

import pytest

import seqmill
from seqmill.workflows.run import run_with_callback
from seqmill.workflows.run_tracking import RunCallback
from workspace import TINY_MODEL, numbered_pairs


@pytest.fixture
def space(space, without_ray):
    space.write("a.tsv", numbered_pairs(200))
    return space.job("a.tsv", data={"holdout": 10}, **TINY_MODEL)


def listed(space, *arguments):
    return list(map(json.loads, space.command(*arguments, "--json").out.splitlines()))


def test_runs_and_models_give_the_scores_times_and_parents(space):
    start = datetime.now(UTC).replace(microsecond=0)
    first = space.run(until=None)
    second = space.run("name=child", "model.from=models:/test/1", "train.steps=5", until=None)
    client = space.mlflow()
    client.create_run(client.create_experiment("another tool's"))

    runs, models = listed(space, "runs"), listed(space, "models")
    assert [(x["run_id"], x["name"], x["status"], x["step"]) for x in runs] == [
        (second["run_id"], "child", "FINISHED", 5),
        (first["run_id"], "test", "FINISHED", 20),
    ]
    assert runs[1]["metrics"].items() >= first["metrics"].items()
    assert [(x["parent"], x["metrics"]) for x in models] == [
        ("models:/test/1", second["metrics"]),
        (None, first["metrics"]),
    ]
    times = [runs[1]["started"], models[1]["created"], runs[0]["started"], models[0]["created"]]
    times = [start, *map(datetime.fromisoformat, times), datetime.now(UTC)]
    assert times == sorted(times)
    assert listed(space, "runs", "test") == runs[1:]
    assert listed(space, "runs", "--limit", 1) == runs[:1]
    valid, test = (first["metrics"][f"{name}.bleu"] for name in ("valid", "test"))
    scores = f"BLEU: valid {valid:.2f}, test {test:.2f}"
    assert all(scores in space.command(command).out for command in ("runs", "models"))


def test_a_run_that_is_going_on_shows_its_step_and_a_stopped_one_keeps_it(space):
    class LookAtStep12(RunCallback):
        def opened(self, tracked):
            self.tracked = tracked

        def log_metrics(self, step, metrics):
            if step == 12:
                self.tracked.sender.flush()
                seen.extend(seqmill.list_runs(store=space.store))
                raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        run_with_callback(seqmill.load_job(space.job_file), space.store, None, LookAtStep12())
    assert [(x["status"], x["step"], x["steps"]) for x in seen] == [("RUNNING", 12, 20)]
    [row] = space.command("runs").out.splitlines()[1:]
    assert all(each in row for each in ("KILLED", "12/20", "BLEU: last valid"))
