"""infra/slurm.sbatch, on a real Slurm of two nodes."""

import json
import os
import subprocess

import pytest

from local_slurm import SCRIPT, LocalSlurm
from seqmill.cluster.slurm import allocated_resources
from workspace import Workspace, numbered_pairs

# In a Slurm job's first start, the filter stops short and says so.
RULES = """
import os, time

def keep(text):
    if "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
        os.makedirs(os.environ["REACHED"], exist_ok=True)
        time.sleep(300)
    return not text.endswith("7")
"""
NEIGHBOUR = """
import os, sys, ray

ray.init()
print("has", *(int(ray.cluster_resources()[name]) for name in ("CPU", "GPU", "memory")))
print("token", os.environ["RAY_AUTH_MODE"], len(os.environ["RAY_AUTH_TOKEN"]))
sys.exit(3)
"""


@pytest.mark.parametrize(
    ("memory", "megabytes"),
    [({"NODE": "900"}, 900), ({"CPU": "100"}, 600), ({"GPU": "50"}, 100), ({"NODE": "0"}, None)],
)
def test_a_node_offers_what_slurm_gave_it(memory, megabytes):
    variables = {"SLURM_CPUS_ON_NODE": "6", "SLURM_GPUS_ON_NODE": "2"}
    variables |= {f"SLURM_MEM_PER_{unit}": amount for unit, amount in memory.items()}
    expected = {"num_cpus": 6, "num_gpus": 2, "memory": megabytes and megabytes * 2**20}
    assert allocated_resources(variables) == expected
    assert allocated_resources({"SLURM_CPUS_ON_NODE": "6"})["num_gpus"] == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [([], "not a command"), (["job.toml"], "not a command"), (["true"], "not a Slurm job")],
)
def test_the_script_refuses_to_run_without_a_command_or_a_job(command, message):
    environment = {k: v for k, v in LocalSlurm.ENVIRONMENT.items() if not k.startswith("SLURM_")}
    done = subprocess.run(
        ["bash", SCRIPT, *command], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def stored_files(store):
    manifests = store.glob("*/*/manifest.json")
    units = (each for each in manifests if each.parts[-3] in ("clean", "encode", "ngram", "train"))
    return {each.parent.relative_to(store): json.loads(each.read_text())["files"] for each in units}


@pytest.mark.slow
def test_a_job_is_requeued_before_its_time_limit_and_a_failed_one_is_not(tmp_path, shared_ray):
    if os.geteuid() or LocalSlurm.missing_programs():
        pytest.skip("needs root, Slurm and MUNGE")
    space, plain = Workspace(tmp_path / "my $(jobs)"), Workspace(tmp_path / "plain")
    for each in (space, plain):
        each.write("a.txt", numbered_pairs(90).replace("\t", " "))
        each.write("rules.py", RULES)
        settings = {"task": "lm", "languages": ["en"], "filter": {"function": "rules:keep"}}
        each.job("a.txt", data={"chunk_lines": 40}, ngram={"order": 2}, **settings)
    reached, temporary = tmp_path / "reached", tmp_path / "temporary"
    temporary.mkdir()
    command = "python", "-m", "seqmill", "run", space.job_file, "--store", space.store, "--json"
    with LocalSlurm(tmp_path / "slurm", REACHED=str(reached), TMPDIR=str(temporary)) as slurm:
        job = slurm.submit("--nodes=2 --time=60", *command)
        resources = "--nodes=2 --cpus-per-task=3 --gpus=2 --mem=1G"
        neighbour = slurm.submit(resources, "python", "-c", NEIGHBOUR)
        job.wait_for(reached.exists)
        assert neighbour.outcome() == ("FAILED", 3, 0), neighbour.output
        assert f"has 6 2 {2**31}\ntoken token 64\n" in neighbour.output

        slurm.call("scancel", "--batch", "--signal=USR1", job.number)
        plain.run(until="train")
        assert job.outcome() == ("COMPLETED", 0, 1), job.output
    assert "seqmill: stopped." in job.output
    # Slurm's file has standard error too, where Ray may log while it shuts down.
    [result] = (json.loads(line) for line in job.output.splitlines() if line.startswith("{"))
    assert (result["stages"]["clean"]["computed"], result["model"]["version"]) == (0, 1)
    assert stored_files(space.store) == stored_files(plain.store) != {}
    assert not list(temporary.glob("seqmill-*"))
