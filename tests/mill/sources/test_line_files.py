"""Plain text and TSV files, from a job's paths to its cleaned rows."""

import bz2
import gzip
import lzma
import zipfile

import pyarrow as pa
import pytest

from seqmill.sources.base.interface import MAX_ROW_BYTES

PAIRS = [("red car", "voiture rouge"), ("a café", "un café"), ("blue sky", "ciel bleu")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def dropped(space):
    return [(row["line"], row["reason"]) for row in space.show("dropped")]


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\x85", "\t", "\x0c"])
def test_only_a_line_feed_ends_a_line(space, inside):
    space.write("a.en", f"red{inside}car\nblue sky\n")
    space.write("a.de", "rotes Auto\nblauer Himmel\n")
    expected = [("red car", "rotes Auto"), ("blue sky", "blauer Himmel")]
    assert space.job(["a.en", "a.de"]).texts() == expected


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("crlf.tsv", "\ufeff" + TSV.replace("\n", "\r\n"), {}),
        ("no final line end.txt", TSV[:-1], {}),
        ("blank rows.tsv", "\n" + TSV.replace("\n", "\n \n\t\n"), {}),
        ("credits.txt", TSV.replace("\n", "\tCC-BY 2.0\n"), {}),
        ("trailing tabs.tsv", TSV.replace("\n", "\t\t\n", 1), {}),
        ("ids.tsv", "".join(f"7\t{b}\t{a}\n" for a, b in PAIRS), {"columns": [3, 2]}),
        ("a.TSV.GZ", gzip.compress(TSV[:9].encode()) + gzip.compress(TSV[9:].encode()), {}),
        ("a.tsv.bz2", bz2.compress(TSV.encode()), {}),
        ("a.tsv.xz", lzma.compress(TSV.encode()), {}),
        ("a.tsv.zst", pa.compress(TSV.encode(), "zstd", asbytes=True), {}),
        ("header.tsv", "Our corpus\t\n\nEN-us\tFrench\n" + TSV, {}),
        ("swapped.tsv", "id\tfr\ten\n" + "".join(f"7\t{b}\t{a}\n" for a, b in PAIRS), {}),
        ("neutral.tsv", "Source\tTarget\n" + TSV, {"columns": [1, 2]}),
        ("named.tsv", "Quelle\tZiel\n" + TSV, {"columns": ["quelle", "ziel"]}),
        ("old.txt", TSV.encode("cp1252"), {"encoding": "cp1252"}),
        ("excel.txt", TSV.replace("\n", "\r\n").encode("utf-16"), {"encoding": "UTF-16"}),
        ("corpus [1].tsv", TSV, {}),
    ],
    ids=lambda value: value if isinstance(value, str) and "\t" not in value else "",
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(space, name, content, options):
    space.write(name, content)
    assert space.job({"path": name, **options}, data={"chunk_lines": 2}).texts() == PAIRS


def test_quotes_and_missing_value_markers_are_text(space):
    space.write("a.tsv", '"Run\tLauf\nStop\tHalt\nNow"\tJetzt\nNA\tnull\n')
    expected = [('"Run', "Lauf"), ("Stop", "Halt"), ('Now"', "Jetzt"), ("NA", "null")]
    assert space.job("a.tsv").texts() == expected


def test_broken_rows_are_dropped_with_line_reason_and_text(space):
    space.write("a.tsv", "a\tx\nlonely\nb\t\nc\tstray\ttab\nd\ty\n\n")
    assert space.job("a.tsv").texts() == [("a", "x"), ("d", "y")]
    assert dropped(space) == [(2, "malformed"), (3, "empty"), (4, "malformed"), (6, "empty")]
    assert space.show("dropped")[2]["text"] == ["c stray tab", ""]


def test_globs_pair_up_in_name_order_and_rows_keep_their_file_and_line(space):
    for name, lines in {
        "b.en": "3\n",
        "b.fr": "iii\n",
        "a.en": "1\n2\n",
        "a.fr": "i\nii\n",
    }.items():
        space.write(f"in/{name}", lines)
    rows = space.job(["*.en", "*.fr"], data={"root": "in", "chunk_lines": 1}).show("rows")
    assert [(row["file"], row["line"], row["text"]) for row in rows] == [
        (str(space.folder / "in/a.en"), 1, ["1", "i"]),
        (str(space.folder / "in/a.en"), 2, ["2", "ii"]),
        (str(space.folder / "in/b.en"), 1, ["3", "iii"]),
    ]


