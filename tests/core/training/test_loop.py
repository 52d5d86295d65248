import math
from dataclasses import dataclass, field
from itertools import count
from threading import Event
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import parameters_to_vector
from torch.utils.flop_counter import FlopCounterMode

import tiny
from seqcore.base.errors import TrainingError
from seqcore.base.ragged import Ragged
from seqcore.decoding.greedy import greedy_search
from seqcore.models.devices import Hardware
from seqcore.training import loop, step_metrics
from seqcore.training.checkpoint import Checkpoint
from seqcore.training.config import TrainConfig
from seqcore.training.loop import TrainerCallbacks
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.schedule import learning_rate


def series(trainer, name):
    return {step: each[name] for step, each in trainer.progress.history if name in each}


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_learns_to_reverse_a_tiny_set(precision, optimizer):
    sources, targets = tiny.reversal_rows(8)
    model = tiny.model(layers=1, dim=32)
    shards = [tiny.shard(sources, targets)]
    tiny.trainer(model, shards, steps=120, precision=precision, optimizer=optimizer).run()
    source = torch.from_numpy(Ragged.from_lists(sources).framed(last=2).padded(0))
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
        rows = [
            tiny.logits(model, torch.tensor([[*s, 2]]), torch.tensor([[1, *t]]))[0]
            for s, t in zip(sources, targets, strict=True)
        ]
        logits = torch.cat(rows)
        wanted = torch.tensor([*targets[0], 2, *targets[1], 2])
        optimizer.zero_grad()
        F.cross_entropy(logits, wanted, label_smoothing=0.1).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(trainer.config, step)
        optimizer.step()
        perplexity = F.cross_entropy(logits, wanted).exp().item()
        assert series(trainer, "train.perplexity")[step] == pytest.approx(perplexity, rel=1e-5)
    torch.testing.assert_close(weights, model.state_dict(), atol=1e-5, rtol=0)


def saving_in(folder):
    def save(checkpoint):
        (folder / str(checkpoint.progress.step)).mkdir(exist_ok=True)
        checkpoint.save(folder / str(checkpoint.progress.step))

    return {"save": save, "load": lambda step: Checkpoint.load(folder / str(step))}


@pytest.mark.parametrize(
    "extra",
    [
        {"precision": "fp16"},
        {"average": 4, "patience": 2},
        {"precision": "bf16", "optimizer": "muon", "consistency": 1.0, "subword_dropout": 0.3},
    ],
    ids=str,
)
def test_seven_and_thirteen_steps_equal_twenty(tmp_path, extra):
    shards = [tiny.shard(*tiny.reversal_rows(25, seed)) for seed in range(2)]

    def train(steps, checkpoint=None):
        model = tiny.model(dropout=0.3)
        hooks = TrainerCallbacks(
            validate=lambda _: {"perplexity": model.tokens.table[4, 0].item()},
            lower_is_better=True,
            **saving_in(tmp_path),
        )
        settings = {
            "schedule": "inverse_sqrt",
            "warmup": 4,
            "best_by": "perplexity",
            "log_every": 1,
        }
        trainer = tiny.trainer(
            model, shards, hooks, steps=steps, checkpoint_every=5, **settings, **extra
        )
        if checkpoint:
            trainer.restore(checkpoint)
        best = trainer.run()
        curves = [series(trainer, name) for name in ("train.loss", "valid.checkpoint.perplexity")]
        return best, hooks.load(trainer.progress.step).read("weights"), curves

    unbroken = train(20)
    train(7)
    torch.testing.assert_close(train(20, Checkpoint.load(tmp_path / "7")), unbroken, atol=0, rtol=0)


def test_the_best_checkpoint_is_returned_and_perplexity_settles_ties():
    model, seen = tiny.model(), []
    scores = iter([(10, 5), (30, 9), (30, 8), (20, 1)])

    def validate(_):
        seen.append(model.tokens.table.detach().clone())
        return dict(zip(["bleu", "perplexity"], next(scores), strict=True))

    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(model, shards, TrainerCallbacks(validate), steps=7, checkpoint_every=2)
    assert torch.equal(trainer.run()["tokens.table"], seen[2])
    assert trainer.progress.best_step == 6


def test_the_lowest_score_wins_where_lower_is_better():
    scores, shards = iter([9, 3, 5]), [tiny.shard([[4]], [[5]])]
    hooks = TrainerCallbacks(lambda _: {"loss": next(scores)}, lower_is_better=True)
    trainer = tiny.trainer(tiny.model(), shards, hooks, steps=3, checkpoint_every=1, best_by="loss")
    trainer.run()
    assert trainer.progress.best_step == 2


