"""BLEU and chrF through sacreBLEU."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF

# sacreBLEU's own Japanese and Korean tokenizers need MeCab, so Japanese goes by characters.
_BLEU_TOKENIZERS = {
    **dict.fromkeys(["zh", "zho", "chi", "cmn", "yue"], "zh"),
    **dict.fromkeys(["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya"], "char"),
}


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    signatures: dict[str, str]


def score_translations(
    outputs: Sequence[str], references: Sequence[str], language: str, lowercase: bool
) -> Scores:
    """Score finished text against raw references."""
    tokenizer = _BLEU_TOKENIZERS.get(re.split("[-_]", language.lower())[0], "13a")
    metrics = {
        "bleu": BLEU(lowercase=lowercase, tokenize=tokenizer, force=True),
        "chrf": CHRF(lowercase=lowercase),
    }
    values = {
        name: each.corpus_score(outputs, [references]).score for name, each in metrics.items()
    }
    return Scores(values, {name: str(each.get_signature()) for name, each in metrics.items()})
