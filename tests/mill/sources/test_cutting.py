"""Chunks are cut by their content, so that a small edit leaves nearly all of them as they were."""

import gzip
import json
import random
from itertools import accumulate

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import formats
from seqmill.config.data import DataConfig, Source
from seqmill.sources.base import cutting
from seqmill.sources.base.cutting import ContentCutter
from seqmill.sources.base.interface import FormatError
from seqmill.sources.base.lines import cut_into_chunks
from seqmill.sources.chunks import scan_sources
from seqmill.store import digest_of, open_store

USUAL = 20


def cut(lines, usual=USUAL, block=1 << 20, end="\n"):
    data = "".join(line + end for line in lines).encode()
    blocks = (data[start : start + block] for start in range(0, len(data), block))
    chunks = list(cut_into_chunks(blocks, ContentCutter(usual)))
    assert b"".join(chunks) == data
    return chunks


def lengths(chunks):
    return [chunk.count(b"\n") for chunk in chunks]


def edited(rows, chance, new):
    """Insert, change, delete or append a row. The file's ends are tried more often."""
    at = chance.choice([0, len(rows) - 1, len(rows), *chance.choices(range(len(rows)), k=5)])
    added, removed = chance.choice([([new], 0), ([new], 1), ([], 1)])
    return [*rows[:at], *added, *rows[at + removed :]]


CORPORA = {
    "distinct lines": lambda n, chance: f"line {n}",
    "blank lines": lambda n, chance: f"line {n}" * (n % 2),
    "a very common line": lambda n, chance: chance.choice(["", f"line {n}", "common 0"]),
    "equal lines": lambda n, chance: "same",
    "a short period": lambda n, chance: f"line {n % 7}",
    "a long period": lambda n, chance: f"line {n % 131}",
}


@pytest.mark.parametrize("kind", CORPORA)
def test_an_edit_changes_at_most_three_chunks(kind):
    chance = random.Random(1)
    lines = [CORPORA[kind](number, chance) for number in range(40 * USUAL)]
    before = cut(lines)
    assert 25 <= len(before) <= 60
    for number in range(60):
        after = cut(edited(lines, chance, f"new {number}"))
        assert len(set(after) - set(before)) <= 3
        assert USUAL / 2 <= min(lengths(after)) <= max(lengths(after)) <= 2.5 * USUAL


def test_a_common_line_with_the_lowest_hash_does_not_pin_the_cuts_to_line_numbers():
    hashed = xxhash.xxh3_64_intdigest
    common = min(map(str, range(100_000)), key=lambda text: hashed(f"{text}\n".encode()))
    lines = [f"line {number}" if number % 3 else common for number in range(4000)]
    before = set(cut(lines, 100))
    assert all(len(set(cut(lines[skipped:], 100)) - before) <= 3 for skipped in range(1, 60, 7))


def test_chunks_have_the_usual_length_on_average():
    found = lengths(cut(map(str, range(50_000)), 50))
    assert sum(found) / len(found) == pytest.approx(50, rel=0.04)


@given(st.lists(st.text("abé", max_size=2), max_size=60), st.integers(1, 9), st.integers(1, 9))
def test_cuts_depend_only_on_the_lines_after_the_last_cut(lines, usual, block):
    found = lengths(cut(lines, usual))
    assert lengths(cut(lines, usual, block)) == found
    with_bom = [f"\ufeff{line}" for line in lines[:1]] + lines[1:]
    assert lengths(cut(with_bom, usual, end="\r\n")) == found
    for index, start in enumerate(accumulate(found), start=1):
        assert lengths(cut(lines[start:], usual)) == found[index:]
    assert len(found) <= 1 or len(lines) > usual


@pytest.mark.parametrize("block", [7, 1000])
def test_long_lines_make_shorter_chunks_until_the_usual_length_is_too_large(monkeypatch, block):
    monkeypatch.setattr(cutting, "MAX_CHUNK_BYTES", 10 * USUAL)
    lines = [f"{number:09}" for number in range(400)]
    assert max(lengths(cut(lines, block=block))) <= USUAL
    with pytest.raises(FormatError, match=r"^19: 19 rows take over .* Lower data.chunk_lines"):
        cut([f"{line}!" for line in lines], block=block)


def _tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def _sgml(texts):
    return "<doc>\n" + "".join(f"<seg>{text}</seg>\n" for text in texts) + "</doc>\n"


def _tmx(pairs):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>\n'.format
    units = (f"<tu>\n{variant('en', en)}{variant('fr', fr)}</tu>\n" for en, fr in pairs)
    return f"<tmx><body>\n{''.join(units)}</body></tmx>\n"


WRITERS = {
    ("a.tsv",): lambda pairs: [f"en\tfr\n{_tsv(pairs)}"],
    ("a.tsv.gz",): lambda pairs: [gzip.compress(_tsv(pairs).encode())],
    ("a.en", "a.fr"): lambda pairs: ["\n".join(side) for side in zip(*pairs, strict=True)],
    ("a.en.sgm", "a.fr.sgm"): lambda pairs: map(_sgml, zip(*pairs, strict=True)),
    ("a.jsonl",): lambda pairs: ["\n".join(json.dumps({"en": e, "fr": f}) for e, f in pairs)],
    ("a.csv",): lambda pairs: ["en,fr\n" + _tsv(pairs).replace("\t", ",")],
    ("a.tmx",): lambda pairs: [_tmx(pairs)],
    ("a.parquet",): lambda pairs: [formats.parquet(pairs)],
}


@pytest.mark.parametrize("names", WRITERS, ids="+".join)
def test_an_edit_in_any_format_leaves_all_but_three_chunks_to_be_reused(tmp_path, names):
    data = DataConfig(root=str(tmp_path), train=(Source(path=names),), chunk_lines=USUAL)

    def keys(pairs):
        for name, content in zip(names, WRITERS[names](pairs), strict=True):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        store = open_store(tmp_path / "store")
        [source] = scan_sources(data, ("en", "fr"), store, None, to_upload=bool)
        sides = ([side.to_pylist() for side in each.read_rows().sides] for each in source.chunks)
        assert [
            (e.strip(), f.strip()) for each in sides for e, f in zip(*each, strict=True)
        ] == pairs
        return {digest_of([chunk.raw_chunks, chunk.layout]) for chunk in source.chunks}

    chance = random.Random(2)
    pairs = [(f"the house {number}", f"la maison {number}") for number in range(40 * USUAL)]
    before = keys(pairs)
    assert len(before) > 30
    for after in ([("a top", "un haut"), *pairs], edited(pairs, chance, ("a cat", "un chat"))):
        assert 1 <= len(keys(after) - before) <= 3