def scored(*bleus):
    scores = iter(bleus)
    return lambda _: {"bleu": next(scores), "perplexity": 9}


def test_patience_ends_training_and_a_resume_agrees(tmp_path):
    def trainer(*bleus):
        shards, hooks = (
            [tiny.shard(*tiny.reversal_rows(20))],
            TrainerCallbacks(scored(*bleus), **saving_in(tmp_path)),
        )
        return tiny.trainer(tiny.model(), shards, hooks, steps=99, checkpoint_every=2, patience=2)

    unbroken = trainer(5, 4, 7, 7, 6)
    best = unbroken.run()
    assert (unbroken.progress.step, unbroken.progress.best_step) == (10, 6)
    assert (unbroken.stopped_by, unbroken.progress.patience_used) == ("patience", 1)
    for step, later_scores in (("8", [6]), ("10", [])):
        resumed = trainer(*later_scores)
        resumed.restore(Checkpoint.load(tmp_path / step))
        torch.testing.assert_close(resumed.run(), best, atol=0, rtol=0)
        assert resumed.progress.step == 10


@pytest.mark.parametrize(
    ("steps", "bleus", "expected"),
    [
        (8, None, [4, 6, 8]),
        (7, None, [4, 6, 7]),
        (3, None, [2, 3]),
        (8, [1, 2, 5, 4, 6], [4, 6, 8]),
        (8, [1, 2, 5, 4, 3], [6]),
    ],
)
def test_the_last_checkpoints_are_averaged_unless_one_validates_better(
    tmp_path, steps, bleus, expected
):
    hooks = TrainerCallbacks(bleus and scored(*bleus), **saving_in(tmp_path))
    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(tiny.model(), shards, hooks, steps=steps, checkpoint_every=2, average=3)
    weights, saved = trainer.run(), [hooks.load(step).read("weights") for step in expected]
    mean = {name: torch.stack([each[name] for each in saved]).mean(0) for name in weights}
    torch.testing.assert_close(weights, mean)
    assert trainer.progress.best_is_mean_of == len(expected)


def test_a_time_budget_shrinks_the_schedule_and_counts_across_a_resume(tmp_path, monkeypatch):
    def train(checkpoint=None):
        shards, hooks = (
            [tiny.shard(*tiny.reversal_rows(20))],
            TrainerCallbacks(**saving_in(tmp_path)),
        )
        settings = {"steps": 1000, "minutes": 0.5, "log_every": 2, "checkpoint_every": 10}
        trainer = tiny.trainer(tiny.model(), shards, hooks, learning_rate=0.01, **settings)
        if checkpoint:
            trainer.restore(checkpoint)
        a_second_a_step = SimpleNamespace(monotonic=lambda: 77.0 + trainer.progress.step)
        monkeypatch.setattr(loop, "time", a_second_a_step)
        trainer.run()
        return series(trainer, "train.learning_rate")

    rates = train()
    assert (max(rates), rates[8], rates[30]) == pytest.approx((30, 0.01 * 23 / 24, 0.01 / 24))
    assert train(Checkpoint.load(tmp_path / "20")) == rates


def test_a_slow_start_is_not_taken_for_the_pace(monkeypatch):
    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(tiny.model(), shards, steps=999, minutes=2, log_every=2, warmup=8)
    clock = SimpleNamespace(monotonic=lambda: (step := trainer.progress.step) and 90.0 + step)
    monkeypatch.setattr(loop, "time", clock)
    trainer.run()
    rates = series(trainer, "train.learning_rate")
    assert (max(rates), trainer.stopped_by) == (30, "minutes")
    assert rates[2] < rates[4] < rates[6] < rates[8]


def test_patience_is_the_reason_also_when_the_average_wins(tmp_path):
    shards, hooks = (
        [tiny.shard([[4]], [[5]])],
        TrainerCallbacks(scored(5, 4, 9), **saving_in(tmp_path)),
    )
    trainer = tiny.trainer(tiny.model(), shards, hooks, checkpoint_every=1, patience=1, average=2)
    trainer.run()
    assert (trainer.stopped_by, trainer.progress.best_is_mean_of) == ("patience", 2)


