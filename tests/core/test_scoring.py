import pytest

from seqcore.scoring import score_translations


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
