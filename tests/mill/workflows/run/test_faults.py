"""Real processes are killed while a job trains."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from seqmill.workflows.demo import generate_corpus
from workspace import TINY_MODEL, Workspace, is_alive, wait_until

pytestmark = pytest.mark.slow

STEPS = 360
TRAIN = {
    "steps": STEPS,
    "batch_tokens": 512,
    "checkpoint_every": 40,
    "log_every": 1,
    "workers": 2,
    "schedule": "inverse_sqrt",
    "warmup": 20,
}


def prepared(folder):
    space = Workspace(folder)
    space.write("a.tsv", generate_corpus(1500))
    return space.job("a.tsv", data={"holdout": 20}, **TINY_MODEL | {"train": TRAIN})


def weights(result):
    return (Path(result["model"]["path"]) / "weights.safetensors").read_bytes()


def curve(client, run_id):
    return sorted((m.step, m.value) for m in client.get_metric_history(run_id, "train.loss"))


def only_run(client, besides=None):
    runs = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    [run] = (each for each in runs if each.info.run_id != besides)
    return run


def last_checkpoint(space):
    """Return the last step that both workers have saved. The second's name has its attempt's id."""
    names = [path.name for path in space.store.glob("checkpoints/*/*")]
    return max((int(x[:10]) for x in names if "-" in x and x[:10] in names), default=0)


def start_training(space, checkpoints=1):
    """Start the job, and wait until it has written this many new checkpoints."""
    every = TRAIN["checkpoint_every"]
    wanted = (last_checkpoint(space) // every + checkpoints) * every
    process = space.start("run", "job.toml", "--json")
    wait_until(lambda: last_checkpoint(space) >= wanted or process.poll() is not None)
    return process


def stop_after_a_checkpoint(space, stop):
    """Return the driver's status and messages, once none of its processes is left."""
    process = start_training(space)
    # The driver polls for the workers' messages, so a checkpoint can come before it prints theirs.
    started = next(line for line in process.stderr if "Training on" in line)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    _, err = process.communicate()
    wait_until(lambda: not any(map(is_alive, family)))
    return process.returncode, started + err


def kill_a_worker_that_is_saving(space, process):
    """Cut the latest checkpoint short, kill one of the two workers, and return the step."""
    family = filter(is_alive, psutil.Process(process.pid).children(recursive=True))
    workers = [each for each in family if "RayTrainWorker" in " ".join(each.cmdline())]
    assert len(workers) == 2
    workers[0].suspend()
    [latest] = space.store.glob(f"checkpoints/*/{last_checkpoint(space):010}")
    os.truncate(latest / "weights.safetensors", 100)
    workers[0].kill()
    return int(latest.name)


@pytest.fixture
def unbroken(tmp_path_factory, shared_ray):
    space = prepared(tmp_path_factory.mktemp("unbroken"))
    result = space.run(until=None)
    return weights(result), curve(space.mlflow(), result["run_id"])


def test_a_run_that_is_extended_stopped_and_killed_ends_as_an_unbroken_one(space, unbroken):
    """One job suffers every fault in turn, since each start of its workers takes half a minute."""
    shorter = prepared(space.folder).run("train.steps=30", until="train")["run_id"]

    status, err = stop_after_a_checkpoint(space, signal.SIGINT)
    assert "from the checkpoint of step 30" in err
    assert (status, "Traceback" in err) == (130, False)
    assert only_run(space.mlflow(), besides=shorter).info.status == "KILLED"
    stopped = last_checkpoint(space)

    _, err = stop_after_a_checkpoint(space, signal.SIGKILL)
    assert f"from the checkpoint of step {stopped}" in err
    killed = last_checkpoint(space)

    process = start_training(space, checkpoints=2)
    damaged = kill_a_worker_that_is_saving(space, process)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert 30 < stopped < killed < damaged - 40 < STEPS
    for step in (killed, damaged - 40):
        assert f"from the checkpoint of step {step}" in err

    result, run = json.loads(out), only_run(space.mlflow(), besides=shorter)
    assert (run.info.run_id, run.info.status) == (result["run_id"], "FINISHED")
    assert [step for step, _ in unbroken[1]] == list(range(1, STEPS + 1))
    assert (weights(result), curve(space.mlflow(), result["run_id"])) == unbroken


def test_a_diverged_training_says_what_to_change_and_registers_nothing(space):
    outcome = prepared(space.folder).command("run", space.job_file, "train.learning_rate=1e30")
    assert (outcome.status, "Lower train.learning_rate" in outcome.err) == (1, True), outcome.err
    assert only_run(space.mlflow()).info.status == "FAILED"
    assert space.mlflow().search_registered_models() == []


def test_a_model_too_large_for_the_memory_says_so(tmp_path):
    # The first matrix of a layer this wide takes all that a process may have.
    large = "model.dim=16384", "train.workers=1"
    little_memory = ["prlimit", f"--data={3 * 2**30}"]
    process = prepared(tmp_path).start("run", "job.toml", *large, prefix=little_memory)
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (1, False), err
    assert "ran out of memory" in err.splitlines()[-1]


def test_a_full_disk_says_so(tmp_path):
    space = prepared(tmp_path)
    space.store.mkdir()
    mount = 'mount -t tmpfs -o size=3m tmpfs store && exec "$@"'
    small_disk = ["unshare", "--mount", "--map-root-user", "sh", "-c", mount, "sh"]
    process = space.start("run", "job.toml", "model.dim=128", prefix=small_disk)
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (1, False), err
    assert "Free some space" in err.splitlines()[-1]
