"""What each rank runs in the tests of several workers. A new process must be able to import it."""

import math
import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import tiny
from benchmarks.gpu_check.cases import CASES, Case
from seqcore.base.errors import TrainingError
from seqcore.models.devices import Hardware
from seqcore.training import batching
from seqcore.training.batching import Shard
from seqcore.training.checkpoint import Checkpoint
from seqcore.training.loop import TrainerCallbacks
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.worker_group import WorkerGroup

STRATEGIES = ("replicate", "shard")
FAMILY_CASES = [
    case for case in CASES if case.kind not in ("rnn", "gru") and "one-way" not in case.task
]
RESUMED = [Case("translate", "transformer"), Case("lm", "transformer")]
MARKED_TOKEN = 11


def series(trainer, name="train.loss"):
    return [
        metrics.get(name, 0) for _, metrics in trainer.progress.history if "train.epoch" in metrics
    ]


def family_run(case, group, strategy="replicate"):
    """Micro-batches are small, so that the workers have unequal numbers of them."""
    trainer = case.trainer(group, steps=2, strategy=strategy, device_tokens=40, optimizer="muon")
    trainer.run()
    return series(trainer) + series(trainer, "train.gradient_norm")


@dataclass(frozen=True)
class OverflowsOnOneRow(TranslationObjective):
    def losses(self, batch):
        terms = super().losses(batch)
        factor = math.inf if MARKED_TOKEN in batch.source.ids else 1
        return terms | {"loss": terms["loss"] * factor}


def idle_and_overflowing(group, strategy="replicate", precision="fp32"):
    # An epoch has three batches. The longest row fills one alone, which leaves a worker idle.
    sources = [[4, 5], [5], [6, 7, 8], [MARKED_TOKEN] * 9, [6] * 9, [7] * 30]
    targets = [[7, 8], [9] * 4, [10], [4] * 9, [5] * 9, [8] * 20]
    how = {"steps": 7, "batch_tokens": 24, "log_every": 1, "subword_dropout": 0.5}
    model = tiny.model().double() if precision == "fp32" else tiny.model()
    shards = [tiny.shard(sources, targets)]
    trainer = tiny.trainer(
        model, shards, None, OverflowsOnOneRow, group, strategy=strategy, precision=precision, **how
    )
    found = trainer.run()
    found["perplexities"] = torch.tensor(series(trainer, "train.perplexity"))
    return found | {"loss_scale": trainer._updater.state().get("loss_scale", torch.tensor(1.0))}


def saving_in(folder):
    def save(part):
        (own := folder / f"{part.progress.step}" / str(part.part.index)).mkdir(
            parents=True, exist_ok=True
        )
        part.save(own)

    return {"save": save, "load": lambda step: Checkpoint.load(*sorted(folder.glob(f"{step}/*")))}


def checkpointed_run(case, group, folder, resume_from=None, dropout=0.0, **settings):
    def validate(network):  # The best weights are those of step 2, so they pass through a resume.
        is_whole = all(type(each) is torch.nn.Parameter for each in network.parameters())
        return {"bleu": float(is_whole and trainer.progress.step == 2)}

    hooks = TrainerCallbacks(validate, **saving_in(folder))
    how = {"checkpoint_every": 2, "average": 2, "optimizer": "muon"}
    trainer = case.trainer(group, hooks, dropout, **how | settings)
    if resume_from:
        trainer.restore(saving_in(resume_from)["load"](2))
    return trainer.run(), hooks.load(6).read("weights"), series(trainer)


def resumes(group, folder):
    found = {}
    for case in RESUMED:
        for strategy, other in (STRATEGIES, STRATEGIES[::-1]):
            run = partial(checkpointed_run, case, group)
            top = folder / f"{case}-{strategy}"
            found[case, strategy] = {
                "unbroken": run(top / "a", strategy=strategy, dropout=0.2),
                "resumed": run(top / "b", top / "a", strategy=strategy, dropout=0.2),
                "plain": run(top / "plain", strategy=strategy),
                "other strategy": run(top / "c", top / "plain", strategy=other),
                "from one worker": run(top / "d", folder / f"{case}-alone", strategy=strategy),
            }
    return found


