"""A file that many tasks read by range gives the scan that one pass over it gives."""

import csv
import gzip
import hashlib
import io
import json
import os
import random
from collections import Counter
from dataclasses import replace
from email.utils import formatdate
from unittest.mock import patch

import pytest

from costs import counting_costs
from file_server import serving
from in_process import run_task, tasks_in_process
from seqcore.base.errors import InputError
from seqmill.cluster import Cluster
from seqmill.sources.base import interface
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.files import byte_ranges, digests, streams
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.files.location import Location
from seqmill.sources.formats import QUOTED_TSV
from seqmill.sources.scanning import record_stretches, runs, scan, schedule
from seqmill.sources.scanning.scan import ScanRequest, scan_file
from seqmill.store import open_store, read_blob, s3
from workspace import Workspace

PART = 64


@pytest.fixture(autouse=True, scope="module")
def _every_file_is_large():
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(digests, "PART_BYTES", PART)
        patches.setattr(byte_ranges, "_BLOCK_BYTES", 500)
        patches.setattr(schedule, "_WORTH_RAY_BYTES", 0)
        patches.setattr(scan, "_RUN_BYTES", 1000)
        patches.setattr(streams, "_SETTLED_SECONDS", 0)
        yield


@pytest.fixture
def reads(monkeypatch):
    """The number of bytes of each read by range."""
    sizes, read = [], SizedFile.read

    def counted(file, start, stop):
        sizes.append(len(data := read(file, start, stop)))
        return data

    monkeypatch.setattr(SizedFile, "read", counted)
    return sizes


def numbered(count=1000):
    chance = random.Random(3)
    return "".join(f"line {n}\t{'x' * chance.randrange(20)}\n" for n in range(count)).encode()


def request_for(path, content=None, usual=10, lengths=None, **location):
    if content is not None:
        path.write_bytes(content)
    options = ReadOptions("text", chunk_lines=usual)
    return ScanRequest(Location(str(path), **location), options, lengths)


def scanned(request, store, run=run_task):
    with tasks_in_process(run=run), patch.object(Cluster, "has_room_here", return_value=False):
        return schedule.scan_all([request], store, Cluster(), may_write=True)[request]


class KilledError(Exception):
    pass


ODD_LINES = [b"", b"same", b"a\tb\r", b"caf\xe9\t\t", b'"a, b"\t"c""d"', b"x" * 150]


@pytest.mark.parametrize("seed", range(20))
def test_ranges_give_the_scan_of_one_pass(tmp_path, seed):
    chance, lines = random.Random(seed), []
    for number in range(chance.randint(20, 80)):
        line = chance.choice(ODD_LINES) if chance.random() < 0.3 else b"line\t%d" % number
        lines += [line] * chance.choice([1] * 9 + [30])
    content = b"\n".join(lines) + chance.choice([b"", b"\n"])
    lengths = None if seed % 3 else tuple(chance.choices(range(1, 40), k=chance.randrange(20)))
    request = request_for(tmp_path / "a", content, chance.randint(1, 8), lengths)
    found = schedule.scan_all([request], open_store(tmp_path), None, may_write=False)[request]
    assert found == scan_file(request, None, None)
    assert found.sha256 == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(("lengths", "passes"), [(None, 1.4), ((7, 13) * 50, 2.3)])
def test_each_task_reads_a_small_part_of_the_file(tmp_path, monkeypatch, reads, lengths, passes):
    monkeypatch.setattr(digests, "MAX_SHA256_BYTES", 0)
    request = request_for(tmp_path / "a", content := numbered(), lengths=lengths)
    store, by_task = open_store(tmp_path / "store"), []

    def counting(function, call):
        reads.clear()
        result = run_task(function, call)
        by_task.append(sum(reads))
        return result

    found = scanned(request, store, counting)
    assert b"".join(read_blob(store.blob(each)) for each in found.pieces) == content
    assert max(by_task) < len(content) / 8
    assert sum(by_task) < passes * len(content)


def test_the_runs_after_a_gap_are_not_scanned_again(tmp_path):
    request, names = request_for(tmp_path / "a", numbered()), []

    def losing_the_second_run(function, call):
        names.append(getattr(call[0], "__name__", None))
        result = run_task(function, call)
        is_lost = names[-1] == "attempt" and 0 < result[0].start < 2500
        return (None, result[1]) if is_lost else result

    found = scanned(request, open_store(tmp_path / "store"), losing_the_second_run)
    assert found == scan_file(request, None, None)
    assert names.count("fill_gap") in (1, 2)


