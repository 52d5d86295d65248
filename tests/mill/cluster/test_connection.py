import os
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


@pytest.mark.slow
def test_a_local_ray_outwaits_an_agent_that_is_slow_to_start(tmp_path, monkeypatch):
    # The delay is past both of Ray's own limits: 15 seconds for a port, and 30 for an answer.
    (tmp_path / "sitecustomize.py").write_text(f"""
import sys, time
if any(word.endswith("runtime_env/agent/main.py") for word in sys.orig_argv):
    time.sleep(35)
    open({str(tmp_path / "delayed")!r}, "w").close()
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    program = """
from seqmill.cluster.connection import start_embedded_ray
start_embedded_ray()
import os, ray
task = ray.remote(runtime_env={"env_vars": {"SET_BY": "agent"}})(lambda: os.environ["SET_BY"])
print(ray.get(task.remote()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["agent"], done.stderr
    assert (tmp_path / "delayed").exists()
