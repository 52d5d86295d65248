"""A GPU's fast paths on a CPU, with torch's own `varlen_attn` and compiler around `flash.py`."""

from itertools import islice

import pytest
import torch

import flash
import tiny
from benchmarks import corpus
from benchmarks.gpu_check.cases import CASES, Case
from benchmarks.gpu_check.comparisons import CPU, gradient_errors
from seqcore.models.families import FAMILIES
from seqcore.training import fast_paths
from seqcore.training.batching import Position, Shard
from seqcore.training.fast_paths import FastPaths
from seqcore.training.worker_group import WorkerGroup

TRANSFORMERS = [case for case in CASES if FAMILIES[case.kind].has_heads]
TRANSLATOR = Case("translate", "transformer")


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """Treat the CPU as a recent GPU, and collect the graphs that torch traces in place of code."""
    found, real_compile = [], torch.compile

    def backend(graph, inputs):
        found.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(fast_paths, "has_fast_kernels", lambda _: True)
    monkeypatch.setattr(torch, "compile", lambda f, **how: real_compile(f, backend=backend, **how))
    yield found
    fast_paths._failure.cache_clear()
    fast_paths._compiled.cache_clear()
    torch.compiler.reset()


@pytest.mark.parametrize("case", TRANSFORMERS, ids=str)
def test_every_transformer_trains_on_packed_rows_in_16_bits(case):
    with flash.flash_on_cpu():
        trainer = case.trainer(CPU, precision="bf16")
        assert trainer.objective.execution.fast_paths == FastPaths(varlen=True)
        assert max(gradient_errors(case, trainer).values()) < 0.1


def test_two_passes_over_packed_rows_stay_apart():
    with flash.flash_on_cpu():
        trainer = TRANSLATOR.trainer(CPU, precision="bf16", consistency=1.0)
        assert max(gradient_errors(TRANSLATOR, trainer).values()) < 0.1


def without_causal_mask(*arguments, **options):
    how = options | {"window_size_right": -1}
    return flash._forward(*arguments[:8], False, False, **how)


@pytest.mark.parametrize("case", [TRANSLATOR, Case("lm", "transformer")], ids=str)
def test_a_kernel_that_is_missing_or_wrong_gives_way_to_the_plain_one(case):
    missing = case.trainer(CPU, precision="bf16")
    fast_paths._failure.cache_clear()
    with flash.flash_on_cpu(without_causal_mask):
        wrong = case.trainer(CPU, precision="bf16")
    for trainer, cause in ((missing, "NotImplementedError"), (wrong, "gradients are off")):
        [warning] = trainer.objective.execution.warnings
        assert warning.startswith("Variable-length attention failed at start-up")
        assert cause in warning
        assert max(gradient_errors(case, trainer).values()) < 0.1


def test_a_compiler_that_fails_gives_way_to_plain_code(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Failed to find C compiler.\nA long story.")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    trainer = TRANSLATOR.trainer(CPU, compile=None)
    [warning] = trainer.objective.execution.warnings
    assert warning.endswith("slower code runs: RuntimeError: Failed to find C compiler.")
    assert max(gradient_errors(TRANSLATOR, trainer).values()) == 0


def rank_7_of_8(**settings):
    sides, group = corpus.generated(300_000, 12), WorkerGroup(tiny.CPU, 7, 8)
    with pytest.MonkeyPatch.context() as patch:  # There are no other ranks to talk to.
        patch.setattr(WorkerGroup, "gather", lambda _, value: [value] * 8)
        shards = [Shard(len(sides[0]), lambda: sides)]
        how = {"precision": "bf16", "device_tokens": 32768, "compile": False} | settings
        return tiny.trainer(tiny.model(), shards, group=group, **how).objective


@pytest.mark.parametrize("sort_by_length", [True, False])
@pytest.mark.parametrize(
    ("tokens", "least_fill"), [(25_000, 0.75), (200_000, 0.85), (400_000, 0.85)]
)
def test_rank_7_of_8_meets_few_shapes_and_little_padding(
    tokens, least_fill, sort_by_length, monkeypatch
):
    monkeypatch.setattr(WorkerGroup, "load_together", lambda _, loads, at: [x() for x in loads])
    with flash.flash_on_cpu():
        objective = rank_7_of_8(batch_tokens=tokens, sort_by_length=sort_by_length)
    shapes, real, total = set(), 0, 0
    for update in islice(objective.updates(Position()), 12_000_000 // tokens):  # Over an epoch.
        for batch in update.batches:
            sides = batch.source.ids, batch.inputs.ids
            shapes.add(tuple(map(len, sides)))
            real += sum(int(ids.count_nonzero()) for ids in sides)
            total += sum(map(len, sides))
    assert len(shapes) <= 4
    assert real / total > least_fill


@pytest.mark.slow
def test_rank_7_of_8_compiles_one_graph_for_each_shape_and_kind_of_layer(graphs, monkeypatch):
    monkeypatch.setattr(WorkerGroup, "load_together", lambda _, loads, at: [x() for x in loads])
    with flash.flash_on_cpu():
        objective = rank_7_of_8(batch_tokens=25_000, compile=True)
        objective.model.train()
        for update in islice(objective.updates(Position()), 25):
            with torch.autocast("cpu", torch.bfloat16):
                objective.losses(update.batches[0])["loss"].backward()
    assert 2 <= len(graphs) <= 2 * len(objective.packer.shapes.known) <= 6
    assert all(each.grad.isfinite().all() for each in objective.model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [Case("lm", "transformer"), Case("lm-rows", "transformer"), Case("mlm", "bert")],
    ids=str,
)
def test_other_transformers_compile_whole_and_once(case, graphs):
    with flash.flash_on_cpu():
        trainer = case.trainer(CPU, precision="bf16", compile=True, strategy="shard")
        assert max(gradient_errors(case, trainer).values()) < 0.1
        trainer.run()
    assert 1 <= len(graphs) <= 2  # BERT's first layer gets its input in fp32.


@pytest.mark.slow
def test_without_packed_rows_one_graph_serves_nearly_all_shapes(graphs):
    trainer = TRANSLATOR.trainer(CPU, compile=True)
    assert max(gradient_errors(TRANSLATOR, trainer).values()) < 1e-4
    trainer.run()
    assert 2 <= len(graphs) <= 4
