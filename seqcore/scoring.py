"""BLEU and chrF through sacreBLEU."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from seqcore.errors import require_at_least

# sacreBLEU's own Japanese and Korean tokenizers need MeCab, so Japanese goes by characters.
_BLEU_TOKENIZERS = {
    **dict.fromkeys(["zh", "zho", "chi", "cmn", "yue"], "zh"),
    **dict.fromkeys(["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya"], "char"),
}


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    signatures: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    tokenized_bleu: bool = False
    d2l_bleu: int | None = None  # The longest n-grams that it counts.

    def __post_init__(self) -> None:
        require_at_least(self, d2l_bleu=1)


def _base_language(language: str) -> str:
    return re.split("[-_]", language.lower())[0]


def score_translations(
    outputs: Sequence[str], references: Sequence[str], language: str, lowercase: bool
) -> Scores:
    """Score finished text against raw references."""
    from sacrebleu.metrics import BLEU, CHRF  # Reading a job file needs only the config above.

    tokenizer = _BLEU_TOKENIZERS.get(_base_language(language), "13a")
    metrics = {
        "bleu": BLEU(lowercase=lowercase, tokenize=tokenizer, force=True),
        "chrf": CHRF(lowercase=lowercase),
    }
    values = {
        name: each.corpus_score(outputs, [references]).score for name, each in metrics.items()
    }
    return Scores(values, {name: str(each.get_signature()) for name, each in metrics.items()})


def moses_tokenize(lines: Sequence[str], language: str, lowercase: bool) -> list[str]:
    """Normalise punctuation and split as Moses' scripts do."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    language = _base_language(language)
    normaliser, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [
        tokenizer.tokenize(
            normaliser.normalize(line.lower() if lowercase else line), return_str=True
        )
        for line in lines
    ]


def score_tokenized(
    outputs: Sequence[str], references: Sequence[str], language: str, lowercase: bool
) -> Scores:
    """BLEU as older papers give it: Moses' tokens, scored as multi-bleu.perl does."""
    from sacrebleu.metrics import BLEU

    bleu = BLEU(lowercase=lowercase, tokenize="none", smooth_method="none", force=True)
    written, wanted = (moses_tokenize(each, language, lowercase) for each in (outputs, references))
    value = bleu.corpus_score(written, [wanted]).score
    signature = f"{bleu.get_signature()}|sacremoses:{version('sacremoses')}"
    return Scores({"tokenized_bleu": value}, {"tokenized_bleu": signature})


def d2l_bleu(output: Sequence[str], reference: Sequence[str], order: int) -> float:
    """The sentence BLEU of Dive into Deep Learning, from 0 to 1. It favours longer matches."""
    if not output:
        return 0.0
    score = math.exp(min(0, 1 - len(reference) / len(output)))
    for n in range(1, min(order, len(output)) + 1):
        written, wanted = (
            Counter(tuple(words[at : at + n]) for at in range(len(words) - n + 1))
            for words in (output, reference)
        )
        score *= ((written & wanted).total() / written.total()) ** 0.5**n
    return score
