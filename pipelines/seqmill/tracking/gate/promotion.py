"""A new version against whichever is the champion, until one decision holds."""

import logging
from collections.abc import Callable
from functools import partial

import pyarrow as pa
from mlflow import MlflowClient

from seqmill.config.gate import Decision
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.stages.evaluate import stage as evaluate
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.filter.earlier_models import seen_by
from seqmill.stages.filter.holdout import unseen_by
from seqmill.stages.filter.overlap import count_seen, set_keys
from seqmill.stages.filter.stage import Filtered
from seqmill.tracking.aliases import holder, locked
from seqmill.tracking.gate import judging
from seqmill.tracking.gate.champion import read_champion

log = logging.getLogger(__name__)

_LONGEST_REASON = 4000


def _why_seen(job: Job, runner: Runner, filtered: Filtered, held: int) -> str | None:
    """Held-out rows avoid the champion of the job's start, which another may have replaced."""
    seen = seen_by(read_champion(job, held, runner), runner)
    if filtered.held_out and not unseen_by(seen, job.task, filtered.held_out):
        return "it was trained on rows that this job held out, so run the job again"
    for each in evaluate.sets_of(filtered):
        rows = pa.concat_tables(set_keys(part.rows, len(job.languages)) for part in each.parts)
        if count := count_seen(rows, seen.for_task(job.task)):
            log.warning(
                "%d rows of %s trained version %d, which flatters it.", count, each.name, held
            )
    return None


def _judge(
    job: Job, runner: Runner, filtered: Filtered, new: Model, scores: evaluate.Evaluation, held: int
) -> Decision:
    assert job.gate is not None
    alias, metric = job.gate.alias, job.gate_metric
    log.info("Scoring the %s, version %d, on this job's sets.", alias, held)
    old = judging.take_champion(job, held, runner, new)
    if not (problem := judging.why_unfit(old, new) or _why_seen(job, runner, filtered, held)):
        theirs = evaluate.score(job, runner, evaluate.sets_of(filtered), old)
        problem = judging.why_unfair(job, old, new, [*theirs, *scores.measures[0]])
    if problem:
        reason = f"Version {held} cannot be compared: {problem}. Or move the alias in MLflow."
        return Decision(False, reason, alias, held)
    pairs = zip(scores.sets, theirs, scores.measures[0], strict=True)
    changes = {name: judging.compare_set(one, other, metric) for name, one, other in pairs}
    promoted, reason = judging.verdict(job.gate, metric, changes)
    named = {f"{name}.{metric}": each for name, each in changes.items()}
    return Decision(promoted, f"Against version {held}, {reason}", alias, held, named)


def _record(client: MlflowClient, name: str, version: str, decision: Decision) -> None:
    tags = {
        "gate.decision": "promoted" if decision.promoted else "rejected",
        "gate.reason": decision.reason[:_LONGEST_REASON],
        "gate.alias": decision.alias,
        "gate.champion": str(decision.champion or "none"),
    }
    old = client.get_model_version(name, version).tags
    if any(old.get(key, tags[key]) != tags[key] for key in ("gate.decision", "gate.alias")):
        earlier = (old.get(f"gate.{key}") for key in ("decision", "alias", "reason"))
        tags["gate.earlier"] = "{} for {}: {}".format(*earlier)
    for key, value in tags.items():
        client.set_model_version_tag(name, version, key, value)


def contend(
    client: MlflowClient, name: str, version: int, alias: str, judge: Callable[[int], Decision]
) -> Decision:
    """Judging is slow and holds no lock. If the alias has moved meanwhile, it starts again."""
    while (held := holder(client, name, alias)) != version:
        decision = judge(held) if held else Decision(True, "No version had the alias.", alias)
        with locked(client, name):
            if holder(client, name, alias) == held:
                # The reason comes first, so that no champion is ever without one.
                _record(client, name, str(version), decision)
                if decision.promoted:
                    client.set_registered_model_alias(name, alias, str(version))
                return decision
    return Decision(True, "This version has the alias already.", alias, held)


def run_gate(
    client: MlflowClient,
    version: int,
    job: Job,
    runner: Runner,
    filtered: Filtered,
    model: Model,
    scores: evaluate.Evaluation,
) -> Decision:
    assert job.gate is not None
    if shared := filtered.overlap.get(job.gate.set, {}).get("overlap_kept"):
        log.warning(
            "%d rows of gate.set are among the training rows, which flatters this model.", shared
        )
    judge = partial(_judge, job, runner, filtered, model, scores)
    return contend(client, job.name, version, job.gate.alias, judge)
