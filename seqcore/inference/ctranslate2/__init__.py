"""Translating with a model that was exported to CTranslate2."""

from collections.abc import Sequence
from types import ModuleType

from seqcore.base.importing import import_extra
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS


def library() -> ModuleType:
    return import_extra("ctranslate2")


def token_names(tokens: Sequence[str]) -> list[str]:
    """Return the tokens' names in CTranslate2, where no two may be the same.

    A word can be spelled like a special token or a language tag. The later one is then escaped.
    """
    names = dict.fromkeys(SPECIAL_TOKENS)
    for token in tokens[len(SPECIAL_TOKENS) :]:
        names[f"\x01{token}" if token in names else token] = None
    return list(names)
