"""BLEU, chrF and TER through sacreBLEU, as sums for each row."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args

import regex

from seqcore.base.errors import ConfigError, InputError, require_at_least
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.languages import base_code, script_codes
from seqcore.text.scripts import ANY_UNSPACED, SCRIPTS, is_unspaced, scripts_of
from seqcore.text.words import text_array

Sums = dict[str, float]

# sacreBLEU's. Two need MeCab, and the last four a SentencePiece model that it downloads.
BleuTokenizer = Literal[
    "13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab",
    "spm", "flores101", "flores200", "spBLEU-1K",
]  # fmt: skip
TOKENIZERS: tuple[str, ...] = get_args(BleuTokenizer)
# How many sums each metric has for a row.
_COUNTS = {"bleu": 10, "chrf": 18, "chrf_plus_plus": 24, "ter": 2, "tokenized_bleu": 10}
_MOST_WORDS_FOR_TER = 500
# Roughly a syllable of a script without spaces: any vowel that is written first, a letter with its
# marks, up to two letters without marks, and Tibetan's dot. By single letters, TER would take
# seconds for each line.
_LEADING_VOWEL = r"\p{Logical_Order_Exception}"
_SYLLABLE = regex.compile(
    rf"(?={ANY_UNSPACED}){_LEADING_VOWEL}?\X\p{{M}}*"
    rf"(?:(?={ANY_UNSPACED})(?!{_LEADING_VOWEL})\p{{L}}(?!\p{{M}})){{0,2}}\u0f0b?"
)


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    tokenizer: BleuTokenizer | None = None  # For BLEU, in place of the language's.
    chrf_plus_plus: bool = False
    ter: bool = False
    tokenized_bleu: bool = False
    d2l_bleu: int | None = None  # The longest n-grams that it counts.

    def __post_init__(self) -> None:
        require_at_least(self, d2l_bleu=1)

    @property
    def metrics(self) -> list[str]:
        """Those that sacreBLEU gives."""
        optional = "chrf_plus_plus", "ter", "tokenized_bleu"
        return ["bleu", "chrf", *(name for name in optional if getattr(self, name))]


def usual_tokenizer(language: str) -> str:
    """Return the tokenizer for BLEU that suits the language's script and needs nothing more."""
    if not is_unspaced(language):
        return "13a"
    return "zh" if script_codes(language)[0] in ("Hans", "Hant", "Hani") else "char"


def _bleu(tokenizer: str, lowercase: bool) -> Any:
    from sacrebleu.metrics import BLEU

    try:
        return BLEU(lowercase=lowercase, tokenize=tokenizer, force=True)
    # sacreBLEU exits when a download fails with an SSL error.
    except (RuntimeError, OSError, HTTPException, SystemExit) as error:
        raise InputError(_why_unusable(tokenizer, error)) from error


def _why_unusable(tokenizer: str, error: BaseException) -> str:
    from sacrebleu.tokenizers.tokenizer_spm import SACREBLEU_DIR, SPM_MODELS

    if tokenizer not in SPM_MODELS:
        fix = f"pip install 'sacrebleu[{tokenizer[:2]}]'"
        return f"BLEU's tokenizer {tokenizer} needs MeCab. Install it: {fix}"
    url = SPM_MODELS[tokenizer]["url"]
    path = Path(SACREBLEU_DIR, "models", url.rpartition("/")[2])
    return (
        f"BLEU's tokenizer {tokenizer} needs a model that could not be loaded ({error}). "
        f"Download {url} as {path}, or choose another tokenizer."
    )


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
    """Scores finished text in one language against references."""

    language: str
    lowercase: bool = False
    tokenizer: str | None = None  # For BLEU, in place of the language's.
    # For a model that normalises Unicode, and so cannot spell an accent as a reference may.
    composes_accents: bool = False

    def __post_init__(self) -> None:
        if self.tokenizer not in (None, *TOKENIZERS):
            raise ConfigError("tokenizer", f"is {self.tokenizer!r}; use {', '.join(TOKENIZERS)}")

    @classmethod
    def for_model(cls, language: str, cleaning: CleanConfig, tokenizer: str | None) -> "Scorer":
        """Return the scorer for a model whose training text was cleaned so."""
        chosen = None if tokenizer == usual_tokenizer(language) else tokenizer
        return cls(language, cleaning.lowercase, chosen, bool(cleaning.normalize))

    def require_usable(self) -> None:
        """Find a missing MeCab or SentencePiece model before any long work."""
        if self.tokenizer:
            self.metric("bleu")

    @property
    def _has_han(self) -> bool:
        """sacreBLEU's TER can split Chinese and Japanese, but no other script without spaces."""
        return scripts_of(self.language)[:1] == [SCRIPTS["Hani"]]

    @property
    def _is_unspaced_alphabet(self) -> bool:
        return is_unspaced(self.language) and not self._has_han

    def metric(self, name: str, references: int = 1) -> Any:
        from sacrebleu.metrics import BLEU, CHRF, TER  # Reading a job file needs none of them.

        if name == "bleu":
            metric = _bleu(self.tokenizer or usual_tokenizer(self.language), self.lowercase)
        elif name == "tokenized_bleu":  # As multi-bleu.perl has it.
            metric = BLEU(self.lowercase, tokenize="none", smooth_method="none", force=True)
        elif name == "ter":
            metric = TER(normalized=self._has_han, asian_support=self._has_han)
        else:
            metric = CHRF(lowercase=self.lowercase, word_order=2 * (name == "chrf_plus_plus"))
        metric.num_refs = references
        return metric

    def signature(self, name: str, references: int = 1) -> str:
        """Return sacreBLEU's, followed by what is done to the text before sacreBLEU gets it."""
        parts = [str(self.metric(name, references).get_signature())]
        if name == "tokenized_bleu":
            parts.append(f"sacremoses:{version('sacremoses')}")
        if name == "ter" and self._is_unspaced_alphabet:
            parts.append("split:syllables")
        if self.composes_accents:
            parts.append("unicode:NFC")
        return "|".join(parts)

    def _comparable(self, texts: Sequence[Sequence[str]]) -> list[list[str]]:
        """Take what cleaning deletes out of the references, since no model can learn to write it.

        The output, which comes first, loses it in the same rows. Elsewhere such a character is a
        stray that counts against it, as in published scores, unless its script marks words so.
        """
        cleaning = CleanConfig(normalize="NFC" if self.composes_accents else None)
        cleaned = [clean(text_array(each), cleaning).text().to_pylist() for each in texts]
        if not self._is_unspaced_alphabet and not self.composes_accents:
            for row, output in enumerate(texts[0]):
                pairs = zip(texts[1:], cleaned[1:], strict=True)
                if all(raw[row].split() == each[row].split() for raw, each in pairs):
                    cleaned[0][row] = output
        return cleaned

    def _split_for(self, name: str, lines: list[str]) -> list[str]:
        if name == "tokenized_bleu":
            return moses_tokenize(lines, self.language, self.lowercase)
        if name == "ter" and self._is_unspaced_alphabet:
            return [_SYLLABLE.sub(r" \g<0> ", line) for line in lines]
        return lines

    def why_no_ter(self, texts: Sequence[Sequence[str]]) -> str | None:
        """Its search for shifts takes minutes on a line as long as a page."""
        split = self.metric("ter").tokenizer
        texts = [self._split_for("ter", each) for each in self._comparable(texts)]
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
        comparable = self._comparable([outputs, *references])
        for name in names if rows else ():
            texts = [self._split_for(name, each) for each in comparable]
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
