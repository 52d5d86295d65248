"""BLEU, chrF and TER, computed by sacreBLEU.

This is the only module that uses private parts of sacreBLEU. No public method gives a row's chrF
counts, or a chrF or TER score from summed counts. Its own significance tests make the same calls.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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

_MOST_WORDS_FOR_TER = 500  # TER's search for shifts takes minutes on a line as long as a page.
# Roughly a syllable of a script without spaces: any vowel that is written first, a letter with its
# marks, up to two letters without marks, and Tibetan's dot. By single letters, TER would take
# seconds for each line.
_LEADING_VOWEL = r"\p{Logical_Order_Exception}"
_SYLLABLE = regex.compile(
    rf"(?={ANY_UNSPACED}){_LEADING_VOWEL}?\X\p{{M}}*"
    rf"(?:(?={ANY_UNSPACED})(?!{_LEADING_VOWEL})\p{{L}}(?!\p{{M}})){{0,2}}\u0f0b?"
)


@dataclass(frozen=True)
class _Adapter:
    """Makes a `TextMetric` of one of sacreBLEU's metrics."""

    name: str
    counts: int  # How many statistics sacreBLEU has for a row.
    build: Callable[[Scorer], "Sacrebleu"]
    # Returns the outputs and then each reference, as sacreBLEU should get them.
    prepare: Callable[[Translations], list[list[str]]] = lambda texts: texts.cleaned
    # Returns what the signature must say about `prepare`.
    describe: Callable[[Scorer], str] = lambda scorer: ""

    @cached_property
    def _keys(self) -> list[str]:
        return [f"{self.name}/{index}" for index in range(self.counts)]

    @cached_property
    def _formula(self) -> "Sacrebleu":
        return self.build(Scorer("en"))  # Language and case play no part once rows are counted.

    def _row_sums(self, texts: Translations) -> list[Sums]:
        outputs, *references = self.prepare(texts)
        rows = self.build(texts.scorer)._extract_corpus_statistics(outputs, references)
        return [dict(zip(self._keys, counts, strict=True)) for counts in rows]

    def _value(self, sums: Mapping[str, float]) -> float | None:
        if self._keys[0] not in sums:
            return None
        return float(self._formula._compute_score_from_stats([sums[k] for k in self._keys]).score)

    def _signature(self, scorer: Scorer, references: int) -> str:
        """Return sacreBLEU's signature, followed by what is done to the text beforehand."""
        metric = self.build(scorer)
        metric.num_refs = references
        unicode = "|unicode:NFC" if scorer.composes_accents else ""
        return f"{metric.get_signature()}{self.describe(scorer)}{unicode}"

    def metric(
        self, title: str, lower_is_better: bool = False, progress_format: str | None = None
    ) -> TextMetric:
        return TextMetric(
            name=self.name,
            title=title,
            value=self._value,
            row_sums=self._row_sums,
            signature=self._signature,
            lower_is_better=lower_is_better,
            progress_format=progress_format,
        )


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
        if (words := max(len(split(line).split()) for line in row)) > _MOST_WORDS_FOR_TER:
            return f"Line {number} has {words} words, and TER takes up to {_MOST_WORDS_FOR_TER}."
    return None


def _texts_for_ter(texts: Translations) -> list[list[str]]:
    if why_no_ter(texts):
        raise InputError(
            f"A line has over {_MOST_WORDS_FOR_TER} words, which is too many for TER. Split "
            "it into sentences, or set evaluate.ter = false."
        )
    return _syllables(texts)


BLEU = _Adapter("bleu", 10, Scorer.bleu).metric("BLEU", progress_format="greedy BLEU {:.1f}")
CHRF = _Adapter("chrf", 18, _chrf).metric("chrF")
CHRF_PLUS_PLUS = _Adapter("chrf_plus_plus", 24, lambda scorer: _chrf(scorer, 2)).metric("chrF++")
TER = _Adapter(
    "ter",
    2,
    _ter,
    prepare=_texts_for_ter,
    describe=lambda scorer: "|split:syllables" if scorer.is_unspaced_alphabet else "",
).metric("TER", lower_is_better=True)
TOKENIZED_BLEU = _Adapter(
    "tokenized_bleu",
    10,
    _multi_bleu,
    prepare=_moses_tokens,
    describe=lambda scorer: f"|sacremoses:{version('sacremoses')}",
).metric("tokenized BLEU")
