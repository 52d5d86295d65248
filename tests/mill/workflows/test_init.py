"""`init` is right if the job that it writes reads the pairs that went into the files."""

import gzip
import json
import os
import random
import re
import tomllib
from pathlib import Path

import pytest

import formats
import seqmill
from seqmill.workflows.demo import generate_corpus
from seqmill.workflows.init import sizing
from workspace import Workspace

ROWS = (tuple(line.split("\t")) for line in generate_corpus(300)[1:].split("\n"))
SOUND = re.compile(r"([\w']+ ){1,20}[\w']+\.")
PAIRS = [x for x in dict.fromkeys(ROWS) if len(x) == 2 and all(map(SOUND.fullmatch, x))][:120]
ENGLISH, FRENCH = zip(*PAIRS, strict=True)
SWAPPED = [pair[::-1] for pair in PAIRS]


def lines(texts):
    return "".join(f"{each}\n" for each in texts)


def tsv(rows):
    return lines(map("\t".join, rows))


NUMBERED = [(str(n), f"https://example.org/{n}", *pair) for n, pair in enumerate(PAIRS)]
EDITED = [(english, f"{french} Oui.", french) for english, french in PAIRS]
CASES = {
    "aligned": {"a.en.gz": gzip.compress(lines(ENGLISH).encode()), "a.fr": lines(FRENCH)},
    "aligned, with the pair in the name": {
        "a.en-fr.fr": lines(FRENCH),
        "a.en-fr.en": lines(ENGLISH),
    },
    "aligned, in folders": {"en/a.txt": lines(ENGLISH), "fr/a.txt": lines(FRENCH)},
    "aligned, by side": {"tgt.txt": lines(FRENCH), "src.txt": lines(ENGLISH)},
    "aligned, by content": {"one.txt": lines(ENGLISH), "two.txt": lines(FRENCH)},
    "no header": {"a.txt": tsv(PAIRS)},
    "CSV named as text": {"a.txt": formats.csv_text(PAIRS, ";")},
    "CSV named as TSV": {"a.tsv": formats.csv_text([("en", "fr"), *PAIRS])},
    "three bars": {"a.txt": lines(map(" ||| ".join, PAIRS))},
    "JSON named as text": {"a.txt": formats.jsonl(PAIRS)},
    "post-edited": {"a.csv": formats.csv_text([("source", "mt", "post_edit"), *EDITED])},
    "post-edited, by language": {
        "a.csv": formats.csv_text([("English", "French (MT)", "French (final)"), *EDITED])
    },
    "two references": {
        "t.src.txt": lines(ENGLISH),
        "t.ref.A.txt": lines(FRENCH),
        "t.ref.B.txt": lines(FRENCH[::-1]),
    },
    "ids and addresses": {"a.tsv": tsv(NUMBERED)},
    "against its name": {"a.en-fr.tsv": tsv(SWAPPED)},
    "a title and semicolons": {
        "A.CSV": formats.csv_text(
            [["Our texts"], [], ["ID", "URL", "English", "Français"], *NUMBERED], separator=";"
        )
    },
    "unknown names": {"a.csv": formats.csv_text([["Vorlage", "Ergebnis"], *PAIRS])},
    "sides in the header": {"a.csv": formats.csv_text([["target", "source"], *SWAPPED])},
    "language fields": {
        "a.csv": formats.csv_text(
            [["source_lang", "target_lang", "source", "target"], *(("en", "fr", *x) for x in PAIRS)]
        )
    },
    "workbook": {
        "a.xlsx": formats.workbook(notes=[["Read me"]], texts=[["en-US", "fr-FR"], *PAIRS])
    },
    "JSON Lines": {"a.jsonl": formats.jsonl(PAIRS)},
    "JSON pairs": {"a.json": json.dumps(PAIRS)},
    "Parquet": {"a.parquet": formats.parquet(PAIRS)},
    "Arrow": {"a.arrow": formats.arrow(PAIRS)},
    "XLIFF 1.2": {"a.xlf": formats.xliff1(PAIRS)},
    "XLIFF with no languages": {"a.xlf": formats.xliff1(PAIRS, "")},
    "XLIFF 2": {"a.xlf": formats.xliff2(PAIRS)},
    "WMT": {"a.xml": formats.wmt_xml(PAIRS)},
    "SGML": {"ref.fr.sgm": formats.sgml(FRENCH), "src.en.sgm": formats.sgml(ENGLISH)},
    "TMX": {"a.tmx": formats.tmx(PAIRS, ("EN-GB", "fr-FR"))},
    "gettext": {"a.po": formats.po(PAIRS, header="Language: fr\\n")},
    "OPUS": {"x.zip": formats.opus(PAIRS)},
    "an odd name": {'a "b"\n# c = [1].tsv': tsv(PAIRS)},
}


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


