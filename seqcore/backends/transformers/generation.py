"""Steps a Transformers model token by token with its own cache, for seqmill's searches."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqcore.backends.transformers.network import PublishedNetwork
from seqcore.models.devices import to_device
from seqcore.models.kernels.ranking import log_softmax


def _forked(cache: Any) -> Any:
    """Return a cache that shares the tensors. Reordering or extending it replaces only its own."""
    fork = copy.copy(cache)
    if hasattr(cache, "self_attention_cache"):
        fork.self_attention_cache = _forked(cache.self_attention_cache)
        fork.cross_attention_cache = _forked(cache.cross_attention_cache)
    else:
        fork.layers = list(map(copy.copy, cache.layers))
    return fork


@dataclass(frozen=True)
class CachedState:
    cache: Any
    is_real: Tensor  # (rows, time): the source's tokens, and for a causal model the output's too.
    # Only for an encoder-decoder: its states (rows, time, dim), and which source each row has.
    encoded: Tensor | None = None
    sources: Tensor | None = None
    first_scores: Tensor | None = None  # Those that the search's first step returns.

    def select(self, rows: Tensor) -> "CachedState":
        cache, scores = _forked(self.cache), self.first_scores
        scores = scores if scores is None else scores[rows]
        # A beam mostly reorders rows of the same source. To check that, a GPU would have to wait.
        if self.sources is not None and rows.is_cpu and self.sources[rows].equal(self.sources):
            cache.self_attention_cache.reorder_cache(rows)
            return replace(self, cache=cache, first_scores=scores)
        cache.reorder_cache(rows)
        encoded, sources = (x if x is None else x[rows] for x in (self.encoded, self.sources))
        return CachedState(cache, self.is_real[rows], encoded, sources, scores)


def left_padded(ids: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
    """Move the padding from each row's end to its start, so that the rows end together."""
    columns = torch.arange(ids.shape[1], device=ids.device)
    order = (columns + is_real.sum(1, keepdim=True)) % ids.shape[1]
    return ids.gather(1, order), is_real.gather(1, order)


class GeneratingNetwork(PublishedNetwork):
    def _feed(self, state: CachedState, ids: Tensor) -> tuple[Tensor, CachedState]:
        """Read ids (rows, time). Return the logits after the last, and the new state."""
        raise NotImplementedError

    def _positions_used(self, state: CachedState) -> Tensor | int:
        raise NotImplementedError

    def _opened(self, state: CachedState, ids: Tensor) -> CachedState:
        logits, state = self._feed(state, ids)
        return replace(state, first_scores=log_softmax(logits.contiguous()))

    def advance(self, state: CachedState, tokens: Tensor) -> tuple[Tensor, CachedState]:
        if state.first_scores is not None:
            return state.first_scores.clone(), replace(state, first_scores=None)
        logits, state = self._feed(state, tokens[:, None])
        ends, eos = to_device(self.special.other_ends, tokens.device), self.special.eos
        is_over = (tokens[:, None] == ends).any(1) | (self._positions_used(state) >= self.positions)
        log_probs = log_softmax(logits.contiguous())
        eos_scores = log_probs[:, eos].masked_fill(is_over, 0)
        log_probs.masked_fill_(is_over[:, None], -torch.inf)[:, eos] = eos_scores
        return log_probs, state


class CausalNetwork(GeneratingNetwork):
    @cached_property
    def _last_logits_only(self) -> dict[str, int]:
        return {"logits_to_keep": 1} if self.takes("logits_to_keep") else {}

    @cached_property
    def _takes_positions(self) -> bool:
        return self.takes("position_ids")

    def inputs_of(self, ids: Tensor, is_real: Tensor) -> dict[str, Tensor]:
        """Return the arguments for ids (rows, time), which are the last of `is_real`'s tokens."""
        inputs = {"input_ids": ids, "attention_mask": is_real.long()}
        if self._takes_positions:
            positions = (is_real.cumsum(1) - 1).clamp(0, self.positions - 1)
            inputs["position_ids"] = positions[:, -ids.shape[1] :]
        return inputs

    def _feed(self, state: CachedState, ids: Tensor) -> tuple[Tensor, CachedState]:
        is_real = state.is_real
        if state.cache is not None:
            is_real = torch.cat([is_real, torch.ones_like(ids, dtype=torch.bool)], dim=1)
        inputs = self.inputs_of(ids, is_real) | self._last_logits_only
        output = self.model(**inputs, cache=state.cache, use_cache=True)
        return output.logits[:, -1], CachedState(output.cache, is_real)

    def _positions_used(self, state: CachedState) -> Tensor:
        return state.is_real.sum(1)

    def start(self, source: Tensor) -> CachedState:
        ids, is_real = left_padded(source, source != self.special.pad)
        return self._opened(CachedState(None, is_real), ids.masked_fill(~is_real, self._filler))
