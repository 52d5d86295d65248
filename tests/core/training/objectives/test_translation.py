import pytest

import tiny
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD
from seqcore.training.batching import Position

SHARDS = [tiny.shard(*tiny.reversal_rows(40))]


def test_a_cut_target_has_no_end_and_one_that_just_fits_has():
    shards = [tiny.shard([[4] * 9, [5]], [[6, 7, 8, 9, 10], [11] * 3])]
    objective = tiny.trainer(tiny.model(), shards, max_length=3, too_long="truncate").objective
    [batch] = next(objective.updates(Position())).batches
    is_real = batch.inputs.ids != PAD
    sides = (each[is_real].view(2, 4).tolist() for each in (batch.inputs.ids, batch.targets))
    assert sorted(zip(*sides, strict=True)) == [
        ([BOS, 6, 7, 8], [6, 7, 8, 9]),
        ([BOS, 11, 11, 11], [11, 11, 11, EOS]),
    ]
    assert sorted(batch.source.layout.lengths.tolist()) == [2, 4]


def losses(**settings):
    trainer = tiny.trainer(tiny.model(), SHARDS, steps=6, log_every=1, **settings)
    trainer.run()
    return [metrics["train.loss"] for _, metrics in trainer.progress.history]


def test_without_dropout_a_consistency_loss_adds_nothing():
    assert losses(consistency=2.0) == pytest.approx(losses(), rel=1e-4)
