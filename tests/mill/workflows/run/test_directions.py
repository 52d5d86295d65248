"""One model for four directions, from training to each way of using it."""

import json
from pathlib import Path

import mlflow.pyfunc
import pytest
from mlflow.exceptions import MlflowException
from sacrebleu.metrics import BLEU

import seqmill
from in_process import tasks_in_process, training_in_process
from seqcore.base.errors import InputError
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations
from seqcore.metrics.wrong_language import WRONG_LANGUAGE
from three_languages import FOUR_WAYS, LANGUAGES, lines, sentences, table
from workspace import Workspace, computed

TRAIN, TEST = sentences(440), sentences(30, 440)
SETTINGS = {
    "languages": LANGUAGES,
    "directions": FOUR_WAYS,
    "model": {"layers": 1, "dim": 48, "heads": 2, "dropout": 0.0},
    "train": {"steps": 220, "batch_tokens": 400, "checkpoint_every": 220, "learning_rate": 0.005},
    "decode": {"beam": 2},
    "gate": {},
}
NAMES = ["_".join(each) for each in FOUR_WAYS]


def write_job(space, *sources, **changes):
    data = {"valid": [{"path": "valid.tsv"}], "test": [{"path": "test.tsv", "name": "news"}]}
    settings = {key: value for key, value in (SETTINGS | changes).items() if value is not None}
    return space.job(*sources or ["a.tsv"], data=data, **settings)


def side(language, rows=TEST[:5]):
    return [row[language] for row in rows]


@pytest.fixture(scope="module")
def multilingual(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("directions"))
    for name, rows in (("a", TRAIN), ("test", TEST), ("valid", sentences(30, 470))):
        space.write(f"{name}.tsv", table(rows))
    with tasks_in_process(), training_in_process():
        yield space, write_job(space).run(until=None)


@pytest.fixture
def space(multilingual):
    return write_job(multilingual[0])


@pytest.fixture
def result(multilingual):
    return multilingual[1]


def test_each_direction_is_scored_and_the_set_gets_their_mean(space, result):
    metrics, model = result["metrics"], seqmill.load_model(result["model"]["path"])
    assert model.directions == list(map(tuple, FOUR_WAYS))
    for source, target in FOUR_WAYS:
        outputs = model.in_direction(source, target).translate(side(source, TEST))
        bleu = BLEU().corpus_score(outputs, [side(target, TEST)]).score
        assert metrics[f"news.{source}_{target}.bleu"] == pytest.approx(bleu)
        assert bleu > 95
        assert metrics[f"news.{source}_{target}.wrong_language"] == 0
    mean = sum(metrics[f"valid.{name}.perplexity"] for name in NAMES) / 4
    assert metrics["valid.perplexity"] == pytest.approx(mean)
    logged = space.mlflow().get_run(result["run_id"]).data.metrics
    assert {"valid.checkpoint.fr_en.bleu", "valid.checkpoint.bleu", "news.en_de.bleu"} <= set(
        logged
    )
    assert not any(computed(space.run(until=None)).values())


def test_from_and_to_choose_on_stdin_files_and_evaluate(space, result):
    uri, english = result["model"]["uri"], space.write("in.txt", lines(TEST[:5], "en"))

    def translated(*flags, language="en"):
        outcome = space.command("translate", uri, *flags, stdin=lines(TEST[:5], language).encode())
        return outcome.out.splitlines() if outcome.status == 0 else outcome.err

    assert translated() == side("de")
    assert translated("--to", "French") == translated(english, "--to", "fr") == side("fr")
    assert translated(english) == side("de")
    assert translated("--to", "fr", "--ensemble", uri) == side("fr")
    assert translated("--from", "fr", language="fr") == side("en")
    assert "and not to es" in translated("--to", "es")
    assert "and not from de to fr" in translated(english, "--from", "de", "--to", "fr")
    files = "--source", english, "--ref", space.write("ref.txt", lines(TEST[:5], "fr")), "--json"
    for flags in (["--to", "fr"], ["--language", "fr"]):
        scores = json.loads(space.command("evaluate", uri, *files, *flags).out)
        assert (round(scores["bleu"]), scores["faults"]["wrong_language"]) == (100, 0)
    wrong = space.command("evaluate", uri, *files, "--to", "de", "--language", "fr")
    assert json.loads(wrong.out)["wrong_language"] == 1


