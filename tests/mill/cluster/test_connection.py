import subprocess
import sys

import pytest

from workspace import Workspace, numbered_pairs


@pytest.mark.slow
def test_a_job_runs_under_a_long_temporary_folder(tmp_path):
    space = Workspace(tmp_path).job("a.tsv")
    space.write("a.tsv", numbered_pairs(5))
    (long := tmp_path / ("é" * 100)).mkdir()
    run = space.start("run", "job.toml", "--until", "clean", environment={"TMPDIR": str(long)})
    _, err = run.communicate()
    assert run.returncode == 0, err
    assert list(long.glob("ray/session_2*/logs/raylet.out"))


@pytest.mark.slow
def test_a_local_ray_offers_only_the_cores_that_the_process_may_use():
    program = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from seqmill.cluster.connection import start_embedded_ray
start_embedded_ray()
import ray
print(ray.cluster_resources()["CPU"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["1.0"], done.stderr
