"""Damaged input to this project's own parsers gives a result or a message, and nothing else.

SEQMILL_FUZZ_ROUNDS and SEQMILL_FUZZ_SEED make a longer search, or another.
"""

import gzip
import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

import formats
import seqmill
import stored
from formats import PAIRS, escaped
from seqcore.base.checksums import write_checksums
from seqmill.config.job_file import job_text
from seqmill.config.schema import job_keys
from seqmill.sources.glossaries import read_glossary
from seqmill.workflows.sweep.space import trial_overrides
from workspace import Workspace

ROUNDS = int(os.environ.get("SEQMILL_FUZZ_ROUNDS", 40))
SEED = os.environ.get("SEQMILL_FUZZ_SEED", "")
PIECES = [
    *(bytes([each]) for each in b"\0\t\n\r\"'\\/<>&;,=[]{}#-_.:~ \xff\x80"),
    *(
        each.encode()
        for each in ("\ufeff", "\u2028", "²", "٣", "İ", "😀", "\\ud800", "&#0;", "&#xd800;")
    ),
    *(b"-1", b"1e999", b"nan", b"null", b"9" * 30, b"9" * 5000, b"[" * 3000, b"{a=" * 2000),
]
VALUES = [
    *(0, -1, 1, 3, 2**31, 10**30, 0.5, 1e308, -0.0, True, False),
    *("", " ", "x", "\0", "~no/x", "a:b", "(", "http://[", "file://", "hex", "models:/", "../.."),
    *([], [0], [""], ["a", "b"], [[]], [{}], {}, {"a": 1}),
]
_TSV = "".join(f"{a}\t{b}\n" for a, b in PAIRS)
_TAGGING = {"task": "tag", "languages": ["en"], "tokenizer": {}}
_LABELS = {"task": "classify", "languages": ["en"]}
CORPORA = {
    "a.tsv": ("en\tfr\n" + _TSV, {}),
    "a.tsv.gz": (gzip.compress(_TSV.encode(), mtime=0), {}),
    "a.zip": (formats.opus(PAIRS), {}),
    "a.csv": (formats.csv_text([("en", "fr"), *PAIRS]), {}),
    "a.xlsx": (formats.workbook(terms=[("en", "fr"), *PAIRS]), {}),
    "a.jsonl": (formats.jsonl(PAIRS), {}),
    "a.parquet": (formats.parquet(PAIRS, compression="none"), {}),
    "a.arrow": (formats.arrow(PAIRS), {}),
    "a.tmx": (formats.tmx(escaped(PAIRS), head='<?xml version="1.0" encoding="utf-8"?>'), {}),
    "one.xlf": (formats.xliff1(escaped(PAIRS)), {}),
    "two.xlf": (formats.xliff2(escaped(PAIRS)), {}),
    "a.xml": (formats.wmt_xml(escaped(PAIRS)), {}),
    "a.po": (formats.po(PAIRS, more='\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\n'), {}),
    "a.sgm": (formats.sgml(["a &amp; b", "c"]), {"task": "lm", "languages": ["en"]}),
    "a.conllu": ("# a\n1-2\tim" + "\t_" * 8 + "\n1\tin\tin\tADP" + "\t_" * 6 + "\n\n", _TAGGING),
    "a.conll": ("-DOCSTART- O\n\nEU NNP B-ORG\nsays VB O\n\nno DT O\n", _TAGGING),
    "a.txt": ("red/A cats/N eat/V\nwe/N sing/V\n", _TAGGING),
    "tags.jsonl": ('{"tokens": ["a", "b"], "tags": ["X", 1]}\n', _TAGGING),
    "a.label": ("pos good film\n__label__neg bad\n", _LABELS),
}


def mutants(sample, name):
    chance = random.Random(SEED + name)
    for _ in range(ROUNDS):
        data = sample.encode() if isinstance(sample, str) else sample
        for _ in range(chance.randint(1, 3)):
            start, other = (chance.randrange(len(data) + 1) for _ in range(2))
            new = chance.choice([b"", data[other : other + 40], *chance.choices(PIECES, k=3)])
            data = data[:start] + new + data[start + chance.choice([0, 1, len(new), len(new), 9]) :]
        yield data


def survives(inputs, use):
    """The first input is sound, so that the others reach the parser's depths."""
    use(next(inputs := iter(inputs)))
    faults = {}
    for each in inputs:
        try:
            with suppress(seqmill.InputError):
                use(each)
        except Exception as error:
            faults.setdefault(f"{type(error).__name__}: {error}"[:70], repr(each)[:300])
    assert not faults, json.dumps(faults, indent=1)


@pytest.mark.parametrize("name", CORPORA)
def test_corpora(tmp_path, name):
    sample, settings = CORPORA[name]
    space = Workspace(tmp_path).job(name, **settings)
    survives([sample, *mutants(sample, name)], lambda data: (space.write(name, data), space.read()))