@pytest.mark.parametrize("lengths", [None, (9,) * 300])
def test_a_fault_is_reported_at_its_line(tmp_path, monkeypatch, lengths):
    monkeypatch.setattr(interface, "MAX_ROW_BYTES", 600)
    content = numbered().replace(b"line 634\t", b"x" * 1200).replace(b"line 900\t", b"y" * 1200)
    with pytest.raises(InputError, match="a:635: the row is over"):
        scanned(request_for(tmp_path / "a", content, lengths=lengths), open_store(tmp_path / "s"))


def test_a_very_large_file_has_a_composite_digest_that_a_job_can_state(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MAX_SHA256_BYTES", 1000)
    path, content, store = tmp_path / "a", numbered(200), open_store(tmp_path / "store")
    parts = [
        hashlib.sha256(content[at : at + PART]).digest() for at in range(0, len(content), PART)
    ]
    composite = f"{hashlib.sha256(b''.join(parts)).hexdigest()}-{len(parts)}"
    whole = hashlib.sha256(content).hexdigest()
    assert scanned(request_for(path, content), store).sha256 == composite
    assert scanned(request_for(path, usual=3, lengths=()), store).sha256 == composite
    assert digests.digests_of_file(path) == {whole, composite}
    for stated in (whole, composite):
        request = request_for(path, sha256=stated)
        assert scanned(request, store).sha256 == scan_file(request, None, None).sha256 == stated
        with pytest.raises(InputError, match=f"SHA-256 {stated}, and the job expects"):
            scanned(request_for(path, sha256="0" * 64 + stated[64:]), store)


@pytest.mark.parametrize("lengths", [None, (7, 13) * 50])
def test_a_killed_scan_reads_only_the_ranges_that_it_lacks(tmp_path, reads, lengths):
    request = request_for(tmp_path / "a", content := numbered(), lengths=lengths)
    store, expected = open_store(tmp_path / "store"), scan_file(request, None, None)

    def dying(function, call):
        if len(store.keys("raw")) > 0.7 * len(expected.pieces):
            raise KilledError
        return run_task(function, call)

    with pytest.raises(KilledError):
        scanned(request, store, dying)
    (store.root / "raw" / f"{expected.pieces[-2]}.zst").unlink()  # As `gc` would.
    reads.clear()
    assert scanned(request, store) == expected
    assert store.has_blobs(expected.pieces)
    # The driver's sample is half of this small file, and the SHA-256 takes all of it.
    assert sum(reads) - 1.5 * len(content) < 0.5 * len(content)


@pytest.mark.parametrize("lengths", [None, (7, 13) * 50])
def test_a_killed_pass_over_a_compressed_file_cuts_only_the_rest(tmp_path, monkeypatch, lengths):
    request = request_for(tmp_path / "a.gz", gzip.compress(numbered()), lengths=lengths)
    store, expected, stored = open_store(tmp_path / "store"), scan_file(request, None, None), []

    def hash_or_die(raw_chunk):
        stored.append(raw_chunk)
        if len(stored) == 80:
            raise KilledError
        return hashlib.sha256(raw_chunk).hexdigest()

    monkeypatch.setattr(runs, "sha256", hash_or_die)
    with pytest.raises(KilledError):
        scanned(request, store)
    assert scanned(request, store) == expected
    assert sum(count > 1 for count in Counter(stored).values()) < 10


def test_a_job_reads_aligned_files_by_range_and_starts_no_task_once_it_is_done(tmp_path):
    space, pairs = Workspace(tmp_path), [(f"a cat {n}", f"un chat {n}") for n in range(300)]
    for name, side in zip(("a.en", "a.fr"), zip(*pairs, strict=True), strict=True):
        space.write(name, "\n".join(side))
    space.job(["a.en", "a.fr"], data={"chunk_lines": 12})
    with counting_costs(fan_in=32) as first:
        assert space.texts() == pairs
    with counting_costs(fan_in=32) as second:
        assert space.texts() == pairs
    assert (len(first.tasks["run_scan_task"]) > 9, second.tasks) == (True, {})


def test_a_file_that_changes_during_the_scan_is_refused(tmp_path):
    request = request_for(tmp_path / "a", numbered())

    def appending(function, call):
        with (tmp_path / "a").open("ab") as file:
            file.write(b"more\n")
        return run_task(function, call)

    with pytest.raises(InputError, match="a changed while it was read"):
        scanned(request, open_store(tmp_path / "store"), appending)


def test_a_node_with_another_file_at_the_path_leaves_it_to_the_driver(tmp_path):
    for folder, content in (("driver", numbered(200)), ("node", numbered(200).upper())):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a").write_bytes(content)

    def mount(folder):
        (tmp_path / "mount").unlink(missing_ok=True)
        (tmp_path / "mount").symlink_to(folder)

    def on_another_node(function, call):
        mount("node")
        result = run_task(function, call)
        mount("driver")
        return result

    mount("driver")
    request, store = request_for(tmp_path / "mount/a"), open_store(tmp_path / "store")
    assert scanned(request, store, on_another_node) == scan_file(request, None, None)


def test_an_object_on_s3_is_read_by_range(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setattr(s3, "_is_known_to_answer", False)
    monkeypatch.setattr(byte_ranges, "_BLOCK_BYTES", 2000)
    local = request_for(tmp_path / "a", content := numbered(200))
    with serving() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        server.files["/bucket/a"] = content
        server.headers["Last-Modified"] = formatdate(0, usegmt=True)
        remote = replace(local, location=Location("s3://bucket/a"))
        assert scanned(remote, open_store(tmp_path / "store")) == scan_file(local, None, None)
    assert len(server.ranges) > 3
    assert None not in server.ranges


ODD_TEXTS = ["same", 'a "b", c\td', "two\nlines", '\n"\n,""x\n', "caf\udce9", ""]


def as_csv(row, separator=",", line_end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerow(row)
    return text.getvalue()


def as_json(row):
    return json.dumps(dict(zip(("en", "fr"), row, strict=True)), ensure_ascii=False) + "\n"


# Each format's first lines, and how it writes a row.
WRITERS = {
    "jsonl": ("\ufeff", as_json),
    "csv": ("\ufeffOur memory\r\nfr,en\r\n", lambda row: as_csv(row[::-1])),
    QUOTED_TSV: ("en\tfr\n", lambda row: as_csv(row, "\t", "\n")),
    "labelled": ("", lambda row: f"{len(row[1])} {' '.join(row[0].split())}\n"),
}


def records_request(path, format_name, text, usual=10):
    languages = ("en",) if format_name == "labelled" else ("en", "fr")
    path.write_bytes(text.encode(errors="surrogateescape"))
    options = ReadOptions(format_name, chunk_lines=usual, languages=languages)
    return ScanRequest(Location(str(path)), options)


def plain_file(format_name, count=3000):
    heading, write = WRITERS[format_name]
    return heading + "".join(write((f"a cat {n}", f"un chat {n}")) for n in range(count))


def scanned_and_tasks(request, store):
    names = []

    def naming(function, call):
        names.append(getattr(call[0], "func", call[0]).__name__)
        return run_task(function, call)

    return scanned(request, store, naming), Counter(names)


@pytest.mark.parametrize("format_name", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_ranges_give_the_records_of_one_pass(tmp_path, format_name, seed):
    chance, (text, write) = random.Random(seed), WRITERS[format_name]
    for number in range(chance.randint(450, 600)):
        odd = chance.choice(ODD_TEXTS) if chance.random() < 0.2 else f"a cat {number}"
        row = chance.choices([write((odd, f"un chat {len(odd)}")), "\n", "torn\n"], [18, 1, 1])
        text += row[0] * chance.choice([1] * 49 + [60])
    text = chance.choice([text, text.rstrip(), text + "\n" * 400])
    request = records_request(tmp_path / "a", format_name, text, chance.randint(2, 9))
    found, tasks = scanned_and_tasks(request, open_store(tmp_path / "store"))
    assert found == scan_file(request, None, None)
    assert tasks["attempt"] > 5


@pytest.mark.parametrize("format_name", WRITERS)
def test_each_task_parses_its_own_range_and_a_killed_scan_goes_on(tmp_path, format_name):
    request = records_request(tmp_path / "a", format_name, plain_file(format_name), usual=30)
    store, expected = open_store(tmp_path / "store"), scan_file(request, None, None)
    parsed = []

    def dying(function, call):
        if len(store.keys("raw")) > 0.7 * len(expected.pieces):
            raise KilledError
        return run_task(function, call)

    def counting(raw_chunk):
        parsed.append(raw_chunk)
        return hashlib.sha256(raw_chunk).hexdigest()

    with pytest.raises(KilledError):
        scanned(request, store, dying)
    with patch.object(runs, "sha256", counting):
        found, tasks = scanned_and_tasks(request, store)
    assert found == expected
    assert tasks["fill_gap"] <= 1
    assert len(parsed) < 0.35 * len(expected.pieces)


CELLS_OF_SEVERAL_LINES = {
    "dialogue": lambda text: f'"Go," said {text}.\n"No," I said.\n"Yes," said {text}.',
    "a line break at the end": lambda text: f"{text}\n",
    "a paragraph": lambda text: f"{text}\n" * 12 + "The end.",
}


def file_of_cells(cell, count):
    rows = ((cell(f"a cat {n}"), cell(f"un chat {n}")) for n in range(count))
    return "en,fr\r\n" + "".join(map(as_csv, rows))


@pytest.mark.parametrize("cell", CELLS_OF_SEVERAL_LINES.values(), ids=CELLS_OF_SEVERAL_LINES)
def test_tasks_share_a_file_whose_cells_span_lines(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(byte_ranges, "_BLOCK_BYTES", 5000)
    request = records_request(tmp_path / "a", "csv", file_of_cells(cell, 4000), usual=50)
    found, tasks = scanned_and_tasks(request, open_store(tmp_path / "store"))
    assert found == scan_file(request, None, None)
    assert 6 < len(found.pieces) / tasks["attempt"] < 11
    assert tasks["fill_gap"] <= 1


def test_a_task_that_stays_out_of_step_with_the_quotes_changes_nothing(tmp_path):
    request = records_request(tmp_path / "a", "csv", file_of_cells("\n{}\n".format, 1000))
    found, tasks = scanned_and_tasks(request, open_store(tmp_path / "store"))
    assert found == scan_file(request, None, None)
    assert tasks["fill_gap"] > 1


def test_the_first_rows_are_measured_though_the_sample_ends_inside_a_cell(tmp_path, monkeypatch):
    cell = CELLS_OF_SEVERAL_LINES["a paragraph"]
    text = file_of_cells(cell, 1000)
    monkeypatch.setattr(record_stretches, "MAX_ROW_BYTES", text.index("un chat 700") + 20)
    request = records_request(tmp_path / "a", "csv", text)
    size = record_stretches.measure_first_rows(
        SizedFile.at(request.location), request.reading, None
    )
    assert size == len(file_of_cells(cell, 400))


@pytest.mark.parametrize("row", range(1000, 1090, 9))
def test_a_fault_is_reported_wherever_it_lies_in_a_range(tmp_path, row):
    text = plain_file("csv", 1200).replace(f"un chat {row},", '"un"e,')
    with pytest.raises(InputError, match=f"a:{row + 3}: a quoted cell is not closed"):
        scanned(records_request(tmp_path / "a", "csv", text), open_store(tmp_path / "store"))


def test_a_records_fault_is_reported_at_its_line(tmp_path):
    text = plain_file("csv").replace("a cat 7\r", '"a\ncat"\r').replace("un chat 2500,", '"un"e,')
    with pytest.raises(InputError, match="a:2504: a quoted cell is not closed"):
        scanned(records_request(tmp_path / "a", "csv", text), open_store(tmp_path / "store"))


OTHER_PAIRS = '{"en": "a cat", "de": "eine Katze"}\n' * 1000
ARRAY = json.dumps([{"en": f"a cat {n}", "fr": f"un chat {n}"} for n in range(1000)], indent=0)


@pytest.mark.parametrize(
    ("text", "is_shared"),
    [
        (plain_file("jsonl", 1000) + OTHER_PAIRS, True),
        (OTHER_PAIRS + plain_file("jsonl", 1000).lstrip("\ufeff"), False),
        (ARRAY, False),
    ],
    ids=["the job's languages first", "other languages first", "an array"],
)
def test_one_task_reads_a_file_whose_opening_cannot_stand_alone(tmp_path, text, is_shared):
    request = records_request(tmp_path / "a", "jsonl", text)
    found, tasks = scanned_and_tasks(request, open_store(tmp_path / "store"))
    assert found == scan_file(request, None, None)
    assert ("attempt" in tasks, "scan_file" in tasks) == (is_shared, not is_shared)