def unlike_hardware(group):
    """Rank 0 reports an A100, and the others a T4."""
    own = (
        Hardware("T4", torch.float16, 16 << 30)
        if group.rank
        else Hardware("A100", torch.bfloat16, 80 << 30)
    )
    with patch.object(Hardware, "of", lambda _: own):
        trainer = RESUMED[0].trainer(
            WorkerGroup.current(group.device), precision="auto", optimizer="muon"
        )
        weights = trainer.run()
    return trainer.objective.execution.dtype, series(trainer, "train.gradient_norm"), weights


def drifting(group, by):
    saved = []
    trainer = RESUMED[0].trainer(group, TrainerCallbacks(save=saved.append), steps=1)
    trainer.model.tokens.table.data *= 1 + by * (group.rank == 1)
    try:
        return trainer.run()
    except TrainingError as error:
        return str(error), saved


def overlap(group):
    """Return the order in which buckets are summed and the first layer gets its gradient."""
    model, events = tiny.model(dim=512), []
    trainer = tiny.trainer(model, [tiny.shard([[4]] * 3, [[5]] * 3)], group=group, steps=1)

    def hook(state, bucket):
        events.append("all-reduce")
        return allreduce_hook(state, bucket)

    trainer.strategy.root.register_comm_hook(None, hook)
    model.encoder.layers[0].expand.weight.register_hook(lambda _: events.append("first layer"))
    trainer.run()
    return events


def loaded_shards(group):
    """Train for one epoch of twelve shards, in four windows."""
    loaded = []

    def load(index):
        loaded.append(index)
        return tiny.shard(*tiny.reversal_rows(4, index)).load()

    shards = [Shard(4, partial(load, index)) for index in range(12)]
    with patch.object(batching, "WINDOW_ROWS", 12):
        trainer = tiny.trainer(
            tiny.model(), shards, group=group, steps=3, batch_tokens=99, log_every=1
        )
        trainer.run()
    return loaded, series(trainer)


def unreadable_shard(group, steps):
    """The second window has a shard that one worker fails to read."""
    rows = tiny.shard(*tiny.reversal_rows(4))

    def load():
        raise OSError("The store is down")

    with patch.multiple(batching, _windows=lambda *_: [[0], [1]]):
        trainer = tiny.trainer(tiny.model(), [rows, Shard(4, load)], group=group, steps=steps)
        try:
            trainer.run()
        except OSError as error:
            return str(error)
    return trainer.progress.step


def everything(folder, group):
    return {
        "families": {(c, x): family_run(c, group, x) for c in FAMILY_CASES for x in STRATEGIES},
        "idle": {x: idle_and_overflowing(group, x) for x in STRATEGIES},
        "fp16": {x: idle_and_overflowing(group, x, "fp16") for x in STRATEGIES},
        "resumes": resumes(group, folder),
        "hardware": unlike_hardware(group),
        "drift": [drifting(group, by) for by in (1e-6, 0.01)],
        "overlap": overlap(group),
        "unreadable": [unreadable_shard(group, steps) for steps in (1, 2)],
        "shards": loaded_shards(group),
    }


def with_slow_store(folder, timeout, group):
    """Rank 1 takes longer than a collective may wait, at every point where it uses the store."""
    delays = []

    def slow(name, function):
        def call(*arguments):
            if group.rank == 1 and name not in delays:
                delays.append(name)
                time.sleep(1.3 * timeout)
            return function(*arguments)

        return call

    def trainer(steps):
        store = {name: slow(name, each) for name, each in saving_in(folder).items()}
        hooks = TrainerCallbacks(lambda _: {"bleu": group.gather(1.0)[0]}, **store)
        shards = [Shard(4, slow("shard", tiny.shard(*tiny.reversal_rows(4)).load))] * 2
        how = {"steps": steps, "checkpoint_every": 1, "average": 2, "strategy": "shard"}
        return tiny.trainer(slow("parent", tiny.model)(), shards, hooks, group=group, **how)

    group.wait_for_all()
    dist.group.WORLD.set_timeout(timedelta(seconds=timeout))
    trainer(2).run()
    resumed, checkpoint = trainer(3), saving_in(folder)["load"](2)
    checkpoint.read = slow("resume", checkpoint.read)
    resumed.restore(checkpoint)
    resumed.run()
    try:  # The control: the same delay before a plain collective.
        slow("control", group.all_reduce_sum)(torch.ones(1))
    except RuntimeError as error:
        delays.append(str(error))
    return resumed.progress.step, delays
