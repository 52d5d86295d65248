from dataclasses import replace

import pytest

from seqcore.metrics.scoring import metric_versions, text_sums
from seqcore.metrics.table import METRICS
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations


def test_keys_change_with_the_version_of_a_metric_that_is_on_and_only_then(monkeypatch):
    usual, with_ter = EvaluateConfig(), EvaluateConfig(ter=True)
    assert metric_versions(usual) == metric_versions(with_ter) == Scorer("de").metric_versions
    monkeypatch.setitem(METRICS, "ter", replace(METRICS["ter"], version=2))
    assert metric_versions(usual) == ("bleu", "chrf")
    assert metric_versions(with_ter) == ("bleu", "chrf", "ter@2")


def test_a_statistic_that_another_metric_could_read_is_refused(monkeypatch):
    every_metric = EvaluateConfig(chrf_plus_plus=True, ter=True, tokenized_bleu=True, d2l_bleu=2)
    texts = Translations(["ein Hund"], [["ein Hund"]], Scorer("de"), every_metric)
    assert text_sums(texts)[0]["d2l_bleu"] == 1
    toy = replace(METRICS["bleu"], name="gap", row_sums=lambda _: [{"characters": 8}])
    monkeypatch.setitem(METRICS, "gap", toy)
    with pytest.raises(ValueError, match='"characters" must start with "gap"'):
        text_sums(texts)
