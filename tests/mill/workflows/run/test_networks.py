"""Each task's networks through the whole pipeline, and then through the commands."""

import json
import math
from pathlib import Path

import mlflow
import pytest
from sklearn.metrics import f1_score

import seqmill
from published import write_bert
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace, computed

TRAIN = {"steps": 60, "batch_tokens": 256, "checkpoint_every": 30, "learning_rate": 0.01}
SMALL = {"layers": 1, "dim": 32, "heads": 2}
LINES = list(
    dict.fromkeys(line.split("\t")[0] for line in generate_corpus(900).split("\n") if "\t" in line)
)
LINES = [line for line in LINES if 2 < len(line.split()) < 20 and line.isascii()]


def label(line):
    return "Is Mine" if line.lower().startswith("my ") else "none"


def tags(line):
    return " ".join("B-DET" if word.lower() in ("the", "my") else "O" for word in line.split())


@pytest.fixture(scope="module")
def space(tmp_path_factory, shared_ray):
    space = Workspace(tmp_path_factory.mktemp("networks"))
    for name, lines in (("train", LINES[40:]), ("valid", LINES[:40])):
        space.write(f"{name}.txt", "\n".join(lines))
        space.write(f"{name}.tags", "\n".join(map(tags, lines)))
        space.write(
            f"{name}.tsv", "label\tsentence\n" + "".join(f"{label(x)}\t{x}\n" for x in lines)
        )
    return space


def run(space, task, model, suffixes="txt", until=None, train=None, **settings):
    def path(name):
        return [f"{name}.{each}" for each in suffixes.split()]

    data = {"valid": [{"path": path("valid")}]} | settings.pop("data", {})
    settings = {"name": task, "languages": ["en"], "clean": {"lowercase": True}} | settings
    model = model if "from" in model else SMALL | model
    space.job(
        {"path": path("train")},
        task=task,
        model=model,
        data=data,
        train=TRAIN | (train or {}),
        **settings,
    )
    return space.run(until=until)


def served(space, result, lines):
    mlflow.set_tracking_uri(f"sqlite:///{space.store}/mlflow.db")
    try:
        return mlflow.pyfunc.load_model(
            "models:/{name}/{version}".format(**result["model"])
        ).predict(lines)
    finally:
        mlflow.set_tracking_uri(None)


def out(space, *arguments, stdin=""):
    outcome = space.command(*arguments, stdin=stdin.encode())
    assert outcome.status == 0, outcome.err
    return outcome.out


@pytest.fixture(scope="module")
def masked(space):
    return run(space, "mlm", {}, tokenizer={"kind": "wordpiece", "size": 400})


@pytest.fixture(scope="module")
def vectors(space):
    return run(space, "embed", {}, train={"subsample": 0.0})


@pytest.mark.slow
def test_a_language_model_trains_on_two_workers_as_on_one_and_scores_as_it_was_measured(space):
    model, train = {"kind": "lstm", "dropout": 0.0, "embedding": 32}, {"sequence_length": 16}
    result = run(
        space,
        "lm",
        model,
        train=train | {"workers": 2, "steps": 30, "schedule": "constant", "warmup": 3},
    )
    assert "ngram" not in result["stages"]
    path, metrics = result["model"]["path"], result["metrics"]
    scores = json.loads(out(space, "score", path, "--json", stdin="\n".join(LINES[:40])))
    for name in ("perplexity", "bits_per_character"):
        assert scores[name] == pytest.approx(metrics[f"valid.{name}"])
    assert metrics["valid.perplexity"] < 25
    sampled = out(space, "generate", path, "The", "--seed", 2, "--lines", 3).splitlines()
    assert (len(sampled), sampled[0].split()[0]) == (3, "the")
    apart = seqmill.load_model(path).score(LINES[:2], separately=True).log_probs
    assert served(space, result, LINES[:2]) == pytest.approx(apart)
    cut = space.command("generate", path, "--lines", 3, "--max-tokens", 1)
    assert (cut.out.count("\n"), "reached --max-tokens" in cut.err) == (1, True)
    assert "Its commands are: score" in space.command("export", path, "--to", "arpa", "-o", "x").err

    # The carried state passes from two workers, through a checkpoint, to one.
    resumed = space.run("train.workers=1", "train.steps=40", until="evaluate")
    afresh = space.run(
        "train.workers=1", "train.steps=40", "train.checkpoint_every=40", until="evaluate"
    )
    assert resumed["metrics"] == pytest.approx(afresh["metrics"], rel=1e-3)


