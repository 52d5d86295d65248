"""Files as other programs save them: quoted, as one array, with numbers for labels, or unread."""

import csv
import gzip
import io
import json
import re
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats as f
import oracle
from formats import PAIRS
from reading import read_source
from seqcore.base.errors import InputError
from seqmill.sources import decoding
from workspace import Workspace, numbered_pairs


@pytest.fixture
def folder(tmp_path):
    return Workspace(tmp_path)


def read(folder, name, content, **options):
    folder.write(name, content)
    return read_source(folder.folder, ("en", "fr"), chunk_lines=2, path=name, **options)


def texts(*file, **options):
    return [row[2:] for row in read(*file, **options)]


def cleaned(pairs):
    return [tuple(map(oracle.clean, pair)) for pair in pairs]


CELL = st.text(st.sampled_from(list('ab ,"\n\t')), max_size=6).map(lambda t: f"x {t} y")


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.booleans(),
)
def test_what_pandas_writes_with_tabs_gives_the_cells_text(tmp_path_factory, pairs, quoting, index):
    saved = pd.DataFrame(pairs, columns=["en", "fr"]).to_csv(sep="\t", quoting=quoting, index=index)
    assert texts(Workspace(tmp_path_factory.mktemp("any")), "a.tsv", saved) == cleaned(pairs)


def test_a_quoted_cell_is_noticed_far_into_a_file_and_rows_keep_their_lines(folder):
    content = numbered_pairs(2000) + '"He said ""yes""."\t"Il a dit\noui."\nlast\tdernier\n'
    folder.write("a.tsv", content)
    assert folder.job("a.tsv").read()[-2:] == [
        (2001, "kept", 'He said "yes".', "Il a dit oui."),
        (2003, "kept", "last", "dernier"),
    ]


def test_excels_unicode_text_quotes_cells_with_commas_too(folder):
    saved = 'Go.\tVa.\r\n"Yes, go."\t"Oui, va."\r\n'.encode("utf-16")
    assert texts(folder, "a.txt", saved, encoding="utf-16")[1] == ("Yes, go.", "Oui, va.")


@pytest.mark.parametrize(
    "row",
    [
        ('"Go."', '"Va."'),
        ('"Yes, go."', '"Oui, va."'),
        ('"Look," she said.', '"Regarde", dit-elle.'),
        ('"Who?" "Me."', '"Qui ?" "Moi."'),
        ('A 5" nail', 'Un clou de 5"'),
        ('"It starts', 'Et finit"'),
        ('"It never ends', "Jamais"),
        ('Use "" for none', '""'),
    ],
)
def test_quotes_in_a_plain_file_stay_text(folder, row):
    pairs = [("One, two.", "Un, deux."), row, ("Three.", "Trois."), row]
    assert texts(folder, "a.tsv", "".join(f"{a}\t{b}\n" for a, b in pairs)) == pairs


def test_a_quote_after_a_comma_and_a_space_opens_a_cell_unless_text_follows_it(folder):
    saved = '"en", "fr"\n"Yes, go.", "Oui, ""va""."\n'
    assert texts(folder, "a.csv", saved) == [("Yes, go.", 'Oui, "va".')]
    assert texts(folder, "a.csv", 'en, fr\nGo, "Va" dit-il\n') == [("Go", '"Va" dit-il')]


def test_a_quote_as_a_word_of_a_tagged_table_is_unquoted(folder):
    folder.write("a.tsv", 'word\ttag\nsay\tV\n""""\tP\nhi\tN\n')
    job = folder.job("a.tsv", task="tag", languages=["en"], tokenizer={})
    assert job.read() == [(2, "kept", 'say " hi', "V P N")]


@pytest.mark.parametrize("end", ["", "\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl", "a.en"])
def test_lines_that_end_in_cr_are_refused_however_the_file_ends(folder, name, end):
    for each in (name, "a.fr"):
        folder.write(each, f"one\tun\rtwo\tdeux{end}")
    with pytest.raises(InputError, match=f"{name}:1: lines end in CR alone"):
        folder.job([name, "a.fr"] if name == "a.en" else name).read()


