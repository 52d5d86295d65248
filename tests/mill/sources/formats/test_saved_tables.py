"""Tables as other programs save them: quoted, with numbers for labels, or with a false size."""

import io
import zipfile

import pandas as pd
import pytest

import formats as f
from formats import PAIRS
from reading import read_saved, saved_texts
from seqcore.base.errors import InputError


def test_a_quote_after_a_comma_and_a_space_opens_a_cell_unless_text_follows_it(folder):
    saved = '"en", "fr"\n"Yes, go.", "Oui, ""va""."\n'
    assert saved_texts(folder, "a.csv", saved) == [("Yes, go.", 'Oui, "va".')]
    assert saved_texts(folder, "a.csv", 'en, fr\nGo, "Va" dit-il\n') == [("Go", '"Va" dit-il')]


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


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_rows_that_end_in_cr_are_refused_though_their_cells_hold_lfs(folder, name, separator):
    rows = ["en|fr", *(f'"a\ncat {n}"|"un\nchat {n}"' for n in range(9))]
    folder.write(name, "\r".join(rows).replace("|", separator))
    with pytest.raises(InputError, match=f"{name}:1: lines end in CR alone"):
        folder.job(name).read()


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


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_a_classifiers_records_without_a_label_are_refused(folder, name):
    frame = pd.DataFrame({"text": ["A red car.", "The sky is blue.", "We go home."]})
    saved = frame.to_json(orient="records", lines=True) if "json" in name else frame.to_parquet()
    folder.write(name, saved)
    with pytest.raises(InputError, match=rf"{name}:1: the job asks for text and label.*'text'"):
        folder.job(name, task="classify", languages=["en"], tokenizer={}).read()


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
    assert saved_texts(folder, "a.xlsx", with_rows(b"")) == PAIRS
    with pytest.raises(InputError, match=rf"a.xlsx:\d+: .*{expected}"):
        read_saved(folder, "a.xlsx", with_rows(markup))
