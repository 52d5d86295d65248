"""A published model's `Tokenizer`, which gives exactly the ids that Transformers gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words, text_array
from seqcore.text.directions import Direction
from seqcore.tokenizers.config import PublishedTokenizerConfig
from seqcore.tokenizers.interface import Tokenizer, as_single_lines
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.framing import Framing, Template, framing_of
from seqcore.tokenizers.published.library import PublishedParts
from seqcore.tokenizers.renumbered import RenumberedTokenizer
from seqcore.tokenizers.special_tokens import WORD_START, SpecialIds
from seqcore.tokenizers.vocabulary import Vocabulary

_ROWS_AT_ONCE = 2048  # Transformers returns Python lists, which take ten times an array's memory.
_ByDirection = dict[Direction, tuple[PublishedTokenizerConfig, Framing]]


@dataclass(frozen=True)
class PublishedTokenizer(Tokenizer):
    config: PublishedTokenizerConfig
    vocabulary: Vocabulary
    parts: PublishedParts
    template: Template
    special_ids: SpecialIds
    # Finding a direction's frames is slow, so the tokenizers of one model share them.
    _directed: _ByDirection = field(default_factory=dict, repr=False, compare=False)
    tags_first_token = True

    @property
    def special(self) -> SpecialIds:
        return self.special_ids

    @cached_property
    def _not_text(self) -> frozenset[int]:
        return self.parts.control_ids - {self.special.unk}

    @cached_property
    def _inside_control_tokens(self) -> re.Pattern[str]:
        spellings = (self.parts.tokens[each] for each in self._not_text)
        cuts = (f"(?<={re.escape(each[0])})(?={re.escape(each[1:])})" for each in spellings)
        return re.compile("|".join(cuts))

    def _as_text(self, text: str) -> list[int]:
        """Encode a text alone, so that what is spelled like a special token stays text."""
        options = self.template.options | {"add_special_tokens": False}
        [ids] = self.parts.encode([text], **options, split_special_tokens=True)
        if self._not_text.isdisjoint(ids):
            return ids
        # A unigram model also has the special tokens among its pieces.
        parts = self.parts.encode(self._inside_control_tokens.split(text), **options)
        return [each for ids in parts for each in ids if each not in self._not_text]

    def _unframed(self, text: str, ids: list[int], template: Template) -> list[int]:
        frame = template.frame
        start, end = len(frame.before), len(ids) - len(frame.after)
        is_framed = (tuple(ids[:start]), tuple(ids[end:])) == (frame.before, frame.after)
        if not text:
            return []
        spells_unk = self.special.unk >= 0 and self.parts.tokens[self.special.unk] in text
        if is_framed and self._not_text.isdisjoint(ids[start:end]) and not spells_unk:
            return ids[start:end]
        return self._as_text(template.before[len(template.before.rstrip(" ")) :] + text)

    def _encode(self, words: Words, template: Template) -> Ragged:
        column, batches = words.text(), [Ragged.from_lists([])]
        for at in range(0, len(column), _ROWS_AT_ONCE):
            texts = column[at : at + _ROWS_AT_ONCE].to_pylist()
            rows = zip(texts, template.encode(texts), strict=True)
            batches.append(Ragged.from_lists([self._unframed(*row, template) for row in rows]))
        return Ragged.concatenate(batches)

    def encode(self, words: Words) -> Ragged:
        return self._encode(words, self.template)

    @cached_property
    def _after_a_space(self) -> Template:
        options = self.template.options | {"add_special_tokens": False}
        # Other tokenizers put a mark of their own before a text's first word.
        is_space_kept = self.parts.tokenizer.decode(self.parts.encode([" a"], **options)[0]) == " a"
        is_byte_level = is_space_kept and WORD_START not in self.parts.ids
        return Template(self.parts, " " if is_byte_level else "", options=options)

    def encode_inside(self, words: Words) -> Ragged:
        return self._encode(words, self._after_a_space)

    def ids_of(self, tokens: pa.Array) -> np.ndarray:
        ids: np.ndarray = pc.index_in(tokens, value_set=self.vocabulary.spellings).to_numpy()
        return ids

    @cached_property
    def _unprinted(self) -> frozenset[int]:
        return frozenset(self.special.control)

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """A text ends at its first line break, which may share a token with its last word."""
        kept = ([each for each in row if each not in self._unprinted] for row in rows)
        texts = (self.parts.tokenizer.decode(ids) if ids else "" for ids in kept)
        return as_single_lines([text.partition("\n")[0].removeprefix("##") for text in texts])

    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        return self.decode([[self.parts.ids[token] for token in row] for row in rows])

    def normalize(self, words: pa.Array) -> pa.Array:
        tokenizer = self.parts.tokenizer
        if backend := getattr(tokenizer, "backend_tokenizer", None):
            rule = backend.normalizer.normalize_str if backend.normalizer else str
        elif pieces := getattr(tokenizer, "spm_source", getattr(tokenizer, "sp_model", None)):
            rule = pieces.normalize
        elif by_words := getattr(tokenizer, "word_tokenizer", None):
            return text_array(["".join(by_words.tokenize(each)) for each in words.to_pylist()])
        else:
            return words
        return text_array([rule(each).replace(WORD_START, " ") for each in words.to_pylist()])

    def for_side(self, side: int, direction: Direction) -> "PublishedTokenizer":
        if self.config.languages:  # It was loaded for its only direction.
            return self
        if direction not in self._directed:
            prompt = Abilities(self.parts).prompt(direction, self.config.prompt)
            config = replace(self.config, languages=direction, prompt=prompt)
            self._directed[direction] = config, framing_of(self.parts, config)
        config, framing = self._directed[direction]
        template = framing.templates[side]
        return replace(self, config=config, template=template, special_ids=framing.special)

    def with_own_ids(self) -> Tokenizer:
        return RenumberedTokenizer(self)


def load_published(
    folder: Path, config: PublishedTokenizerConfig, sides: int
) -> list[PublishedTokenizer]:
    parts = PublishedParts.read(folder)
    framing = framing_of(parts, config)
    templates = framing.templates
    first = PublishedTokenizer(config, vocabulary_of(parts), parts, templates[0], framing.special)
    return [replace(first, template=templates[side % len(templates)]) for side in range(sides)]


def parts_of(tokenizer: Tokenizer) -> PublishedParts:
    assert isinstance(tokenizer, PublishedTokenizer)
    return tokenizer.parts


def vocabulary_of(parts: PublishedParts) -> Vocabulary:
    return Vocabulary(parts.tokens, [0] * len(parts.tokens))
