"""Pretraining as a task: predict hidden tokens, and whether one sentence follows another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.heads import MaskedLm
from seqcore.tokenizers.special_tokens import BLANK, BOS, EOS, PAD, SPECIAL_TOKENS
from seqcore.training.batching import Position
from seqcore.training.objective import Update
from seqcore.training.objectives.cross_entropy import output_loss
from seqcore.training.objectives.encoder_inputs import EncoderBatch, Examples, joined_sizes
from seqcore.training.objectives.network import NetworkObjective

FOLLOWS, DOES_NOT_FOLLOW = 1, 2
# BERT shows a tenth of the chosen tokens as they are, and a tenth as others.
_SHOWN = _REPLACED = 0.1


def passages(rows: Ragged, limit: int, ends_sentence: np.ndarray | None) -> list[Ragged]:
    """Return the rows in parts that fit. Given which ids end one, as sentences and their sequels.

    An empty row breaks the text, so the sentence before it has no sequel.
    """
    if ends_sentence is None:
        return [rows.in_parts(limit)[0]]
    is_end = np.append(ends_sentence[rows.values], False)
    edges = np.union1d(rows.offsets, np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1)
    sentences, _ = Ragged(rows.values, edges).in_parts(max(limit // 2, 1))
    breaks = np.append(rows.offsets[:-1][rows.lengths == 0], len(rows.values))
    following = sentences.take((np.arange(len(sentences)) + 1) % max(len(sentences), 1))
    is_last = np.isin(sentences.offsets[1:], breaks)
    return [sentences, following.cut_to(np.where(is_last, 0, limit))]


def with_other_sequels(
    texts: Sequence[Ragged], random: np.random.Generator
) -> tuple[list[Ragged], np.ndarray]:
    """Give about half of the rows another row's sequel, and say for each which it has."""
    first, second = texts
    paired, order = np.flatnonzero(second.lengths), np.arange(len(first))
    answers = np.where(second.lengths, FOLLOWS, PAD)
    if len(paired) > 1:
        chosen = np.flatnonzero(random.random(len(paired)) < 0.5)
        others = (chosen + random.integers(1, len(paired), len(chosen))) % len(paired)
        order[paired[chosen]], answers[paired[chosen]] = paired[others], DOES_NOT_FOLLOW
    return [first, second.take(order)], answers


def cloze_examples(
    texts: Sequence[Ragged], limit: int, rate: float, random: np.random.Generator, decoys: int = 0
) -> Examples:
    """Hide `rate` of the tokens, and one in each row at least.

    With `decoys`, the vocabulary's size, some are shown or replaced in place of being hidden.
    """
    texts, answers = with_other_sequels(texts, random) if len(texts) > 1 else (texts, None)
    found = Examples.of(texts, limit, row_targets=answers)
    ids = found.ids.values
    draws = np.where(np.isin(ids, (BOS, EOS)), 1, random.random(len(ids)))
    lowest = np.repeat(np.minimum.reduceat(draws, found.ids.offsets[:-1]), found.ids.lengths)
    is_chosen = (draws < rate) | (draws == lowest)
    stand_ins = np.full(len(ids), BLANK)
    if decoys:
        draws, others = (
            random.random(len(ids)),
            random.integers(len(SPECIAL_TOKENS), decoys, len(ids)),
        )
        stand_ins = np.select([draws < _SHOWN, draws < _SHOWN + _REPLACED], [ids, others], BLANK)
    shown = found.ids.with_values(np.where(is_chosen, stand_ins, ids))
    return replace(found, ids=shown, targets=np.where(is_chosen, ids, PAD))


@dataclass(frozen=True)
class MaskedBatch:
    read: EncoderBatch
    pair_weight: float  # The loss is a mean over blanks plus a mean over pairs, as one sum.


@dataclass(frozen=True)
class MaskedLmObjective(NetworkObjective[MaskedLm, MaskedBatch]):
    """A shard is what `passages` gives."""

    def sizes(self, sides: Sequence[Ragged]) -> np.ndarray:
        return joined_sizes(sides)

    def updates(self, start: Position) -> Iterator[Update[MaskedBatch]]:
        config = self.config
        decoys = len(self.model.output_weight) if self.model.config.family.is_bert else 0
        for texts, after in self.planned(start):
            found = cloze_examples(
                texts, config.max_length, config.mask_rate, self.random(after), decoys
            )
            blanks, pairs = (int(np.count_nonzero(t)) for t in (found.targets, found.row_targets))
            mine = found.batches(
                self.share(len(found.ids)), self.tokens_at_once, self.worker_group.device
            )
            batches = [MaskedBatch(each, blanks / max(pairs, 1)) for each in mine]
            counts = {"loss": blanks, "nll": blanks, "next_sentence_accuracy": pairs}
            yield Update(batches, counts, len(found.ids.values), after)

    def losses(self, batch: MaskedBatch) -> dict[str, Tensor]:
        model, read = self.model, batch.read
        states = model(read.tokens, read.segments)
        hidden = model.at_blanks(states[read.places])[None]
        layer = model.output_weight, read.targets, self.objective, model.output_bias
        loss, nll = output_loss(hidden, *layer)
        logits, wanted = model.next_sentence_logits(states, read.tokens), read.row_targets - 1
        of_pairs = F.cross_entropy(logits, wanted, ignore_index=PAD - 1, reduction="sum")
        right = (logits.argmax(1) == wanted).sum().to(loss.dtype)
        loss = loss + batch.pair_weight * of_pairs
        return {"loss": loss, "nll": nll, "next_sentence_accuracy": right}
