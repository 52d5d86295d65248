"""Scores a fine-tuned model beside its parent, on the sets that could show forgetting.

Those are the test sets that the job names, and the sets that a registered parent was tested on.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.metrics.comparison import SetComparison
from seqcore.metrics.table import metric_named
from seqcore.text.columns import text_array
from seqcore.text.directions import direction_name
from seqmill.base.addresses import is_registered
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.runner import Step
from seqmill.engine.tables import write_table
from seqmill.reports.metric_format import test_sets
from seqmill.stages.clean.results import ROWS, EvalPart
from seqmill.stages.evaluate.scoring import ScoringSettings, score_sets
from seqmill.stages.evaluate.set_scores import read_scored_set
from seqmill.stages.evaluate.stage import Evaluated
from seqmill.stages.flow import Flow
from seqmill.stages.input_models import InputModels
from seqmill.stages.scored_sets import DirectedSet, sets_of
from seqmill.stages.train.result import Trained
from seqmill.tracking.gate.champion import Champions
from seqmill.tracking.gate.judging import why_cannot_score, why_incomparable

log = logging.getLogger(__name__)

_MOST_ROWS = 500  # Of each of the parent's sets. Enough to show a real loss, and quick to score.


def write_rows(folder: Path, sides: Sequence[Sequence[str]]) -> None:
    columns = {f"raw_{index}": text_array(side) for index, side in enumerate(sides)}
    write_table(folder / ROWS, pa.table(columns))


WRITE_ROWS = Step("evaluate.parent_set", 1, write_rows)


def _sides(scored: pa.Table, count: int) -> list[list[str]]:
    """Undo `set_scores.write_batch`, which joins a row's texts with tabs."""
    sources, references = (scored[name].to_pylist() for name in ("source", "reference"))
    texts = max(count - 1, 1)
    rows = [each.split("\t", texts - 1) for each in sources]
    return [*map(list, zip(*rows, strict=True)), *[references] * (count > 1)]


def _parents_sets(flow: Flow, address: str, own_digests: set[str]) -> Iterator[DirectedSet]:
    """Yield the first rows of the parent's test sets, or of its valid set if it has none."""
    from seqmill.reports.artifacts import logged_runs  # It imports MLflow, which is slow.

    job = flow.job
    with ExitStack() as stack:
        try:
            [parent] = stack.enter_context(logged_runs([address], flow.runner.store))
        except InputError as error:
            log.warning("The parent's own sets are not checked for forgetting. %s", error)
            return
        sets, settings = parent.record["sets"], parent.record["settings"]
        means = parent.record.get("means", {})
        for name in test_sets(parent.record) or means.get("valid") or sets.keys() & {"valid"}:
            if sets[name]["digest"] in own_digests:
                continue
            for direction in _directions_of(job, name, bool(means), settings):
                count = len(direction) + bool(job.label_side)
                sides = _sides(parent.rows(name).slice(0, _MOST_ROWS), count)
                rows = flow.runner.here(WRITE_ROWS, sides=sides).file(ROWS)
                part = EvalPart(rows, (), len(sides[0]))
                yield DirectedSet(name, name, "test", direction, False, [part])


def _directions_of(
    job: Job, name: str, is_one_of_several: bool, settings: JsonDict
) -> list[tuple[str, ...]]:
    """Return the job's direction that a set of the parent's is in, if it has that."""
    own = tuple((settings.get("directions") or [settings["languages"]])[0])
    return [
        each
        for each in job.resolved_directions.all
        if (name.endswith(f".{direction_name(each)}") if is_one_of_several else each == own)
    ]


def _named_sets(job: Job, sets: Sequence[DirectedSet]) -> list[DirectedSet]:
    """Held-out sets are like the new rows, and so is a job's only valid set."""
    has_several_valid = len({source.name for source in job.data.valid}) > 1
    return [
        each
        for each in sets
        if (job.data.test if each.split == "test" else has_several_valid and each.whole != "valid")
    ]


def score_beside_parent(flow: Flow, record: JsonDict) -> list[JsonDict]:
    """Return the change from the parent on each set. A parent that cannot be scored gives none."""
    job, runner, models = flow.job, flow.runner, flow.results[InputModels]
    if not (named := job.model.parent) or models.parent_task != job.task:
        return []
    address, new = models.addresses[named], flow.results[Evaluated].model
    own = _named_sets(job, sets_of(flow.results[Trained].filtered))
    digests = {record["sets"][each.name]["digest"] for each in own}
    with runner.stage("evaluate"):
        sets = [*own, *(_parents_sets(flow, address, digests) if is_registered(address) else ())]
        if not sets or not (parent := flow.results[Champions].fetch_parent(named, address)):
            return []
        old, metric = parent.model(new.vocabularies.code), metric_named(job.task_spec.gate_by[0])
        sets = [each for each in sets if each.direction in old.settings.all_directions]
        if not sets or why_cannot_score(old, new, is_replaced=False):
            return []
        log.info("Scoring the parent model too, to see whether this one has forgotten anything.")
        settings = ScoringSettings.of(job)
        befores, afters = (score_sets(runner, settings, sets, x, {}) for x in (old, new))
    if why_incomparable(metric, old, new, [*befores, *afters]):
        return []
    results = []
    for each, *units in zip(sets, befores, afters, strict=True):
        before, after = map(read_scored_set, units)
        change = SetComparison(before, after, [metric.name]).changes()[metric.name]
        about = {"set": each.name, "is_in_job": each in own, "lines": len(after.row_sums)}
        results.append(about | {"metric": metric.name} | change)
    return results
