"""S3 requests to a server on the loopback interface whose connections break."""

import os

from file_server import serving
from seqmill.store import s3


def test_a_download_that_breaks_off_repeats_only_its_current_block(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setattr(s3, "_BLOCK_BYTES", 4)
    monkeypatch.setattr(s3, "_is_known_to_answer", False)
    with serving() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        server.files["/bucket/key"], server.faults = b"0123456789", [None, 0.5]
        s3.download("s3://bucket/key", 10, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"0123456789"
    assert server.ranges == ["bytes=0-3", "bytes=4-7", "bytes=4-7", "bytes=8-9"]
