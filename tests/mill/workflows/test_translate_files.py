"""Pipes, files and training sources that a registered model translates."""

import gzip
import select
import shutil
import subprocess
import sys
from subprocess import PIPE

import pytest

import families
import oracle
import seqmill
from in_process import tasks_in_process
from seqmill.stages import translate
from seqmill.workflows.demo import generate_corpus
from workspace import computed

LINES = list(dict.fromkeys(line.split("\t")[0] for line in generate_corpus(60).splitlines()[1:]))[
    :12
]


@pytest.fixture
def model(trained, space):
    """The trained job's English to French model, in this space's registry too."""
    shutil.copy(trained[0].store / "mlflow.db", space.write("store/mlflow.db", b""))
    return seqmill.load_model(trained[1]["model"]["path"])


def test_files_come_out_in_order_and_only_what_is_missing_is_translated(space, model):
    lines = [*LINES[:6], "", "A red\rcar.", *LINES[6:]]
    first = space.write("a b.txt", "\ufeff" + "\r\n".join(lines[:9]))
    second = space.write("c.gz", gzip.compress("".join(f"{e}\n" for e in lines[9:]).encode()))
    arguments = "translate", "models:/test/1", first, second, "--chunk-lines", 4
    expected = "".join(f"{line}\n" for line in model.translate(lines))
    assert space.command(*arguments).out == expected
    shutil.rmtree(next((space.store / "translate").iterdir()))
    outcome = space.command(*arguments, "-o", space.folder / "out.gz")
    assert "add --overwrite" in space.command(*arguments, "-o", space.folder / "out.gz").err
    assert "Translated 1 chunk(s), and reused 3." in outcome.err
    written = gzip.decompress((space.folder / "out.gz").read_bytes()).decode()
    assert (outcome.out, written) == ("", expected)
    outcome = space.command("translate", "models:/test/1", space.write("bad", b"ok\ncaf\xe9\n"))
    assert (outcome.status, "bad:2" in outcome.err) == (2, True)


def test_back_translation_and_distillation_put_the_output_on_the_other_side(space, model):
    space.write("pairs.tsv", "un\tone\n")
    space.write("mono.txt", "\n".join([LINES[0], "", *LINES[1:]]))
    source = {"path": "mono.txt", "translate": {"model": "models:/test/1", "beam": 1}}
    written = model.translate(LINES, beam=1)
    settings = {"filter": {"enabled": False}, "data": {"chunk_lines": 5}}
    space.job("pairs.tsv", source, **settings)
    assert computed(space.plan(until="clean")) == {"translate": 3, "clean": 4}
    assert computed(space.run(until="clean")) == {"translate": 3, "clean": 4}
    assert space.texts()[1:] == list(zip(LINES, written, strict=True))

    source["translate"]["tag"] = "<bt>"
    space.job("pairs.tsv", source, languages=["fr", "en"], **settings)
    assert space.command("gc").status == 0
    assert computed(space.run(until="clean"))["translate"] == 0
    assert space.texts()[1:] == [(f"<bt> {a}", b) for a, b in zip(written, LINES, strict=True)]
    web = space.show("dropped", "filter.enabled=true", "filter.drop_markup=true")
    assert "markup" not in {each["reason"] for each in web}
    [dropped] = space.show("dropped")
    assert (dropped["file"][-8:], dropped["line"], dropped["reason"]) == ("mono.txt", 2, "empty")
    assert "translates en to fr" in space.refusal('languages=["en", "de"]')


def test_a_long_chunk_is_split_once_and_an_inserted_line_translates_few_batches(
    space, model, monkeypatch
):
    def run():
        space.write("mono.txt", "\n".join(lines))
        with tasks_in_process():
            units = computed(space.run(until="clean"))["translate"]
            pairs = zip(lines, model.translate(lines, beam=1), strict=True)
            assert space.texts() == [(oracle.clean(line), output) for line, output in pairs if line]
        return units - 1  # One unit splits the chunk.

    monkeypatch.setattr(translate, "USUAL_BATCH_ROWS", 6)
    lines = [*sorted({line.split("\t")[0] for line in generate_corpus(200).splitlines()})[:89], ""]
    lines.reverse()
    source = {"path": "mono.txt", "translate": {"model": "models:/test/1", "beam": 1}}
    space.job(source, filter={"enabled": False})
    space.write("mono.txt", "\n".join(lines))
    assert computed(space.plan(until="clean"))["translate"] == 1 + 15
    assert 10 <= run() <= 20
    for place in (0, 40):
        lines.insert(place, f"The cat sees {place} dogs.")
        assert 1 <= run() <= 3


def test_small_files_are_translated_together_and_keep_their_lines(space, model):
    files = [space.write(f"{n}.txt", "\n" + "\n".join(LINES[n : n + 4])) for n in (0, 4, 8)]
    source = {"path": "*.txt", "translate": {"model": "models:/test/1", "beam": 1}}
    with tasks_in_process():
        space.job(source, filter={"enabled": False})
        assert computed(space.run(until="clean")) == {"translate": 1, "clean": 1}
        rows = space.show("rows")
    assert [row["text"][1] for row in rows] == model.translate(LINES, beam=1)
    places = [(str(file), line) for file in files for line in range(2, 6)]
    assert [(row["file"], row["line"]) for row in rows] == places


