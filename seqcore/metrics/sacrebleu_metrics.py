"""BLEU, chrF and TER, computed by sacreBLEU.

This is the only module that uses private parts of sacreBLEU. No public method gives a row's chrF
counts, or a chrF or TER score from summed counts. Its own significance tests make the same calls.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

import regex

from seqcore.base.errors import InputError
from seqcore.metrics.metric import TextMetric
from seqcore.metrics.sums import Sums
from seqcore.metrics.translation import Scorer, Translations
from seqcore.text.languages import base_code
from seqcore.text.scripts import ANY_UNSPACED

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric as Sacrebleu

_MAX_WORDS_FOR_TER = 500  # TER's search for shifts takes minutes on a line as long as a page.
# Roughly a syllable of a script without spaces: any vowel that is written first, a letter with its
# marks, up to two letters without marks, and Tibetan's dot. By single letters, TER would take
# seconds for each line.
_LEADING_VOWEL = r"\p{Logical_Order_Exception}"
_SYLLABLE = regex.compile(
    rf"(?={ANY_UNSPACED}){_LEADING_VOWEL}?\X\p{{M}}*"
    rf"(?:(?={ANY_UNSPACED})(?!{_LEADING_VOWEL})\p{{L}}(?!\p{{M}})){{0,2}}\u0f0b?"
)


def _metric(
    name: str,
    title: str,
    counts: int,
    build: Callable[[Scorer], "Sacrebleu"],
    prepare: Callable[[Translations], list[list[str]]] = lambda texts: texts.cleaned,
    describe: Callable[[Scorer], str] = lambda scorer: "",
) -> TextMetric:
    """Wrap the sacreBLEU metric that `build` returns, which has `counts` statistics for a row.

    `prepare` returns the outputs and then each reference, as sacreBLEU should get them. `describe`
    returns a suffix for the signature, which records that preparation.
    """
    keys = [f"{name}/{index}" for index in range(counts)]
    formula = cache(lambda: build(Scorer("en")))  # Language and case matter only for counting.

    def row_sums(texts: Translations) -> list[Sums]:
        outputs, *references = prepare(texts)
        rows = build(texts.scorer)._extract_corpus_statistics(outputs, references)
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def value(sums: Mapping[str, float]) -> float | None:
        if keys[0] not in sums:
            return None
        return float(formula()._compute_score_from_stats([sums[key] for key in keys]).score)

    def signature(scorer: Scorer, references: int) -> str:
        metric = build(scorer)
        metric.num_refs = references
        unicode = "|unicode:NFC" if scorer.composes_accents else ""
        return f"{metric.get_signature()}{describe(scorer)}{unicode}"

    return TextMetric(name, title, value, row_sums=row_sums, signature=signature)


def _chrf(scorer: Scorer, word_order: int = 0) -> "Sacrebleu":
    from sacrebleu.metrics import CHRF  # Slow to import, and reading a job file does not need it.

    return CHRF(lowercase=scorer.lowercase, word_order=word_order)


def _ter(scorer: Scorer) -> "Sacrebleu":
    from sacrebleu.metrics import TER

    return TER(normalized=scorer.has_han, asian_support=scorer.has_han)


def _multi_bleu(scorer: Scorer) -> "Sacrebleu":
    """Return BLEU as Moses' multi-bleu.perl computes it."""
    from sacrebleu.metrics import BLEU

    return BLEU(scorer.lowercase, tokenize="none", smooth_method="none", force=True)


def moses_tokenize(lines: Sequence[str], language: str, lowercase: bool) -> list[str]:
    """Normalise punctuation and split words as Moses' scripts do."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    language = base_code(language)
    normaliser, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    normalised = (normaliser.normalize(line.lower() if lowercase else line) for line in lines)
    return [tokenizer.tokenize(line, return_str=True) for line in normalised]


def _moses_tokens(texts: Translations) -> list[list[str]]:
    scorer = texts.scorer
    return [moses_tokenize(lines, scorer.language, scorer.lowercase) for lines in texts.cleaned]


def _syllables(texts: Translations) -> list[list[str]]:
    """Split the scripts without spaces that TER cannot split: all but Chinese and Japanese."""
    if not texts.scorer.is_unspaced_alphabet:
        return texts.cleaned
    return [[_SYLLABLE.sub(r" \g<0> ", line) for line in lines] for lines in texts.cleaned]


def why_no_ter(texts: Translations) -> str | None:
    """Name the first line that is too long for TER, if there is one."""
    split = _ter(texts.scorer).tokenizer
    for number, row in enumerate(zip(*_syllables(texts), strict=True), start=1):
        if (words := max(len(split(line).split()) for line in row)) > _MAX_WORDS_FOR_TER:
            return f"Line {number} has {words} words, and TER takes up to {_MAX_WORDS_FOR_TER}."
    return None


def _texts_for_ter(texts: Translations) -> list[list[str]]:
    if why_no_ter(texts):
        raise InputError(
            f"A line has over {_MAX_WORDS_FOR_TER} words, which is too many for TER. Split "
            "it into sentences, or set evaluate.ter = false."
        )
    return _syllables(texts)


def _describe_ter(scorer: Scorer) -> str:
    return "|split:syllables" if scorer.is_unspaced_alphabet else ""


def _describe_moses(_: Scorer) -> str:
    return f"|sacremoses:{version('sacremoses')}"


BLEU = replace(_metric("bleu", "BLEU", 10, Scorer.bleu), progress_format="greedy BLEU {:.1f}")
CHRF = _metric("chrf", "chrF", 18, _chrf)
CHRF_PLUS_PLUS = _metric("chrf_plus_plus", "chrF++", 24, lambda scorer: _chrf(scorer, 2))
TER = replace(_metric("ter", "TER", 2, _ter, _texts_for_ter, _describe_ter), lower_is_better=True)
TOKENIZED_BLEU = _metric(
    "tokenized_bleu", "tokenized BLEU", 10, _multi_bleu, _moses_tokens, _describe_moses
)