def test_a_language_model_with_labels_writes_for_the_one_that_it_is_given(without_ray, space):
    result = run(space, "lm", {"kind": "gru"}, "tsv", data={"labelled": True}, train={"steps": 150})
    path = result["model"]["path"]
    for wanted in ("Is Mine", "none"):
        lines = out(
            space, "generate", path, "--label", wanted, "--seed", 1, "--lines", 20
        ).splitlines()
        assert list(map(label, lines)).count(wanted) >= 16
    assert "use one of Is Mine, none" in space.command("generate", path).err
    fitting, other = served(
        space, result, ["my cat sees a cat .\tIs Mine", "my cat sees a cat .\tnone"]
    )
    assert fitting > other


def test_a_masked_model_fills_blanks_and_says_why_it_cannot_generate(space, masked):
    path, metrics = masked["model"]["path"], masked["metrics"]
    assert {"valid.accuracy", "valid.next_sentence_accuracy"} < set(metrics)
    assert metrics["valid.perplexity"] < 100
    lines = out(space, "fill", path, stdin="The <mask> sees.\r\n\nNo blank\n").split("\n")
    assert (lines[1:], "<mask>" in lines[0]) == (["", "No blank", ""], False)
    assert served(space, masked, ["The <mask> sees."]) == lines[:1]
    assert len(out(space, "fill", path, "___ cat ___", "--top", 3).splitlines()) == 6
    refusal = space.command("generate", path, "the")
    assert (refusal.status, "both sides" in refusal.err, "fill" in refusal.err) == (2, True, True)


def test_a_classifier_starts_from_a_registered_encoder(space, masked, without_ray):
    result = run(space, "classify", {"from": "models:/mlm/1"}, "tsv", tokenizer={}, clean={})
    found = out(space, "predict", result["model"]["path"], stdin="\n".join(LINES[:40])).splitlines()
    wanted, metrics = list(map(label, LINES[:40])), result["metrics"]
    assert metrics["valid.f1"] == pytest.approx(f1_score(wanted, found, average="macro"))
    assert metrics["valid.accuracy"] > 0.9
    assert served(space, result, LINES[:40]) == found
    assert not any(computed(space.plan(until=None)).values())
    assert space.show("rows")[0]["text"] == [LINES[40].lower(), label(LINES[40])]
    assert out(space, "predict", result["model"]["path"], stdin=" \n") == "\n"
    assert 'it is "bert". Leave it out' in space.refusal("model.kind=transformer")


@pytest.mark.slow
def test_a_tagger_starts_from_word_vectors(space, vectors):
    model = {"kind": "lstm", "vectors": vectors["model"]["path"]}
    result = run(space, "tag", model, "txt tags", tokenizer={"size": 500}, train={"workers": 2})
    assert result["training"]["tokens_with_vectors"] > 20
    assert result["metrics"]["valid.span_f1"] > 0.95
    assert out(space, "predict", result["model"]["path"], LINES[0]) == tags(LINES[0]) + "\n"
    assert "set model.embedding = 32" in space.refusal("model.dim=16")


def test_word_vectors_have_neighbours_and_an_export(space, vectors):
    path, file = vectors["model"]["path"], space.folder / "vectors.txt"
    assert vectors["metrics"]["valid.loss"] < 0.7 * 6 * math.log(2)
    assert len(out(space, "neighbours", "models:/embed/1", "Cat", "--top", 4).splitlines()) == 4
    out(space, "export", path, "--to", "word2vec", "-o", file)
    assert file.read_text().split("\n")[0].endswith(" 32")
    assert served(space, vectors, ["cat", "zzz"]).any(axis=1).tolist() == [True, False]
    space.job("train.tsv", task="classify", languages=["en"], model={"from": path})
    assert "model.vectors" in space.refusal()


