"""A language model that runs a network."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.decoding.continuation import as_source
from seqcore.inference.language_model import LanguageModel
from seqcore.inference.network import TOKENS_AT_ONCE, NetworkModel, target_log_probs
from seqcore.metrics.sums import ScoredRow
from seqcore.models.devices import autocast, to_device
from seqcore.models.heads import CausalLm, CausalLmDecoder, LmState
from seqcore.text.cleaning import clean_labels
from seqcore.text.columns import text_array
from seqcore.text.filters.reasons import Reason
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import sorted_batches
from seqcore.training.streams import with_blank_lines

_STEPS_AT_ONCE, _MAX_ROWS, _LOGITS_AT_ONCE = 256, 128, 2**23


class NetworkLanguageModel(LanguageModel, NetworkModel[CausalLm]):  # type: ignore[misc]
    commands = ("score", "predict", "generate", "tokenize")
    device: torch.device

    @property
    def labels(self) -> Sequence[str]:
        return self.processor.labels

    @torch.inference_mode()
    def _row_log_probs(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the real tokens' log-probabilities, row by row. targets: (rows, time), padded."""
        model, outputs = self.model, to_device(targets, self.device)
        inputs = torch.cat([torch.full_like(outputs[:, :1], EOS), outputs[:, :-1]], dim=1)
        memory, label_ids = model.encoder.fresh_memory(len(inputs)), to_device(labels, self.device)
        spans = []
        for at in range(0, inputs.shape[1], _STEPS_AT_ONCE):
            ids, next_ids = (each[:, at : at + _STEPS_AT_ONCE] for each in (inputs, outputs))
            hidden, memory = model(ids, memory, label_ids)
            spans.append(target_log_probs(model, hidden.flatten(0, 1), next_ids, _LOGITS_AT_ONCE))
        log_probs: np.ndarray = torch.cat(spans, dim=1).double().cpu().numpy()[targets != PAD]
        return log_probs

    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        targets = ids.framed(last=EOS)
        if len(ids) and self.settings.is_running_text and not separately:
            return self._row_log_probs(targets.values[None], labels[:1])
        log_probs = np.empty(len(targets.values))
        indices = targets.with_values(np.arange(len(log_probs)))
        sizes = targets.lengths.clip(min=TOKENS_AT_ONCE // _MAX_ROWS)
        for rows in sorted_batches(sizes, TOKENS_AT_ONCE, is_padded=True):
            padded = targets.take(rows).padded(PAD)
            log_probs[indices.take(rows).values] = self._row_log_probs(padded, labels[rows])
        return log_probs

    @torch.inference_mode()
    def _next_probabilities(self, ids: list[int], label: int) -> np.ndarray:
        hidden = self._decoder(label).start(as_source(ids, self.device)).hidden
        return self.model.log_probs(hidden)[0].double().exp().cpu().numpy()

    def _searching(self) -> AbstractContextManager[object]:
        return autocast(self.device, self.search_dtype)

    def _decoder(self, label: int, past: LmState | None = None) -> CausalLmDecoder:
        return CausalLmDecoder(self.model, label, self.settings.is_running_text, past)

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        """A row whose label was unseen in training is scored without a label."""
        labels = clean_labels(sides[1]) if self.labels else [""] * len(sides[0])
        scores = self._score(sides[0], self.processor.label_ids(text_array(labels)), False)
        return list(map(ScoredRow, scores.sums))

    def prepare_shard(self, sides: list[Ragged], reasons: np.ndarray) -> list[Ragged]:
        """Restore the text's blank lines, but add none for rows that were dropped or held out."""
        if not self.settings.is_running_text:
            return sides
        lines = reasons[np.isin(reasons, (Reason.KEPT, Reason.EMPTY))]
        return [with_blank_lines(sides[0], lines == Reason.KEPT)]
