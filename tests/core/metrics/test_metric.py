from dataclasses import replace

import pytest

from seqcore.metrics.metric import ModelPair
from seqcore.metrics.table import METRICS

ALIKE = ModelPair(score_own_tokens=False, have_same_cleaning=True, have_same_vocabulary=True)
OTHER_TOKENS = {"have_same_vocabulary": False}
LANGUAGE_MODELS = OTHER_TOKENS | {"score_own_tokens": True}


@pytest.mark.parametrize(
    ("name", "differences", "obstacle"),
    [
        ("bleu", OTHER_TOKENS | {"have_same_cleaning": False}, None),
        ("bleu", {"signatures": ({"bleu": "tok:zh"}, {"bleu": "tok:13a"})}, "signature"),
        ("perplexity", {}, None),
        ("perplexity", OTHER_TOKENS, "vocabulary"),
        ("perplexity", {"have_same_cleaning": False}, "cleaning"),
        ("accuracy", OTHER_TOKENS, None),
        ("accuracy", LANGUAGE_MODELS, "vocabulary"),
        ("perplexity", LANGUAGE_MODELS | {"scores": [{"oov_rate": 0}] * 2}, "vocabulary"),
        ("bits_per_character", LANGUAGE_MODELS | {"scores": [{"oov_rate": 0}] * 2}, None),
        (
            "bits_per_character",
            LANGUAGE_MODELS | {"scores": [{"oov_rate": 0}, {"oov_rate": 0.1}]},
            "vocabulary",
        ),
    ],
)
def test_what_keeps_two_scores_from_being_compared(name, differences, obstacle):
    assert METRICS[name].obstacle(replace(ALIKE, **differences)) == obstacle