def test_glossaries(tmp_path):
    def use(data):
        read_glossary(str(Workspace(tmp_path).write("a.tsv", data)), ("en", "fr"), "utf-8")

    survives([_TSV, *mutants(_TSV, "glossary")], use)


def test_job_files(tmp_path):
    sample = (Path(__file__).parents[2] / "jobs/multi30k-fr-en-back-translation.toml").read_text()
    write = Workspace(tmp_path).write
    survives([sample, *mutants(sample, "job")], lambda data: seqmill.load_job(write("a", data)))


def test_values_of_job_keys(tmp_path):
    def use(override):
        key, value = override
        if key.startswith("data.train."):
            *tables, last = key.split(".")[2:]
            inner = {tables[0]: {"model": "m"} | {last: value}} if tables else {last: value}
            key, value = "data.train", [{"path": "a"} | inner]
        job = seqmill.load_job(file, {key: value})
        return job_text(job), job.model_settings

    file, chance = Workspace(tmp_path).job("a.tsv").job_file, random.Random(SEED)
    keys = [key for key, _ in job_keys() if not key.startswith(("data.valid.", "data.test."))]
    tries = [(chance.choice(keys), chance.choice(VALUES)) for _ in range(3 * ROUNDS)]
    survives([("seed", 2), *tries], use)


def test_overrides_and_sweeps(tmp_path):
    def use(data):
        for overrides in trial_overrides([os.fsdecode(data)], 1, 1):
            seqmill.load_job(file, overrides)

    file = Workspace(tmp_path).job("a.tsv").job_file
    for sample in ("train.learning_rate=log:1e-4..1e-2", "seed=1..9", "ngram=[{prune=[0]},{}]"):
        survives([sample, *mutants(sample, sample)], use)


def test_arpa_files(tmp_path):
    sample = (
        "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-1\t<s>\t-0.5\n-1\t</s>\n-1\tThe\t-0.1\n"
        "-2\t<unk>\n\n\\2-grams:\n-0.2\t<s> The\n-0.3\tThe </s>\n\n\\end\\\n"
    )
    write = Workspace(tmp_path).write
    inputs = [sample, *mutants(sample, "arpa")]
    survives(inputs, lambda data: seqmill.load_model(write("a.arpa", data)).score(stored.LINES))


@pytest.mark.parametrize("name", ["transformer", "ngram", "hmm", "published"])
def test_model_folders_whose_digests_were_made_to_fit(latest, name):
    def use(change):
        file, data = change
        whole = file.read_bytes()
        file.write_bytes(data)
        write_checksums(folder)
        try:
            seqmill.load_model(folder)
        finally:
            file.write_bytes(whole)

    folder, chance = latest.folder / "models" / name, random.Random(SEED)
    files = [each for each in sorted(folder.rglob("*.*")) if each.name != "provenance.json"]
    changes = [(file, data) for file in files for data in mutants(file.read_bytes(), name)][::4]
    for _ in range(ROUNDS):
        document = json.loads((settings := folder / "model.json").read_bytes())
        table = chance.choice([document, document["model"], document["tokenizer"]])
        table[chance.choice(list(table))] = chance.choice(VALUES)
        changes.append((settings, json.dumps(document).encode()))
    survives([(settings, settings.read_bytes()), *changes], use)


def _patched(data, place, new):
    return data[:place] + new + data[place + len(new) :]


def test_faults_that_fuzzing_found_in_corpora(tmp_path):
    space, arrow = Workspace(tmp_path), CORPORA["a.arrow"][0]
    for name in ("a.zip", "a.xlsx"):
        data = CORPORA[name][0]
        needed_version = data.index(b"PK\1\2") + 6
        space.job(name).write(name, _patched(data, needed_version, b"\xff"))
        with pytest.raises(seqmill.InputError, match="zip file version"):
            space.read()
    # Each of a batch's lengths and offsets in turn.
    space.job("a.arrow")
    words = range(arrow.index(b"\xff" * 4, 4), len(arrow), 8)
    huge = (_patched(arrow, place, (2**50).to_bytes(8, "little")) for place in words)
    survives([arrow, *huge], lambda data: (space.write("a.arrow", data), space.read()))


@pytest.mark.parametrize(
    "line",
    ["seed=" + "[" * 3000, "seed=" + "9" * 5000, "a." * 3000 + "a=1", 'python_path="\\u0000"'],
    ids=["brackets", "digits", "dots", "nul"],
)
def test_faults_that_fuzzing_found_in_settings(tmp_path, line):
    file = Workspace(tmp_path).job("a.tsv").job_file
    with pytest.raises(seqmill.InputError):
        seqmill.load_job(file, trial_overrides([line], 1, 1)[0])
    file.write_text(f"{line}\n{file.read_text()}")
    with pytest.raises(seqmill.InputError):
        seqmill.load_job(file)
