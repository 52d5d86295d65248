"""Steps with a setup, on real actors."""

import subprocess
import sys

import psutil
import pytest

from seqmill.cluster import actors
from workspace import is_alive, wait_until

SCORER = """
import os
import ray

def note(text):
    with open(__file__ + ".log", "a") as log:
        print(text, file=log)

note(f"load {os.getpid()}")

def score(sources, targets):
    assert ray.get_runtime_context().get_actor_id()
    note(f"slice {os.getpid()} {sources[0]}")
    if "w1500" in sources:
        try:
            os.mkdir(__file__ + ".died")
            os._exit(1)
        except FileExistsError:
            pass
    return [int(each[1:]) for each in sources]
"""


def test_each_actor_loads_once_and_one_that_dies_loses_only_its_slice(space):
    space.write("mine.py", SCORER)
    space.write("a.tsv", "".join(f"w{at}\tm{at}\n" for at in range(3000)))
    source = {"path": "a.tsv", "columns": [1, 2]}
    space.job(source, scores={"n": {"kind": "function", "function": "mine:score"}})
    assert [row["scores"]["n"] for row in space.show("scores")] == list(range(3000))
    log = [line.split() for line in (space.folder / "mine.py.log").read_text().splitlines()]
    slices = [(int(line[1]), line[2]) for line in log if line[0] == "slice"]
    processes = {pid for pid, _ in slices}
    assert len(slices) == len({first for _, first in slices}) + 1 > 6
    assert len(processes) <= 3
    assert all(log.count(["load", str(pid)]) == 1 for pid in processes)
    wait_until(lambda: not any(is_alive(x) for x in psutil.process_iter() if x.pid in processes))


def test_rows_that_always_kill_their_actor_end_the_job_and_are_named(space, monkeypatch):
    monkeypatch.setattr(actors, "RETRIES", 1)
    space.write("mine.py", "import os\ndef score(*sides):\n    os._exit(1)\n")
    space.write("a.tsv", "\nThe cat.\tLe chat.\n")
    space.job("a.tsv", scores={"n": {"kind": "function", "function": "mine:score"}})
    outcome = space.command("run", space.job_file)
    assert outcome.status == 1
    assert "a.tsv:2: score.function failed on the rows from here" in outcome.err


ON_ONE_GPU = """
import os, time
import ray
from seqmill.cluster import Cluster
from seqmill.cluster.connection import start_embedded_ray
from seqmill.config.resources import Resources, StageResources

def held():
    open(str(os.getpid()), "w").close()
    while len(os.listdir()) < actors:
        time.sleep(0.05)
    return os.getpid(), ray.get_runtime_context().get_assigned_resources()["GPU"]

start_embedded_ray(num_cpus=4, num_gpus=1)
for share, actors in ((0.5, 2), (None, 1)):
    with Cluster(Resources(score=StageResources(gpus=share))) as cluster:
        found = {each for _, each in cluster.map(held, [()] * 6, "score", True, on_actors=True)}
    print([gpus for _, gpus in found])
"""


@pytest.mark.slow
def test_actors_keep_a_gpu_or_a_share_of_one(tmp_path):
    """Ray only counts GPUs, so it can hand out one that the machine lacks."""
    command = [sys.executable, "-c", ON_ONE_GPU]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == ["[0.5, 0.5]", "[1.0]"], done.stderr
