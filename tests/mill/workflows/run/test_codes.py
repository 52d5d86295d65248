"""A model that learns codes from a plain corpus, and what is saved with it."""

import json
import random
import re
import shutil

import mlflow
import pytest
from mlflow.exceptions import MlflowException

import coded_model
import formats
import seqmill
from coded_lines import assert_legal
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace, computed

PLAIN = [line.split("\t")[0] for line in generate_corpus(6300).splitlines()[-300:]]
SAVED = ["decode.beam=2", "decode.protect=true", "decode.glossary=terms.tsv"]
TERMS = [
    "The queen sees a dog.",
    "My queen likes %s.",
    "The IT sees 1,234.50 cats.",
    "THE QUEEN SEES A BEE.",
]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return coded_model.train(tmp_path_factory.mktemp("coded"))


@pytest.fixture(scope="module")
def model(learnt):
    return seqmill.load_model(learnt[1]["model"]["path"])


@pytest.fixture
def copied(learnt, tmp_path, without_ray):
    shutil.copytree(learnt[0].folder, tmp_path / "copy")
    return Workspace(tmp_path / "copy")


def with_codes(line, rng):
    words = line[:-1].split()
    first, second = rng.sample(range(1, len(words)), 2)
    words[first] = rng.choice(["%s", "{name}", "me@x.org", "%1"])
    words[second] = rng.choice(["<b>{}</b>", "{} 🎉", "{}"]).format(words[second])
    return " ".join(words) + line[-1]


def test_nearly_every_line_keeps_its_codes_with_no_repair(model):
    rng = random.Random(0)
    lines = [with_codes(line, rng) for line in PLAIN]
    best = model.best(lines)
    for line, each in zip(lines, best, strict=True):
        assert_legal(line, each.text)
    assert sum(not each.repairs for each in best) >= 0.95 * len(lines)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("The <b>cat</b> sees the red car.", "Le <b>chat</b> voit la voiture rouge."),
        ("The %s sees the %d.", "Le %s voit l\\w+ %d."),
        ("THE CAT SEES THE RED CAR.", "LE CHAT VOIT LA VOITURE ROUGE."),
        ("The QUEEN sees the black car.", "La REINE voit la voiture noire."),
        ("🎉 The cat sees the 北京 today. 🐶", "🎉 Le chat voit l\\w+ 北京 aujourd'hui. 🐶"),
        (
            "{n, plural, one {The cat sees a dog.} other {The cats see the car.}}",
            "{n, plural, one {Le chat voit un chien.} other {Les chats voient la voiture.}}",
        ),
    ],
)
def test_words_are_translated_around_and_inside_the_codes(model, line, expected):
    [best] = model.best([line])
    assert re.fullmatch(expected, best.text), best.text
    assert best.warning is None


def test_capitals_translate_as_ordinary_text_does(model):
    ordinary = [each.upper() for each in model.translate(PLAIN[:100])]
    assert model.translate([line.upper() for line in PLAIN[:100]]) == ordinary


def test_a_term_with_capitals_is_not_forced_on_an_ordinary_word(model):
    lines = ["The cat sees a dog.", "THE CAT SEES A DOG."]
    assert model.translate(lines, glossary={"CAT": "TAO"}) == model.translate(lines)


def test_a_glossary_does_not_stop_a_word_in_capitals_from_being_translated(model):
    [text] = model.translate(["The QUEEN sees the black car."], glossary={"car": "bagnole"})
    assert ("REINE" in text, "bagnole" in text) == (True, True), text


def test_malformed_lines_are_translated_and_reported_by_their_place(copied):
    text = "The cat sees a dog.\n<b>The cat sees a dog.\n{n, plural, one {The cat}\n"
    from_stdin = copied.command("translate", "models:/test/1", stdin=text.encode())
    assert from_stdin.out.split("\n")[:2] == ["Le chat voit un chien.", "<b>Le chat voit un chien."]
    assert re.findall(r"stdin:(\d): (\w+ \w+)", from_stdin.err) == [
        ("2", "the tag"),
        ("3", "an ICU"),
    ]
    file = copied.write("in.txt", "The cat sees a dog.\n" * 7 + text)
    for _ in range(2):  # The second time, the store has the output.
        outcome = copied.command("translate", "models:/test/1", file, "--chunk-lines", 4)
        assert (outcome.status, outcome.out.endswith(from_stdin.out)) == (0, True)
        assert re.findall(r"in.txt:(\d+):", outcome.err) == ["9", "10"]


