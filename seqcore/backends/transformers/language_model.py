"""A published causal model as a language model, for which each line is a text of its own."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.backends.transformers.generation import CachedState, CausalNetwork
from seqcore.backends.transformers.network import grid_places
from seqcore.base.ragged import Ragged
from seqcore.decoding.continuation import as_source
from seqcore.inference.language_model import LanguageModel
from seqcore.inference.network import NetworkModel, target_log_probs, tokens_at_once
from seqcore.models.devices import autocast, to_device
from seqcore.models.interfaces import RowPredictor
from seqcore.models.packing import PackedTokens
from seqcore.training.batching import sorted_batches

_LOGITS_AT_ONCE = 2**23


class CausalRows(CausalNetwork, RowPredictor):
    def read_rows(self, tokens: PackedTokens, labels: Tensor) -> Tensor:
        # The padding comes last, where no real token sees it.
        ids = self.as_matrix(tokens)[0]
        return self.run_for(grid_places(tokens), input_ids=ids, use_cache=False)[0]


@dataclass(frozen=True)
class _LineState:
    line: Sequence[int]  # The ids that were read before the search.
    cached: CachedState

    def select(self, rows: Tensor) -> "_LineState":
        return _LineState(self.line, self.cached.select(rows))


@dataclass(frozen=True)
class _LineDecoder:
    """Its source is one row of text, which continues `line` unless it ends that."""

    network: CausalRows
    line: Sequence[int]

    @torch.no_grad()
    def start(self, source: Tensor) -> _LineState:
        special, line = self.network.special, [*self.line, *source[0].tolist()]
        line = [] if special.eos in line else line
        ids = [special.line_start, *line]
        if len(ids) >= self.network.positions:  # Half of the positions are then left to write in.
            ids = ids[-self.network.positions // 2 :]
        return _LineState(line, self.network.start(as_source(ids, source.device)))

    def advance(self, state: _LineState, tokens: Tensor) -> tuple[Tensor, _LineState]:
        log_probs, cached = self.network.advance(state.cached, tokens)
        return log_probs, _LineState(state.line, cached)


class PublishedLanguageModel(LanguageModel, NetworkModel[CausalRows]):  # type: ignore[misc]
    commands = ("score", "predict", "generate", "tokenize")
    device: torch.device

    @torch.inference_mode()
    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        """A line that has more tokens than the model has positions is read in parts."""
        special, limit = self.model.special, self.model.positions
        inputs, targets = (
            each.split_long_rows(limit)[0]
            for each in (ids.framed(first=special.line_start), ids.framed(last=special.eos))
        )
        log_probs = np.empty(len(targets.values))
        places = targets.with_values(np.arange(len(log_probs)))
        for rows in sorted_batches(targets.lengths, tokens_at_once(self.model), is_padded=True):
            tokens = PackedTokens.tight(inputs.take(rows), self.device)
            outputs = to_device(targets.take(rows).values, self.device)
            states = self.model.read_rows(tokens, tokens.ids)[: len(outputs)]
            scores = target_log_probs(self.model, states, outputs, _LOGITS_AT_ONCE)
            log_probs[places.take(rows).values] = scores.double().cpu().numpy()
        return log_probs

    def _next_probabilities(self, ids: list[int], label: int) -> np.ndarray:
        scores = self._decoder(label).start(as_source(ids, self.device)).cached.first_scores
        assert scores is not None
        return scores[0].double().exp().cpu().numpy()

    def _searching(self) -> AbstractContextManager[object]:
        return autocast(self.device, self.search_dtype)

    def _decoder(self, label: int, past: _LineState | None = None) -> _LineDecoder:
        return _LineDecoder(self.model, past.line if past else ())
