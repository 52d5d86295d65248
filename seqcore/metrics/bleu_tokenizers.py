"""sacreBLEU's tokenizers for BLEU: which one suits a language, and what to do if one is missing."""

from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from seqcore.base.errors import InputError
from seqcore.text.languages import script_codes
from seqcore.text.scripts import is_unspaced

if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU

# Two of them need MeCab, and the last four a SentencePiece model that sacreBLEU downloads.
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


def bleu_with(tokenizer: str, lowercase: bool) -> "BLEU":
    from sacrebleu.metrics import BLEU  # Slow to import, and reading a job file does not need it.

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