def test_saved_settings_apply_alike_wherever_the_model_translates(copied, model):
    copied.write("terms.tsv", "queen\tTsarine\nIT\tDSI\n")
    result = copied.run(*SAVED, until=None)
    assert computed(result)["train"] == 0
    expected = model.translate(
        TERMS, beam=2, protect=True, glossary={"queen": "Tsarine", "IT": "DSI"}
    )
    for text, parts in zip(
        expected, ["Tsarine", "Tsarine %s", "DSI 1,234.50", "TSARINE"], strict=True
    ):
        assert all(text.count(each) == 1 for each in parts.split())
        assert "reine" not in text.lower()
    source, text = copied.write("in.txt", "\n".join(TERMS)), "".join(f"{x}\n" for x in expected)
    address, export, later = "models:/test/2", copied.folder / "export", copied.folder / "later"
    assert copied.command("export", address, "--to", "ctranslate2", "-o", export).status == 0
    flags = "--beam", 2, "--protect", "--glossary", copied.folder / "terms.tsv"
    assert not copied.command(
        "export", "models:/test/1", "--to", "ctranslate2", "-o", later, *flags
    ).status
    for each in (address, export, later):
        assert copied.command("translate", each, stdin=source.read_bytes()).out == text
        assert copied.command("translate", each, source).out == text
        scores = seqmill.evaluate(
            each, source=source, ref=copied.write("ref", text), store=copied.store
        )
        assert scores["chrf"] == pytest.approx(100)
    served = mlflow.pyfunc.load_model(copied.mlflow().get_model_version_download_uri("test", "2"))
    assert served.predict(TERMS) == expected
    params = {"beam": 1, "protect": False, "glossary": json.dumps({"dog": "Toutou"})}
    own = model.translate(TERMS, beam=1, glossary={"dog": "Toutou"})
    assert served.predict(TERMS, params=params) == own != expected
    assert served.predict(TERMS[:1], params={"max_tokens": 1, "glossary": "{}"}) == ["La"]
    for bad in (
        {"beam": 0},
        {"beam": 10**6},
        {"n_best": 2},
        {"glossary": "a=b"},
        {"glossary": "[1]"},
    ):
        with pytest.raises(MlflowException) as refusal:
            served.predict(TERMS, params=bad)
        assert refusal.value.get_http_status_code() == 400


def test_the_gate_refuses_a_model_that_breaks_codes_whatever_its_score(copied):
    pairs = "The cat sees %s.\tLe chat voit %s.\n"
    copied.write("coded.tsv", pairs + generate_corpus(6100).split("\n", 6001)[-1])
    sets = ['data.valid=[{path="coded.tsv"}]', 'data.test=[{path="coded.tsv"}]']
    shutil.copytree(copied.run(until=None)["model"]["path"], copied.folder / "teacher")
    gate = ["gate.against=teacher", "gate.margin=100", "tokenizer.from=teacher", "train.steps=1"]
    copied.job("corpus.tsv", tokenizer={}, model={"dim": 16, "layers": 1})
    outcome = copied.command(
        "run", copied.job_file, *sets, *gate, "decode.keep_codes=false", "--json"
    )
    assert outcome.status == 3, outcome.err
    assert "lines with broken codes go from 0 to 2" in json.loads(outcome.out)["gate"]["reason"]
    assert copied.run(*sets, *gate, until=None)["gate"]["promoted"]


def test_a_word_vocabulary_gets_slots_only_from_a_corpus_with_codes(tmp_path, without_ray):
    space = Workspace(tmp_path)

    def tokens(rows, *overrides):
        space.write("a.tmx", formats.tmx([("open the file", "ouvrir le fichier"), *rows]))
        return {row["token"] for row in space.job("a.tmx").show("vocab", *overrides)}

    coded = [("open <ph>%s</ph>", "ouvrir <ph>%s</ph>")]
    plain = tokens([])
    assert plain == tokens([], "train.code_rate=0")
    assert tokens(coded) - plain == set(map(chr, range(0xFDD0, 0xFDDC)))
    assert tokens(coded, "train.code_rate=0") - plain == {"%s"}
    assert space.texts()[1] == ("open %s", "ouvrir %s")


def test_a_switch_lets_a_model_write_no_break_spaces(tmp_path, without_ray):
    space, line = Workspace(tmp_path), "oui\u202f! z.\u00a0B."
    space.write("a.tsv", f"\u00a0yes! \u00a0e.g.\t{line}\n")
    train = {"steps": 60, "learning_rate": 0.01}
    space.job("a.tsv", model={"layers": 1, "dim": 16, "dropout": 0.0}, train=train, tokenizer={})
    assert space.texts() == [("yes! e.g.", "oui ! z. B.")]
    result = space.run("clean.keep_no_break_spaces=true", until=None)
    assert seqmill.load_model(result["model"]["path"]).translate(["yes! e.g."]) == [line]
    assert "is undone by" in space.refusal(
        "clean.keep_no_break_spaces=true", "clean.normalize=NFKC"
    )


def test_translate_fills_in_a_catalogue_and_refuses_other_documents(copied):
    def run(*arguments):
        return copied.command("translate", "models:/test/1", *arguments)

    pairs = [
        ("The cat sees a dog.\n", ""),
        ("The dog", "Mon chien"),
        ("<b>The cat sees a dog.", ""),
    ]
    source, output = copied.write("in.po", formats.po(pairs)), copied.folder / "out.po"
    outcome = run(source, "-o", output)
    assert (outcome.status, "in.po:10: the tag <b> is unbalanced" in outcome.err) == (0, True)
    assert (
        '#, fuzzy\nmsgid "The cat sees a dog.\\n"\nmsgstr "Le chat voit un chien.\\n"'
        in output.read_text()
    )
    german = copied.write("de.po", formats.po(pairs, header="Language: de\\n"))
    for arguments, why in [
        ([german, "-o", copied.folder / "new.po"], "en to fr"),
        ([source, source], "alone"),
        *(
            ([copied.write(x, "# A\n")], x)
            for x in ("a.md", "a.HTML", "a.docx", "a.srt.gz", "a.tsv", "a.tmx")
        ),
    ]:
        outcome = run(*arguments)
        assert (outcome.status, outcome.out, why in outcome.err) == (2, "", True), outcome.err
