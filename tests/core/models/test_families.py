"""What must hold for every family, in every task that it can do."""

import copy

import numpy as np
import pytest
import torch

import families
import tiny
from families import LINES, ROWS, cases
from seqcore.base.ragged import Ragged
from seqcore.loading import load_model
from seqcore.metrics.sums import add_up
from seqcore.metrics.table import metrics_of
from seqcore.models.devices import autocast
from seqcore.models.heads import CausalLmDecoder
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD
from seqcore.training.checkpoint import Checkpoint
from seqcore.training.loop import TrainerCallbacks
from seqcore.training.packer import Packer

SOURCE = torch.tensor([[4, 5, 6, 7, EOS], [8, EOS, PAD, PAD, PAD]])
INPUTS = torch.tensor([[BOS, 9, 10, 11, 6, 7], [BOS, 4, 4, 5, 9, 8]])


def blanked(line):
    first, _, *rest = line.split()
    return " ".join([first, "<mask>", *rest])


def outputs(model, lines):
    """What users get, as something to compare and a list of numbers."""
    task = model.settings.task
    if task == "translate":
        found = [best for [best] in model.n_best(lines, 1)]
        return [each.text for each in found], [each.score for each in found]
    if task == "lm":
        return [model.generate(line.split()[0]) for line in lines], model.score(lines).log_probs
    if task == "embed":
        firsts = [line.split()[0] for line in lines]
        return [model.neighbours(w)[0].token for w in firsts], [model.vector(w)[0] for w in firsts]
    numbers = [each.sentence[0] for each in model.features(lines)]
    if task == "mlm":
        return [each.text for each in model.fill(list(map(blanked, lines)))], numbers
    found = model.predict(lines)
    return list(map(" ".join, found)) if task == "tag" else found, numbers


@pytest.fixture(scope="module", params=cases())
def trained(request):
    task = request.param[0]
    steps = {"mlm": 200, "embed": 40}.get(task, 80)
    rate = {"mask_rate": 0.3, "learning_rate": 0.005} if task == "mlm" else {}
    return families.train(families.build(*request.param), steps=steps, **rate)


def test_it_overfits_a_tiny_set(trained):
    task, (found, _) = trained.settings.task, outputs(trained, LINES)
    if task == "embed":
        assert all(word in line.split() for word, line in zip(found[:2], LINES, strict=False))
    else:
        assert found == ROWS[task][-1]


def test_a_line_gives_the_same_alone_and_padded_beside_longer_ones(trained):
    lines = [LINES[2], " ".join(LINES), LINES[0]]
    together, alone = outputs(trained, lines), [outputs(trained, [line]) for line in lines]
    assert together[0] == [each[0][0] for each in alone]
    assert together[1] == pytest.approx([each[1][0] for each in alone], rel=1e-4, abs=1e-5)


def test_it_survives_a_save_and_a_load(trained, tmp_path):
    loaded = load_model(families.save(trained, tmp_path))
    assert type(loaded) is type(trained)
    np.testing.assert_equal(outputs(loaded, LINES), outputs(trained, LINES))


def test_validation_and_search_in_16_bits_give_about_the_same(trained):
    task, rounded = trained.settings.task, copy.copy(trained)
    rounded.search_dtype = torch.bfloat16

    def scores(model):
        if task == "translate":
            return metrics_of(add_up(row.sums for row in model.measure_rows(ROWS[task])))
        return metrics_of(model.measure(ROWS[task]))

    with autocast(trained.device, torch.bfloat16):
        found = scores(rounded)
    assert found == pytest.approx(scores(trained), rel=0.05, abs=0.01)
    assert outputs(rounded, LINES)[0] == outputs(trained, LINES)[0]


def teacher_forced(network, task, inputs):
    """Return the log-probabilities after each input token, (rows, time, vocabulary)."""
    if task == "translate":
        hidden = network(PackedTokens.from_padded(SOURCE), PackedTokens.from_padded(inputs))
    else:
        hidden = network(inputs, network.encoder.fresh_memory(len(inputs)), inputs[:, 0] * 0)[
            0
        ].flatten(0, 1)
    return network.log_probs(hidden).unflatten(0, inputs.shape)


