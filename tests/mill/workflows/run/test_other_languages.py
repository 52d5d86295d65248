"""Jobs whose filters and scores depend on their languages."""

import json
import random

import pytest
import sacrebleu
from sacrebleu.tokenizers import tokenizer_ja_mecab

import seqmill
from workspace import TINY_MODEL, computed

KHMER = {"cat": "ឆ្មា", "dog": "ឆ្កែ", "sees": "ឃើញ", "eats": "ស៊ី", "fish": "ត្រី", "rice": "បាយ"}


def test_the_usual_ratio_is_each_sources_own_whatever_the_chunks(space):
    def rows(name, ratio, count):
        return "".join(f"{name}{i} {'a' * 80}\t{'b' * round(85 * ratio)}\n" for i in range(count))

    space.write("long.tsv", rows("x", 2.5, 120) + rows("y", 1, 25))
    space.write("even.tsv", rows("z", 1, 120) + rows("w", 2.5, 1))
    space.job("long.tsv", "even.tsv", filter={"max_char_ratio": 1.5})
    for size in (1000, 40):
        found = space.run(f"data.chunk_lines={size}", until="filter")["rows"]
        assert (found["kept"], found["dropped"]) == (240, {"ratio": 26})
    assert computed(space.plan(until="filter"))["filter"] == 0


def test_a_rule_that_cannot_judge_a_language_says_so_once_and_drops_nothing(space):
    space.write("a.tsv", "The road is closed today.\tLa route est fermée aujourd'hui.\n")
    space.write("b.tsv", "It is very cold here.\tЗдесь очень холодно.\n")
    space.job("a.tsv", "b.tsv", languages=["en", "mey"], filter={"preset": "web"})
    outcome = space.command("run", space.job_file, "--until", "filter", "--json")
    assert json.loads(outcome.out)["rows"]["kept"] == 2
    said = " ".join(outcome.err.split())
    assert [said.count(rule) for rule in ("min_script_share", "drop_wrong_language")] == [1, 1]


def test_a_missing_mecab_is_found_before_any_work(space, monkeypatch):
    monkeypatch.setattr(tokenizer_ja_mecab, "MeCab", None)
    space.write("a.tsv", "A dog.\t犬。\n")
    space.job("a.tsv", languages=["en", "ja"], evaluate={"tokenizer": "ja-mecab"}, **TINY_MODEL)
    assert "pip install 'sacrebleu[ja]'" in space.refusal(until=None)
    assert not (space.store / "clean").exists()


@pytest.mark.slow
def test_khmer_with_zero_width_spaces_is_scored_as_the_job_says(space, without_ray):
    chance = random.Random(0)
    rows = list(dict.fromkeys(tuple(chance.choices(list(KHMER), k=4)) for _ in range(3000)))
    pairs = [(" ".join(row), "\u200b".join(map(KHMER.get, row))) for row in rows]
    for name, some in ("train", pairs[60:]), ("valid", pairs[:30]), ("test", pairs[30:60]):
        space.write(f"{name}.tsv", "".join(f"{source}\t{target}\n" for source, target in some))
    space.job(
        "train.tsv",
        data={"valid": [{"path": "valid.tsv"}], "test": [{"path": "test.tsv"}]},
        languages=["en", "km"],
        tokenizer={"kind": "char"},
        model={"layers": 1, "dim": 48, "dropout": 0.0},
        train={"steps": 200, "batch_tokens": 1024, "checkpoint_every": 100, "workers": 1},
        evaluate={"tokenizer": "intl", "chrf_plus_plus": True, "ter": True},
        gate={"metric": "chrf_plus_plus"},
    )
    result = space.run(until=None)
    outputs = seqmill.load_model("models:/test/1", store=space.store).translate(
        [source for source, _ in pairs[30:60]]
    )
    references = [[target.replace("\u200b", "") for _, target in pairs[30:60]]]
    expected = sacrebleu.CHRF(word_order=2).corpus_score(outputs, references).score
    assert result["metrics"]["test.chrf_plus_plus"] == pytest.approx(expected)
    assert "tok:intl" in result["signatures"]["test.bleu"]
    assert computed(space.plan("evaluate.tokenizer=char", until=None))["train"] == 1
    assert (
        computed(space.plan("evaluate.chrf_plus_plus=false", "gate.metric=bleu", until=None))[
            "train"
        ]
        == 0
    )