def init(space, files, *flags):
    for name, content in files.items():
        space.write(name, content)
    outcome = space.command("init", *files, *flags)
    assert outcome.status == 0, outcome.err
    return tomllib.loads(space.job_file.read_text())


def kept(space):
    return [tuple(texts) for _, fate, *texts in space.read() if fate == "kept"]


@pytest.mark.parametrize("case", CASES)
def test_the_job_reads_the_pairs(space, case):
    assert init(space, CASES[case])["languages"] == ["en", "fr"]
    assert kept(space)[-len(PAIRS) :] == PAIRS
    assert f"{len(kept(space))} rows" in space.job_file.read_text()


@pytest.mark.parametrize("case", CASES)
def test_languages_turn_it_round(space, case):
    assert init(space, CASES[case], "--languages", "fr, en")["languages"] == ["fr", "en"]
    assert kept(space)[-len(PAIRS) :] == SWAPPED


def test_names_give_the_splits_and_like_files_a_glob(space):
    files = {f"parts/{n}.tsv": tsv(PAIRS[20 * n : 20 * n + 20]) for n in range(3)}
    files |= {name: tsv(PAIRS[60:]) for name in ("dev.tsv", "test-a.tsv", "test-b.tsv")}
    assert init(space, files)["data"] == {
        "train": [{"path": "parts/*.tsv"}],
        "valid": [{"path": "dev.tsv"}],
        "test": [
            {"name": "test-a", "path": "test-a.tsv"},
            {"name": "test-b", "path": "test-b.tsv"},
        ],
    }
    space.write("parts/unwanted.tsv", "a\tb\n")
    assert len(init(space, files, "--overwrite")["data"]["train"]) == 3


def test_a_glob_that_was_typed_stays_and_finds_later_files(space):
    space.write("tm/week [1].tsv", tsv(PAIRS[:100]))
    space.write("tm/other.tsv", tsv(PAIRS))
    seqmill.init(["tm/week*.tsv"])
    space.write("tm/week 2.tsv", tsv(PAIRS[100:]))
    assert sorted(kept(space)) == sorted(PAIRS)
    space.write("tm/week-test.tsv", tsv(PAIRS[:5]))
    seqmill.init(["tm/week*.tsv"], overwrite=True)  # As a glob, it would train on the test set.
    assert "*" not in str(tomllib.loads(space.job_file.read_text())["data"])


def test_too_little_to_train_on_gets_warnings_now_and_in_the_run(space, without_ray):
    space.write("terms.tsv", tsv(PAIRS[:30]))
    space.write("Test results.tsv", tsv(PAIRS[30:]))
    no_valid, large_test = seqmill.init(["terms.tsv", "Test results.tsv"])["warnings"]
    assert "no valid set" in no_valid
    assert "Test results.tsv became a test set" in large_test
    outcome = space.command("run", space.job_file, "train.steps=1", "--until", "train")
    assert "gets no valid scores" in outcome.err