@given(st.sampled_from([None, 0, 2]), st.booleans(), st.integers(5, 60))
def test_a_json_array_is_read_wherever_its_blocks_end(tmp_path_factory, indent, is_ascii, block):
    saved = "\ufeff" + json.dumps(f.records(PAIRS), indent=indent, ensure_ascii=is_ascii)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", block)
        rows = read(Workspace(tmp_path_factory.mktemp("any")), "a.json", saved)
    starts = [saved.count("\n", 0, each.start()) + 1 for each in re.finditer(r'\{\s*"id', saved)]
    assert rows == [(line, "kept", *pair) for line, pair in zip(starts, PAIRS, strict=True)]


def test_a_json_array_may_hold_pairs_and_must_be_whole(folder):
    for indent in (None, 1):
        assert texts(folder, "a.json", json.dumps(PAIRS, indent=indent)) == PAIRS
        assert texts(folder, "a.json", json.dumps([("en", "fr"), *PAIRS], indent=indent)) == PAIRS
    whole = json.dumps(f.records(PAIRS), indent=1)
    for saved in (whole[:-1], whole[:-20], whole + whole, whole.replace("},", "}", 1)):
        with pytest.raises(InputError, match=r"a.json:\d+: .*JSON array"):
            read(folder, "a.json", saved)


def test_objects_of_several_language_pairs_are_matched_by_their_own_keys(folder):
    records = [{"de": "a", "es": "b"}] * 300 + [{"en": "c", "fr": "d"}, {"FR": "f", "eng": "e"}]
    rows = read(folder, "a.jsonl", "\n".join(map(json.dumps, records)))
    assert [row[2:] for row in rows if any(row[2:])] == [("c", "d"), ("e", "f")]


def test_class_labels_give_their_names_and_minus_one_is_no_label(folder):
    import datasets

    label, words = datasets.ClassLabel(names=["O", "B-PER"]), datasets.Value("string")
    rows = {
        "text": ["a b", "c", "d"],
        "label": [1, -1, 0],
        "tokens": [["a", "b"], ["c"], ["d"]],
        "ner_tags": [[1, 0], [-1], [0]],
    }
    features = {"text": words, "label": label}
    features |= {"tokens": datasets.Sequence(words), "ner_tags": datasets.Sequence(label)}
    data = datasets.Dataset.from_dict(rows, datasets.Features(features))
    data.save_to_disk(folder.folder / "saved")
    data.to_parquet(folder.folder / "a.parquet")
    for path in ("saved", "a.parquet"):
        for task, first in (("classify", "B-PER"), ("tag", "B-PER O")):
            source = {"path": path} | (
                {"columns": ["tokens", "ner_tags"]} if (task, path) == ("tag", "saved") else {}
            )
            found = folder.job(source, task=task, languages=["en"], tokenizer={}).read()
            assert [row[1] for row in found] == ["kept", "empty", "kept"]
            assert [found[0][2:], found[2][2:]] == [("a b", first), ("d", "O")]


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
        read(folder, name, "", **{key: value})


def test_a_key_need_only_apply_to_some_of_a_globs_files(folder):
    folder.write("in/a.csv", f.csv_text([("en", "fr"), *PAIRS]).encode("cp1252"))
    folder.write("in/b.parquet", f.parquet(PAIRS))
    rows = folder.job({"path": "in/*", "encoding": "cp1252"}).read()
    assert [row[2:] for row in rows] == PAIRS * 2


def with_rows(markup):
    def write(file):
        book = zipfile.ZipFile(io.BytesIO(f.workbook(A=[("en", "fr"), *PAIRS])))
        with zipfile.ZipFile(file, "w") as changed:
            for name in book.namelist():
                part = book.read(name).replace(b'ref="A1:B4"', b'ref="A1:XFD2000000000"')
                changed.writestr(name, part.replace(b"</sheetData>", markup + b"</sheetData>"))

    return f.saved(write)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (b'<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>', "1,048,576 rows"),
        (b'<row r="5"><c r="ZZZ5"><v>1</v></c></row>', "16,384 columns"),
        (b'<row><c r="XFD1"/></row>' * 3000, "almost all empty cells"),
    ],
    ids=["rows", "columns", "gaps"],
)
def test_a_small_workbook_that_claims_a_huge_sheet_is_refused(folder, markup, expected):
    assert texts(folder, "a.xlsx", with_rows(b"")) == PAIRS
    with pytest.raises(InputError, match=rf"a.xlsx:\d+: .*{expected}"):
        read(folder, "a.xlsx", with_rows(markup))
