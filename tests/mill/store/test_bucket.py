"""Sources and a store on a real S3 server."""

import gzip
import json
import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import formats
from seqcore.base.errors import InputError, SeqmillError
from seqmill.store import lease, open_store, s3
from stack import Stack
from workspace import Workspace, computed, numbered_pairs, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("s3"), parts=["s3"]) as stack:
        yield stack


@pytest.fixture(autouse=True)
def store(server, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SEQMILL_CACHE", str(tmp_path / "cache"))
    return open_store(f"s3://seqmill/a 'b' $(c)/{tmp_path.name}")


def write(text):
    return lambda folder: {"size": (folder / "a").write_text(text)}


def on_another_node(tmp_path):
    shutil.rmtree(tmp_path / "cache")


def test_files_and_globs_are_read_from_s3_and_a_change_is_noticed(tmp_path):
    space = Workspace(tmp_path / "job")
    s3.write("s3://seqmill/corpora/in/a b.parquet", formats.parquet(formats.PAIRS))
    s3.write("s3://seqmill/corpora/in/deeper/b.tsv.gz", gzip.compress(b"deep\tprofond\n"))
    space.job("a b.parquet", "*.tsv.gz", data={"root": "s3://seqmill/corpora/in"})
    for word in ("one", "two"):
        s3.write("s3://seqmill/corpora/in/c.tsv.gz", gzip.compress(f"{word}\tx\n".encode()))
        assert [row[2:] for row in space.read()] == [*formats.PAIRS, (word, "x")]
    assert len(space.job("s3://seqmill/corpora/**/*.gz").read()) == 2
    assert "gone.tsv cannot be read" in space.job("s3://seqmill/gone.tsv").refusal()


def test_of_two_racing_attempts_one_wins_whole(store, tmp_path):
    def overtaken(folder):
        store.publish("stage", "key", write("first"))
        return write("second!")(folder)

    output = store.publish("stage", "key", overtaken)
    on_another_node(tmp_path)
    assert ((output.path / "a").read_text(), output.metadata) == ("first", {"size": 5})
    assert store.find("stage", "key") == output


def test_a_cut_file_is_made_again_and_an_altered_one_is_never_read(store, tmp_path):
    file = store.publish("stage", "key", write("whole")).file("a")
    s3.write(file.address, b"who")
    assert store.find("stage", "key") is None
    assert store.publish("stage", "key", write("whole")).file("a") == file
    s3.write(file.address, b"WHOLE")
    on_another_node(tmp_path)
    with pytest.raises(SeqmillError, match="damaged"):
        file.path.read_text()
    assert store.find("stage", "key") is None


def test_a_lease_has_one_holder_at_a_time(store):
    def add_one(_):
        with store.exclusive("counter", "another"):
            store.write("count", b"%d" % (int(store.read("count") or 0) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(30)))
    assert (store.read("count"), store.is_held("counter")) == (b"30", False)


def test_a_lease_lasts_while_it_is_renewed_and_no_longer(store, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 3)
    store.write("locks/key", b"of a process that was killed")
    assert store.is_held("key")
    with store.exclusive("key", "it") as confirm:
        time.sleep(5)
        assert store.is_held("key")
        confirm()
        store.write("locks/key", b"of one that took over during an outage")

        def is_refused():
            try:
                confirm()
            except SeqmillError as error:
                return "took over" in str(error)

        wait_until(is_refused)
    assert store.read("locks/key") == b"of one that took over during an outage"


def test_reads_and_writes_wait_through_a_restart_of_the_server(store, server):
    content = random.Random(1).randbytes(20 << 20)
    store.write("large", content)
    stream = s3.open_stream(store.address("large"))
    start = stream.read(1000)
    server.kill("s3")
    restart = threading.Timer(2, server.start, ["s3"])
    restart.start()
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(stream.read)
        store.publish("stage", "key", write("late"))
    restart.join()
    assert start + rest.result() == content
    assert store.find("stage", "key").metadata == {"size": 4}


def test_an_object_that_changes_while_it_is_read_is_refused(store, monkeypatch):
    monkeypatch.setattr(s3, "_BLOCK_BYTES", 4)
    store.write("text", b"old text")
    stream = s3.open_stream(store.address("text"))
    assert stream.read(2) == b"ol"
    store.write("text", b"new word")
    with pytest.raises(OSError, match="text has changed"):
        stream.read()


def test_a_missing_bucket_and_wrong_keys_are_named(monkeypatch):
    with pytest.raises(InputError, match="bucket of s3://absent"):
        open_store("s3://absent/x").require_usable()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["AWS_ENDPOINT_URL"] + "/")  # A new client.
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY"):
        open_store("s3://seqmill/x").require_usable()


def test_a_job_on_s3_with_no_room_in_the_cache_gives_what_a_folder_gives(store, space, tmp_path):
    space.write("a.tsv", numbered_pairs(240))
    space.job("a.tsv", data={"chunk_lines": 20}).run()
    remote = Workspace(space.folder)
    remote.store = store.address()
    assert "MLFLOW_TRACKING_URI" in remote.refusal(until=None)
    process = remote.start(
        "run", "job.toml", "--until", "ngram", environment={"SEQMILL_CACHE_GB": "0"}
    )
    assert process.wait() == 0, process.communicate()
    assert len(list((tmp_path / "cache/entries").iterdir())) <= 2 * 9
    assert not any(computed(remote.plan()).values())
    for view in (["rows"], ["vocab"], ["ngrams", "--order", 3]):
        assert remote.show(*view) == space.show(*view)
    shards = [each["path"] for each in remote.show("shards")]
    assert list(map(s3.read, shards)) == [
        Path(e["path"]).read_bytes() for e in space.show("shards")
    ]

    assert json.loads(remote.command("gc", "--json").out)["groups"].keys() <= {"usage"}
    stored = sum(store.sizes("").values())
    freed = json.loads(remote.command("gc", "--json", "--forget", "test").out)["bytes"]
    assert {name.partition("/")[0] for name in store.sizes("")} <= {"scans", "jobs"}
    assert freed == stored - sum(store.sizes("").values())


def test_addresses_that_cannot_be_used_are_refused_before_any_work(tmp_path):
    space = Workspace(tmp_path).job("a.tsv")
    s3.write("s3://seqmill/out/a.fr", b"")
    for arguments, expected in [
        (["translate", "m", "a.en", "-o", "s3://seqmill/out"], "is a folder"),
        (["translate", "m", "a.en", "-o", "s3://seqmill/new/"], "is a folder"),
        (["translate", "m", "a.en", "-o", "s3://no-bucket/a.fr"], "does not exist"),
        (["translate", "m", "a.en", "-o", "s3://seqmill/out/a.fr"], "add --overwrite"),
        (["translate", "m", "a.en", "-o", "s3://seqmill/out/b.fr"], "There is no file a.en"),
        (["translate", "s3://no-bucket/model"], "The bucket of"),
        (["translate", "s3://seqmill/out"], "s3://seqmill/out is not a model folder"),
        (["export", space.job_file, "--to", "text", "-o", "s3://seqmill/rows"], "a local path"),
    ]:
        outcome = space.command(*arguments)
        assert (outcome.status, expected in outcome.err) == (2, True), outcome.err
