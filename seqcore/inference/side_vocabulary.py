"""What a translator's vocabulary shows about the text that it was trained on, for one side."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import regex

from seqcore.inference.model_folder import ModelSettings
from seqcore.text.cleaning import clean
from seqcore.text.columns import matches, text_array
from seqcore.text.glossary import is_single_word
from seqcore.text.scripts import language_class
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS

log = logging.getLogger(__name__)

_BYTE_PIECE = regex.compile(r"<0x[0-9A-F]{2}>")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_EMOJI = regex.compile(r"[\p{So}\p{Emoji_Modifier}\ufe0f\u20e3]")
_UNKNOWN_COST = 30.0
_MAX_REMEMBERED_WORDS = 100_000
_SHOWN_CHARACTERS = 10


@dataclass(frozen=True)
class SideVocabulary:
    settings: ModelSettings
    tokenizer: Tokenizer
    language: str
    _seen: set[str] = field(default_factory=set)
    _unseen: set[str] = field(default_factory=set)
    _costs: dict[str, tuple[float, int]] = field(default_factory=dict)

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        words = clean(text_array(texts), self.settings.clean)
        return self.tokenizer.encode_inside(words).to_lists()

    def costs(self, words: Sequence[str]) -> list[tuple[float, int]]:
        """Return how unusual each word is, and its tokens.

        Vocabularies list their frequent tokens first, and a token's frequency falls with its rank.
        """
        if len(self._costs) > _MAX_REMEMBERED_WORDS:
            self._costs.clear()
        if new := [each for each in words if each not in self._costs]:
            for word, ids in zip(new, self._ids(new), strict=True):
                if self.tokenizer.special.unk in ids:
                    self._costs[word] = _UNKNOWN_COST * len(ids), len(word)
                else:
                    self._costs[word] = float(np.log(10 * np.array(ids) + 20).sum()), len(ids)
        return [self._costs[each] for each in words]

    @cached_property
    def word_tails(self) -> list[int]:
        """The ids of the tokens that continue the word before them."""
        tokenizer = self.tokenizer
        ids = tokenizer.special.text_ids(len(tokenizer.vocabulary)).tolist()
        twice = tokenizer.decode([[each, each] for each in ids])
        return [index for index, text in zip(ids, twice, strict=True) if is_single_word(text)]

    @cached_property
    def _characters_of_words(self) -> set[str]:
        return set("".join(self.tokenizer.vocabulary.tokens[len(SPECIAL_TOKENS) :]))

    def _is_unseen_in_bytes(self, character: str, ids: Sequence[int]) -> bool:
        """Judge a character that has no piece of its own, which may still have been in training."""
        is_letter = bool(_LETTER.match(character))
        if not self.settings.borrows_vocabulary:
            return not is_letter or not all(self.tokenizer.vocabulary.counts[each] for each in ids)
        if is_letter and (own := language_class(self.language)):
            pattern = rf"[{own}\p{{Latin}}\p{{Common}}\p{{Inherited}}]"
            return not matches(text_array([character]), pattern)[0]
        return bool(_EMOJI.match(character))

    def _judge(self, characters: list[str]) -> list[bool]:
        config, tokens = self.tokenizer.config, self.tokenizer.vocabulary.tokens
        if not config.learns_pieces:
            cleaned = clean(text_array(characters), self.settings.clean).text().to_pylist()
            is_opaque = config.kind == "custom"  # A user's function may respell anything.
            return [
                not is_opaque and not set(x) <= self._characters_of_words | {" "} for x in cleaned
            ]
        verdicts = []
        for character, ids in zip(characters, self._ids([2 * x for x in characters]), strict=True):
            in_bytes = [each for each in ids if _BYTE_PIECE.fullmatch(tokens[each])]
            is_unknown = self.tokenizer.special.unk in ids
            is_rare = bool(in_bytes) and not config.is_published
            verdicts.append(
                is_unknown or (is_rare and self._is_unseen_in_bytes(character, in_bytes))
            )
        return verdicts

    def unseen_among(self, text: Iterable[str]) -> set[str]:
        characters = set(text)
        if new := sorted(characters - self._seen - self._unseen):
            for character, is_unseen in zip(new, self._judge(new), strict=True):
                group = self._unseen if is_unseen and not character.isspace() else self._seen
                group.add(character)
            letters = [each for each in new if each in self._unseen and _LETTER.match(each)]
            if letters and self.settings.is_published:
                message = "This model cannot read %s, so it copies them. Fine-tuning adds them."
                log.warning(message, " ".join(letters[:_SHOWN_CHARACTERS]))
        return characters & self._unseen