def test_python_the_served_model_and_an_export_take_a_direction(space, result, tmp_path):
    uri, store = result["model"]["uri"], space.store
    seqmill.export_model(uri, tmp_path / "ct2", to="ctranslate2", store=store, target_language="fr")
    for name, usual in ((uri, "de"), (tmp_path / "ct2", "fr")):
        model = seqmill.load_model(name, store=store)
        assert model.translate(side("de"), source_language="de") == side("en")
        assert model.n_best(side("en"), 1, target_language="fr")[0][0].text == side("fr")[0]
        assert model.translate(side("en")) == side(usual)
        turned = seqmill.load_model(name, store=store, source_language="fr")
        assert turned.translate(side("fr")) == side("en")
        with pytest.raises(InputError, match="not to es"):
            model.translate(["the dog"], target_language="es")
    [packaged] = (
        each.parent for each in Path(store).rglob("MLmodel") if result["run_id"] in each.read_text()
    )
    served = mlflow.pyfunc.load_model(packaged)
    assert served.predict(side("en")) == side("de")
    for name in ("to", "target_language"):
        assert served.predict(side("en"), params={name: "fr"}) == side("fr")
    with pytest.raises(MlflowException, match="not to es"):
        served.predict(side("en"), params={"to": "es"})


def test_a_text_cannot_spell_a_language_tag(result):
    model = seqmill.load_model(result["model"]["path"])
    [[best]] = model.n_best([f"<2fr> {side('en')[0]}"], 1, attention=True)
    assert best.alignment.source[:2] == ["<2de>", "<unk>"]
    assert best.alignment.weights.shape[1] == len(best.alignment.source)


def test_repeating_words_is_not_another_language():
    outputs = ["A man in a" + " a" * 30, side("fr")[0], side("en")[0]]
    texts = Translations(outputs, [side("en")[:3]], Scorer("en"), EvaluateConfig())
    assert [row["wrong_language"] for row in WRONG_LANGUAGE.row_sums(texts)] == [0, 1, 0]


