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
