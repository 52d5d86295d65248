import gzip
import hashlib
import os
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
from file_server import serving
from seqcore.base.errors import InputError
from seqmill.sources.base import lines as line_reading
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.files import streams
from seqmill.sources.files.location import Location
from seqmill.sources.scanning.scan import Scan, ScanRequest, scan_file
from seqmill.store import open_store, read_blob


def scan(location, lines, store):
    request = ScanRequest(location, ReadOptions("text", chunk_lines=lines))
    key = request.note_key()
    return Scan.recall(key, store) or scan_file(request, key, store)


@given(st.text("aé\t\n", max_size=40), st.integers(1, 5), st.integers(1, 9))
def test_raw_chunks_hold_whole_lines_and_all_of_the_file(tmp_path_factory, text, lines, block):
    folder = tmp_path_factory.mktemp("scan")
    (folder / "a").write_bytes(text.encode())
    store = open_store(folder / "store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_reading, "BLOCK_BYTES", block)
        found = scan(Location(str(folder / "a")), lines, store)
    expected = text.splitlines()
    raw_chunks = [read_blob(store.blob(digest)).decode() for digest in found.pieces]
    spans = zip(found.first_lines, found.lengths, strict=True)
    groups = [expected[line - 1 : line - 1 + count] for line, count in spans]
    assert list(chain(*groups)) == expected
    assert raw_chunks == ["".join(f"{line}\n" for line in group) for group in groups]
    assert (found.lines, found.sha256) == (len(expected), hashlib.sha256(text.encode()).hexdigest())


def test_a_change_that_keeps_size_and_mtime_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_SETTLED_SECONDS", 0)
    path, store = tmp_path / "a", open_store(tmp_path / "store")
    path.write_text("one\n")
    before, first = path.stat(), scan(Location(str(path)), 9, store)
    assert list((store.root / "scans").iterdir())
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("two\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scan(Location(str(path)), 9, store).sha256 != first.sha256


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.mark.parametrize(("has_etags", "downloads"), [(True, 2), (False, 3)])
def test_a_url_is_downloaded_again_only_if_it_may_have_changed(space, server, has_etags, downloads):
    server.has_etags = has_etags
    space.job("a.tsv.gz?download=1", data={"root": f"{server.url}/corpora"})
    for word in ("one", "one", "two"):
        server.files["/corpora/a.tsv.gz?download=1"] = gzip.compress(
            f"{word}\tx\n".encode(), mtime=0
        )
        assert space.texts() == [(word, "x")]
    assert len(server.ranges) == downloads


def test_a_missing_download_is_refused(server, tmp_path):
    with pytest.raises(InputError, match=r"gone.tsv cannot be read.*404"):
        scan(Location(f"{server.url}/gone.tsv"), 9, open_store(tmp_path))


def test_a_checksum_is_checked_and_spares_the_server_a_second_request(space, server):
    server.files["/a.tsv"] = b"one\tun\n"
    digest = hashlib.sha256(b"one\tun\n").hexdigest()
    message = space.job({"path": f"{server.url}/a.tsv", "sha256": "0" * 64}).refusal()
    assert digest in message
    space.job({"path": f"{server.url}/a.tsv", "sha256": digest.upper()}).run(until="clean")
    del server.files["/a.tsv"]
    assert space.texts() == [("one", "un")]


def test_a_format_that_is_read_from_its_end_can_be_downloaded(space, server):
    server.files["/a.parquet"] = formats.parquet(formats.PAIRS)
    assert space.job(f"{server.url}/a.parquet").texts() == formats.PAIRS