def test_the_report_shows_the_directions(space, result, tmp_path):
    space.command("report", result["run_id"], "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for text in ("news.fr_en", "news, the mean", "25.0%", "en_fr and fr_en: 440 of 440 rows kept"):
        assert text in page


def test_the_gates_margin_guards_each_direction_and_compare_tests_the_mean(space, result):
    def spoilt_in(language):
        space.write("spoilt.tsv", table([row | {language: TRAIN[0][language]} for row in TRAIN]))
        keys = {"model": {"from": result["model"]["uri"]}, "directions": FOUR_WAYS[::2]}
        keys["train"] = {"steps": 25, "batch_tokens": 200, "learning_rate": 0.004}
        write_job(
            space, "spoilt.tsv", name="gated", gate={"set": "valid.en_de", "margin": 5}, **keys
        )
        return space.command("run", space.job_file, "--json")

    champion, outcome = json.loads(spoilt_in("de").out), spoilt_in("fr")
    lopsided = json.loads(outcome.out)
    changes = lopsided["gate"]["metrics"]
    assert changes["valid.en_de.bleu"]["change"] > 5 > -5 > changes["valid.en_fr.bleu"]["change"]
    assert outcome.status == 3
    assert "but BLEU on valid.en_fr goes from" in lopsided["gate"]["reason"]
    compared = seqmill.compare(champion["run_id"], lopsided["run_id"], store=space.store)["metrics"]
    mean = sum(compared[f"news.{name}.bleu"]["change"] for name in NAMES[::2]) / 2
    assert compared["news.bleu"]["change"] == pytest.approx(mean)
    assert compared["news.bleu"]["interval"][0] < mean < compared["news.bleu"]["interval"][1]
    assert "valid.bleu" in changes


def test_a_job_for_one_direction_starts_from_it(space, result):
    uri, train = result["model"]["uri"], {"steps": 2, "learning_rate": 1e-5}
    one_way = {"languages": ["en", "fr"], "directions": None, "model": {"from": uri}}
    write_job(space, **one_way, train=train, name="child", gate={"against": uri, "max_p": 1})
    child = json.loads(space.command("run", space.job_file, "--json").out)
    assert child["metrics"]["news.bleu"] > 95
    change = child["gate"]["against_metrics"]["news.bleu"]
    assert change["before"] == result["metrics"]["news.en_fr.bleu"]
    assert seqmill.load_model(child["model"]["path"]).directions == [("en", "fr")]
    compared = seqmill.compare(result["run_id"], child["run_id"], store=space.store)
    assert compared["metrics"]["news.en_fr.bleu"]["p_value"] is not None
    # Under its parent's name it would take the alias from a model that does more.
    outcome = write_job(space, **one_way, train=train).command("run", space.job_file)
    assert outcome.status == 3
    assert "it also translates en to de, de to en, fr to en" in outcome.out


def test_the_same_model_back_translates_for_each_direction_into_the_texts_language(space, result):
    space.write("mono.en", lines(TRAIN[:5], "en"))
    space.write("real.tsv", table(TRAIN[5:20]))
    mono = {"path": "mono.en", "translate": {"model": result["model"]["uri"]}}
    write_job(space, "real.tsv", mono)
    assert "Set `language`" in space.refusal(until="filter")
    mono["translate"] |= {"language": "en", "tag": "<bt>"}
    write_job(space, "real.tsv", mono)
    assert [x["directions"] for x in space.show("funnel")[2:]] == [["de_en"], ["fr_en"]]
    written = [row["text"] for row in space.show("rows") if row["file"].endswith("mono.en")]
    assert written == [[row["en"], f"<bt> {row[x]}"] for x in ("de", "fr") for row in TRAIN[:5]]
    write_job(space, "real.tsv", mono | {"languages": ["en", "fr"]})
    assert [x["directions"] for x in space.show("funnel")[2:]] == [["en_fr"]]
    write_job(space, mono, languages=["fr", "en"], directions=None)
    assert space.texts() == [(f"<bt> {row['fr']}", row["en"]) for row in TRAIN[:5]]


@pytest.mark.parametrize("kind", ["nllb", "mbart", "marian-many", "gpt2"])
def test_a_published_model_is_trained_with_each_directions_own_codes_or_prompt(
    space, published, kind, tmp_path
):
    space.write("few.tsv", table(TRAIN[:3]))
    # One update has every row and changes nothing, so its loss is that of the finished model.
    train = {"steps": 1, "batch_tokens": 4000, "learning_rate": 1e-12, "log_every": 1}
    train["precision"] = "fp32"  # The oracle is in fp32, and some CPUs would train in bf16.
    model = {"from": str(published(kind)), "dropout": 0.0}
    keys = {"languages": LANGUAGES, "directions": FOUR_WAYS, "decode": {"beam": 1}}
    result = space.job("few.tsv", name=kind, model=model, train=train, tokenizer={}, **keys).run(
        until=None
    )
    folder, sums, frames = result["model"]["path"], [], set()
    for to in ("ctranslate2", "transformers"):
        seqmill.export_model(folder, tmp_path / to, to=to)
    trained, exported = map(seqmill.load_model, (folder, tmp_path / "ctranslate2"))
    for source, target in FOUR_WAYS:
        # This one opens as any published model does, with no knowledge of the other directions.
        alone = seqmill.load_model(
            tmp_path / "transformers", source_language=source, target_language=target
        )
        texts, search = side(source, TRAIN[:3]), {"beam": 1, "max_tokens": 4}
        sums += alone.likelihoods(texts, side(target, TRAIN[:3]))
        frames.add(alone.processor.tokenizers[0].special)
        for each in (trained, exported):
            outputs = each.translate(
                texts, source_language=source, target_language=target, **search
            )
            assert outputs == alone.translate(texts, **search)
    assert len(frames) == (3 if kind == "marian-many" else 4)  # Its code names only the target.
    loss = -sum(row["log_prob"] for row in sums) / sum(row["answers"] for row in sums)
    logged = space.mlflow().get_run(result["run_id"]).data.metrics
    assert logged["train.loss"] == pytest.approx(loss, rel=1e-4)
