"""Small files that share a chunk. The oracle is the same files, each as a source of its own."""

import gzip
import random
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formats
import seqmill
from seqcore.base.errors import InputError
from seqmill.config.data import DataConfig, Source
from seqmill.sources import chunks
from seqmill.sources.files import streams
from seqmill.sources.scanning import bundles, schedule
from seqmill.store import digest_of, open_store
from seqmill.store.journal import open_journal
from seqmill.workflows.submit.submission import upload_sources, with_uploads
from workspace import Workspace, computed, numbered_pairs

SIDES = "en", "fr"


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


WRITERS = {
    "plain.tsv": tsv,
    "header.tsv": lambda rows: tsv([SIDES, *rows]),
    "turned.tsv": lambda rows: "A title\n\n" + tsv(row[::-1] for row in [SIDES, *rows]),
    "windows.tsv": lambda rows: "\ufeff" + tsv([SIDES, *rows]).replace("\n", "\r\n").rstrip("\r\n"),
    "ragged.tsv": lambda rows: tsv([SIDES, *rows, ("no tab",), (), *rows]),
    "quoted.tsv": lambda rows: formats.csv_text([SIDES, *rows, ('a "b"\nc', "d")], "\t"),
    "fields.tsv": lambda rows: tsv(
        [("source", "target", "source_lang", "target_lang"), ("un", "one", "fr", "en")]
        + [(*row, "en", "de") for row in rows]
    ),
    "packed.tsv.gz": lambda rows: gzip.compress(tsv(rows).encode()),
    "flat.jsonl": lambda rows: formats.jsonl(rows, nested=False),
    "memory.tmx": lambda rows: formats.tmx([*rows, ("sky", "ciel")]),
    "one-line.tmx": lambda rows: formats.tmx([*rows, ("sky", "ciel")]).replace("\n", ""),
    "catalogue.po": formats.po,
}


def pairs(count, start=0):
    return [tuple(line.split("\t")) for line in numbered_pairs(count, start).splitlines()]


def write_mixed(space, files):
    """Write a file for each (kind, rows), and return their names. Neighbours share a row."""
    names = [f"c/{index:03}-{kind}" for index, (kind, _) in enumerate(files)]
    for index, (name, (kind, count)) in enumerate(zip(names, files, strict=True)):
        space.write(name, WRITERS[kind](pairs(count, index * max(count - 1, 1))))
    return names


def write_many(space, count, rows=3):
    for index in range(count):
        space.write(f"c/{index:04}.tsv", numbered_pairs(rows, index * rows))


def scanned(space, *paths, chunk_lines=100_000, **keys):
    sources = tuple(Source(path=path, **keys) for path in paths)
    data = DataConfig(root=str(space.folder), train=sources, chunk_lines=chunk_lines)
    found = chunks.scan_sources(data, SIDES, open_store(space.store), None, to_upload=bool)
    return [chunk for source in found for chunk in source.chunks]


def rows_of(found):
    rows = []
    for chunk in found:
        raw = chunk.read_rows()
        assert len(raw.lines) == chunk.rows
        scores = ["nan"] * chunk.rows if raw.scores is None else map(str, raw.scores)
        columns = raw.reasons.tolist(), scores, *(side.to_pylist() for side in raw.sides)
        rows += zip(map(chunk.origin, raw.lines.tolist()), *columns, strict=True)
    return rows


def keys_of(found):
    return {digest_of([chunk.raw_chunks, chunk.layout]) for chunk in found}


def store_files(space):
    return sum(path.is_file() for path in space.store.rglob("*"))


@pytest.fixture
def space(tmp_path, without_ray, monkeypatch):
    monkeypatch.setattr(streams, "_SETTLED_SECONDS", 0)
    return Workspace(tmp_path)


@settings(max_examples=30)
@given(
    files=st.lists(st.tuples(st.sampled_from(list(WRITERS)), st.integers(0, 9)), min_size=2),
    chunk_lines=st.sampled_from([4, 16, 1000]),
)
def test_packs_hold_the_rows_of_the_files_read_one_by_one(tmp_path_factory, files, chunk_lines):
    space = Workspace(tmp_path_factory.mktemp("mixed"))
    names = write_mixed(space, files)
    packed = scanned(space, "c/*", chunk_lines=chunk_lines)
    assert rows_of(packed) == rows_of(scanned(space, *names, chunk_lines=chunk_lines))
    assert all(chunk.rows <= chunk_lines for chunk in packed if len(chunk.parts) > 1)
    assert chunk_lines < 1000 or len(packed) <= 1


