"""A tokenizer's settings."""

import re
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Literal, Self

from seqcore.base.errors import ConfigError, require_at_least
from seqcore.base.importing import check_import_path
from seqcore.base.wording import either
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.splitters import (
    DEFAULT_PUNCTUATION,
    CharSplitter,
    CustomSplitter,
    Splitter,
    WordSplitter,
)

DEFAULT_SUBWORDS = 8000
SOURCE_FIELD = "{source}"  # Where a prompt has the text to translate.
TARGET_LANGUAGE_FIELD = "{target_language}"
_FIELDS = (SOURCE_FIELD, "{source_language}", TARGET_LANGUAGE_FIELD)


def check_prompt(prompt: str | None) -> None:
    if prompt is not None and prompt.count(SOURCE_FIELD) != 1:
        raise ConfigError("prompt", f"must have {SOURCE_FIELD} once, where the text goes")
    # Other braces stay as they are, since a prompt may speak of placeholders such as {count}.
    for field in re.findall(r"(?i)\{(?:source|target|src|tgt|lang)\w*\}", prompt or ""):
        if field not in _FIELDS:
            raise ConfigError("prompt", f"has {field}; use {either(_FIELDS)}")


def as_tuple(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


@dataclass(frozen=True)
class SplitterConfig:
    """The splitter that one side's tokens are counted with.

    It is apart from `TokenizerConfig` so that the counts are reused when `size` changes.
    """

    kind: str = "space"
    options: tuple[str, ...] = ()  # The arguments of the splitter's class.
    whole_words: tuple[str, ...] = ()

    def splitter(self) -> Splitter:
        if self.kind == "moses":
            from seqcore.tokenizers.moses import MosesSplitter  # Slow to import.

            return MosesSplitter(*self.options)
        kinds = {"word": WordSplitter, "char": CharSplitter, "custom": CustomSplitter}
        return kinds.get(self.kind, Splitter)(*self.options)


@dataclass(frozen=True, kw_only=True)
class TokenizerConfig:
    kind: Literal[
        "word",
        "space",
        "char",
        "moses",
        "custom",
        "bpe",
        "unigram",
        "wordpiece",
        "bert",
        "published",
    ] = "bpe"
    size: int | None = None
    min_freq: int = 1
    shared: bool = True
    reserved: tuple[str, ...] = ()
    unknown: str | None = None
    punctuation: str = DEFAULT_PUNCTUATION
    function: str | tuple[str, ...] | None = None
    detokenizer: str | None = None
    split_at_joiners: bool = False  # "moses" cuts at joiners. Some stored models need this.

    def __post_init__(self) -> None:
        require_at_least(self, min_freq=1, size=self.taken + 1)
        for word in self.whole_words:
            if word.split() != [word] or self.whole_words.count(word) > 1:
                key = "reserved" if word in self.reserved else "unknown"
                raise ConfigError(key, f"has {word!r}; give each word once, without spaces")
        if self.punctuation.split() != [self.punctuation]:
            raise ConfigError("punctuation", 'needs marks with no space between, such as ",.;()"')
        if self.punctuation != DEFAULT_PUNCTUATION and self.kind != "word":
            raise ConfigError("punctuation", 'is for kind = "word"')
        if self.split_at_joiners and self.kind != "moses":
            raise ConfigError("split_at_joiners", 'is for kind = "moses"')
        if self.kind == "custom" and not self.function:
            raise ConfigError("function", 'is missing; kind = "custom" needs a "module:function"')
        for key in ("function", "detokenizer"):
            for path in as_tuple(getattr(self, key)):
                check_import_path(key, path)
                if self.kind != "custom":
                    raise ConfigError(key, 'is for kind = "custom"')

    @property
    def is_published(self) -> bool:
        return self.kind == "published"

    @property
    def learns_pieces(self) -> bool:
        return self.kind in ("bpe", "unigram", "wordpiece", "bert", "published")

    @property
    def taken(self) -> int:
        """The number of ids that come before the learnt tokens."""
        return len(SPECIAL_TOKENS) + len(self.reserved)

    @property
    def whole_words(self) -> tuple[str, ...]:
        """The words that no tokenizer splits."""
        return self.reserved if self.unknown is None else (*self.reserved, self.unknown)

    @property
    def plain_words(self) -> tuple[str, ...]:
        """The words that may look like tags, but are no inline codes to this tokenizer."""
        return *SPECIAL_TOKENS, *self.whole_words

    @property
    def can_have_slots(self) -> bool:
        """Whether it can have tokens for inline codes. The others split text in their own ways."""
        return self.kind not in ("published", "bert", "custom")

    @property
    def import_paths(self) -> tuple[str, ...]:
        return as_tuple(self.function) + as_tuple(self.detokenizer)

    def for_languages(self, listed: tuple[str, ...], wanted: tuple[str, ...]) -> Self:
        """Return it for some of the `listed` languages, each of which may have a function."""
        functions = as_tuple(self.function)
        if wanted == listed or len(functions) < 2 or not set(wanted) <= set(listed):
            return self
        return replace(self, function=tuple(functions[listed.index(each)] for each in wanted))

    def splittings(self, languages: tuple[str, ...]) -> list[SplitterConfig]:
        """Return each side's splitter for counting. Subwords are learnt from counts of words."""
        if self.learns_pieces or self.kind == "space":
            return [SplitterConfig()] * len(languages)
        functions = as_tuple(self.function)
        if len(functions) not in (0, 1, len(languages)):
            raise ConfigError("tokenizer.function", "needs one entry, or one per language")
        by_kind: dict[str, list[tuple[str, ...]]] = {
            "word": [(self.punctuation,)],
            "char": [()],
            "moses": [(each, "split") if self.split_at_joiners else (each,) for each in languages],
            "custom": [(function, self.detokenizer or "") for function in functions],
        }
        by_side = islice(cycle(by_kind[self.kind]), len(languages))
        return [SplitterConfig(self.kind, options, self.whole_words) for options in by_side]


@dataclass(frozen=True, kw_only=True)
class PublishedTokenizerConfig(TokenizerConfig):
    """A published translator's tokenizer also tells the model what to translate into."""

    languages: tuple[str, ...] = ()  # Only a translator with one direction has them.
    prompt: str = SOURCE_FIELD  # With several directions, the languages are not yet filled in.


UNDIRECTED = PublishedTokenizerConfig(kind="published")
