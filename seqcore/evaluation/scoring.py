"""BLEU, chrF and TER through sacreBLEU, as sums for each row."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from seqcore.errors import ConfigError, InputError, require_at_least
from seqcore.text.languages import base_code

Sums = dict[str, float]

TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")
# sacreBLEU's own Japanese and Korean tokenizers need MeCab, so Japanese goes by characters.
_BY_LANGUAGE = {
    **dict.fromkeys(["zh", "yue"], "zh"),
    **dict.fromkeys(["ja", "th", "lo", "km", "my"], "char"),
}
# How many sums each metric has for a row.
_COUNTS = {"bleu": 10, "chrf": 18, "ter": 2, "tokenized_bleu": 10}
_MOST_WORDS_FOR_TER = 500


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    ter: bool = False
    tokenized_bleu: bool = False
    d2l_bleu: int | None = None  # The longest n-grams that it counts.

    def __post_init__(self) -> None:
        require_at_least(self, d2l_bleu=1)

    @property
    def metrics(self) -> list[str]:
        """Those that sacreBLEU gives."""
        return ["bleu", "chrf", *(name for name in ("ter", "tokenized_bleu") if vars(self)[name])]


def moses_tokenize(lines: Sequence[str], language: str, lowercase: bool) -> list[str]:
    """Normalise punctuation and split as Moses' scripts do."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    language = base_code(language)
    normaliser, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [
        tokenizer.tokenize(
            normaliser.normalize(line.lower() if lowercase else line), return_str=True
        )
        for line in lines
    ]


@dataclass(frozen=True)
class Scorer:
    """Scores finished text in one language against raw references."""

    language: str
    lowercase: bool = False
    tokenizer: str | None = None  # For BLEU, in place of the language's.

    def __post_init__(self) -> None:
        if self.tokenizer not in (None, *TOKENIZERS):
            raise ConfigError("tokenizer", f"is {self.tokenizer!r}; use {', '.join(TOKENIZERS)}")

    def metric(self, name: str, references: int = 1) -> Any:
        from sacrebleu.metrics import BLEU, CHRF, TER  # Reading a job file needs none of them.

        language, case = base_code(self.language), {"lowercase": self.lowercase}
        if name == "bleu":
            tokenizer = self.tokenizer or _BY_LANGUAGE.get(language, "13a")
            try:
                metric = BLEU(**case, tokenize=tokenizer, force=True)
            except RuntimeError:
                raise InputError(
                    f"{tokenizer} needs MeCab. Install it: pip install 'sacrebleu[{tokenizer[:2]}]'"
                ) from None
        elif name == "tokenized_bleu":  # As multi-bleu.perl has it.
            metric = BLEU(**case, tokenize="none", smooth_method="none", force=True)
        elif name == "ter":
            by_character = language in ("zh", "yue", "ja")
            metric = TER(normalized=by_character, asian_support=by_character)
        else:
            metric = CHRF(**case)
        metric.num_refs = references
        return metric

    def signature(self, name: str, references: int = 1) -> str:
        moses = f"|sacremoses:{version('sacremoses')}" if name == "tokenized_bleu" else ""
        return f"{self.metric(name, references).get_signature()}{moses}"

    def why_no_ter(self, texts: Sequence[Sequence[str]]) -> str | None:
        """Its search for shifts takes minutes on a line as long as a page."""
        split = self.metric("ter").tokenizer
        for number, row in enumerate(zip(*texts, strict=True), start=1):
            if (words := max(len(split(each).split()) for each in row)) > _MOST_WORDS_FOR_TER:
                return (
                    f"Line {number} has {words} words, and TER takes up to {_MOST_WORDS_FOR_TER}."
                )
        return None

    def row_sums(
        self, names: Sequence[str], outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> list[Sums]:
        """`references` has a whole list of lines for each reference."""
        rows: list[Sums] = [{} for _ in outputs]
        if "ter" in names and self.why_no_ter([outputs, *references]):
            raise InputError(
                f"A line has over {_MOST_WORDS_FOR_TER} words, which is too many for TER. Split "
                "it into sentences, or set evaluate.ter = false."
            )
        for name in names if rows else ():
            texts: Sequence[Sequence[str]] = [outputs, *references]
            if name == "tokenized_bleu":
                texts = [moses_tokenize(each, self.language, self.lowercase) for each in texts]
            # Its own significance tests call this too. No public method gives a row's counts.
            counted = self.metric(name)._extract_corpus_statistics(texts[0], texts[1:])
            for row, counts in zip(rows, counted, strict=True):
                row.update(zip(_keys(name), counts, strict=True))
        return rows


@cache
def _keys(name: str) -> list[str]:
    return [f"{name}/{index}" for index in range(_COUNTS[name])]


@cache
def _formula(name: str) -> Any:
    """Once the counts are made, language and case play no part."""
    return Scorer("en").metric(name)._compute_score_from_stats


def scores_of(sums: Mapping[str, float]) -> dict[str, float]:
    return {
        name: float(_formula(name)([sums[key] for key in _keys(name)]).score)
        for name in _COUNTS
        if _keys(name)[0] in sums
    }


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
