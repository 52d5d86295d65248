"""Formats that are not read, and keys that do not apply to a format."""

import gzip

import pytest

import formats as f
from formats import PAIRS
from reading import read_saved
from seqcore.base.errors import InputError

CUES = "1\n00:00:01,000 --> 00:00:02,000\nHello.\n"


@pytest.mark.parametrize("suffix", ["srt", "VTT", "ass.gz", "tbx", "html", "rtf", "odt", "mo"])
def test_a_known_format_that_is_not_read_is_refused_by_name(folder, suffix):
    folder.write("a.en", "one\n")
    folder.write(name := f"b.{suffix}", gzip.compress(b"un\n") if "gz" in suffix else "un\n")
    for path in (name, ["a.en", name]):
        with pytest.raises(InputError, match=rf"{name}: \.{suffix[:2].lower()}\w* is .*not read"):
            folder.job(path).read()
    assert folder.job({"path": ["a.en", name], "format": "text"}).read()[0][2:] == ("one", "un")


def test_subtitles_are_known_under_any_name_and_a_language_code_is_no_format(folder):
    for name, content in {"a.en": CUES, "a.fr": CUES, "b.en": "one\n", "b.mo": "unu\n"}.items():
        folder.write(name, content)
    with pytest.raises(InputError, match=r"a.en:1: the file is subtitles"):
        folder.job(["a.en", "a.fr"]).read()
    assert folder.job(["b.en", "b.mo"], languages=["en", "mo"]).read()[0][2:] == ("one", "unu")


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *(("a.tsv", key, "x") for key in ("subset", "split", "revision", "member", "sheet")),
        ("a.tsv", "separator", ";"),
        ("a.parquet", "split", "train"),
        ("a.parquet", "encoding", "cp1252"),
        ("a.xlsx", "encoding", "utf-16"),
        ("a.xlsx", "undecodable", "drop"),
        ("a.tmx", "undecodable", "drop"),
        ("a.tmx", "score_column", 3),
    ],
)
def test_a_key_that_does_not_apply_to_the_format_is_an_error(folder, name, key, value):
    with pytest.raises(InputError, match=rf"train\[0\]\.{key} does not apply"):
        read_saved(folder, name, "", **{key: value})


def test_a_key_need_only_apply_to_some_of_a_globs_files(folder):
    folder.write("in/a.csv", f.csv_text([("en", "fr"), *PAIRS]).encode("cp1252"))
    folder.write("in/b.parquet", f.parquet(PAIRS))
    rows = folder.job({"path": "in/*", "encoding": "cp1252"}).read()
    assert [row[2:] for row in rows] == PAIRS * 2
