import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from seqcore.evaluation.measures import add_up, metrics_of
from seqcore.evaluation.scoring import Scorer, moses_tokenize

lines = st.lists(st.sampled_from(["a", "B", "cat.", "3,5", "é"]), max_size=9).map(" ".join)


def scores(scorer, outputs, *references, names=("bleu", "chrf")):
    return metrics_of(add_up(scorer.row_sums(names, outputs, references)))


@given(st.lists(st.tuples(lines, lines, lines), min_size=1, max_size=6), st.integers(1, 2))
def test_the_rows_sums_give_sacrebleus_corpus_scores(rows, count):
    outputs, *references = list(map(list, zip(*rows, strict=True)))[: 1 + count]
    oracles = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF(), "ter": sacrebleu.TER()}
    found = scores(Scorer("de"), outputs, *references, names=list(oracles))
    for name, oracle in oracles.items():
        assert found[name] == pytest.approx(oracle.corpus_score(outputs, references).score)
        assert Scorer("de").signature(name, count) == str(oracle.get_signature())


@pytest.mark.parametrize(("language", "tokenizer"), [("zh", "zh"), ("ZH-cn", "zh"), ("ja", "char")])
def test_the_tokenizer_follows_the_language(language, tokenizer):
    scorer, text = Scorer(language), ["明天我们去爷爷家"]
    assert scores(scorer, text, text) == pytest.approx({"bleu": 100, "chrf": 100})
    assert f"tok:{tokenizer}" in scorer.signature("bleu")
    assert scores(scorer, ["今天我们去爷爷家"], text, names=["ter"]) == {"ter": 100 / 8}


def test_scores_are_case_blind_only_when_the_job_lowercases():
    pair = ["ein hund läuft im park."], ["Ein Hund läuft im Park."]
    blind, strict = Scorer("de", lowercase=True), Scorer("de")
    assert scores(blind, *pair) == pytest.approx({"bleu": 100, "chrf": 100})
    assert max(scores(strict, *pair).values()) < 90
    assert all("case:lc" in blind.signature(name) for name in ("bleu", "chrf"))


def test_moses_tokens_are_those_that_multi30k_was_published_with():
    german = ["Ein Mann mit T-Shirt ruft „Hallo“ & lacht, z. B. am 3. Mai."]
    assert moses_tokenize(german, "de-DE", lowercase=True) == [
        "ein mann mit t-shirt ruft &quot; hallo &quot; &amp; lacht , z. b. am 3. mai ."
    ]
    assert moses_tokenize(["L'homme qu'il voit."], "fr", False) == [
        "L&apos; homme qu&apos; il voit ."
    ]


def test_tokenized_bleu_is_the_unsmoothed_formula_on_those_tokens():
    pair = ["l'homme voit un chat."], ["L'homme voit un chien."]
    found = scores(Scorer("fr", lowercase=True), *pair, names=["tokenized_bleu"])
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    assert found == pytest.approx({"tokenized_bleu": 100 * precisions**0.25})
