"""A translation model from raw text to finished text."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.interface import Hypothesis
from seqcore.decoding.search import DEFAULT_BATCH_SIZE, search_rows
from seqcore.folder import WEIGHTS_FILE, ModelSettings, loading, read_settings, read_tokenizers
from seqcore.memory import memory_advice
from seqcore.models.config import VocabularySizes
from seqcore.models.families import build_model
from seqcore.ragged import Ragged, offsets_of
from seqcore.text.cleaning import clean
from seqcore.text.tokenizer import Tokenizer
from seqcore.text.words import line_array
from seqcore.training.loss import Objective
from seqcore.training.translation import Pairs, pair_batches, pair_loss

log = logging.getLogger(__name__)

_SCORED_TOKENS_AT_ONCE = 4096


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # The log-probability, over the length to the power of the length penalty.


def _join(parts: Sequence[Sequence[Hypothesis]], decode: DecodeConfig) -> list[Hypothesis]:
    """Put together the hypotheses of equal rank for one line's parts, and keep the first first."""
    joined = [
        Hypothesis([t for each in rank for t in each.tokens], sum(each.log_prob for each in rank))
        for rank in zip(*parts, strict=False)
    ] or [Hypothesis([], 0.0)]
    return [joined[0], *sorted(joined[1:], key=lambda each: -each.score(decode.length_penalty))]


class Translator:
    def __init__(
        self, settings: ModelSettings, tokenizers: Sequence[Tokenizer], device: torch.device
    ) -> None:
        """Start with random weights. `tokenizers` has one per side."""
        self.settings, self.device = settings, device
        self.source, self.target = tokenizers[0], tokenizers[-1]
        sizes = VocabularySizes(
            len(self.source.vocabulary), len(self.target.vocabulary), settings.tokenizer.shared
        )
        self.model = build_model(settings.network, sizes).to(device).eval()

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str | None = None) -> "Translator":
        """Open a model folder, on a GPU if there is one and no device is named."""
        path, where = Path(folder), torch.device(device) if device else best_device()
        with loading(path):
            settings = read_settings(path)
            translator = cls(settings, read_tokenizers(path, settings), where)
            translator.load_weights(path / WEIGHTS_FILE)
        return translator

    def load_weights(self, path: Path) -> None:
        self.model.load_state_dict(load_file(path))

    def _encode(self, lines: Sequence[str], tokenizer: Tokenizer) -> Ragged:
        return tokenizer.encode(clean(line_array(lines), self.settings.clean))

    def translate(
        self,
        lines: Sequence[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
    ) -> list[str]:
        """Return one line for each line. A line with no text gives an empty one."""
        found = self.n_best(
            lines, 1, beam=beam, length_penalty=length_penalty, batch_size=batch_size
        )
        return [best.text for [best] in found]

    def n_best(
        self,
        lines: Sequence[str],
        n: int,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
    ) -> list[list[Translation]]:
        """Return up to `n` translations of each line, best first."""
        decode = self.settings.decode.for_search(n, beam, length_penalty)
        parts, part_offsets = self._cut(self._encode(lines, self.source))
        banned = self.target.never_written
        with memory_advice(self.device, "Use a narrower beam, smaller batches or shorter lines."):
            found = search_rows(self.model, parts, decode, self.device, n, batch_size, banned)
        ranked = [_join(found[start:end], decode) for start, end in pairwise(part_offsets.tolist())]
        texts = iter(self.target.decode([each.tokens for line in ranked for each in line]))
        return [
            [Translation(next(texts), each.score(decode.length_penalty)) for each in line]
            for line in ranked
        ]

    def _cut(self, rows: Ragged) -> tuple[Ragged, np.ndarray]:
        """Cut rows into parts that the model can take, and say where each row's parts start."""
        limit = self.settings.max_length
        parts_per_row = -(-rows.lengths // limit)
        if cut := np.count_nonzero(parts_per_row > 1):
            log.warning("%d line(s) of over %d tokens are translated in parts.", cut, limit)
        starts = np.flatnonzero(rows.positions() % limit == 0)
        return Ragged(rows.values, np.append(starts, len(rows.values))), offsets_of(parts_per_row)

    @torch.inference_mode()
    def log_loss(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[float, int]:
        """Return the targets' negative log-likelihood in nats, and their tokens with each <eos>."""
        source, target = self._encode(sources, self.source), self._encode(targets, self.target)
        batches = pair_batches(Pairs.of(source, target), _SCORED_TOKENS_AT_ONCE, self.device)
        nll = sum(pair_loss(self.model, batch, Objective())[1].item() for batch in batches)
        return nll, len(target.values) + len(target)
