import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seqmill
from seqmill.store import blob_name, open_store, sha256
from seqmill.store.journal import open_journal
from workspace import Workspace, computed, numbered_pairs


def gc(space, *arguments):
    outcome = space.command("gc", "--json", *arguments)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def units(space):
    return {path for path in space.store.glob("*/*") if path.parent.name not in ("locks", "jobs")}


def test_gc_keeps_each_jobs_last_run_and_a_dry_run_deletes_nothing(space):
    space.write("a.tsv", numbered_pairs(20))
    space.write("b.tsv", numbered_pairs(20, start=20))
    space.job("b.tsv", name="other").run()
    space.job("a.tsv").run("clean.letters_only=true")
    space.run()
    space.run(until="clean")
    space.refusal('data.train=[{path="missing.tsv"}]')
    before, planned = units(space), gc(space, "--dry-run")
    assert units(space) == before
    assert "clean" not in gc(space, "--dry-run", "--keep-days", 1)["groups"]
    assert gc(space) == planned | {"dry_run": False}
    assert (planned["groups"]["clean"]["units"], planned["jobs"]) == (1, ["other", "test"])
    assert gc(space)["bytes"] == 0
    assert computed(space.plan("clean.letters_only=true"))["clean"] == 1
    assert not any(computed(space.run()).values())
    assert not any(computed(space.job("b.tsv", name="other").run()).values())
    gc(space, "--forget", "other", "--forget", "test")
    assert {path.parent.name for path in units(space)} <= {"scans"}


def test_gc_keeps_a_model_as_long_as_it_is_registered(trained, tmp_path, monkeypatch):
    original, result = trained
    space = Workspace(tmp_path)
    shutil.copytree(original.store, space.store)
    folder = space.store / Path(result["model"]["path"]).relative_to(original.store)
    jobs = gc(space, "--dry-run")["jobs"]  # Earlier tests may have run other jobs in this store.
    for arguments in ([f"--forget={job}" for job in jobs], []):
        gc(space, *arguments)
        assert not any((space.store / "encode").iterdir())
        assert seqmill.load_model(folder).translate(["The cat sees a dog."]) != [""]
    space.mlflow().delete_model_version("test", "1")
    gc(space)
    assert not folder.exists()


def test_gc_takes_nothing_from_running_jobs_that_share_the_store(space):
    space.write("a.tsv", numbered_pairs(200))
    space.job("a.tsv", data={"chunk_lines": 20}).run()
    expected = [Path(shard["path"]).read_bytes() for shard in space.show("shards")]
    job = seqmill.load_job(space.job_file)

    def gc_meets_running_jobs():
        space.run("clean.letters_only=true")  # Now the job's own units are garbage.
        has_met = False
        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(seqmill.run, job, store=space.store, until="ngram") for _ in "ab"]
            while not all(each.done() for each in runs):
                has_met |= bool(seqmill.gc(store=space.store).running)
        assert [each.result().rows.kept for each in runs] == [200, 200]
        return has_met

    # Both jobs may finish before the first gc reads their journals, and that would prove nothing.
    assert any(gc_meets_running_jobs() for _ in range(10))
    assert not any(computed(space.plan()).values())
    assert [Path(shard["path"]).read_bytes() for shard in space.show("shards")] == expected


def test_gc_keeps_an_exported_job_and_files_that_are_not_the_stores_own(space):
    own = [
        space.write(f"store/{name}/a.tsv", "a\tb\n") for name in ("raw", "train", "tmp", "usage")
    ]
    space.job("store/raw/a.tsv").command(
        "export", space.job_file, "--to", "text", "-o", space.folder
    )
    assert gc(space)["bytes"] == 0
    assert gc(space, "--forget", "test")["bytes"] > 0
    assert all(path.exists() for path in own)


def test_gc_keeps_a_queued_upload_and_the_trials_of_a_running_sweep(space):
    store = open_store(space.store)
    with open_journal(store, "test", is_upload=True) as upload:
        upload.claim([blob_name(digest := sha256(b"queued"))])
        store.put_blob(digest, b"queued")
    space.write("a.tsv", numbered_pairs(5))
    with open_journal(store, None) as sweep:
        sweep.note(is_sweep=True, has_read_sources=True)
        for letters_only in ("true", "false"):
            space.job("a.tsv").run(f"clean.letters_only={letters_only}", until="clean")
        assert gc(space)["bytes"] == 0
    assert (gc(space)["groups"]["clean"]["units"], store.has_blobs([digest])) == (1, True)
