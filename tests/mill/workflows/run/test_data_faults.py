"""Data stages whose processes are killed give what an undisturbed run gives."""

from pathlib import Path

import psutil
import pytest

from workspace import Workspace, computed, numbered_pairs, wait_until

# The first task to reach one row of the last chunk dies or hangs. The trigger is a folder, because
# a file that the function looks at counts as an input, and a change to it would rerun the stage.
RULES = """
import os, time

def keep(source, target):
    trigger = os.path.join(os.path.dirname(__file__), "trigger")
    if source.endswith(" 55") and os.path.isdir(trigger):
        os.rmdir(trigger)
        os.kill(os.getpid(), 9) if FAULT == "die" else time.sleep(600)
    return True
"""


def prepared(space, fault):
    space.write("a.tsv", numbered_pairs(60))
    space.write("faulty.py", f"FAULT = {fault!r}\n{RULES}")
    (space.folder / "trigger").mkdir()
    return space.job("a.tsv", data={"chunk_lines": 10}, filter={"function": "faulty:keep"})


def shards(space, *overrides):
    return [Path(each["path"]).read_bytes() for each in space.show("shards", *overrides)]


def undisturbed(space):
    return shards(prepared(Workspace(space.folder / "calm"), ""), "filter.function=")


def test_a_killed_task_is_retried(space):
    assert prepared(space, "die").run()["rows"]["kept"] == 60
    assert not (space.folder / "trigger").exists()
    assert shards(space) == undisturbed(space)


@pytest.mark.slow
def test_a_killed_run_resumes_from_its_finished_units_even_after_gc(space):
    finished = computed(prepared(space, "hang").plan())["clean"] - 1  # One chunk's task hangs.
    run = space.start("run", space.job_file, "--until", "ngram")
    wait_until(lambda: not (space.folder / "trigger").exists())
    wait_until(lambda: len(list(space.store.glob("filter/*"))) == finished)
    for process in [run, *psutil.Process(run.pid).children(recursive=True)]:
        process.kill()
    run.communicate()
    assert space.command("gc").status == 0
    stages = space.run()["stages"]
    assert (computed({"stages": stages})["clean"], stages["filter"]["reused"]) == (0, finished)
    assert shards(space) == undisturbed(space)