def overflowing_at(steps):
    @dataclass(frozen=True)
    class Overflowing(TranslationObjective):
        calls: count = field(default_factory=lambda: count(1))

        def losses(self, batch):
            terms = super().losses(batch)
            return terms | {"loss": terms["loss"] + (math.inf if next(self.calls) in steps else 0)}

    return Overflowing


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_step_with_an_infinite_loss_is_skipped_and_logged(optimizer):
    model, tables = tiny.model(), {}
    hooks = TrainerCallbacks(
        log=lambda step, _: tables.update({step: parameters_to_vector(model.parameters())})
    )
    shards = [tiny.shard(*tiny.reversal_rows(20))]
    trainer = tiny.trainer(
        model, shards, hooks, overflowing_at({3}), steps=5, log_every=1, optimizer=optimizer
    )
    trainer.run()
    assert series(trainer, "train.skipped_steps") == {3: 1}
    assert [torch.equal(tables[n], tables[n - 1]) for n in (2, 3, 4)] == [False, True, False]


@pytest.mark.parametrize("steps", [10, 500])
def test_a_loss_that_stays_infinite_fails_and_keeps_the_last_good_checkpoint(steps):
    saved = []
    hooks = TrainerCallbacks(save=lambda checkpoint: saved.append(checkpoint.progress.step))
    shards, objective = [tiny.shard(*tiny.reversal_rows(20))], overflowing_at(range(6, 999))
    trainer = tiny.trainer(tiny.model(), shards, hooks, objective, steps=steps, checkpoint_every=2)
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
    assert [learning_rate(config, step) for step in range(1, 6)] == pytest.approx(expected)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_frozen_weights_get_no_state_and_no_decay(optimizer):
    model, saved = tiny.model(), []
    model.encoder.requires_grad_(False)
    before = {name: each.clone() for name, each in model.state_dict().items()}
    shards, hooks = [tiny.shard(*tiny.reversal_rows(20))], TrainerCallbacks(save=saved.append)
    after = tiny.trainer(model, shards, hooks, steps=3, weight_decay=0.5, optimizer=optimizer).run()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if not name.startswith("encoder.")}
    assert {path.split("/")[0] for path in saved[0].tensors["optimizer"]} == changed


def test_training_goes_on_while_a_checkpoint_is_saved():
    has_gone_on, saved = Event(), []

    def save(part):
        assert has_gone_on.wait(60)
        saved.append((part.progress.step, part.tensors["weights"]["tokens.table"]))

    hooks = TrainerCallbacks(save=save, log=lambda step, _: step == 4 and has_gone_on.set())
    shards = [tiny.shard(*tiny.reversal_rows(20))]
    tiny.trainer(tiny.model(), shards, hooks, steps=4, checkpoint_every=2).run()
    assert [step for step, _ in saved] == [2, 4]
    assert not torch.equal(saved[0][1], saved[1][1])


def test_a_save_that_fails_ends_the_run():
    def save(part):
        raise OSError("The disk is full")

    trainer = tiny.trainer(
        tiny.model(), [tiny.shard([[4]], [[5]])], TrainerCallbacks(save=save), steps=1
    )
    with pytest.raises(OSError, match="full"):
        trainer.run()


def test_speed_counts_validation_and_shows_waits_and_utilisation(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(step_metrics, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(
        Hardware, "of", lambda _: Hardware("NVIDIA H100 PCIe", torch.float32, 2**36)
    )

    def validate(_):
        clock.now += 3
        return {"bleu": 1}

    @dataclass(frozen=True)
    class SlowToLoad(TranslationObjective):
        def updates(self, start):
            for update in super().updates(start):
                clock.now += 1
                yield update

    model, shards = tiny.model(), [tiny.shard([[4] * 6], [[5] * 3])]
    trainer = tiny.trainer(
        model, shards, TrainerCallbacks(validate), SlowToLoad, steps=2, checkpoint_every=1
    )
    trainer.run()
    assert series(trainer, "train.tokens_per_second") == {1: 4, 2: 1}
    assert series(trainer, "train.data_wait") == {1: 1, 2: 0.25}
    assert 0.1 < series(trainer, "train.peak_memory_gb")[2] < 30
    with FlopCounterMode(display=False) as counter:
        tiny.logits(model, torch.full((1, 7), 4), torch.full((1, 4), 5)).sum().backward()
    utilisation = counter.get_total_flops() / 756e12
    assert series(trainer, "train.utilisation")[1] == pytest.approx(utilisation, rel=1e-6, abs=0)
