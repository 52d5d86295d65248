"""One rank's memory at production sizes, on the meta device. The other seven ranks are faked."""

import pytest
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

import tiny
from seqcore.models.building import build_translator, build_with_head
from seqcore.models.config import PRESETS, ModelConfig, VocabularySizes
from seqcore.models.devices import Hardware
from seqcore.models.heads import CausalLm
from seqcore.models.packing import PackedTokens
from seqcore.training import fast_paths
from seqcore.training.config import TrainConfig
from seqcore.training.execution import activation_bytes, plan_execution
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.next_token import RunningTextObjective
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.strategy import FullyShard
from seqcore.training.worker_group import WorkerGroup

META, GB = torch.device("meta"), 10**9
SIZES = VocabularySizes(32768, 32768, shared=True)
THREE_BILLION = {"layers": 24, "dim": 2048, "heads": 16, "ff": 8192}


@pytest.fixture
def h100(monkeypatch):
    monkeypatch.setattr(Hardware, "of", lambda _: Hardware("H100", torch.bfloat16, 80 * GB))
    monkeypatch.setattr(WorkerGroup, "gather", lambda group, value: [value] * group.size)
    monkeypatch.setattr(fast_paths, "has_fast_kernels", lambda _: False)
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # It refuses this device.
    return WorkerGroup(META, 7, 8)


def translator(shape):
    with META:
        return build_translator(ModelConfig(**shape), SIZES)


def held_bytes(trainer):
    weights, states = trainer.strategy.weights(), trainer._updater.state()
    gradients = weights
    return sum(x.nbytes for group in (weights, gradients, states) for x in group.values())


def test_auto_replicates_big_and_shards_three_billion_weights_into_eighths(h100):
    assert not plan_execution(translator(PRESETS["big"]), TrainConfig(), h100).is_sharded
    model, config = translator(THREE_BILLION), TrainConfig()
    whole = 16 * sum(each.numel() for each in model.parameters())
    dist.init_process_group("fake", rank=7, world_size=8, store=FakeStore())
    try:
        group = WorkerGroup(META, 7, 8, dist.group.WORLD, dist.group.WORLD)
        objective = TranslationObjective(model, [], config, group, 1)
        trainer = Trainer(model, objective, config, group, 1, TrainerCallbacks())
    finally:
        dist.destroy_process_group()
    assert whole > 45 * GB
    assert held_bytes(trainer) == pytest.approx(whole / 8, rel=0.001)


def test_frozen_weights_count_for_a_quarter_and_a_recurrent_network_is_never_sharded(h100):
    frozen = translator(THREE_BILLION).requires_grad_(False)
    assert not plan_execution(frozen, TrainConfig(), h100).is_sharded
    recurrent = plan_execution(tiny.model(kind="lstm"), TrainConfig(strategy="shard"), h100)
    assert (recurrent.is_sharded, "cannot be sharded" in recurrent.warnings[0]) == (False, True)


def test_a_language_model_of_110_million_weights_keeps_only_its_own_lanes(h100):
    shape = ModelConfig(layers=12, dim=768, heads=12, context=1024, bidirectional=False)
    with META:
        model = build_with_head(CausalLm, shape, SIZES)
    config = TrainConfig(batch_tokens=2**19, sequence_length=1024)
    alone, eighth = (
        RunningTextObjective(model, [], config, x, 1) for x in (WorkerGroup(META), h100)
    )
    assert alone.state()["memory"].nbytes == pytest.approx(38.6 * GB, rel=0.01)
    assert eighth.state()["memory"].nbytes == alone.state()["memory"].nbytes / 8
    short = RunningTextObjective(model, [], TrainConfig(batch_tokens=2**17), h100, 1)
    lanes = short.state()["memory"]
    assert lanes.nbytes + 3 * lanes[0].nbytes * short.execution.tokens_at_once / 64 < 50 * GB


@pytest.mark.parametrize(
    ("shape", "strategy"),
    [(PRESETS["base"], "replicate"), (PRESETS["big"], "replicate"), (THREE_BILLION, "shard")],
    ids=["base", "big", "3B"],
)
def test_a_default_micro_batch_saves_less_than_was_estimated_and_fits(h100, shape, strategy):
    model, saved = translator(shape).train(), {}
    execution = plan_execution(model, TrainConfig(strategy=strategy), h100)
    if execution.is_sharded:
        FullyShard(model, WorkerGroup(META))
    rows = execution.tokens_at_once // 32
    tokens = PackedTokens.from_padded(torch.ones(rows, 32, dtype=torch.long, device=META))
    weights = {each.untyped_storage()._cdata for each in model.parameters()}

    def count(tensor):
        saved[tensor.untyped_storage()._cdata] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        output = model(tokens, tokens)
    used = sum(size for storage, size in saved.items() if storage not in weights)
    assert output.requires_grad
    assert execution.tokens_at_once >= 25_000
    assert used < rows * 32 * activation_bytes(model, execution.is_sharded) <= 40 * GB
