"""Moving the alias to a new version that passes the gate, while other jobs may do the same."""

import logging
from collections.abc import Callable
from dataclasses import replace

from mlflow import MlflowClient

from seqmill.config.gate import Decision
from seqmill.tracking.aliases import aliased_version, promotion_lock
from seqmill.tracking.gate.champion import Champions
from seqmill.tracking.gate.judging import Challenger

log = logging.getLogger(__name__)

_LONGEST_REASON = 4000


def _record(client: MlflowClient, name: str, version: str, decision: Decision) -> None:
    """Tag the version with the decision. A different earlier one is kept in `gate.earlier`."""
    tags = {
        "gate.decision": "promoted" if decision.promoted else "rejected",
        "gate.reason": decision.reason[:_LONGEST_REASON],
        "gate.alias": decision.alias,
        "gate.champion": str(decision.champion or "none"),
    }
    tags |= {"gate.against": decision.against} if decision.against else {}
    old = client.get_model_version(name, version).tags
    if any(old.get(key, tags[key]) != tags[key] for key in ("gate.decision", "gate.alias")):
        earlier = (old.get(f"gate.{key}") for key in ("decision", "alias", "reason"))
        tags["gate.earlier"] = "{} for {}: {}".format(*earlier)
    for key, value in tags.items():
        client.set_model_version_tag(name, version, key, value)


def _after(passed: Decision | None, decision: Decision) -> Decision:
    if not passed:
        return decision
    # A refusal leads with the comparison that failed.
    ordered = (passed, decision) if decision.promoted else (decision, passed)
    reason = "\n".join(each.reason for each in ordered)
    return replace(
        decision, reason=reason, against=passed.against, against_metrics=passed.against_metrics
    )


def contend(
    client: MlflowClient,
    name: str,
    version: int,
    alias: str,
    judge: Callable[[int], Decision],
    passed: Decision | None = None,
) -> Decision:
    """Judge the version against the alias's holder, and move the alias if it wins.

    Judging is slow, so it holds no lock. If the alias has moved meanwhile, it starts again.
    `passed` is the decision against `gate.against`, if the version has beaten one.
    """
    while (held := aliased_version(client, name, alias)) != version:
        decision = (
            judge(held) if held else Decision(True, "No version had the alias before.", alias)
        )
        decision = _after(passed, decision)
        with promotion_lock(client, name):
            if aliased_version(client, name, alias) == held:
                # The tags are written first, so that no champion ever lacks a reason.
                _record(client, name, str(version), decision)
                if decision.promoted:
                    client.set_registered_model_alias(name, alias, str(version))
                return decision
    return _after(passed, Decision(True, "This version has the alias already.", alias, held))


def run_gate(
    client: MlflowClient, version: int, challenger: Challenger, champions: Champions
) -> Decision:
    if shared := challenger.filtered.overlap.get(challenger.gate.set, {}).get("overlap_kept"):
        log.warning(
            "%d rows of gate.set are among the training rows, which flatters this model.", shared
        )

    def judge(held: int) -> Decision:
        champion = champions.fetch(client.get_model_version(champions.name, str(held)))
        return challenger.judge(champions.runner, champion, held)

    passed = None
    if rival := champions.rival:
        judged = challenger.judge(champions.runner, rival, None)
        passed = replace(judged, metrics={}, against=rival.address, against_metrics=judged.metrics)
        if not passed.promoted:
            _record(client, champions.name, str(version), passed)
            return passed
    return contend(client, champions.name, version, challenger.gate.alias, judge, passed)
