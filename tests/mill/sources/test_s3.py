import gzip
import json
import os
import shutil
import socket
import subprocess

import pytest
from pyarrow import fs

import formats
from seqmill.sources import remote
from workspace import Workspace, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS"),
]


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def succeeds(action):
    try:
        action()
    except OSError:
        return False
    return True


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Yield a function that stores an object in the bucket `corpora` of a real S3 server."""
    names = [
        f"{s}.port{kind}" for s in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    user = {
        "name": "u",
        "credentials": [{"accessKey": "k", "secretKey": "s"}],
        "actions": ["Admin"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = ["weed", "server", "-s3", f"-dir={tmp_path}", f"-s3.config={tmp_path / 's3.json'}"]
    command += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.volumeSizeLimitMB=8",
        "-volume.max=20",
    ]
    command += ["-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "k", "SECRET_ACCESS_KEY": "s"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    files = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)

    def put(name, content):
        with files.open_output_stream(f"corpora/{name}", compression=None) as stream:
            stream.write(content)

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: succeeds(lambda: files.create_dir("corpora")), 90)
            wait_until(lambda: succeeds(lambda: put("ready", b"yes")), 90)
            yield put
        finally:
            server.kill()
            remote._bucket.cache_clear()


def test_files_and_globs_are_read_from_s3_and_a_change_is_noticed(tmp_path, bucket):
    space = Workspace(tmp_path / "job")
    bucket("in/a b.parquet", formats.parquet(formats.PAIRS))
    bucket("in/deeper/b.tsv.gz", gzip.compress(b"deep\tprofond\n"))
    space.job("a b.parquet", "*.tsv.gz", data={"root": "s3://corpora/in"})
    for word in ("one", "two"):
        bucket("in/c.tsv.gz", gzip.compress(f"{word}\tx\n".encode(), mtime=0))
        assert [row[2:] for row in space.read()] == [*formats.PAIRS, (word, "x")]
    assert len(space.job("s3://corpora/**/*.gz").read()) == 2
    assert "gone.tsv cannot be read" in space.job("s3://corpora/gone.tsv").refusal()