@pytest.mark.slow
def test_a_pair_classifier_starts_from_a_hugging_face_folder(space, without_ray):
    write_bert(space.folder / "bert", with_heads=False)
    words = ["cat", "dog", "the", "sat"]
    rows = [
        f"{a}s,{b} {c},{'yes' if b == 'cat' else 'no'}\n"
        for a in words
        for b in words
        for c in words
    ]
    space.write("pairs.csv", "sentence1,sentence2,label\n" + "".join(rows))
    settings = {"model": {"from": "bert"}, "train": TRAIN, "tokenizer": {}}
    result = space.job(
        "pairs.csv", name="pairs", task="classify", languages=["en", "en"], **settings
    ).run(until=None)
    path = result["model"]["path"]
    assert out(space, "predict", path, stdin="dogs\tcat sat\ncats\tdog sat\n") == "yes\nno\n"
    assert (
        "line 2: this model labels pairs" in space.command("predict", path, stdin=b"a\tb\nc\n").err
    )
    provenance = json.loads(Path(path, "provenance.json").read_text())
    assert "model.safetensors" in provenance["recipe"]["parent"]["hugging_face_files"]
    space.job("train.txt", task="mlm", languages=["en"], **settings | {"train": {"steps": 1}})
    assert "starts afresh" in space.command("run", space.job_file, "--until", "train").err


@pytest.mark.slow
def test_a_recurrent_model_learns_dialogue_and_shows_its_attention(space, without_ray):
    for name, lines in (
        ("talk.tsv", LINES[80:]),
        ("valid.tsv", LINES[40:60]),
        ("test.tsv", LINES[60:80]),
    ):
        space.write(name, "".join(f"{line}\tYou said {line.split()[1]}.\n" for line in lines))
    data = {split: [{"path": f"{split}.tsv"}] for split in ("valid", "test")}
    settings = {
        "model": SMALL | {"kind": "gru"},
        "train": TRAIN | {"steps": 150},
        "evaluate": {"d2l_bleu": 2},
        "filter": {"drop_overlap": False},
    }
    space.job("talk.tsv", name="talk", languages=["en", "en"], data=data, **settings)
    result = space.run(until=None)
    assert 0.8 < result["metrics"]["test.d2l_bleu"] <= 1
    files = "--attention", space.folder / "a.jsonl", "--heat-map", space.folder / "a.svg"
    text = f"{LINES[0]}\n\n$\\frac <b>\n"
    lines = out(space, "translate", result["model"]["path"], "--exact", *files, stdin=text).split(
        "\n"
    )
    assert lines[:2] == [f"You said {LINES[0].split()[1]}.", ""]
    records = list(map(json.loads, (space.folder / "a.jsonl").read_text().splitlines()))
    assert [(each["line"], bool(each["weights"])) for each in records] == [
        (1, True),
        (2, False),
        (3, True),
    ]
    assert sorted(each.name for each in space.folder.glob("*.svg")) == ["a-3.svg", "a.svg"]
    search = "translate", result["model"]["path"], "--exact", "--length-penalty", 5
    assert "stdin:2: Exact search would" in space.command(*search, stdin=b"\nThe cat.\n").err


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            'task=translate languages=["en","de"] model.kind=bert',
            'use "transformer", "rnn", "gru" or "lstm"',
        ),
        ("task=lm model.kind=bert", 'which is for task = "mlm", "classify" or "tag"'),
        ("task=mlm model.kind=window", 'use "transformer", "bert", "rnn", "gru" or "lstm"'),
        ("task=embed model.kind=LSTM", 'no kind of model; for task = "embed", use "word2vec"'),
        ("task=lm model.kind=gru model.bidirectional=true", "model.bidirectional is true"),
        ("task=mlm model.kind=gru model.bidirectional=false", "model.bidirectional is false"),
        ("task=classify train.best_by=bleu", 'use "accuracy" or "f1"'),
        ("task=lm data.labelled=true", "with a network"),
        ("task=classify train.negatives=5", 'is for task = "lm" or "embed"'),
    ],
)
def test_a_pairing_that_makes_no_sense_names_what_would_work(space, overrides, expected):
    assert expected in space.job("train.txt", languages=["en"]).refusal(*overrides.split())


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("a.tsv", "good film\tpos\nbad, film\tneg\n", {}),
        ("a.tsv", "My data\r\n\r\nLabel\tReview\r\npos\tgood film\r\nneg\tbad, film\r\n", {}),
        ("a.csv", 'id;text;label\n1;good film;pos\n2;"bad, film";neg\n', {}),
        (
            "a.jsonl",
            '{"text": "good film", "label": "pos"}\n{"label": "neg", "text": "bad, film"}\n',
            {},
        ),
        ("a.label", "pos good film\n\nneg\tbad, film\n", {}),
        ("a.txt", "__label__pos good film\n__label__neg bad, film", {"format": "labelled"}),
    ],
)
def test_labelled_rows_read_alike_in_each_layout(tmp_path, name, content, source):
    space = Workspace(tmp_path)
    space.write(name, content)
    rows = space.job({"path": name} | source, task="classify", languages=["en"]).read()
    assert [row[2:] for row in rows if row[1] == "kept"] == [
        ("good film", "pos"),
        ("bad, film", "neg"),
    ]


