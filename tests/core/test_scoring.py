import pytest

from seqcore.scoring import moses_tokenize, score_tokenized, score_translations


@pytest.mark.parametrize(("language", "tokenizer"), [("zh", "zh"), ("ZH-cn", "zh"), ("ja", "char")])
def test_the_tokenizer_follows_the_language(language, tokenizer):
    scores = score_translations(
        ["明天我们去爷爷家"], ["明天我们去爷爷家"], language, lowercase=False
    )
    assert scores.values == pytest.approx({"bleu": 100, "chrf": 100})
    assert f"tok:{tokenizer}" in scores.signatures["bleu"]


def test_scores_are_case_blind_only_when_the_job_lowercases():
    pair = ["ein hund läuft im park."], ["Ein Hund läuft im Park."]
    blind, strict = (score_translations(*pair, "de", lowercase) for lowercase in (True, False))
    assert blind.values == pytest.approx({"bleu": 100, "chrf": 100})
    assert max(strict.values.values()) < 90
    assert all("case:lc" in signature for signature in blind.signatures.values())


def test_moses_tokens_are_those_that_multi30k_was_published_with():
    german = ["Ein Mann mit T-Shirt ruft „Hallo“ & lacht, z. B. am 3. Mai."]
    assert moses_tokenize(german, "de-DE", lowercase=True) == [
        "ein mann mit t-shirt ruft &quot; hallo &quot; &amp; lacht , z. b. am 3. mai ."
    ]
    assert moses_tokenize(["L'homme qu'il voit."], "fr", False) == [
        "L&apos; homme qu&apos; il voit ."
    ]


def test_tokenized_bleu_is_the_unsmoothed_formula_on_those_tokens():
    scores = score_tokenized(["l'homme voit un chat."], ["L'homme voit un chien."], "fr", True)
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    assert scores.values == pytest.approx({"tokenized_bleu": 100 * precisions**0.25})
