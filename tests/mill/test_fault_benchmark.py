import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_job_that_is_hit_at_random_moments_ends_as_an_unbroken_one():
    command = [sys.executable, "-m", "benchmarks.faults", "--faults", "4", "--seed", "353"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trials = list(map(json.loads, done.stdout.splitlines()))
    assert sum(len(each["hits"]) for each in trials) == 4
