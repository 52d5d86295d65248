"""A translation model from raw text to finished text."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.greedy import greedy_search
from seqcore.errors import InputError
from seqcore.folder import WEIGHTS_FILE, ModelSettings, read_settings, read_tokenizers
from seqcore.models.config import VocabularySizes
from seqcore.models.families import build_model
from seqcore.ragged import Ragged, offsets_of
from seqcore.specials import UNK
from seqcore.text.cleaning import clean
from seqcore.text.tokenizer import Tokenizer
from seqcore.text.words import text_array
from seqcore.training.translation import pair_batches, pair_loss, source_tensor

log = logging.getLogger(__name__)

DEFAULT_BATCH_SIZE = 64
_SCORED_TOKENS_AT_ONCE = 4096


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Translator:
    def __init__(
        self, settings: ModelSettings, tokenizers: Sequence[Tokenizer], device: torch.device
    ) -> None:
        """Start with random weights. `tokenizers` has one per side, or one that they share."""
        self.settings, self.device = settings, device
        self.source, self.target = tokenizers[0], tokenizers[-1]
        sizes = VocabularySizes(
            len(self.source.vocabulary), len(self.target.vocabulary), settings.tokenizer.shared
        )
        self.model = build_model(settings.model, sizes).to(device).eval()

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str | None = None) -> "Translator":
        """Open a model folder, on a GPU if there is one and no device is named."""
        path, where = Path(folder), torch.device(device) if device else best_device()
        try:
            settings = read_settings(path)
            translator = cls(settings, read_tokenizers(path, settings), where)
            translator.load_weights(path / WEIGHTS_FILE)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The model in {path} cannot be loaded: {error}") from error
        return translator

    def load_weights(self, path: Path) -> None:
        self.model.load_state_dict(load_file(path))

    def _encode(self, lines: Sequence[str], tokenizer: Tokenizer) -> Ragged:
        return tokenizer.encode(clean(text_array(lines), self.settings.clean))

    def translate(
        self, lines: Sequence[str], *, beam: int | None = None, batch_size: int = DEFAULT_BATCH_SIZE
    ) -> list[str]:
        """Return one line for each line. A line with no text gives an empty one."""
        if isinstance(lines, str):
            raise TypeError("translate takes a list of lines; put a single line in a list")
        decode = self.settings.decode if beam is None else replace(self.settings.decode, beam=beam)
        parts, part_offsets = self._cut(self._encode(lines, self.source))
        outputs: list[list[int]] = [[] for _ in range(len(parts))]
        order = np.argsort(parts.lengths, kind="stable")
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            for row, tokens in zip(rows, self._search(parts.take(rows), decode), strict=True):
                outputs[row] = tokens
        written = Ragged.from_lists(outputs)
        return self.target.decode(Ragged(written.values, written.offsets[part_offsets]).to_lists())

    def _cut(self, rows: Ragged) -> tuple[Ragged, np.ndarray]:
        """Cut rows into parts that the model can take, and say where each row's parts start."""
        limit = self.settings.max_length
        parts_per_row = -(-rows.lengths // limit)
        if cut := np.count_nonzero(parts_per_row > 1):
            log.warning("%d line(s) of over %d tokens are translated in parts.", cut, limit)
        starts = np.flatnonzero(rows.positions() % limit == 0)
        return Ragged(rows.values, np.append(starts, len(rows.values))), offsets_of(parts_per_row)

    def _search(self, sources: Ragged, decode: DecodeConfig) -> list[list[int]]:
        source = source_tensor(sources, self.device)
        limits = torch.tensor([decode.limit(n) for n in sources.lengths], device=self.device)
        # A model that never saw an unknown token has no reason to write one.
        banned = () if self.target.vocabulary.counts[UNK] else (UNK,)
        if decode.beam == 1:
            return [best.tokens for best in greedy_search(self.model, source, limits, banned)]
        found = beam_search(
            self.model,
            source,
            limits,
            width=decode.beam,
            length_penalty=decode.length_penalty,
            banned=banned,
        )
        return [hypotheses[0].tokens for hypotheses in found]

    @torch.inference_mode()
    def log_loss(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[float, int]:
        """Return the targets' negative log-likelihood in nats, and their tokens with each <eos>."""
        source, target = self._encode(sources, self.source), self._encode(targets, self.target)
        batches = pair_batches(source, target, _SCORED_TOKENS_AT_ONCE, self.device)
        nll = sum(pair_loss(self.model, batch, 0.0)[1].item() for batch in batches)
        return nll, len(target.values) + len(target)
