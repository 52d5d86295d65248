"""Jobs and commands with published models, which are small and have random weights."""

import json
import re
import shutil

import pytest
from safetensors import safe_open

import seqmill
from plain_transformers import ENGLISH_TO_FRENCH
from published import pairs
from seqmill.stages.encode.stage import read_ids
from workspace import computed

TRAIN = {"steps": 40, "checkpoint_every": 20, "batch_tokens": 256, "learning_rate": 0.01}
SHORT = {"beam": 1, "max_length_ratio": 1.5}
ROWS = pairs(400)
VALID = ROWS[:30]


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def translation_job(space, parent, rows=ROWS[30:], model=None, **settings):
    space.write("train.tsv", tsv(rows))
    space.write("valid.tsv", tsv(VALID))
    tables = {"tokenizer": {}, "train": TRAIN, "decode": SHORT} | settings
    data = {"valid": [{"path": "valid.tsv"}]} | tables.pop("data", {})
    return space.job("train.tsv", data=data, model={"from": str(parent)} | (model or {}), **tables)


def test_one_command_fine_tunes_with_lora_and_says_whether_it_beat_the_original(
    space, without_ray, published
):
    import mlflow

    parent = shutil.copytree(published("marian"), space.folder / "opus")
    gate = {"against": "opus", "metric": "perplexity"}
    result = translation_job(
        space, "opus", model={"lora": 8}, gate=gate, tokenizer={"from": "opus"}
    ).run(until=None)
    decision, training = result["gate"], result["training"]
    assert (decision["promoted"], decision["against"]) == (True, str(parent))
    change = decision["against_metrics"]["valid.perplexity"]
    assert change["p_value"] < 0.05
    history = space.mlflow().get_metric_history(result["run_id"], "valid.checkpoint.perplexity")
    assert (history[0].step, history[0].value) == (0, pytest.approx(change["before"], rel=1e-4))

    for file in space.store.glob("checkpoints/*/*/weights.safetensors"):
        with safe_open(file, "pt") as saved:
            sizes = {name: saved.get_tensor(name).numel() for name in saved.keys()}  # noqa: SIM118
    assert sum(sizes.values()) == training["trained_parameters"] < training["parameters"]
    assert all(".lora_" in name for name in sizes)
    assert set(computed(space.run(until=None)).values()) == {0}

    uri, line = result["model"]["uri"], VALID[0][0]
    lineage = seqmill.lineage(uri, store=space.store)
    assert lineage["parents"]["parent.licence"] == "cc-by-nc-4.0"
    assert "model.safetensors" in lineage["recipe"]["parent"]["hugging_face_files"]
    version = space.mlflow().get_model_version("test", "1")
    assert "whose licence applies: cc-by-nc-4.0" in version.description
    space.write("again.toml", lineage["job"])
    again = seqmill.plan(space.folder / "again.toml", store=space.store)
    assert again.stages["train"].computed == 0

    shutil.rmtree(parent)  # The registered model stands alone.
    [expected] = seqmill.load_model(uri, store=space.store).translate([line])
    assert mlflow.pyfunc.load_model(version.source).predict([line]) == [expected]
    for kind in ("transformers", "ctranslate2"):
        output = space.folder / kind
        assert space.command("export", uri, "--to", kind, "-o", output).status == 0
        outcome = space.command("translate", output, "--beam", "1", stdin=line.encode())
        assert outcome.out.startswith(expected)

    worse = space.command(
        "run",
        space.job_file,
        f"model.from={uri}",
        f"tokenizer.from={uri}",
        f"gate.against={uri}",
        "train.learning_rate=1",
        "train.steps=1",
    )
    assert worse.status == 3
    assert re.search(rf"(?m)^against +set +its score .*\n{uri} +valid +\d", worse.out)
    assert f"Not promoted to @champion: Against {uri}" in worse.out


def test_shards_hold_transformers_ids_and_ngrams_are_counted_from_them(
    space, without_ray, published
):
    rows = [["A cat!", "Un chat!"], ["A cat! A dog.", "Un chat! Un chien."]]
    translation_job(space, published("gpt2"), rows, data={"valid": None}, filter={"enabled": False})
    [shard] = space.show("shards")
    source, target = read_ids((space.folder / shard["path"]).parent, as_stored=True)
    asked, reply = ENGLISH_TO_FRENCH["gpt2"](published("gpt2")).ids(*rows[0])
    assert target.to_lists()[0] == reply[:-1]
    assert str(source.to_lists()[0])[1:-1] in str(asked)
    counts = {tuple(each["tokens"]): each["count"] for each in space.show("ngrams")}
    assert counts["!",] == 2


def test_a_new_language_and_its_characters_are_reported_and_added(space, without_ray, published):
    rows = [[source, target.replace("e", "ж")] for source, target in ROWS if 0 < len(target) < 60]
    settings = {"languages": ["en", "gsw"], "filter": {"enabled": False}, "data": {"valid": None}}
    translation_job(space, published("nllb"), rows, **settings)
    vocabulary = space.run(until="vocab")["vocabulary"]
    text = "".join("".join(row) for row in space.texts()).replace(" ", "")
    known = set(json.loads((published("nllb") / "tokenizer.json").read_text())["model"]["vocab"])
    share = sum(each not in known for each in text) / len(text)
    assert vocabulary == {
        "unspelled_share": pytest.approx(share),
        "added_tokens": len(set(text) - known) + 1,
    }
    assert {"ж", "gsw_Latn"} <= {each["token"] for each in space.show("vocab")}
    kept = space.run(f"tokenizer.from={published('nllb')}", until="vocab")["vocabulary"]
    assert kept == {"unspelled_share": pytest.approx(share), "added_tokens": 1}


