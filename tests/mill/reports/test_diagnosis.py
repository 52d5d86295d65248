"""Each fault is made in a real run. The limits of the curves are then tried on made-up ones."""

import math
import random
import re
import shlex

import pytest

from seqmill.reports.learning_curves import LearningCurves
from seqmill.workflows.demo import generate_corpus
from seqmill.workflows.tutorial_files import tutorial_files
from workspace import numbered_pairs

LINES = [x for x in generate_corpus(4000)[1:].splitlines() if x.count("\t") == 1 and len(x) < 200]
BIKES = tutorial_files()["crawl.tsv"].decode().splitlines()
SMALL = {"model": {"layers": 1, "dim": 48, "dropout": 0.0}, "decode": {"beam": 1}}


@pytest.fixture
def space(space, without_ray):
    space.write("a.tsv", "\n".join(LINES[:3500]))
    space.write("like.tsv", "\n".join(LINES[3500:3560]))
    space.write("bikes.tsv", "\n".join(BIKES[:1000]))
    space.write("unlike.tsv", "\n".join(BIKES[1000:1060]))
    return space


def kinds(result):
    return [each["kind"] for each in result.get("diagnosis", [])]


def train(steps):
    return {"steps": steps, "batch_tokens": 512, "checkpoint_every": steps // 4}


def test_a_short_run_is_still_improving_in_its_summary_json_and_page(space):
    space.job("a.tsv", data={"holdout": 40}, train=train(40), **SMALL)
    result = space.run(until=None)
    assert kinds(result) == ["still_improving"]
    message = result["diagnosis"][0]["message"]
    assert "Raise train.steps to 80" in message
    assert space.command("run", space.job_file).out.endswith(f"Diagnosis: {message}\n")
    space.command("report", result["run_id"], "-o", page := space.folder / "page.html")
    assert page.read_text().index(message) < page.read_text().index('id="scores"')
    one_checkpoint = space.run("train.checkpoint_every=500", until=None)
    assert "its training perplexity fell" in one_checkpoint["diagnosis"][0]["message"]


def test_a_long_run_on_few_rows_overfits(space):
    space.write("few.tsv", "\n".join(LINES[:60]))
    space.job("few.tsv", data={"valid": [{"path": "like.tsv"}]}, train=train(400), **SMALL)
    result = space.run("train.label_smoothing=0", until=None)
    assert kinds(result) == ["overfitting"]
    assert "raise model.dropout to 0.2" in result["diagnosis"][0]["message"]


def test_a_healthy_run_has_none_and_then_an_unlike_set_and_forgetting_are_named(space):
    like, unlike = ({"name": name, "path": f"{name}.tsv"} for name in ("like", "unlike"))
    space.job("a.tsv", data={"holdout": 40, "test": [like]}, train=train(1200), **SMALL)
    assert "Diagnosis" not in space.command("run", space.job_file).out

    space.job("a.tsv", data={"holdout": 40, "test": [like, unlike]}, train=train(1200), **SMALL)
    [found] = space.run(until=None)["diagnosis"]
    assert (found["kind"], 'set "unlike" is' in found["message"]) == ("unlike_test_set", True)

    def fine_tuned(*sources, steps, **data):
        model = {"from": "models:/test/1", "dropout": 0.0}
        how = {"name": "child", "model": model, "train": train(steps), "decode": {"beam": 1}}
        result = space.job(*sources, data={"holdout": 40, **data}, **how).run(until=None)
        return {each["kind"]: each["message"] for each in result.get("diagnosis", [])}

    before = f"{space.run(until=None)['metrics']['like.bleu']:.2f}"
    forgot = fine_tuned("bikes.tsv", steps=100)["forgetting"]
    assert f"BLEU on 60 rows of the parent's set like went from {before} to" in forgot
    named = fine_tuned("bikes.tsv", steps=100, test=[like | {"name": "old"}])
    assert "unlike_test_set" not in named
    assert f"knew: BLEU on old went from {before} to" in named["forgetting"]
    assert "parent's set" not in named["forgetting"]
    space.write("more.tsv", "\n".join(LINES[3560:]))
    assert "forgetting" not in fine_tuned("more.tsv", "a.tsv", steps=20)


def test_a_source_that_is_mostly_dropped_is_named_with_its_reason_unless_that_was_meant(space):
    lopsided = "".join(f"word {i}\t{'mot ' * 20}{i}\n" for i in range(30))
    space.write("odd.tsv", lopsided + numbered_pairs(20))
    [found] = space.job("a.tsv", "odd.tsv").run(until="filter")["diagnosis"]
    assert found["message"].startswith("Most of odd.tsv was dropped: 30 of 50 rows, all as ratio.")
    assert "filter.max_word_ratio" in found["message"]
    stricter = space.command("run", space.job_file, "filter.min_words=3", "--until", "filter").out
    command = re.search(r"odd.tsv was dropped.*`seqmill (.*)` lists", stricter)[1]
    assert space.command(*shlex.split(command)).out.count("odd.tsv:") >= 30
    space.job("a.tsv", scores={"fit": {"kind": "alignment", "keep": 0.2}})
    assert kinds(space.run(until="filter")) == []
    space.write("blank.txt", "".join(f"word {i}\n\n\n" for i in range(30)))
    assert kinds(space.job("blank.txt", task="lm", languages=["en"]).run(until="filter")) == []
    rows = "".join(f"word {i}\t{'' if i % 3 else i % 2}\n" for i in range(60))
    space.write("labels.tsv", f"text\tlabel\n{rows}")
    result = space.job("labels.tsv", task="classify", languages=["en"]).run(until="filter")
    assert "40 of 60 rows, all as empty" in result["diagnosis"][0]["message"]


def curves(valid, train, epochs=5, stopped_by="steps", metric="perplexity", **more):
    """`valid` and `train` give a value for each share of a run of 1,000 steps."""
    named = {
        f"valid.checkpoint.{metric}": [
            (x, valid(x / 1000)) for x in range(125, 1001, 125) if valid
        ],
        f"train.{metric}": [(x, train(x / 1000)) for x in range(10, 1001, 10)],
        "train.epoch": [(1000, epochs)],
    }
    named |= {
        f"valid.checkpoint.{k}": [(x, f(x / 1000)) for x in (250, 750, 1000)]
        for k, f in more.items()
    }
    found = LearningCurves({"curves": named, "training": {"steps": 1000, "stopped_by": stopped_by}})
    return bool(found.still_improving()), bool(found.overfitting())


def falling(share):
    return 5 / share


def level(share):
    return 5 + math.exp(-10 * share)


def dipping(share):
    return 10 + 20 * (share - 0.4) ** 2


def test_the_curves_limits():
    assert curves(falling, falling) == (True, False)
    assert curves(falling, falling, stopped_by="patience") == (False, False)
    assert curves(level, falling) == (False, False)
    assert curves(level, falling, bleu=lambda x: 70 + 10 * x) == (True, False)
    assert curves(level, falling, bleu=lambda x: 70 + x) == (False, False)
    assert curves(dipping, falling) == (False, True)
    assert curves(dipping, dipping) == (False, False)  # It went astray on the training rows too.
    assert curves(lambda _: 50, level, epochs=40) == (False, True)
    assert curves(lambda _: 50, level, epochs=2) == (False, False)  # Its valid set is just harder.
    assert curves(dipping, falling, metric="loss", accuracy=lambda x: 0.8 + x / 10) == (
        False,
        False,
    )
    assert curves(dipping, falling, metric="loss", accuracy=lambda x: 0.8 - x / 10) == (False, True)


@pytest.mark.parametrize("seed", range(20))
def test_noise_on_a_level_curve_is_no_diagnosis(seed):
    rng = random.Random(seed)

    def noisy(spread):
        return lambda share: level(share) * math.exp(rng.gauss(0, spread))

    assert curves(noisy(0.01), noisy(0.1)) == curves(None, noisy(0.05)) == (False, False)
