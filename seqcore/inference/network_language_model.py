"""A language model that has a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.inference.language_model import LanguageModel
from seqcore.inference.network import TOKENS_AT_ONCE, MakeObjective, NetworkModel
from seqcore.metrics.sums import ScoredRow
from seqcore.models.heads import CausalLm, LmState
from seqcore.models.packing import to_device
from seqcore.text.cleaning import clean_labels
from seqcore.text.filters.config import Reason
from seqcore.text.words import text_array
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import sorted_batches
from seqcore.training.config import TrainConfig
from seqcore.training.objectives.next_token import NextTokenObjective
from seqcore.training.streams import with_blank_lines

_STEPS_AT_ONCE, _MOST_ROWS, _LOGITS_AT_ONCE = 256, 128, 2**23


@dataclass(frozen=True)
class NetworkContinuer:
    model: CausalLm
    label: int
    is_running_text: bool

    @property
    def device(self) -> torch.device:
        return self.model.output_weight.device

    def read(self, state: LmState | None, ids: Sequence[int]) -> LmState:
        if state is None or (EOS in ids and not self.is_running_text):
            labels = state.labels if state else torch.tensor([self.label], device=self.device)
            ids = [EOS] if state else [EOS, *ids]  # A line starts after the end of another.
            state = LmState(self.model.encoder.fresh_memory(1), labels, labels)
        for at in range(0, len(ids), _STEPS_AT_ONCE):
            piece = torch.tensor([ids[at : at + _STEPS_AT_ONCE]], device=self.device)
            state = self.model.read(state, piece)
        return state

    def advance(self, state: LmState, tokens: Tensor) -> tuple[Tensor, LmState]:
        return self.model.advance(state, tokens)


class NetworkLanguageModel(LanguageModel, NetworkModel[CausalLm]):  # type: ignore[misc]
    commands = ("score", "predict", "generate", "tokenize")

    @property
    def labels(self) -> Sequence[str]:
        return self.processor.labels

    @torch.inference_mode()
    def _row_log_probs(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """targets: (rows, time), padded at the end. The result is for the others, row by row."""
        model, wanted = self.model, to_device(targets, self.device)
        inputs = torch.cat([torch.full_like(wanted[:, :1], EOS), wanted[:, :-1]], dim=1)
        memory, given = model.encoder.fresh_memory(len(inputs)), to_device(labels, self.device)
        found, most = [], max(_LOGITS_AT_ONCE // len(model.output_weight), 1)
        for ids, next_ids in zip(
            *(x.split(_STEPS_AT_ONCE, 1) for x in (inputs, wanted)), strict=True
        ):
            hidden, memory = model(ids, memory, given)
            parts = zip(
                hidden.flatten(0, 1).split(most), next_ids.reshape(-1, 1).split(most), strict=True
            )
            picked = [model.log_probs(states).gather(1, own) for states, own in parts]
            found.append(torch.cat(picked).view(ids.shape))
        log_probs: np.ndarray = torch.cat(found, dim=1).double().cpu().numpy()[targets != PAD]
        return log_probs

    def _log_probs(self, ids: Ragged, labels: np.ndarray, separately: bool) -> np.ndarray:
        targets = ids.framed(last=EOS)
        if len(ids) and self.settings.is_running_text and not separately:
            return self._row_log_probs(targets.values[None], labels[:1])
        found = np.empty(len(targets.values))
        places, sizes = targets.with_values(np.arange(len(found))), targets.lengths
        for rows in sorted_batches(
            sizes.clip(min=TOKENS_AT_ONCE // _MOST_ROWS), TOKENS_AT_ONCE, True
        ):
            padded = targets.take(rows).padded(PAD)
            found[places.take(rows).values] = self._row_log_probs(padded, labels[rows])
        return found

    @torch.inference_mode()
    def _following(self, ids: list[int], label: int) -> np.ndarray:
        hidden = self._continuer(label).read(None, ids).hidden
        return self.model.log_probs(hidden)[0].double().exp().cpu().numpy()

    def _continuer(self, label: int) -> NetworkContinuer:
        return NetworkContinuer(self.model, label, self.settings.is_running_text)

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        """A label that training never had conditions nothing."""
        labels = clean_labels(sides[1]) if self.labels else [""] * len(sides[0])
        scores = self._score(sides[0], self.processor.label_ids(text_array(labels)), False)
        return list(map(ScoredRow, scores.sums))

    def prepared(self, sides: list[Ragged], fates: np.ndarray) -> list[Ragged]:
        """A dropped or held-out line leaves no blank one, which the model would learn to expect."""
        if not self.settings.is_running_text:
            return sides
        lines = fates[np.isin(fates, (Reason.KEPT, Reason.EMPTY))]
        return [with_blank_lines(sides[0], lines == Reason.KEPT)]

    def _task(self, config: TrainConfig) -> MakeObjective:
        return partial(NextTokenObjective, counts=self.tokenizer.vocabulary.counts)