def test_zip_members(space):
    with zipfile.ZipFile(space.folder / "a.zip", "w") as archive:
        archive.writestr("in/pairs.txt", TSV)
        archive.writestr("one.en", "one\n")
        archive.writestr("one.fr", "un\n")
        archive.writestr("two.fr", "deux\n")
    sources = [{"path": "a.zip", "member": each} for each in ("in/pairs.txt", ["one.en", "one.fr"])]
    assert space.job(*sources).texts() == [*PAIRS, ("one", "un")]
    assert "in/pairs.txt, one.en, one.fr" in space.job("a.zip").refusal()


@pytest.mark.parametrize(("encoding", "bad_byte"), [("utf-8", b"\xe9"), ("cp1252", b"\x81")])
def test_undecodable_bytes_are_refused_or_on_request_dropped(space, encoding, bad_byte):
    space.write("a.en", b"ok\ncaf" + bad_byte + b"\nfine\n")
    space.write("a.fr", "un\ndeux\ntrois\n")
    source = {"path": ["a.en", "a.fr"], "encoding": encoding}
    message = space.job(source, data={"chunk_lines": 1}).refusal()
    assert "a.en:2" in message
    assert "`encoding`" in message
    assert space.job(source | {"undecodable": "drop"}).texts() == [("ok", "un"), ("fine", "trois")]
    assert dropped(space) == [(2, "undecodable")]


@pytest.mark.parametrize(
    ("name", "heading", "row"),
    [
        ("a.csv", b"en,fr,r\xe9f\n", b"%s,%s,7\n"),
        ("a.csv", b"", b"%s,%s\n"),
        ("a.jsonl", b"", b'{"en": "%s", "fr": "%s", "r\xe9f": 7}\n'),
    ],
)
def test_undecodable_bytes_do_not_hide_a_tables_columns(space, name, heading, row):
    pairs = [(f"The cat sees {n} birds.", f"Le chat voit {n} oiseaux.") for n in range(40)]
    rows = [row % (source.encode(), target.encode()) for source, target in pairs]
    space.write(name, heading + b"".join([rows[0], row % (b"coffee", b"caf\xe9"), *rows[1:]]))
    assert f"{name}:{2 + bool(heading)}: the bytes are not valid" in space.job(name).refusal()
    assert space.job({"path": name, "undecodable": "drop"}).texts() == pairs


def test_unequal_line_counts_are_refused_and_nothing_is_published(space):
    space.write("a.en", "a\nb\nc\n")
    space.write("a.fr", "a\nb\n")
    message = space.job(["a.en", "a.fr"]).refusal()
    assert "a.en has 3 lines" in message
    assert "a.fr has 2 lines" in message
    assert not list(space.store.rglob("manifest.json"))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", TSV.replace("\t", ";"), 'separated by ";"'),
        ("a.txt", "one language\nonly here\n", "one file per language"),
        ("a.txt", "<?xml version='1.0'?>\n<tmx>\n", "XML"),
        ("a.tsv", TSV.replace("\n", "\r"), "CR alone"),
        ("a.tsv", TSV.encode("utf-16"), "utf-16"),
        ("a.tsv", "", "is empty"),
        ("a.tsv", "de\tfr\n" + TSV, "has 'de', 'fr'. Set the source's `columns`"),
        ("a.tsv.zst", pa.compress(TSV.encode(), "zstd", asbytes=True)[:-4], "cannot be read"),
        ("a.tsv.gz", gzip.compress(TSV.encode())[:-9], "cannot be read"),
        ("a.tsv.gz", TSV, "cannot be read"),
        ("a.tsv.gz", gzip.compress(b"a\tb\n" + b"x" * (MAX_ROW_BYTES + 1)), "a.tsv.gz:2"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_cannot_be_a_corpus_is_refused_with_its_name_and_the_cause(
    space, name, content, expected
):
    space.write(name, content)
    message = space.job(name).refusal()
    assert name in message
    assert expected in message


def test_missing_files_are_refused(space):
    space.write("in/a.en", "a\n")
    space.write("in/b.en", "a\n")
    space.write("in/a.fr", "a\n")
    assert f"No file matches {space.folder / 'nowhere.tsv'}" in space.job("nowhere.tsv").refusal()
    assert "is a folder" in space.job("in").refusal()
    assert "in/*.en matches 2 and in/*.fr matches 1" in space.job(["in/*.en", "in/*.fr"]).refusal()
