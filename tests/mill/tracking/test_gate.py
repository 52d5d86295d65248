"""Promotion, with taggers that are right on just the words that they were taught."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqmill.config.gate import Decision
from seqmill.tracking import aliases
from seqmill.tracking.client import connect
from seqmill.tracking.gate.promotion import contend


def tagged(prefix, count, tag):
    return "".join(f"{prefix}{n}/{tag}\n" for n in range(count))


def run(space, main, other, *overrides):
    """Teach the first words of each set rightly, and the rest wrongly."""
    lines = [
        f"{prefix}{n}/{'YES' if n < right else 'NO'} ./END\n"
        for prefix, right in (("m", main), ("o", other))
        for n in range(40)
    ]
    space.write("train.txt", "".join(lines) * 4)
    outcome = space.command("run", space.job_file, *overrides, "--json")
    assert outcome.out, outcome.err
    return outcome.status, json.loads(outcome.out)["gate"]


def test_only_a_significant_gain_that_costs_little_elsewhere_moves_the_alias(space):
    space.write("valid.txt", tagged("m", 40, "YES"))
    space.write("test.txt", tagged("o", 40, "YES"))
    data = {"valid": [{"path": "valid.txt"}], "test": [{"path": "test.txt"}]}
    settings = {"tokenizer": {}, "filter": {"enabled": False}, "gate": {"margin": 0.1}}
    space.job("train.txt", task="tag", languages=["en"], data=data, **settings)
    for version, (main, other, holder, why) in enumerate(
        [
            (10, 20, 1, "No version had the alias"),
            (12, 20, 1, "may be chance"),
            (30, 10, 1, "test goes from 50.00% to 25.00%, past gate.margin"),
            (30, 18, 4, "valid goes from 25.00% to 75.00%"),
            (5, 30, 4, "which is worse"),
        ],
        start=1,
    ):
        status, gate = run(space, main, other)
        assert (status, gate["promoted"]) == ((0, True) if holder == version else (3, False))
        assert aliases.aliased_version(space.mlflow(), "test", "champion") == holder
        made = space.mlflow().get_model_version("test", str(version))
        assert why in gate["reason"] == made.tags["gate.reason"]
        assert made.tags["gate.decision"] == ("rejected" if status else "promoted")
        assert f"| valid | 40 | accuracy | {main / 40:.2%} |" in made.description

    # The champion is scored again on the new rows, where it is worse than it was on its own.
    space.write("valid.txt", "".join(tagged("o", 30, "YES").splitlines(True)[18:]))
    status, gate = run(space, 5, 30)
    assert (status, gate["champion"], gate["metrics"]["valid.accuracy"]["before"]) == (0, 4, 0)
    assert run(space, 5, 30)[0] == run(space, 5, 30, "gate.alias=staging")[0] == 0
    tags = space.mlflow().get_model_version("test", "6").tags
    assert (tags["gate.alias"], tags["gate.earlier"][:21]) == ("staging", "promoted for champion")
    for override, expected in ("gate.set=news", '"valid" or "test"'), ("gate.metric=bleu", '"f1"'):
        assert expected in space.refusal(override)

    # It beats version 1 and loses to the champion, and the reason starts with the loss.
    space.write("valid.txt", tagged("m", 40, "YES"))
    assert run(space, 40, 40)[0] == 0
    status, gate = run(space, 25, 40, "gate.against=models:/test/1")
    lost, won = gate["reason"].splitlines()
    assert (status, lost.startswith("Against version"), lost.endswith("is worse.")) == (
        3,
        True,
        True,
    )
    assert won.startswith("Against models:/test/1")


def test_a_language_model_with_another_vocabulary_is_not_judged_by_perplexity(space):
    space.write("a.txt", "".join(f"the cat {n % 9} sees dog {n % 7} of {n}\n" for n in range(200)))
    gate = {"metric": "perplexity"}
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 30}, gate=gate)
    assert space.run(until=None)["gate"]["promoted"]
    outcome = space.command("run", space.job_file, "tokenizer.size=6")
    assert (outcome.status, "its vocabulary differs" in outcome.out) == (3, True)


@pytest.fixture
def registry(tmp_path):
    client = connect(f"sqlite:///{tmp_path}/mlflow.db")
    client.create_registered_model("m")
    for _ in range(4):
        client.create_model_version("m", str(tmp_path))
    return client


def test_versions_that_finish_at_once_leave_the_best_in_place(registry):
    def challenge(version):
        def judge(held):
            if held == 1:  # All three have beaten the old champion before any moves the alias.
                together.wait(240)
            return Decision(version > held, "It is higher.", "champion", held)

        return contend(connect(registry.tracking_uri), "m", version, "champion", judge)

    for order in (4, 3, 2), (2, 4, 3):
        registry.set_registered_model_alias("m", "champion", "1")
        together = threading.Barrier(3)
        with ThreadPoolExecutor(3) as pool:
            decisions = list(pool.map(challenge, order))
        assert aliases.aliased_version(registry, "m", "champion") == 4
        assert [each.champion for each in decisions].count(1) == 1
        assert not registry.get_registered_model("m").tags


def test_the_lock_of_a_job_that_died_expires(registry, monkeypatch):
    monkeypatch.setattr(aliases, "SECONDS_UNTIL_STALE", 0.1)
    registry.set_registered_model_tag("m", f"{aliases.LOCK_TAG}dead", "")
    with aliases.promotion_lock(registry, "m"):
        [own] = registry.get_registered_model("m").tags
    assert not own.endswith("dead")