def test_an_own_parent_grows_too_and_starts_from_its_own_score(space, without_ray):
    tables = {"tokenizer": {"size": 120}, "model": {"layers": 1, "dim": 32, "heads": 2}}
    space.write("old.tsv", tsv(ROWS[30:]))
    space.write("valid.tsv", tsv(VALID))
    data = {"valid": [{"path": "valid.tsv"}]}
    first = space.job("old.tsv", data=data, train=TRAIN, decode=SHORT, **tables).run(until=None)
    rows = [["cat", "кот"], ["dog", "пёс"]]
    translation_job(space, first["model"]["uri"], rows, filter={"enabled": False})
    second = space.run("data.valid=[]", "model.dropout=0.0", until=None)
    assert second["vocabulary"]["added_tokens"] == 6
    assert seqmill.load_model(second["model"]["path"]).translate(["cat", "dog"]) == ["кот", "пёс"]


def test_a_published_model_translates_a_source_and_files_and_is_evaluated(
    space, without_ray, published
):
    lines, model = ["Le chat voit un chien.", "Une fille aime la voiture."], published("gpt2")
    space.write("news.fr", "\n".join(lines))
    flags = "--from", "fr", "--to", "en", "--beam", "1"
    piped = space.command("translate", model, *flags, stdin="\n".join(lines).encode()).out
    assert space.command("translate", model, space.folder / "news.fr", *flags).out == piped
    request = {"model": str(model), "language": "fr", "beam": 1}
    space.job({"path": "news.fr", "translate": request}, filter={"enabled": False})
    assert space.texts() == list(zip(piped.splitlines(), lines, strict=True))
    files = "--source", space.folder / "news.fr", "--ref", space.write("news.en", piped)
    scores = json.loads(space.command("evaluate", model, *files, *flags, "--json").out)
    assert scores["chrf"] == pytest.approx(100)
    # The references' language is the target, and not the first one that the model has.
    refusal = space.command("evaluate", published("t5"), *files, "--language", "de")
    assert "and not to de" in refusal.err
    del request["language"]
    space.job({"path": "news.fr", "translate": request})
    assert "translate.model translates both ways. Set `language`" in space.refusal()


@pytest.mark.parametrize(
    ("task", "parent", "model"),
    [
        ("lm", "llama", {"lora": 2}),
        ("mlm", "bert", {"kind": "bert", "layers": 2}),
        ("lm", "t5", {"kind": "ngram"}),
        ("lm", "gpt2", {"kind": "gru", "dim": 16}),
    ],
)
def test_other_tasks_start_from_a_published_model_or_its_tokenizer(
    space, without_ray, published, task, parent, model
):
    space.write("text.txt", "".join(f"{row[0]}\n" for row in ROWS))
    tables = {"model": model, "tokenizer": {}, "train": TRAIN}
    is_own = model.get("kind") in ("ngram", "gru")
    tables["tokenizer" if is_own else "model"] |= {"from": str(published(parent))}
    space.job("text.txt", task=task, languages=["en"], data={"holdout": 20}, **tables)
    result = space.run(until=None)
    history = space.mlflow().get_metric_history(result["run_id"], "valid.checkpoint.perplexity")
    assert result["metrics"]["valid.perplexity"] < (100 if is_own else 0.8 * history[0].value)
    assert ("valid.next_sentence_accuracy" in result["metrics"]) == (task == "mlm")
    if not is_own:  # The result can be a parent in its turn.
        assert space.plan(f"model.from={result['model']['uri']}", until="train")["why"]["train"]
    if task == "lm":
        assert seqmill.load_model(result["model"]["path"]).generate("The").startswith("The")


@pytest.mark.parametrize(
    ("parent", "overrides", "message"),
    [
        ("bert", "", 'is an encoder; it can start task = "mlm", "classify" or "tag"'),
        ("t5", "model.dim=64", "in the model that this job starts from it is 32"),
        ("t5", "train.fixed_length=true", "is for seqmill's own networks"),
        ("t5", "model.prompt=Translate", "must have {source} once"),
        ("t5", "model.prompt={target_lang}:{source}", "has {target_lang}; use"),
        ("t5", "model.revision=main", "needs model.from to be a Hub name"),
        ("t5", "model.from= model.lora=4", "is for a published model"),
        ("t5", 'gate.against={t5} languages=["en","ja"]', "that cannot be scored"),
        ("t5", "gate.against={bert}", 'gate.against is a model for task = "mlm"'),
        ("huge", "", "needs 1,6"),
        ("large", "", "Set model.lora = 16"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_any_data_is_read(
    space, published, parent, overrides, message
):
    import psutil

    folder = published(parent if parent in ("t5", "bert") else "t5")
    if parent in ("huge", "large"):
        folder = shutil.copytree(folder, space.folder / parent)
        # Each further token takes 32 weights, and a weight 4 bytes to run or 16 to train.
        tokens = 12_500_000_000 if parent == "huge" else psutil.virtual_memory().total // 32 // 8
        config = json.loads((folder / "config.json").read_text()) | {"vocab_size": tokens}
        (folder / "config.json").write_text(json.dumps(config))
    translation_job(space, folder)
    overrides = overrides.replace("{t5}", str(published("t5"))).replace(
        "{bert}", str(published("bert"))
    )
    assert message in space.refusal(*overrides.split(), until=None)
    assert not (space.store / "raw").exists()
