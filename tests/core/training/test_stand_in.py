"""Every family on a stand-in for a GPU: the CPU's results, within a budget of waits for it."""

from itertools import pairwise

import pytest
import torch

from benchmarks.gpu_check import comparisons
from benchmarks.gpu_check.cases import CASES, Case
from benchmarks.gpu_check.comparisons import CPU
from flash import flash_on_cpu
from seqcore.decoding.constrained import constrained_search
from seqcore.decoding.continuation import as_source, generate_tokens
from seqcore.decoding.exact import exact_search
from seqcore.models.families import FAMILIES
from seqcore.models.heads import CausalLmDecoder
from seqcore.tasks import TASKS
from seqcore.training import execution
from seqcore.training.batching import Position
from seqcore.training.fast_paths import FastPaths
from seqcore.training.worker_group import WorkerGroup
from stand_in import DEVICE, stand_in

RECURRENT = ("rnn", "gru", "lstm")


@pytest.fixture
def device():
    with stand_in() as found, flash_on_cpu():
        yield found


def test_the_cases_cover_every_family_in_every_task():
    pairs = {(task, kind) for task in TASKS for kind in FAMILIES if kind in TASKS[task].kinds}
    assert {(case.task.split("-")[0], case.kind) for case in CASES} == pairs


def test_the_stand_in_counts_waits_and_refuses_mixed_devices(device):
    x = torch.arange(3.0, device=DEVICE)
    assert (x.tolist(), x.sum().item(), len(x[x > 0]), len(x[[0]])) == ([0, 1, 2], 3, 2, 1)
    assert len(device.waits) == 4
    with pytest.raises(RuntimeError, match="two devices"):
        x + torch.ones(3)


@pytest.mark.parametrize(
    ("case", "varlen"),
    [(c, varlen) for c in CASES for varlen in {False, FAMILIES[c.kind].has_heads}],
    ids=str,
)
def test_a_step_gives_the_cpus_gradients_and_never_waits(case, varlen, device, monkeypatch):
    def choose(config, train, on, dtype):
        return FastPaths(varlen=varlen and on == DEVICE), []

    monkeypatch.setattr(execution, "choose_fast_paths", choose)
    trainer = case.trainer(WorkerGroup(DEVICE), optimizer="muon", device_tokens=4096)
    assert max(comparisons.gradient_errors(case, trainer).values()) < 1e-4
    device.waits.clear()
    update = next(trainer.objective.updates(Position()))
    trainer._updater.apply(trainer.objective, update, 0.01)
    # torch packs a recurrent encoder's rows by their lengths, which it needs on the host.
    packs_rows = case.kind in RECURRENT and case.task != "lm"
    assert len(device.waits) <= 3 * trainer.model.config.layers * packs_rows, device.waits


@pytest.mark.parametrize("case", [Case("translate", "transformer"), Case("lm", "lstm")], ids=str)
def test_a_checkpoint_resumes_on_the_device_and_on_a_cpu(case, device):
    assert max(comparisons.resume_errors(case, WorkerGroup(DEVICE)).values()) < 0.01


def waits_per_step(device, decoder, search):
    """Return the most waits between one step and the next."""
    marks = []

    class Watched:
        search_bytes = staticmethod(getattr(decoder, "search_bytes", None))

        def advance(self, state, tokens):
            marks.append(len(device.waits))
            return decoder.advance(state, tokens)

        def start(self, source):
            marks.append(None)
            return decoder.start(source)

    search(Watched())
    steps = [b - a for a, b in pairwise(marks) if None not in (a, b)]
    return max(steps)


@pytest.mark.parametrize("case", [c for c in CASES if c.task in ("translate", "lm")], ids=str)
def test_search_gives_the_cpus_outputs_with_one_wait_a_step(case, device):
    model = case.trainer(CPU).model.eval()

    def searches(on):
        source = as_source([5, 6, 7, 2], on)
        if case.task == "lm":
            how = {"max_tokens": 5, "first_step": 0, "banned": [3], "may_be_empty": False}
            return CausalLmDecoder(model.to(on), 1, False), [
                lambda x: generate_tokens(x, source[:, :3], beam=3, sampling={}, **how),
                lambda x: generate_tokens(x, source[:, :3], beam=1, sampling={"top_p": 0.9}, **how),
            ]
        return model.to(on), [
            lambda x: [each.tokens for each in comparisons.search(x, on, beam=1)],
            lambda x: [each.tokens for each in comparisons.search(x, on, beam=4)],
            lambda x: constrained_search(x, source, 4, [[9]], width=2, word_tails=[8])[0].tokens,
            lambda x: exact_search(x, source, 2)[0].tokens,
        ]

    decoder, on_cpu = searches(CPU.device)
    expected = [search(decoder) for search in on_cpu]
    decoder, on_device = searches(DEVICE)
    for search, outputs in zip(on_device, expected, strict=True):
        found = []
        assert waits_per_step(device, decoder, lambda x: found.append(search(x))) == 1  # noqa: B023
        assert found == [outputs]