def test_aligned_files_and_scores_are_packed_too(space):
    for index in range(6):
        rows = pairs(index, 10 * index)
        for side, name in enumerate(SIDES):
            space.write(f"{index}.{name}", "\n".join(row[side] for row in rows))
        table = [(*SIDES, "score"), *((*row, f"0.{index}") for row in rows)]
        space.write(f"{index}.tsv", tsv(row[:: -1 if index > 3 else 1] for row in table))
    aligned = [(f"{index}.fr", f"{index}.en") for index in range(6)]
    [pack] = scanned(space, ("*.fr", "*.en"), columns=(2, 1))
    assert rows_of([pack]) == rows_of(scanned(space, *aligned, columns=(2, 1)))
    [pack] = scanned(space, "*.tsv", score_column="score")
    alone = scanned(space, *(f"{index}.tsv" for index in range(6)), score_column="score")
    assert rows_of([pack]) == rows_of(alone)


def test_every_view_and_export_gives_each_row_its_own_file_and_line(space):
    names = write_mixed(space, [(kind, 9) for kind in WRITERS] * 2)
    places = [f"{name}:{line}" for name, line in zip(names[12:], range(1, 13), strict=True)]

    def views(*sources):
        space.job(*sources, data={"holdout": 8, "chunk_lines": 150})
        seqmill.export_rows(space.job_file, space.folder / "out", store=space.store, overwrite=True)
        files = sorted((space.folder / "out").iterdir())
        return [
            *(pq.read_table(file).to_pylist() for file in files),
            *(space.show("rows", "--split", split) for split in ("train", "valid", "test")),
            space.show("dropped"),
            *(space.show("line", place) for place in places),
        ]

    packed = views("c/*")
    assert all(packed)
    assert 1 < len(space.show("shards")) < 8
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundles, "MAX_FILE_BYTES", -1)  # No file is small, so each is a chunk.
        assert views("c/*") == packed
        assert len(space.show("shards")) == len(names)


def test_a_shard_lists_the_files_that_its_lines_count_through(space):
    space.write("c/a.tsv", tsv([SIDES, *pairs(2)]))
    space.write("c/b.tmx", formats.tmx(pairs(2, 2)))
    [shard] = space.job("c/*").show("shards")
    assert shard["files"] == [
        {"file": str(space.folder / "c/a.tsv"), "line": 1, "start": 0},
        {"file": str(space.folder / "c/b.tmx"), "line": 2, "start": 3},
    ]


def test_errors_name_the_file_and_line_within_a_pack(space):
    write_many(space, 5)
    space.write("rule.py", "def keep(source, target):\n    return 1 / ('10' not in source) > 0\n")
    outcome = space.command("run", space.job("c/*", filter={"function": "rule:keep"}).job_file)
    assert "c/0003.tsv:2" in outcome.err
    english = "The weather is very nice today and the children are playing in garden number {}."
    french = "Il fait très beau aujourd'hui et les enfants jouent dans le jardin numéro {}."
    swapped = [(french.format(n), english.format(n)) for n in range(12)]
    faults = {
        "0002.tsv:2: the bytes are not valid": b"one\tun\ncaf\xe9\tcaf\xe9\n",
        "0002.tsv:1: the sides seem swapped": tsv(swapped),
        "0002.tsv:2: .*en": "source\ttarget\tsource_lang\ttarget_lang\na\tb\tde\tit\n",
        "0002.jsonl:1: the sides seem swapped": formats.jsonl(swapped),
    }
    for message, content in faults.items():
        file = space.write(f"c/{message.partition(':')[0]}", content)
        with pytest.raises(InputError, match=message):
            scanned(space, "c/*")
        file.unlink()


