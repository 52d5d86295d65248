from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import families
from seqcore.base.ragged import Ragged
from seqcore.tokenizers.special_tokens import BLANK, BOS, EOS, PAD
from seqcore.training.batching import Position
from seqcore.training.objectives.encoder_inputs import EncoderExamples
from seqcore.training.objectives.masked_lm import (
    DOES_NOT_FOLLOW,
    FOLLOWS,
    masked_examples,
    split_passages,
)


def test_a_sentence_is_paired_with_the_next_unless_the_text_breaks():
    rows = Ragged.from_lists([[5, 4, 4, 6, 7, 4], [8], [], [9, 9, 9, 9, 9]])
    first, second = split_passages(rows, 6, np.arange(10) == 4)
    assert first.to_lists() == [[5, 4, 4], [6, 7, 4], [8], [9, 9, 9], [9, 9]]
    assert second.to_lists() == [[6, 7, 4], [8], [], [9, 9], []]


def test_a_pair_has_marks_and_segments_and_its_longer_text_is_cut_first():
    texts = Ragged.from_lists([[4] * 9, [4], [4] * 9]), Ragged.from_lists([[5], [], [5] * 9])
    found = EncoderExamples.of(texts, 4)
    assert found.ids.to_lists() == [[1, 4, 4, 4, 2, 5, 2], [1, 4, 2], [1, 4, 4, 2, 5, 5, 2]]
    assert "".join(map(str, found.segments.astype(int))) == "0000011" + "000" + "0000111"


def test_masks_and_next_sentences_come_in_berts_proportions():
    numbers = np.arange(4, 4004)
    first, second = (Ragged.from_lists([[n] * 20 for n in numbers]) for _ in range(2))
    found = masked_examples(
        [first, second], 99, 0.15, np.random.default_rng(0), vocabulary_size=4004
    )
    shown, is_chosen = found.ids.values, found.targets != PAD
    assert is_chosen.sum() / 160_000 == pytest.approx(0.15, abs=0.005)
    assert not np.isin(found.targets, (BOS, EOS)).any()
    shares = [(shown[is_chosen] == BLANK).mean(), (shown == found.targets)[is_chosen].mean()]
    assert shares == pytest.approx([0.8, 0.1], abs=0.01)
    restored = np.where(is_chosen, found.targets, shown).reshape(4000, -1)
    follows = restored[:, 1] == restored[:, -2]
    assert found.row_targets.tolist() == np.where(follows, FOLLOWS, DOES_NOT_FOLLOW).tolist()
    assert follows.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("kind", ["gru", "lstm", "bert"])
def test_each_epoch_has_fresh_masks_and_a_recurrent_model_never_sees_an_answer(kind):
    objective = families.trainer(families.build("mlm", kind)).objective
    batches = [update.batches[0].inputs for update in islice(objective.updates(Position()), 30)]
    assert len({tuple(sorted(each.targets.tolist())) for each in batches}) > 20
    assert all((each.tokens.ids[each.target_indices] == BLANK).all() for each in batches) == (
        kind != "bert"
    )


def test_berts_loss_is_the_mean_over_blanks_plus_the_mean_over_pairs():
    model = families.build("mlm", "bert", is_running_text=True)
    objective, network = families.trainer(model).objective, model.model
    update = next(objective.updates(Position()))
    [batch] = update.batches
    inputs, is_pair = batch.inputs, batch.inputs.row_targets != PAD
    states, logits = network.predict(inputs.tokens, inputs.segments, inputs.target_indices)
    mask_loss, logits = F.nll_loss(network.log_probs(states), inputs.targets), logits[is_pair]
    pair_loss = F.cross_entropy(logits, (inputs.row_targets[is_pair] == DOES_NOT_FOLLOW).long())
    assert is_pair.sum() == 3
    torch.testing.assert_close(
        objective.losses(batch)["loss"] / update.counts["loss"], mask_loss + pair_loss
    )
