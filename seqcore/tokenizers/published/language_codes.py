"""The tokens by which multilingual translators name languages, such as deu_Latn or >>deu<<."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from seqcore.text.languages import (
    are_close_relatives,
    base_code,
    best_fits,
    macrolanguage,
    parse,
    script_codes,
)


def _three_letters(tag: str) -> str:
    language = parse(tag)
    return language.to_alpha3() if language else re.split("[-_]", tag.casefold())[0]


def _with_script(tag: str) -> str:
    stated = re.findall(r"(?<=[-_])[A-Z][a-z]{3}\b", tag)
    return f"{_three_letters(tag)}_{next(iter([*stated, *script_codes(tag)]), 'Latn')}"


def _plain(tag: str) -> str:
    return re.sub(r"[^\w-]", "", tag)


@dataclass(frozen=True)
class CodeStyle:
    pattern: str  # Its group is the language's tag.
    spell: Callable[[str], str]  # Makes the code for a language that the model lacks.
    # The tokenizer puts a code in each side's frame. Otherwise the target's starts the source.
    is_in_frames: bool


_FRAMED_STYLES = (
    CodeStyle(r"([a-z]{2,8}_[A-Z][a-z]{3})", _with_script, True),  # NLLB
    CodeStyle(r"__([a-z][\w-]+)__", lambda tag: f"__{_plain(tag)}__", True),  # M2M-100
    CodeStyle(r"([a-z]{2,8})_[A-Z]{2}", lambda tag: f"{_plain(base_code(tag))}_XX", True),  # mBART
)
_PREFIX_STYLES = (
    CodeStyle(r">>([a-z][\w-]+)<<", lambda tag: f">>{_plain(tag)}<<", False),  # Marian
    CodeStyle(r"<2([a-z][\w-]+)>", lambda tag: f"<2{_plain(tag)}>", False),  # MADLAD
)
# Codes that say more than their language's tag does.
_OWN_MEANINGS = {">>pob<<": "pt-BR", "zh_CN": "zh-Hans"}


@dataclass(frozen=True)
class LanguageCodes:
    style: CodeStyle
    tags: dict[str, str]  # Each code's language.

    @classmethod
    def of(cls, tokenizer: Any, tokens: Iterable[str]) -> "LanguageCodes | None":
        """Return an encoder-decoder's codes, or None if it has none."""
        for style in _FRAMED_STYLES if hasattr(tokenizer, "src_lang") else _PREFIX_STYLES:
            matches = filter(None, map(re.compile(style.pattern).fullmatch, tokens))
            if tags := {x[0]: _OWN_MEANINGS.get(x[0], x[1]) for x in matches}:
                return cls(style, tags)
        return None

    def relatives(self, language: str) -> list[str]:
        """Return the codes for the language in other scripts, and for those that are near to it."""
        return [code for code, tag in self.tags.items() if are_close_relatives(language, tag)]

    def _only_variety(self, language: str) -> str | None:
        """NLLB has Pashto, Quechua and some others under the code of one of their varieties."""
        varieties = (x for x, tag in self.tags.items() if macrolanguage(tag) == base_code(language))
        scripts = script_codes(language)[:1]
        found = [x for x in varieties if not scripts or {*script_codes(self.tags[x])} & {*scripts}]
        return found[0] if len(found) == 1 else None

    def find(self, language: str) -> str | None:
        """Return the code for a language. Of several, that in the language's usual script wins."""
        codes = list(self.tags)
        if exact := [each for each in (language, self.style.spell(language)) if each in self.tags]:
            return exact[0]
        fitting = [codes[index] for index in best_fits(language, list(self.tags.values()))]
        usual = script_codes(language)[:1]
        best = min(fitting, key=lambda x: script_codes(self.tags[x])[:1] != usual, default=None)
        return best or self._only_variety(language)
