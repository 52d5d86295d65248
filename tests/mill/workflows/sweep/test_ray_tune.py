from types import SimpleNamespace

import pytest

from seqmill.workflows.sweep import ray_tune


@pytest.mark.parametrize(("score", "shown"), [(0.0, "0"), (31.416, "31.42"), (None, "nan")])
def test_a_finished_trial_is_logged_with_its_score(score, shown, caplog, monkeypatch):
    monkeypatch.setattr(ray_tune.log, "handlers", [caplog.handler])
    monkeypatch.setattr(ray_tune.log, "propagate", False)
    caplog.set_level("INFO", ray_tune.log.name)
    collector = ray_tune._OutcomeCollector(SimpleNamespace(metric="bleu", overrides=[["seed=2"]]))
    outcome = {"overrides": ["seed=2"], "status": "finished", "score": score}
    result = {"outcome": outcome, "build_failure": None}
    collector.on_trial_result(1, [], SimpleNamespace(config={"number": 0}), result)
    assert caplog.messages == [f"seed=2: finished, valid bleu {shown}"]
