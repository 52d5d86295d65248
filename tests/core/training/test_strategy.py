"""Real processes joined by Gloo, against one process."""

from functools import partial

import pytest
import torch

import on_ranks as runs
from benchmarks.gpu_check.comparisons import CPU, joined, relative_error
from benchmarks.gpu_check.ranks import on_ranks
from on_ranks import FAMILY_CASES, RESUMED, STRATEGIES

EXACTLY = {"atol": 0, "rtol": 0}


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@pytest.fixture(scope="module")
def alone(folder):
    return {case: runs.checkpointed_run(case, CPU, folder / f"{case}-alone") for case in RESUMED}


@pytest.fixture(scope="module")
def ranks(folder, alone):
    """Three ranks: with two, a sum has the same value in any order, and most parts are equal."""
    return on_ranks(partial(runs.everything, folder), 3)


def assert_alike(found, expected):
    """AdamW turns the rounding of a gradient near zero into a whole step, so compare norms."""
    for ours, theirs in zip(found[:2], expected[:2], strict=True):
        assert relative_error(*(joined(x[name] for name in ours) for x in (ours, theirs))) < 2e-3
    assert found[2] == pytest.approx(expected[2], rel=1e-4)


@pytest.mark.parametrize("case", FAMILY_CASES, ids=str)
def test_three_workers_have_the_losses_and_gradient_norms_of_one(ranks, case, strategy):
    expected = runs.family_run(case, CPU)
    assert ranks[0]["families"][case, strategy] == pytest.approx(expected, rel=2e-4)


def test_idle_workers_change_nothing_and_all_skip_the_same_steps(ranks, strategy):
    expected = runs.idle_and_overflowing(CPU)
    assert (expected["perplexities"] == 0).sum() == pytest.approx(2.5, abs=0.5)
    torch.testing.assert_close(ranks[0]["idle"][strategy], ranks[2]["idle"][strategy], **EXACTLY)
    torch.testing.assert_close(ranks[0]["idle"][strategy], expected, atol=1e-5, rtol=1e-5)


def test_in_fp16_every_worker_halves_its_loss_scale_at_each_overflow(ranks, strategy):
    found = [each["fp16"][strategy] for each in ranks]
    skipped = int((found[0]["perplexities"] == 0).sum())
    assert {float(each["loss_scale"]) for each in found} == {128 / 2**skipped} != {128}
    expected = runs.idle_and_overflowing(CPU)["perplexities"].float()
    torch.testing.assert_close(found[0]["perplexities"], expected, rtol=0.02, atol=0)


@pytest.mark.parametrize("case", RESUMED, ids=str)
def test_resuming_is_exact(ranks, case, strategy):
    found = ranks[0]["resumes"][case, strategy]
    torch.testing.assert_close(found["resumed"], found["unbroken"], **EXACTLY)


@pytest.mark.parametrize("case", RESUMED, ids=str)
def test_a_run_resumes_under_another_strategy_or_number_of_workers(
    ranks, alone, folder, tmp_path, case, strategy
):
    found, saved = ranks[1]["resumes"][case, strategy], folder / f"{case}-{strategy}" / "plain"
    on_one = runs.checkpointed_run(case, CPU, tmp_path, saved)
    for run in (found["plain"], found["other strategy"], found["from one worker"], on_one):
        assert_alike(run, alone[case])
    assert not torch.equal(*(each["tokens.table"] for each in on_one[:2]))


def test_each_worker_saves_a_third_as_safetensors(ranks, folder, strategy):
    def sizes(run):
        return [
            sum(f.stat().st_size for f in part.glob("*.safetensors")) for part in run.glob("6/*")
        ]

    saved = folder / f"{RESUMED[0]}-{strategy}" / "plain"
    [whole] = sizes(folder / f"{RESUMED[0]}-alone")
    assert sizes(saved) == pytest.approx([whole / 3] * 3, rel=0.15)
    assert {file.suffix for file in saved.glob("6/*/*")} == {".safetensors", ".json"}


def test_an_a100_beside_t4s_trains_one_model_in_fp16(ranks):
    dtypes, norms, weights = zip(*(each["hardware"] for each in ranks), strict=True)
    trainer = RESUMED[0].trainer(CPU, optimizer="muon")
    trainer.run()
    assert set(dtypes) == {torch.float16}
    assert (
        norms[0] == norms[1] == pytest.approx(runs.series(trainer, "train.gradient_norm"), rel=0.02)
    )
    torch.testing.assert_close(weights[0], weights[1], **EXACTLY)


def test_weights_that_differ_by_rounding_are_aligned_and_others_are_never_saved(ranks):
    rounded, diverged = zip(*(each["drift"] for each in ranks), strict=True)
    torch.testing.assert_close(rounded[0], rounded[1], **EXACTLY)
    for message, saved in diverged:
        assert ("the weights of worker 1 (CPU) differ" in message, saved) == (True, [])


def test_gradients_are_summed_while_the_backward_pass_goes_on(ranks):
    events = ranks[0]["overlap"]
    assert events.index("all-reduce") < events.index("first layer")


def test_each_shard_is_fetched_by_one_worker(ranks):
    loaded, losses = zip(*(each["shards"] for each in ranks), strict=True)
    assert [len(each) for each in loaded] == [4, 4, 4]
    assert sorted(index for each in loaded for index in each) == list(range(12))
    assert losses[0] == pytest.approx(runs.loaded_shards(CPU)[1], rel=1e-4)


def test_a_failed_fetch_fails_every_worker_but_only_if_its_window_is_reached(ranks):
    assert [each["unreadable"] for each in ranks] == [[1, "The store is down"]] * 3


@pytest.mark.slow
def test_a_slow_store_outlasts_the_collectives_timeout_and_training_goes_on(tmp_path):
    first, second = on_ranks(partial(runs.with_slow_store, tmp_path, 3), 2)
    assert (first[0], second[0]) == (3, 3)
    assert set(second[1]) >= {"parent", "shard", "save", "load", "resume", "control"}
    assert "Timed out" in first[1][0]