@pytest.mark.parametrize(("rows", "is_enough"), [(99, False), (100, True)])
def test_held_out_sets_are_promised_only_from_a_source_that_gives_them(space, rows, is_enough):
    space.write("a.tsv", tsv(PAIRS[:rows]))
    outcome = space.command("init", "a.tsv")
    assert ("valid and test rows are to be held out" in outcome.out) == is_enough
    assert ("held out" in space.job_file.read_text()) == is_enough
    assert ("no valid or test set" in outcome.err) != is_enough


@pytest.mark.parametrize("layout", ["table", "aligned"])
def test_untranslated_rows_are_not_counted(space, layout):
    """They come last, as in a sheet that is being translated, and so are not in the sample."""
    rows = [*PAIRS[:90], *((f"{english} Yes.", "") for english in ENGLISH[:70])]
    files = {"a.csv": formats.csv_text([["Our texts"], ["English", "French"], *rows])}
    if layout == "aligned":
        files = dict(zip(("a.en", "a.fr"), map(lines, zip(*rows, strict=True)), strict=True))
    init(space, files)
    found = seqmill.init(list(files), overwrite=True)
    assert (found["rows"], found["held_out"]) == (len(kept(space)), []) == (90, [])
    assert "only one side in 70 rows" in found["warnings"][0]


def test_a_job_too_small_for_a_valid_set_has_no_gate_and_runs(space, without_ray, published):
    job = init(space, {"a.tsv": tsv(PAIRS[:30])}, "--from", published("t5"))
    assert "gate" not in job
    outcome = space.command("run", space.job_file, "train.steps=1")
    assert outcome.status == 0, outcome.err
    refused = space.command("run", space.job_file, "train.steps=1", "gate.margin=1")
    assert "leave [gate] out" in refused.err


def test_a_workbook_with_two_sheets_of_text_can_be_read_as_its_warning_says(space):
    header = ["en", "fr"]
    space.write("a.xlsx", formats.workbook(A=[header, *PAIRS[:50]], B=[header, *PAIRS[50:]]))
    assert "list the file once for each" in seqmill.init(["a.xlsx"])["warnings"][0]
    each_sheet = ", ".join(f'{{ path = "a.xlsx", sheet = "{name}" }}' for name in "AB")
    space.job_file.write_text(space.job_file.read_text().replace('{ path = "a.xlsx" }', each_sheet))
    assert kept(space) == PAIRS


def test_a_published_parent_decides_the_direction_or_is_said_to_lack_it(space, published):
    parent = str(published("t5"))
    space.write("a.tsv", tsv([("fr", "en"), *SWAPPED]))
    found = seqmill.init(["a.tsv"], parent=parent)
    assert (found["directions"], found["warnings"]) == ([["en", "fr"]], [])
    assert kept(space) == PAIRS
    assert seqmill.load_job("job.toml").gate
    found = seqmill.init(["a.tsv"], parent=parent, languages=["fr", "en"], overwrite=True)
    assert "does not translate fr to en" in found["warnings"][0]
    assert not seqmill.load_job("job.toml").gate
    found = seqmill.init(["a.tsv"], parent="nobody/nothing", overwrite=True)
    assert "Check the name" in found["warnings"][0]


def test_folders_give_splits_too_and_a_word_inside_a_name_does_not(space):
    names = (
        "train/a.tsv",
        "train/blood-test-notes.tsv",
        "dev/a.tsv",
        "test.news.tsv",
        "test.law.tsv",
    )
    data = init(space, dict.fromkeys(names, tsv(PAIRS)))["data"]
    paths = {split: [each["path"] for each in sources] for split, sources in data.items()}
    assert paths == {"train": [*names[:2]], "valid": [names[2]], "test": [*names[3:]]}
    assert [each["name"] for each in data["test"]] == ["test-news", "test-law"]
    printed = space.command("init", *names, "job.toml", "--overwrite")
    assert ("test rows are test.news.tsv; test.law.tsv." in printed.out, printed.err) == (True, "")


