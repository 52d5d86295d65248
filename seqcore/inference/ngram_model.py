"""An n-gram language model, from a model folder or an ARPA file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from seqcore.base.paths import write_atomically
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.arpa import read_arpa
from seqcore.counted.ngram.arpa_export import arpa_blocks
from seqcore.counted.ngram.model import NgramModel
from seqcore.inference.language_model import LanguageModel
from seqcore.text.cleaning import CleanConfig
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.special_tokens import BOS
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.wordwise import WordwiseTokenizer

if TYPE_CHECKING:
    from seqcore.models.ngram_decoder import NgramDecoder, NgramState


@dataclass(frozen=True)
class NgramLanguageModel(LanguageModel):
    commands = ("score", "predict", "generate", "tokenize", "export --to arpa")

    model: NgramModel
    tokenizer: Tokenizer
    cleaning: CleanConfig | None

    @classmethod
    def from_arpa(cls, path: str | os.PathLike[str]) -> "NgramLanguageModel":
        """Read an ARPA file. It names no cleaning or tokenizer, so text is only split at spaces."""
        model, vocabulary = read_arpa(Path(path))
        tokenizer = WordwiseTokenizer(TokenizerConfig(kind="space"), Splitter(), vocabulary)
        return cls(model, tokenizer, None)

    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        return self.model.log_probs(ids)

    def _next_probabilities(self, ids: list[int], label: int) -> np.ndarray:
        probabilities: np.ndarray = self.model.following(np.array([[BOS, *ids]]))[0]
        return probabilities

    def _decoder(self, label: int, past: "NgramState | None" = None) -> "NgramDecoder":
        from seqcore.models.ngram_decoder import NgramDecoder

        return NgramDecoder(self.model, past)

    def export_arpa(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write an ARPA file, atomically. A suffix such as .gz compresses it."""
        write_atomically(path, arpa_blocks(self.model, self._spellings), overwrite)