@pytest.mark.parametrize("case", cases("translate", "lm"))
def test_step_by_step_equals_the_whole_sequence(case):
    model, rows = families.build(*case), torch.arange(2)
    network = decoder = model.model
    if case[0] == "translate":
        state, expected = network.start(SOURCE), teacher_forced(network, case[0], INPUTS)
    else:
        decoder = CausalLmDecoder(network, PAD, is_running_text=False)
        state = decoder.start(SOURCE[:1, :0]).select(rows * 0)
        expected = teacher_forced(network, case[0], INPUTS.masked_fill(INPUTS == BOS, EOS))
    for position, selection in enumerate([[0, 1], [1, 0, 1], [2, 1, 0], [0, 1], [1, 0], [1]]):
        state, rows = state.select(torch.tensor(selection)), rows[selection]
        decoder.advance(state, INPUTS[rows, 1])  # A step that is thrown away leaves no trace.
        log_probs, state = decoder.advance(state, INPUTS[rows, position])
        torch.testing.assert_close(log_probs, expected[rows, position])


@pytest.mark.parametrize("case", cases("translate", "lm", "classify", "mlm"))
def test_only_a_two_way_encoder_sees_the_future(case):
    network, changed = families.build(*case).model, INPUTS.clone()
    changed[:, 3:] = 12

    def states(inputs):
        if case[0] in ("translate", "lm"):
            return teacher_forced(network, case[0], inputs)
        return network(PackedTokens.from_padded(inputs), inputs.flatten() * 0).unflatten(
            0, inputs.shape
        )

    differs = ((states(INPUTS) - states(changed)).abs().amax(dim=(0, 2)) > 1e-6).tolist()
    may_see = case[0] != "translate" and network.config.bidirectional
    assert differs == [may_see] * 3 + [True] * 3


@pytest.mark.parametrize("case", cases("translate", "tag"))
def test_a_gpus_rectangles_give_what_tight_packing_gives(case):
    network, found = families.build(*case).model, []
    sides = Ragged.from_lists([[4, 5, 6, 7, 2], [8, 2]]), Ragged.from_lists([[1, 9], [1, 4, 4, 5]])
    for how in ({}, {"is_padded": True}, {"is_padded": True, "width": 9}):
        source, inputs = Packer(tiny.CPU, **how).pack(*sides)
        arguments = (source, inputs) if case[0] == "translate" else (inputs, inputs.ids * 0)
        found.append(network(*arguments)[inputs.ids != PAD])
    torch.testing.assert_close(found[1:], found[:1] * 2)


def stateful_trainer(case, hooks=None, dropout=0.2, **settings):
    """A run with all that could make one step depend on another."""
    task, kind, own = case
    is_running_text = task == "lm" or (task, kind) == ("mlm", "bert")
    model = families.build(task, kind, own | {"dropout": dropout}, is_running_text=is_running_text)
    how = {"steps": 7, "batch_tokens": 16, "sequence_length": 2, "checkpoint_every": 3}
    how |= {"batch_tokens": 8, "negatives": 5} if task == "lm" else {}
    return families.trainer(model, hooks=hooks, **how | settings)


@pytest.mark.parametrize("case", cases())
def test_a_resumed_run_ends_with_the_same_weights(case, tmp_path):
    def save(checkpoint):
        if checkpoint.progress.step == 3:
            checkpoint.save(tmp_path)

    unbroken, resumed = (
        stateful_trainer(case, TrainerCallbacks(save=save), optimizer="muon").run(),
        stateful_trainer(case, optimizer="muon"),
    )
    resumed.restore(Checkpoint.load(tmp_path))
    torch.testing.assert_close(resumed.run(), unbroken, atol=0, rtol=0)


@pytest.mark.parametrize("case", cases())
def test_splitting_an_update_changes_no_loss_and_bf16_little(case):
    runs = [
        stateful_trainer(case, dropout=0.0, steps=3, log_every=1, **settings)
        for settings in ({}, {"device_tokens": 1}, {"precision": "bf16"})
    ]
    for each in runs:
        each.run()
    plain, split, rounded = ([m["train.loss"] for _, m in run.progress.history] for run in runs)
    assert split == pytest.approx(plain, rel=1e-4)
    assert rounded == pytest.approx(plain, rel=0.05)