def test_rows_are_held_out_from_a_source_that_can_spare_them(space, without_ray):
    job = init(space, {"a.tsv": tsv(PAIRS[:10]), "b.tsv": tsv(PAIRS[10:])})
    assert [each["path"] for each in job["data"]["train"]] == ["b.tsv", "a.tsv"]
    space.job("a.tsv", "b.tsv", data={"holdout": None}, train={"steps": 1})
    assert "gets no scores" in space.command("run", space.job_file).err


def test_words_that_only_look_like_languages_pair_no_files(space):
    job = init(space, {"hr_notes.txt": lines(ENGLISH[:60]), "it_notes.txt": lines(ENGLISH[60:])})
    assert (job["task"], job["languages"]) == ("lm", ["en"])


def test_a_header_that_the_text_contradicts_is_left_for_the_user_to_settle(space):
    job = init(space, {"a.csv": formats.csv_text([("en", "fr"), *SWAPPED])})
    assert job["data"]["train"] == [{"path": "a.csv"}]
    assert "Warning: " in space.job_file.read_text()


def test_files_of_several_pairs_make_one_job_and_one_language_is_left_out_with_a_warning(space):
    files = {
        "a.tsv": tsv(PAIRS),
        "b.tmx": formats.tmx(PAIRS, ("de", "fr")),
        "c.txt": lines(ENGLISH),
    }
    for name, content in files.items():
        space.write(name, content)
    outcome = space.command("init", *files)
    assert "c.txt is left out" in outcome.err
    job = seqmill.load_job(space.job_file)
    assert [each.paths[0] for each in job.data.train] == ["a.tsv", "b.tmx"]
    assert set(job.directions) == {("en", "fr"), ("de", "fr")}


@pytest.mark.parametrize(
    ("name", "content", "task"),
    [
        ("a.txt", lines(FRENCH), "lm"),
        (
            "a.csv",
            formats.csv_text([("text", "label"), *((x, len(x) % 2) for x in FRENCH)]),
            "classify",
        ),
        ("a.conll", lines(lines(f"{word} X" for word in x.split()) for x in FRENCH), "tag"),
    ],
    ids=lambda each: each[:8],
)
def test_other_tasks(space, name, content, task):
    job = init(space, {name: content})
    assert (job["task"], job["languages"]) == (task, ["fr"])
    assert [row[0] for row in kept(space)] == list(FRENCH)


def test_what_it_cannot_know_or_must_not_replace_is_refused(space):
    def refusal(*arguments):
        outcome = space.command("init", *arguments)
        assert outcome.status == 2
        return outcome.err

    space.write("sums.tsv", "1+1\t2\n2+2\t4\n")
    space.write("a.tsv", tsv(PAIRS))
    space.write("a.docx", "x")
    space.write("empty.txt", "\n")
    assert "--languages" in refusal("sums.tsv")
    assert "does not fit" in refusal("a.tsv", "--languages", "de,ja")
    assert "Save its text" in refusal("a.docx")
    assert "has no text" in refusal("empty.txt")
    assert "No file matches" in refusal("b.tsv")
    assert "job.toml" in refusal("a.tsv", "-o", "a.tsv", "--overwrite")
    assert refusal("a.tsv", "--name", "a/b").startswith("seqmill: name is")
    assert not space.job_file.exists()
    space.write("job.toml", "mine")
    assert "--overwrite" in refusal("a.tsv")
    assert space.job_file.read_text() == "mine"


