import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_job_that_is_hit_at_random_moments_ends_as_an_unbroken_one():
    # This seed aims at the two shortest stages: making the database, and registering.
    command = [sys.executable, "-m", "benchmarks.faults", "--faults", "3", "--seed", "30"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trials = list(map(json.loads, done.stdout.splitlines()))
    assert sum(len(each["hits"]) for each in trials) == 3
