"""The vocab stage's result: tokenizers and labels in the store, which any task can load."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from seqcore.inference.text_processor import TextProcessor, read_labels
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.loading import load_tokenizers
from seqcore.tokenizers.splitters import DEFAULT_PUNCTUATION
from seqmill.engine.user_code import UserCode
from seqmill.stages.vocab.learning import MAPPING
from seqmill.store import StoredFolder, StoredPath


@dataclass(frozen=True)
class Vocabularies:
    """One learnt tokenizer for each side, or one that the sides share."""

    config: TokenizerConfig
    splittings: list[SplitterConfig]
    code: UserCode | None
    learnt: Sequence[StoredFolder]
    labels: StoredPath | None = None

    @property
    def folders(self) -> list[Path]:
        return [each.path for each in self.learnt]

    @property
    def word_splittings(self) -> list[SplitterConfig]:
        """How to split into words: by the job's tokenizer, unless its tokens are smaller."""
        if self.config.learns_pieces or self.config.kind == "char":
            words = SplitterConfig("word", (DEFAULT_PUNCTUATION,), self.config.whole_words)
            return [words] * len(self.splittings)
        return self.splittings

    def at(self, places: Sequence[int]) -> "Vocabularies":
        """Return them for the sides of one pair or direction, from its languages' places."""
        return replace(self, splittings=[self.splittings[place] for place in places])

    def for_encoding(self) -> "Vocabularies":
        """Return a copy that counts in a key only by what decides a text's ids, not by counts."""
        learnt = [
            replace(each, digest=each.metadata.get(MAPPING, each.digest)) for each in self.learnt
        ]
        return replace(self, config=replace(self.config, size=None, min_freq=1), learnt=learnt)

    def load(self) -> Sequence[Tokenizer]:
        """Return a tokenizer for each language."""
        imported = self.code and self.code.activate()
        return _load_cached(tuple(self.learnt), self.config, tuple(self.splittings), imported)

    def load_with_own_ids(self) -> list[Tokenizer]:
        """Return the tokenizers whose ids `read_ids` gives, and n-grams are counted in."""
        return [each.with_own_ids() for each in self.load()]

    def processor(self) -> TextProcessor:
        return TextProcessor(self.load(), read_labels(self.labels.path) if self.labels else ())


@lru_cache(maxsize=1)  # A worker encodes many shards with the same tokenizers.
def _load_cached(
    learnt: tuple[StoredPath, ...],
    config: TokenizerConfig,
    splittings: tuple[SplitterConfig, ...],
    imported_code: object,  # Only for the cache's key. It changes when user code is reloaded.
) -> Sequence[Tokenizer]:
    return load_tokenizers([each.path for each in learnt], config, splittings)