def translated(space, text, *flags):
    outcome = space.command("translate", "models:/test/1", *flags, stdin=text.encode())
    assert outcome.status == 0, outcome.err
    return outcome.out.split("\n")[:-1]


def test_each_line_is_answered_before_the_next_is_sent(trained, model):
    command = [sys.executable, "-m", "seqmill", "translate", trained[1]["model"]["path"]]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        for line in [LINES[0], "", LINES[1]]:
            print(line, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 240)[0]
            assert [process.stdout.readline()[:-1]] == model.translate([line])
    assert process.returncode == 0


def test_a_long_line_is_translated_sentence_by_sentence_with_a_warning(space, model):
    sentences = ["The cat sees a dog.", "A girl likes the red car!"] * 3
    arguments = "translate", "models:/test/1", "--split-over", 12
    outcome = space.command(*arguments, stdin=" ".join(sentences).encode())
    assert outcome.out == " ".join(model.translate(sentences)) + "\n"
    assert "warning: 1 line(s) of over 12 tokens" in outcome.err


def test_spans_and_terms_reach_the_output_from_stdin_and_from_files(space, model):
    spans = ["https://Example.org/A?b=1", "1,234.50", "{userName}", "42"]
    lines = [*(f"The cat sees {each}." for each in spans), "The CAT sees a red car.", "A girl."]
    terms = space.write("terms.csv", "My terms\r\n\r\nFR;EN\r\nMatou;cat\r\nbolide Ω;red car\r\n")
    flags = "--protect", "--glossary", terms
    found = translated(space, "\n".join(lines), *flags)
    assert [line.count(span) for line, span in zip(found, spans, strict=False)] == [1] * 4
    assert ["Matou" in line for line in found] == [True] * 5 + [False]
    assert "bolide Ω" in found[4]
    assert found[5:] == model.translate(lines[5:])
    assert translated(space, "", space.write("in.txt", "\n".join(lines)), *flags) == found


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cat\tchat\ndog\n", "g.tsv:2: give a term"),
        ("cat\tchat\ncat \tminet\n", "on line 1"),
        ('"cat"\t"chat"\n', "in quotes"),
    ],
)
def test_a_faulty_glossary_is_refused_with_its_line(space, model, content, expected):
    glossary = space.write("g.tsv", content)
    outcome = space.command("translate", "models:/test/1", "--glossary", glossary)
    assert (outcome.status, expected in outcome.err) == (2, True)


def test_an_ensemble_needs_one_vocabulary(trained, space, model):
    twin, text = trained[1]["model"]["path"], "\n".join(LINES)
    assert translated(space, text, "--ensemble", twin) == model.translate(LINES)
    assert translated(space, "", space.write("in", text), "--ensemble", twin) == model.translate(
        LINES
    )
    stranger = families.save(families.build("translate", "gru"), space.folder)
    outcome = space.command("translate", twin, "--ensemble", stranger)
    assert (outcome.status, "tokenizer.from" in outcome.err) == (2, True)


def test_an_export_translates_and_is_evaluated_as_its_model_is(trained, space, model):
    out = space.folder / "exported"
    assert space.command("export", "models:/test/1", "--to", "ctranslate2", "-o", out).status == 0
    lines = [*LINES, "", "The CAT\u00a0sees a dog."]
    outcome = space.command("translate", out, "--beam", 1, stdin="\n".join(lines).encode())
    assert outcome.out.split("\n")[:-1] == model.translate(lines, beam=1)
    assert (
        space.command("translate", out, space.write("in", "\n".join(lines)), "--beam", 1).out
        == outcome.out
    )
    files = {"source": trained[0].folder / "news.en", "ref": trained[0].folder / "news.fr"}
    scores = seqmill.evaluate("models:/test/1", store=space.store, **files)
    assert scores["chrf"] == pytest.approx(trained[1]["metrics"]["news (2024) é.chrf"])
    # Only greedy search is the same in both engines, and the unseen name can call for a beam.
    plain = {
        key: space.write(key, "\n".join(x.read_text().split("\n")[:3])) for key, x in files.items()
    }
    assert seqmill.evaluate(out, beam=1, **plain) == seqmill.evaluate(
        trained[1]["model"]["path"], beam=1, **plain
    )


def test_what_is_no_file_of_lines_is_refused_at_once(space, model):
    for arguments, expected in [
        (["A dog runs."], "pipe it in"),
        ([space.write("a.tmx", "<tmx/>")], "takes plain lines"),
        (["--encoding", "cp1252"], "stdin is UTF-8"),
        (["--attention", space.write("kept.txt", "mine")], "add --overwrite"),
        (["--glossary", space.write("g.csv", "en,de\ncat,Katze\n")], "and one headed fr"),
    ]:
        outcome = space.command("translate", "models:/test/1", *arguments)
        assert (outcome.status, expected in outcome.err) == (2, True), outcome.err
