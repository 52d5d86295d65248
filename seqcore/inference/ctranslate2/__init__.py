"""Transformer translators in CTranslate2: writing its format, and translating with it."""

from collections.abc import Sequence
from types import ModuleType

from seqcore.base.importing import import_extra
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS


def library() -> ModuleType:
    return import_extra("ctranslate2")


def token_names(tokens: Sequence[str]) -> list[str]:
    """Return the tokens' names in CTranslate2. A word spelled like a special token is escaped."""
    words = tokens[len(SPECIAL_TOKENS) :]
    return [*SPECIAL_TOKENS, *(f"\x01{each}" if each in SPECIAL_TOKENS else each for each in words)]
