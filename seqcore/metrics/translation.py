"""The settings for scoring translations, and the texts as the metrics get them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from seqcore.base.errors import ConfigError, InputError, require_at_least
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.text.languages import script_codes
from seqcore.text.scripts import SCRIPTS, is_unspaced, scripts_of

if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU

# sacreBLEU's tokenizers. Two need MeCab, and the last four a SentencePiece model that it downloads.
BleuTokenizer = Literal[
    "13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab",
    "spm", "flores101", "flores200", "spBLEU-1K",
]  # fmt: skip
TOKENIZERS: tuple[str, ...] = get_args(BleuTokenizer)


def usual_tokenizer(language: str) -> str:
    """Return the tokenizer that suits the language's script and needs no other package."""
    if not is_unspaced(language):
        return "13a"
    return "zh" if script_codes(language)[0] in ("Hans", "Hant", "Hani") else "char"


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


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    tokenizer: BleuTokenizer | None = None  # For BLEU, in place of the language's usual one.
    chrf_plus_plus: bool = False
    ter: bool = False
    tokenized_bleu: bool = False
    d2l_bleu: int | None = None  # The length of the longest n-grams that it counts.
    wrong_language: bool | None = None  # A job turns it on if it has several directions.

    def __post_init__(self) -> None:
        require_at_least(self, d2l_bleu=1)


@dataclass(frozen=True)
class Scorer:
    """How finished text in one language is scored against references."""

    language: str
    lowercase: bool = False
    tokenizer: str | None = None  # For BLEU, in place of the language's usual one.
    # For a model that normalises Unicode, and so cannot spell an accent as a reference may.
    composes_accents: bool = False
    # This field is in the keys of stored scores, so that a job is scored again when a metric is
    # added to the table or gets a new version.
    metric_versions: tuple[str, ...] = ("bleu", "chrf")

    def __post_init__(self) -> None:
        if self.tokenizer not in (None, *TOKENIZERS):
            raise ConfigError("tokenizer", f"is {self.tokenizer!r}; use {', '.join(TOKENIZERS)}")

    @classmethod
    def for_model(cls, language: str, cleaning: CleanConfig, tokenizer: str | None) -> "Scorer":
        """Return the scorer for a model whose training text had this cleaning."""
        override = None if tokenizer == usual_tokenizer(language) else tokenizer
        return cls(language, cleaning.lowercase, override, bool(cleaning.normalize))

    @property
    def has_han(self) -> bool:
        return scripts_of(self.language)[:1] == [SCRIPTS["Hani"]]

    @property
    def is_unspaced_alphabet(self) -> bool:
        """Whether the script has no spaces between words, and is not Chinese or Japanese."""
        return is_unspaced(self.language) and not self.has_han

    def bleu(self) -> "BLEU":
        from sacrebleu.metrics import BLEU  # Slow to import, and job files do not need it.

        tokenizer = self.tokenizer or usual_tokenizer(self.language)
        try:
            return BLEU(lowercase=self.lowercase, tokenize=tokenizer, force=True)
        # sacreBLEU exits when a download fails with an SSL error.
        except (RuntimeError, OSError, HTTPException, SystemExit) as error:
            raise InputError(_why_unusable(tokenizer, error)) from error

    def require_usable(self) -> None:
        """Report a missing MeCab or SentencePiece model before any long work."""
        if self.tokenizer:
            self.bleu()


@dataclass(frozen=True)
class Translations:
    """A system's outputs and their references, with the settings to score them by."""

    outputs: Sequence[str]
    references: Sequence[Sequence[str]]  # A whole list of lines for each reference.
    scorer: Scorer
    config: EvaluateConfig

    @cached_property
    def cleaned(self) -> list[list[str]]:
        """The outputs and then each reference, without the characters that cleaning deletes.

        No model can learn to write those characters, so they are removed from the references, and
        from the outputs of the same rows. In any other row such a character counts against the
        output, as in published scores, unless the script uses it to separate words.
        """
        scorer = self.scorer
        cleaning = CleanConfig(normalize="NFC" if scorer.composes_accents else None)
        outputs, *references = (
            clean(text_array(lines), cleaning).text().to_pylist()
            for lines in (self.outputs, *self.references)
        )
        if not scorer.is_unspaced_alphabet and not scorer.composes_accents:
            pairs = list(zip(self.references, references, strict=True))
            for row, output in enumerate(self.outputs):
                if all(raw[row].split() == cleaned[row].split() for raw, cleaned in pairs):
                    outputs[row] = output
        return [outputs, *references]