def test_another_encoding_is_named_as_a_fault_until_it_is_given(space):
    files = {"a.tsv": tsv(PAIRS).encode("cp1252"), "b.tsv": tsv(PAIRS)}
    init(space, files)
    assert "Warning: " in space.job_file.read_text()
    init(space, files, "--encoding", "cp1252", "--overwrite")
    assert kept(space) == PAIRS * 2
    space.write("c.txt", tsv(PAIRS).encode("utf-16"))
    assert "--encoding" in space.command("init", "c.txt", "--overwrite").err
    init(space, {"c.txt": tsv(PAIRS).encode("utf-16")}, "--encoding", "utf-16", "--overwrite")
    assert kept(space) == PAIRS


def test_a_large_files_rows_are_estimated_from_its_start(space):
    text = tsv(random.Random(1).choices(PAIRS, k=500_000)).encode()
    for name, content in {"a.tsv": text, "a.tsv.gz": gzip.compress(text, 1)}.items():
        found = seqmill.init([space.write(name, content)], overwrite=True)
        assert found["rows"] == pytest.approx(500_000, rel=0.2)


def test_the_job_trains_from_another_folder_and_one_with_a_parent_has_a_gate(space, without_ray):
    space.write("data/a.tsv", tsv(PAIRS))
    seqmill.init(["data/a.tsv"], "jobs/new.toml", name="mine")
    job = seqmill.load_job("jobs/new.toml", {"train.steps": 2, "decode.beam": 1})
    assert seqmill.run(job, store=space.store).model.uri == "models:/mine/1"
    for parent, lora in ("models:/mine/1", None), ("google-t5/t5-small", 16):
        seqmill.init(["data/a.tsv"], parent=parent, overwrite=True)
        job = seqmill.load_job("job.toml")
        assert (job.model.from_, job.gate.against, job.model.lora) == (parent, parent, lora)


def test_sizes_grow_with_the_corpus_and_the_machine():
    def chosen(rows, cores, gpus):
        tables = sizing.for_new_model(rows, 25 * rows, sizing.Machine(cores, gpus), True).tables
        train = tables["train"]
        assert train["steps"] // train["checkpoint_every"] >= 4
        return tables["model"].get("preset") or tables["model"]["dim"], train["steps"] * train[
            "batch_tokens"
        ]

    on_gpus = [chosen(10**power, 64, 8) for power in range(2, 10)]
    assert [size for size, _ in on_gpus] == ["tiny", "tiny", 128, 128, "base", "base", "big", "big"]
    assert [tokens for _, tokens in on_gpus] == sorted(tokens for _, tokens in on_gpus)
    laptop, server = chosen(500_000, 2, 0), chosen(500_000, 64, 0)
    assert (laptop[0], server[0], laptop[1] < server[1]) == (128, 256, True)
    assert chosen(10**9, 2, 0) == laptop


@pytest.mark.slow
def test_real_files(space):
    if not (data := Path(os.environ.get("SEQMILL_TEST_DATA", "absent"))).is_dir():
        pytest.skip("needs real corpora")
    expected = {
        "formats/tmx/tico19.en-fr.tmx.gz": "en fr",
        "formats/po/mc.be.cp1251.po": "en be",
        "formats/xliff/OpenXLIFF_Java_es.xlf": "en es",
        "formats/xlsx/translations.xlsx": "en hu de fr es pt",
        "formats/jsonl/mafand.en-zul.test.json": "en zu",
        "formats/opus/en-ru.txt.zip": "en ru",
        "formats/wmt/*.sgm": "en de",
        "formats/ntrex/*": "en de fr zh",
        "paracrawl-judged/v3*": "en bg de es fr",
        "tatoeba/cmn.txt.gz": "en zh",
        "labelled/ud-ewt/*": "en",
    }
    too_small = {"formats/xlsx/translations.xlsx", "formats/wmt/*.sgm"}
    for pattern, languages in expected.items():
        found = seqmill.init([data / pattern], overwrite=True)
        assert found["languages"] == languages.split(), pattern
        warnings = ["The job will have no valid or test set"] if pattern in too_small else []
        assert [each.partition(",")[0] for each in found["warnings"]] == warnings, pattern
