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


def test_the_first_epochs_reverse_about_half_of_the_rows_and_pass_each_once():
    shards = [tiny.shard([[4, 5]] * 200, [[6]] * 200)]
    settings = {"reverse_epochs": 2, "consistency": 1.0, "batch_tokens": 600}
    updates = tiny.trainer(tiny.model(), shards, **settings).objective.updates(Position())
    for epoch in range(3):
        [batch] = next(updates).batches
        firsts = batch.source.ids[batch.source.ids != PAD].tolist()
        reversed_rows = batch.targets.tolist().count(4)
        assert (firsts.count(6), batch.targets.tolist().count(6)) == (
            reversed_rows,
            200 - reversed_rows,
        )
        assert 70 < reversed_rows < 130 if epoch < 2 else reversed_rows == 0
        assert len(batch.source.layout.lengths) == (200 if epoch < 2 else 400)
