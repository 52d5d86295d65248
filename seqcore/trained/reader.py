"""What masked models, classifiers and taggers share: an encoder that reads whole rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.errors import InputError
from seqcore.models.heads import Reader
from seqcore.ragged import Ragged
from seqcore.specials import PAD
from seqcore.text.words import check_lines
from seqcore.trained.network import TOKENS_AT_ONCE, NetworkModel
from seqcore.training.reading import Examples, ReadBatch, joined_sizes

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Reader)
Row = str | tuple[str, str]


def is_pair(row: object) -> bool:
    return isinstance(row, tuple | list | np.ndarray)


def label_losses(log_probs: Tensor, label_ids: np.ndarray) -> np.ndarray:
    """A label that training never had gets 0 and is not counted, since its loss has no bound."""
    wanted = torch.from_numpy(label_ids).long() - 1
    return F.nll_loss(log_probs, wanted, ignore_index=PAD - 1, reduction="none").numpy()


@dataclass(frozen=True)
class Features:
    tokens: list[str]  # With <bos> and <eos>.
    vectors: np.ndarray  # (tokens, dim): the encoder's last states.

    @property
    def sentence(self) -> np.ndarray:
        """The mean over the tokens."""
        mean: np.ndarray = self.vectors.mean(0)
        return mean


class ReadingModel(NetworkModel[R]):
    def _batches(self, examples: Examples) -> Iterator[ReadBatch]:
        return examples.batches(np.arange(len(examples.ids)), TOKENS_AT_ONCE, self.device)

    def _examples(self, rows: Sequence[Row]) -> Examples:
        if isinstance(rows, str):
            check_lines(rows)
        pairs: list[Any] = [tuple(row) if is_pair(row) else (row, "") for row in rows]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError("Each row must be a text, or a pair of texts.")
        texts: list[Ragged] = [self._encode([pair[side] for pair in pairs]) for side in (0, 1)]
        limit = self.settings.max_length
        if cut := np.count_nonzero(joined_sizes(texts) > limit + 1):
            log.warning("%d row(s) are cut to the model's limit of %d tokens.", cut, limit)
        return Examples.of(texts, limit)

    @torch.inference_mode()
    def features(self, rows: Sequence[Row]) -> list[Features]:
        """Return the vectors of each text, or of each pair of texts."""
        examples, found = self._examples(rows), {}
        spellings, ids = self.tokenizer.vocabulary.tokens, examples.ids.to_lists()
        for batch in self._batches(examples):
            states = batch.tokens.layout.to_rows(self.model(batch.tokens, batch.segments))
            for row, own in zip(batch.rows.tolist(), states.cpu().numpy(), strict=True):
                found[row] = Features([spellings[i] for i in ids[row]], own[: len(ids[row])].copy())
        return [found[row] for row in range(len(ids))]
