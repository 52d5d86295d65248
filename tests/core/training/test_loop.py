import math
from dataclasses import dataclass, field
from itertools import count

import pytest
import torch
import torch.nn.functional as F

import tiny
from seqcore.decoding.greedy import greedy_search
from seqcore.errors import TrainingError
from seqcore.ragged import Ragged
from seqcore.training.checkpoint import Checkpoint
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Hooks
from seqcore.training.translation import TranslationTask, source_tensor


def series(trainer, name):
    return {step: each[name] for step, each in trainer.progress.history if name in each}


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_learns_to_reverse_a_tiny_set(precision):
    sources, targets = tiny.reversal_rows(8)
    model = tiny.model(layers=1, dim=32)
    tiny.trainer(model, [tiny.shard(sources, targets)], steps=100, precision=precision).run()
    source = source_tensor(Ragged.from_lists(sources), tiny.CPU)
    assert [h.tokens for h in greedy_search(model.eval(), source, torch.full((8,), 9))] == targets


@pytest.mark.parametrize("device_tokens", [1, 100])
def test_steps_match_a_textbook_loop_however_the_batch_is_split(device_tokens):
    sources, targets = [[4, 5], [6] * 9], [[7, 8], [9, 10] * 10]
    settings = {"steps": 3, "log_every": 1, "clip_norm": 0.5, "device_tokens": device_tokens}
    trainer = tiny.trainer(tiny.model().double(), [tiny.shard(sources, targets)], **settings)
    weights = trainer.run()

    model = tiny.model().double()
    groups = [
        {
            "params": [p for p in model.parameters() if (p.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98))
    for step in (1, 2, 3):
        hidden = [
            model(torch.tensor([[*s, 2]]), torch.tensor([[1, *t]]))[0]
            for s, t in zip(sources, targets, strict=True)
        ]
        logits = torch.cat(hidden) @ model.output_weight.T
        wanted = torch.tensor([*targets[0], 2, *targets[1], 2])
        optimizer.zero_grad()
        F.cross_entropy(logits, wanted, label_smoothing=0.1).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for group in optimizer.param_groups:
            group["lr"] = trainer.config.rate(step)
        optimizer.step()
        perplexity = F.cross_entropy(logits, wanted).exp().item()
        assert series(trainer, "train.perplexity")[step] == pytest.approx(perplexity, rel=1e-5)
    torch.testing.assert_close(weights, model.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_seven_and_thirteen_steps_equal_twenty(tmp_path, precision):
    shards = [tiny.shard(*tiny.reversal_rows(25, seed)) for seed in range(2)]

    def train(steps, checkpoint=None):
        model = tiny.model(dropout=0.3)
        hooks = Hooks(
            validate=lambda: {"perplexity": model.target_table[4, 0].item()},
            save=lambda checkpoint: checkpoint.save(tmp_path),
        )
        settings = {
            "schedule": "inverse_sqrt",
            "warmup": 4,
            "best_by": "perplexity",
            "log_every": 1,
        }
        trainer = tiny.trainer(
            model, shards, hooks, steps=steps, checkpoint_every=5, precision=precision, **settings
        )
        if checkpoint:
            trainer.restore(checkpoint)
        best = trainer.run()
        curves = [series(trainer, name) for name in ("train.loss", "valid.checkpoint.perplexity")]
        return best, model.state_dict(), curves

    unbroken = train(20)
    train(7)
    torch.testing.assert_close(train(20, Checkpoint.load(tmp_path)), unbroken, atol=0, rtol=0)


def test_the_best_checkpoint_is_returned_and_perplexity_settles_ties():
    model, seen = tiny.model(), []
    scores = iter([(10, 5), (30, 9), (30, 8), (20, 1)])

    def validate():
        seen.append(model.target_table.detach().clone())
        return dict(zip(["bleu", "perplexity"], next(scores), strict=True))

    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(model, shards, Hooks(validate), steps=7, checkpoint_every=2)
    assert torch.equal(trainer.run()["target_table"], seen[2])
    assert trainer.progress.best_step == 6


def overflowing_at(steps):
    @dataclass(frozen=True)
    class Overflowing(TranslationTask):
        calls: count = field(default_factory=lambda: count(1))

        def losses(self, batch):
            terms = super().losses(batch)
            return terms | {"loss": terms["loss"] + (math.inf if next(self.calls) in steps else 0)}

    return Overflowing


def test_a_step_with_an_infinite_loss_is_skipped_and_logged():
    model, tables = tiny.model(), {}
    hooks = Hooks(log=lambda step, _: tables.update({step: model.target_table.detach().clone()}))
    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(model, shards, hooks, overflowing_at({3}), steps=5, log_every=1)
    trainer.run()
    assert series(trainer, "train.skipped_steps") == {3: 1}
    assert [torch.equal(tables[n], tables[n - 1]) for n in (2, 3, 4)] == [False, True, False]


@pytest.mark.parametrize("steps", [10, 500])
def test_a_loss_that_stays_infinite_fails_and_keeps_the_last_good_checkpoint(steps):
    saved = []
    hooks = Hooks(save=lambda checkpoint: saved.append(checkpoint.progress.step))
    shards, task = [tiny.shard(*tiny.reversal_rows(20))], overflowing_at(range(6, 999))
    trainer = tiny.trainer(tiny.model(), shards, hooks, task, steps=steps, checkpoint_every=2)
    with pytest.raises(TrainingError, match="since step 6"):
        trainer.run()
    assert saved == [2, 4]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [0.5, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, (2 + 2**0.5) / 4, 0.5, (2 - 2**0.5) / 4]),
        ("inverse_sqrt", [0.5, 1, (2 / 3) ** 0.5, 0.5**0.5, 0.4**0.5]),
        ("constant", [0.5, 1, 1, 1, 1]),
    ],
)
def test_schedules(schedule, expected):
    config = TrainConfig(steps=5, warmup=2, learning_rate=1.0, schedule=schedule)
    assert [config.rate(step) for step in range(1, 6)] == pytest.approx(expected)