def test_many_files_take_about_as_many_store_files_as_one(space):
    write_many(space, 200)
    one = Workspace(space.folder / "one")
    one.write("all.tsv", numbered_pairs(600))
    results = space.job("c/*").run(), one.job("all.tsv").run()
    assert computed(results[0]) == computed(results[1])
    assert results[0]["rows"] == results[1]["rows"]
    assert store_files(space) == store_files(one)


def test_an_edit_changes_few_packs_and_reads_only_its_neighbours(space, monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_NEIGHBOURS", 16)
    write_many(space, 200)
    before, read, choose = keys_of(scanned(space, "c/*", chunk_lines=60)), [], random.Random(0)
    assert 10 < len(before) < 30
    scan_with = bundles.scan_with
    monkeypatch.setattr(bundles, "scan_with", lambda *args: read.append(1) or scan_with(*args))
    changed = []
    for step, index in enumerate(choose.sample(range(200), 15)):
        if step % 3:
            space.write(f"c/{index:04}{'b' * (step % 3 - 1)}.tsv", numbered_pairs(4, 1000 + index))
        else:
            (space.folder / f"c/{index:04}.tsv").unlink()
        read.clear()
        after = keys_of(scanned(space, "c/*", chunk_lines=60))
        assert len(read) <= 32
        changed.append(len(after - before))
        before = after
    assert max(changed) <= 4
    assert sum(changed) <= 1.5 * len(changed)


def test_keys_hold_no_name_and_larger_files_keep_their_own(space, monkeypatch):
    monkeypatch.setattr(bundles, "MAX_FILE_BYTES", 500)
    monkeypatch.setattr(bundles, "_MAX_UNPACKED_BYTES", 500)
    write_many(space, 40)
    large = ["c/0010b.tsv", "c/0011b.tsv.gz"]
    space.write(large[0], numbered_pairs(20))
    space.write(large[1], gzip.compress(numbered_pairs(20, 20).encode()))
    keys = keys_of(scanned(space, "c/*", chunk_lines=30))
    assert keys_of(scanned(space, *large, "c/0011.tsv", chunk_lines=30)) < keys
    for file in (space.folder / "c").iterdir():
        file.rename(file.with_name(f"x{file.name}"))
    monkeypatch.setattr(chunks, "_MAX_NEIGHBOURS", 7)
    monkeypatch.setattr(bundles, "MAX_BUNDLE_BYTES", 300)
    assert keys_of(scanned(space, "c/*", chunk_lines=30)) == keys


def test_plan_gc_and_a_damaged_bundle(space, monkeypatch):
    monkeypatch.setattr(schedule, "_WORTH_RAY_BYTES", 0)
    write_many(space, 20)
    assert computed(space.job("c/*").plan())["clean"] == 1
    assert not space.store.exists()
    space.run()
    space.write("c/0007.tsv", numbered_pairs(2, 100))
    assert space.plan()["why"]["clean"] == "0007.tsv changed"
    rows = space.run()["rows"]
    assert space.command("gc").status == 0
    assert not any(computed(space.plan()).values())
    [bundle] = (space.store / "raw").iterdir()
    bundle.write_bytes(b"damaged")
    assert "damaged" in space.command("run", space.job_file, "clean.lowercase=true").err
    assert space.run("clean.lowercase=true")["rows"] == rows


def test_a_submitted_job_reads_its_packs_from_the_store(space):
    names = write_mixed(space, [(kind, 3) for kind in WRITERS])
    expected = rows_of(scanned(space, *names))
    job, store = seqmill.load_job(space.job("c/*").job_file), open_store(space.folder / "remote")
    with open_journal(store, "test") as journal:
        listing = upload_sources(job.data, {"train": SIDES}, journal, has_local_files=True)
    (space.folder / "c").rename(space.folder / "gone")
    job = replace(job, data=with_uploads(job.data, listing, store))
    [source] = chunks.scan_sources(job.data, SIDES, store, None)
    assert len(source.chunks) == 1
    assert rows_of(source.chunks) == expected


@pytest.mark.parametrize(("task", "shards"), [("lm", 1), ("mlm", 3)])
def test_a_masked_model_keeps_its_documents_apart(space, task, shards):
    for index in range(3):
        space.write(f"{index}.txt", f"The text number {index}.\n")
    space.job("*.txt", task=task, languages=["en"])
    assert computed(space.plan(until="clean"))["clean"] == shards
