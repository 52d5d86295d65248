"""BERT's pretraining objective: predict masked tokens, and whether two sentences are adjacent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import MaskPredictor
from seqcore.tokenizers.special_tokens import BLANK, OWN_IDS, PAD, SpecialIds
from seqcore.training.batching import Position
from seqcore.training.objective import Updates
from seqcore.training.objectives.cross_entropy import token_losses
from seqcore.training.objectives.encoder_inputs import EncoderBatch, EncoderExamples, joined_sizes
from seqcore.training.objectives.network import NetworkObjective

FOLLOWS, DOES_NOT_FOLLOW = 1, 2
# Of the tokens to predict, BERT leaves a tenth unchanged, and replaces a tenth at random.
_UNCHANGED = _REPLACED = 0.1


def split_passages(rows: Ragged, limit: int, ends_sentence: np.ndarray | None) -> list[Ragged]:
    """Split rows to fit `limit`. With `ends_sentence`, return sentences and their next sentences.

    `ends_sentence` has a flag for each id. A sentence before an empty row has no next sentence.
    """
    if ends_sentence is None:
        return [rows.split_long_rows(limit)[0]]
    is_end = np.append(ends_sentence[rows.values], False)
    edges = np.union1d(rows.offsets, np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1)
    sentences, _ = Ragged(rows.values, edges).split_long_rows(max(limit // 2, 1))
    breaks = np.append(rows.offsets[:-1][rows.lengths == 0], len(rows.values))
    following = sentences.take((np.arange(len(sentences)) + 1) % max(len(sentences), 1))
    is_last = np.isin(sentences.offsets[1:], breaks)
    return [sentences, following.truncated(np.where(is_last, 0, limit))]


def swap_next_sentences(
    texts: Sequence[Ragged], random: np.random.Generator
) -> tuple[list[Ragged], np.ndarray]:
    """Swap about half of the next sentences for others. Return the texts, and each row's answer."""
    first, second = texts
    paired, order = np.flatnonzero(second.lengths), np.arange(len(first))
    answers = np.where(second.lengths, FOLLOWS, PAD)
    if len(paired) > 1:
        chosen = np.flatnonzero(random.random(len(paired)) < 0.5)
        others = (chosen + random.integers(1, len(paired), len(chosen))) % len(paired)
        order[paired[chosen]], answers[paired[chosen]] = paired[others], DOES_NOT_FOLLOW
    return [first, second.take(order)], answers


def masked_examples(
    texts: Sequence[Ragged],
    limit: int,
    rate: float,
    random: np.random.Generator,
    vocabulary_size: int = 0,
    special: SpecialIds = OWN_IDS,
) -> EncoderExamples:
    """Mask `rate` of the tokens, and at least one in each row.

    With `vocabulary_size`, some of the chosen tokens are left unchanged or replaced, as in BERT.
    """
    texts, answers = swap_next_sentences(texts, random) if len(texts) > 1 else (texts, None)
    examples = EncoderExamples.of(texts, limit, row_targets=answers, special=special)
    ids = examples.ids.values
    frame = *special.row.before, *special.between, *special.row.after
    draws = np.where(np.isin(ids, frame), 1, random.random(len(ids)))
    lowest = np.repeat(np.minimum.reduceat(draws, examples.ids.offsets[:-1]), examples.ids.lengths)
    is_chosen = (draws < rate) | (draws == lowest)
    replacements = np.full(len(ids), BLANK)
    if vocabulary_size:
        draws = random.random(len(ids))
        others = random.choice(special.text_ids(vocabulary_size), len(ids))
        choices = [draws < _UNCHANGED, draws < _UNCHANGED + _REPLACED]
        replacements = np.select(choices, [ids, others], BLANK)
    inputs = examples.ids.with_values(np.where(is_chosen, replacements, ids))
    return replace(examples, ids=inputs, targets=np.where(is_chosen, ids, PAD))


@dataclass(frozen=True)
class MaskedBatch:
    inputs: EncoderBatch
    # Masks per pair. The loss is divided by the masks, so this makes the pairs' term a mean too.
    pair_weight: float


@dataclass(frozen=True)
class MaskedLmObjective(NetworkObjective[MaskPredictor, MaskedBatch]):
    """A shard's sides are those that `split_passages` returns."""

    def sizes(self, sides: Sequence[Ragged]) -> np.ndarray:
        return joined_sizes(sides)

    def updates(self, start: Position) -> Updates[MaskedBatch]:
        config, model = self.config, self.model
        is_like_bert = model.config.family.is_bert or model.config.is_published
        vocabulary = model.output_shape[0] * is_like_bert, model.special
        for texts, after in self.plan(start):
            examples = masked_examples(
                texts, config.max_length, config.mask_rate, self.random(after), *vocabulary
            )
            masks = int(np.count_nonzero(examples.targets))
            pairs = int(np.count_nonzero(examples.row_targets))
            batches_of = partial(self._batches, examples, masks / max(pairs, 1))
            counts = {"loss": masks, "nll": masks, "next_sentence_accuracy": pairs}
            sizes, tokens = examples.ids.lengths, len(examples.ids.values)
            yield self.share(sizes, batches_of, counts, tokens, self.flops(tokens, masks), after)

    def _batches(
        self, examples: EncoderExamples, pair_weight: float, rows: np.ndarray
    ) -> list[MaskedBatch]:
        return [MaskedBatch(each, pair_weight) for each in examples.batches(rows, self.packer)]

    def losses(self, batch: MaskedBatch) -> dict[str, Tensor]:
        model, inputs = self.model, batch.inputs
        states, logits = model.predict(inputs.tokens, inputs.segments, inputs.target_indices)
        sums = token_losses(model, states[None], inputs.targets, self.loss_options)
        answers = inputs.row_targets - 1
        pair_loss = F.cross_entropy(logits, answers, ignore_index=PAD - 1, reduction="sum")
        correct = (logits.argmax(1) == answers).sum().to(sums["loss"].dtype)
        loss = sums["loss"] + batch.pair_weight * pair_loss
        return sums | {"loss": loss, "next_sentence_accuracy": correct}