def test_texts_in_the_place_of_labels_are_refused(space):
    space.write("swapped.tsv", "".join(f"{label(line)}\t{line}\n" for line in LINES))
    space.job("swapped.tsv", task="classify", languages=["en"])
    assert "unclear which columns" in space.refusal(until="vocab")
    space.job({"path": "swapped.tsv", "columns": [1, 2]}, task="classify", languages=["en"])
    assert "Hardly any label is used twice" in space.refusal(until="vocab")


def test_labels_that_do_not_match_are_named_before_training(space):
    def job(valid):
        space.write("other.tsv", "".join(f"text {n}\t{x}\n" for n, x in enumerate(valid)))
        data = {"valid": [{"path": "other.tsv"}]}
        return space.job("own.tsv", task="classify", languages=["en"], data=data)

    space.write("own.tsv", "a\t0\nb\t1\nc\tno\nd\tNO\n")
    refusal = job(["0.0", "1.0"]).refusal(until="vocab")
    assert "such as '0.0', '1.0'. Spell them as training does: '0', '1', 'NO', 'no'" in refusal
    outcome = job(["0", "2", "2"]).command("run", space.job_file, "--until", "vocab")
    assert (outcome.status, "2 of 3 valid labels" in outcome.err) == (0, True)
    assert "count as different: 'NO', 'no'." in outcome.err


def test_a_long_review_is_kept(space):
    space.write("long.tsv", "so good " * 2000 + "\tpos\nbad\tneg\n")
    space.job("long.tsv", task="classify", languages=["en"])
    assert space.run(until="filter")["rows"]["kept"] == 2
    assert space.run("filter.max_words=250", until="filter")["rows"]["dropped"] == {"too_long": 1}


@pytest.mark.slow
def test_calibration_lowers_valid_perplexity_and_trains_nothing_again(space):
    model, train = {"kind": "gru", "dropout": 0.0}, {"steps": 3, "workers": 2}
    plain = run(space, "lm", model, until="evaluate", train=train)
    saved = set(space.store.glob("checkpoints/*/*"))
    scaled = run(space, "lm", model, until="evaluate", train=train | {"calibrate": True})
    assert set(space.store.glob("checkpoints/*/*")) == saved
    assert "output_scale" not in plain["training"]
    assert scaled["training"]["output_scale"] < 1  # After three steps, its guesses are still noise.
    assert scaled["metrics"]["valid.perplexity"] < plain["metrics"]["valid.perplexity"]
