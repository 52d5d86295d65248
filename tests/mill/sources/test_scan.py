import gzip
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats
from seqcore.base.errors import InputError
from seqmill.sources import decoding as texts
from seqmill.sources import scan as scanning
from seqmill.sources.files import streams
from seqmill.sources.files.locate import Location
from seqmill.sources.records import ReadOptions
from seqmill.store import open_store, read_blob


def scan(location, lines, store):
    request = scanning.Request(location, ReadOptions("text", chunk_lines=lines))
    key = request.note_key()
    return scanning.recall(key, store) or scanning.scan(request, key, store)[1]


@given(st.text("aé\t\n", max_size=40), st.integers(1, 5), st.integers(1, 9))
def test_pieces_hold_whole_lines_and_all_of_the_file(tmp_path_factory, text, lines, block):
    folder = tmp_path_factory.mktemp("scan")
    (folder / "a").write_bytes(text.encode())
    store = open_store(folder / "store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(texts, "BLOCK_BYTES", block)
        found = scan(Location(str(folder / "a")), lines, store)
    expected = text.splitlines()
    pieces = [read_blob(store.blob(digest)).decode() for digest in found.pieces]
    groups = [expected[start : start + lines] for start in range(0, len(expected), lines)]
    assert pieces == ["".join(f"{line}\n" for line in group) for group in groups]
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


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"") + self.server.missing_bytes))
        if self.server.has_etags and body:
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads += 1
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.downloads, server.has_etags, server.missing_bytes = {}, 0, True, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("has_etags", "downloads"), [(True, 2), (False, 3)])
def test_a_url_is_downloaded_again_only_if_it_may_have_changed(space, server, has_etags, downloads):
    server.has_etags = has_etags
    space.job("a.tsv.gz?download=1", data={"root": f"{server.url}/corpora"})
    for word in ("one", "one", "two"):
        server.files["/corpora/a.tsv.gz?download=1"] = gzip.compress(
            f"{word}\tx\n".encode(), mtime=0
        )
        assert space.texts() == [(word, "x")]
    assert server.downloads == downloads


def test_a_missing_or_broken_download_is_refused(server, tmp_path):
    server.files["/cut.tsv"], server.missing_bytes = b"a\tb\n", 5
    for name, cause in (("gone.tsv", "404"), ("cut.tsv", "IncompleteRead")):
        with pytest.raises(InputError, match=f"{name} cannot be read.*{cause}"):
            scan(Location(f"{server.url}/{name}"), 9, open_store(tmp_path))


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
