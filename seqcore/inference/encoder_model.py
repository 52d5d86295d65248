"""The base class of masked models, classifiers and taggers, whose encoder reads whole rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged, offsets_of
from seqcore.inference.network import NetworkModel
from seqcore.models.interfaces import RowEncoder
from seqcore.text.columns import check_lines
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.objectives.encoder_inputs import EncoderBatch, EncoderExamples

R = TypeVar("R", bound=RowEncoder)
Row = str | tuple[str, str]


def is_pair(row: object) -> bool:
    return isinstance(row, tuple | list | np.ndarray)


def label_losses(log_probs: Tensor, label_ids: np.ndarray) -> np.ndarray:
    """Return each row's loss. A label unseen in training gets 0, since its loss is infinite."""
    targets = torch.from_numpy(label_ids).long() - 1
    return F.nll_loss(log_probs, targets, ignore_index=PAD - 1, reduction="none").numpy()


def _in_parts(first: Ragged, second: Ragged, limit: int) -> tuple[list[Ragged], np.ndarray]:
    """Cut pairs of texts into parts of at most `limit` tokens. Also return each part's row.

    The text with fewer parts is repeated, so that every part holds some of both texts.
    """
    room = np.minimum(first.lengths, np.maximum(limit - second.lengths, (limit + 1) // 2))
    sides = [(first, room.clip(min=1)), (second, (limit - room).clip(min=1))]
    counts = [np.ceil(text.lengths / size).astype(int).clip(min=1) for text, size in sides]
    part_counts = np.maximum(*counts)
    part_rows = np.repeat(np.arange(len(first)), part_counts)
    numbers, texts = np.arange(len(part_rows)) - offsets_of(part_counts)[part_rows], []
    for (text, size), count in zip(sides, counts, strict=True):
        skipped = numbers % count[part_rows] * size[part_rows]
        lengths = np.minimum(size[part_rows], text.lengths[part_rows] - skipped)
        offsets = offsets_of(lengths)
        shifts = np.repeat(text.offsets[part_rows] + skipped - offsets[:-1], lengths)
        texts.append(Ragged(text.values[shifts + np.arange(len(shifts))], offsets))
    return texts, part_rows


@dataclass(frozen=True)
class Features:
    tokens: list[str]  # With special ones, such as <bos>. Each part of a long row has its own.
    vectors: np.ndarray  # (tokens, dim): the encoder's last states.

    @property
    def sentence(self) -> np.ndarray:
        """The mean of the tokens' vectors."""
        mean: np.ndarray = self.vectors.mean(0)
        return mean


class LoadedEncoder(NetworkModel[R]):
    def _batches(
        self, examples: EncoderExamples, rows: np.ndarray | None = None
    ) -> Iterator[EncoderBatch]:
        rows = np.arange(len(examples.ids)) if rows is None else rows
        return examples.batches(rows, self._packer())

    def _framed(
        self,
        texts: Sequence[Ragged],
        targets: Ragged | None = None,
        row_targets: np.ndarray | None = None,
    ) -> EncoderExamples:
        limit, special = self.settings.max_length, self.model.special
        return EncoderExamples.of(texts, limit, targets, row_targets, special)

    def _examples(self, rows: Sequence[Row]) -> tuple[EncoderExamples, np.ndarray]:
        """Return the rows as examples, and each example's row. A long row makes several."""
        if isinstance(rows, str):
            check_lines(rows)
        pairs: list[Any] = [tuple(row) if is_pair(row) else (row, "") for row in rows]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError("Each row must be a text, or a pair of texts.")
        first, second = (self._encode([pair[side] for pair in pairs]) for side in (0, 1))
        texts, part_rows = _in_parts(first, second, self.settings.max_length)
        return self._framed(texts), part_rows

    @torch.inference_mode()
    def features(self, rows: Sequence[Row]) -> list[Features]:
        """Return the vectors of each text, or of each pair of texts."""
        examples, part_rows = self._examples(rows)
        vectors = {}
        spellings, ids = self.tokenizer.vocabulary.tokens, examples.ids.to_lists()
        for batch in self._batches(examples):
            states = batch.tokens.layout.to_rows(self.model(batch.tokens, batch.segments))
            for part, padded in zip(batch.rows.tolist(), states.cpu().numpy(), strict=True):
                vectors[part] = padded[: len(ids[part])].copy()
        edges = np.searchsorted(part_rows, np.arange(len(rows) + 1)).tolist()
        return [
            Features(
                [spellings[each] for part in ids[start:end] for each in part],
                np.concatenate([vectors[part] for part in range(start, end)]),
            )
            for start, end in pairwise(edges)
        ]
