import gzip
import hashlib
import random
import time
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from file_server import serving
from seqcore.base.errors import InputError
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import open_file

TEXT = random.Random(0).randbytes(20_000).hex("\n", 8).encode()
LONG_AGO = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.fixture
def server():
    with serving() as server:
        server.files["/a.txt"] = TEXT
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that each pause would have taken."""
    monkeypatch.setattr(time, "sleep", (seconds := []).append)
    return seconds


def fetch(server, name="a.txt", saved_copy=TEXT):
    location = Location(f"{server.url}/{name}", sha256=hashlib.sha256(saved_copy).hexdigest())
    with open_file(location, must_seek=False) as file:
        return file.stream.read()


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again_after_the_time_that_it_names(server, waits, status):
    server.faults = [(status, {"Retry-After": 7}), (502, {})]
    assert fetch(server) == TEXT
    assert waits[0] == 7


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ([(503, {})] * 6, "answers 503"),
        ([(403, {})], "answers 403"),
        ([(429, {"Retry-After": 3600})], "asks to wait 3600 s"),
        ([0.5] + [0.0] * 20, "IncompleteRead"),
    ],
)
def test_a_server_that_goes_on_failing_is_given_up(server, faults, cause):
    server.faults = list(faults)
    with pytest.raises(InputError, match=f"a.txt cannot be read.*{cause}"):
        fetch(server)


@pytest.mark.parametrize(
    "setup", [{}, {"is_chunked": True}, {"has_etags": False, "headers": LONG_AGO}]
)
def test_no_byte_of_a_cut_download_is_fetched_twice(server, setup):
    vars(server).update(setup, faults=[0.9, *[0.1] * 12])
    assert fetch(server) == TEXT
    assert server.bytes_sent == len(TEXT)


@pytest.mark.parametrize(
    "setup", [{"has_ranges": False}, {"has_etags": False}, {"headers": {"ETag": 'W/"1"'}}]
)
def test_a_download_that_cannot_be_resumed_is_read_again(server, setup):
    vars(server).update(setup, faults=[0.9, 0.5, 0.2])
    assert fetch(server) == TEXT


@pytest.mark.parametrize(
    "setup", [{}, {"heeds_if_range": False}, {"has_ranges": False}, {"has_etags": False}]
)
def test_two_versions_of_a_file_are_never_joined(server, setup):
    vars(server).update(setup, faults=[0.9], files_after_cut={"/a.txt": TEXT[::-1]})
    with pytest.raises(InputError, match=r"a\.txt changed while it was downloaded"):
        fetch(server)


PACKED = gzip.compress(TEXT)


@pytest.mark.parametrize("faults", [[], [0.9]])
@pytest.mark.parametrize(
    ("name", "encoding", "body", "saved_copy"),
    [
        ("a.txt", "gzip", PACKED, TEXT),
        ("a.txt", "deflate", zlib.compress(TEXT), TEXT),
        ("a.txt", "UTF-8", TEXT, TEXT),
        ("a.txt.gz", "x-gzip", PACKED, PACKED),
        ("a.txt.gz", "gzip", gzip.compress(PACKED), PACKED),
    ],
    ids=["gzip", "deflate", "no coding at all", "describes the file", "packed twice"],
)
def test_content_encoding_is_undone_and_the_checksum_is_a_saved_copys(
    server, name, encoding, body, saved_copy, faults
):
    server.files[f"/{name}"], server.faults = body, list(faults)
    server.headers = {"Content-Encoding": encoding}
    assert fetch(server, name, saved_copy) == TEXT
    assert server.bytes_sent == len(body)


def test_an_encoded_body_that_ends_too_soon_is_refused(server):
    server.files["/a.txt"], server.headers = PACKED[:-99], {"Content-Encoding": "gzip"}
    with pytest.raises(InputError, match="cannot be read"):
        fetch(server)


FAULT = st.floats(0, 0.99) | st.just((503, {}))


@settings(max_examples=30)
@given(faults=st.lists(FAULT, max_size=4), kind=st.tuples(*[st.booleans()] * 4))
def test_any_few_faults_of_any_server_leave_the_file_whole(faults, kind):
    with serving() as server:
        server.has_ranges, server.has_etags, server.is_chunked, is_encoded = kind
        server.files["/a.txt"], server.faults = PACKED if is_encoded else TEXT, list(faults)
        server.headers = {"Content-Encoding": "gzip"} if is_encoded else {}
        assert fetch(server) == TEXT
