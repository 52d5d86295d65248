"""Scoring the champion on a job's own sets, and judging the new model against it."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seqcore.metrics.comparison import SetComparison, changes_in_mean, format_p_value
from seqcore.metrics.error_analysis import BROKEN_CODES
from seqcore.metrics.metric import Metric, ModelPair
from seqcore.metrics.sums import REPAIRED, add_up
from seqcore.metrics.table import metric_named
from seqcore.tasks import TASKS
from seqcore.text.directions import in_words
from seqmill.base.addresses import without_commit
from seqmill.base.json_values import JsonDict
from seqmill.config.gate import Decision, GateConfig
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Results
from seqmill.engine.user_code import UserCode
from seqmill.stages.evaluate.scoring import ScoringSettings, score_sets
from seqmill.stages.evaluate.set_scores import read_faults, read_scored_set
from seqmill.stages.evaluate.stage import Evaluated
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.filter.earlier_models import EarlierModel, training_history
from seqmill.stages.filter.holdout import unseen_by
from seqmill.stages.filter.overlap import count_seen, hash_set_rows
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.settings import SPLITS
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.scored_sets import DirectedSet, means_of, sets_of
from seqmill.stages.train.result import Trained
from seqmill.store import StoredFolder
from seqmill.tracking.gate.champion import Champion

log = logging.getLogger(__name__)


def why_cannot_score(
    champion: StoredModel, challenger: StoredModel, is_replaced: bool
) -> str | None:
    """Say why the champion cannot read the job's rows, if it cannot."""
    old, new = champion.settings, challenger.settings
    if old.task != new.task or set(old.all_directions).isdisjoint(new.all_directions):
        if old.task == new.task and old.directions:
            return f"it translates {in_words(old.directions)}"
        return f'it is for task = "{old.task}" in {" and ".join(old.languages)}'
    # Those who use the alias would lose these directions.
    if is_replaced and (lost := [x for x in old.all_directions if x not in new.all_directions]):
        return f"it also translates {in_words(lost)}, so add that to `directions`"
    labels_differ = bool(champion.vocabularies.labels) != bool(challenger.vocabularies.labels)
    if labels_differ and TASKS[new.task].labels_are_optional:
        return "only one of the two takes labels"
    if old.tokenizer.import_paths not in ((), new.tokenizer.import_paths):
        return "its custom tokenizer is not this job's"
    return None


def why_incomparable(
    metric: Metric, old: StoredModel, new: StoredModel, scores: list[StoredFolder]
) -> str | None:
    old_tokens, new_tokens = (
        [set(side.vocabulary.tokens) for side in model.vocabularies.load()] for model in (old, new)
    )
    pair = ModelPair(
        score_own_tokens=TASKS[new.settings.task].scores_own_tokens,
        have_same_cleaning=old.settings.clean == new.settings.clean,
        have_same_vocabulary=old_tokens == new_tokens,
        scores=[unit.metadata["metrics"] for unit in scores],
    )
    name, obstacle = metric.name, metric.obstacle(pair)
    if obstacle == "cleaning":
        return f"its [clean] differs, and {name} does not compare across that"
    if obstacle == "vocabulary":
        return f"its vocabulary differs, so {name} needs tokenizer.from set to the champion"
    return None  # Signatures cannot differ, since the job's settings scored both models.


def _is_beyond_chance(gate: GateConfig, p: float) -> bool:
    """Say whether a loss is real. A lenient `max_p` lets gains pass, but makes no loss surer."""
    return p <= min(gate.max_p, GateConfig.max_p)


def _verdict(
    gate: GateConfig, metric: Metric, changes: Mapping[str, JsonDict], must_gain: bool
) -> tuple[bool, str]:
    """Say whether the changes, which are keyed by set, pass the gate, and why."""

    def gain(name: str) -> float:
        return metric.sign * float(changes[name]["change"] or 0)

    def movement(name: str) -> str:
        before, after = (metric.format(changes[name][key]) for key in ("before", "after"))
        return f"{metric.title} on {name} goes from {before} to {after}"

    if (p := changes[gate.set]["p_value"]) is None:
        return False, f"{movement(gate.set)}, which cannot be tested."
    main = f"{movement(gate.set)} (p {format_p_value(p)})"
    margin = metric.format(gate.margin)
    # Written with `not`, so that a gain of NaN fails too.
    fallen = [movement(name) for name in changes if not gain(name) >= -gate.margin]
    if not must_gain:
        if fallen:
            return False, f"{' and '.join(fallen)}, past gate.margin ({margin})."
        return True, f"{main}, and every set is within gate.margin ({margin})."
    if gain(gate.set) <= 0:
        is_worse = gain(gate.set) < 0 and _is_beyond_chance(gate, p)
        return False, f"{main}, which is {'worse' if is_worse else 'no better'}."
    if p > gate.max_p:
        return False, f"{main}, which may be chance: gate.max_p is {gate.max_p:g}."
    if fallen:
        return False, f"{main}, but {' and '.join(fallen)}, past gate.margin ({margin})."
    if len(changes) > 1 and not gate.margin:
        return True, f"{main}, and no other set gets worse."
    if len(changes) > 1:
        return True, f"{main}, and the other sets are within gate.margin ({margin})."
    return True, f"{main}."


def _why_codes_are_worse(
    gate: GateConfig, before: Sequence[StoredFolder], after: Sequence[StoredFolder]
) -> str | None:
    """One more broken line can crash a program. Repairs count only if they rise beyond chance."""
    old, new = (Counter(add_up(map(read_faults, units))) for units in (before, after))
    if new[BROKEN_CODES] > old[BROKEN_CODES]:
        return f"lines with broken codes go from {old[BROKEN_CODES]} to {new[BROKEN_CODES]}"
    total = old[REPAIRED] + new[REPAIRED]
    chance = sum(math.comb(total, count) for count in range(old[REPAIRED] + 1)) / 2**total
    if new[REPAIRED] > old[REPAIRED] and _is_beyond_chance(gate, chance):
        return f"lines whose codes need repair go from {old[REPAIRED]} to {new[REPAIRED]}"
    return None


@dataclass(frozen=True)
class Challenger:
    """A new model, and everything that judging it against a champion takes."""

    gate: GateConfig
    metric: Metric
    scoring: ScoringSettings
    filtered: Filtered
    model: StoredModel
    scores: list[StoredFolder]  # A unit for each of `sets_of(filtered)`.
    own_metrics: Mapping[str, UserCode]  # It has the gate's metric, if that is the user's.
    models: InputModels
    written_sets: Collection[str]  # Those that were held out from rows that a model wrote.

    @classmethod
    def of(cls, job: Job, results: Results) -> "Challenger":
        assert job.gate is not None
        filtered, evaluated = results[Trained].filtered, results[Evaluated]
        is_written = all(source.translate for source in job.data.train)
        written = [x for x in SPLITS if is_written and not job.data.splits[x]]
        own = {k: code for k, code in results[JobCode].metrics.items() if k == job.gate_metric}
        metric, scoring = metric_named(job.gate_metric), ScoringSettings.of(job)
        scores = evaluated.scores.model_scores
        return cls(
            job.gate,
            metric,
            scoring,
            filtered,
            evaluated.model,
            scores,
            own,
            results[InputModels],
            written,
        )

    def _why_rows_not_new(self, runner: Runner, history: EarlierModel, title: str) -> str | None:
        """Say if the champion was trained on held-out rows, and warn of other rows that it saw.

        The held-out rows avoid the champion that the job began with, but the alias may have moved.
        """
        settings, held_out = self.model.settings, self.filtered.held_out
        seen = training_history(history, runner)
        if held_out and not unseen_by(runner, seen, settings.task, held_out):
            return "it was trained on rows that this job held out, so run the job again"
        for eval_set in sets_of(self.filtered):
            keys = (
                hash_set_rows(part.rows, len(settings.row_languages)) for part in eval_set.parts
            )
            if count := count_seen(pa.concat_tables(keys), seen.for_task(settings.task)):
                message = "%d rows of %s trained %s, which flatters it."
                log.warning(message, count, eval_set.name, title)
        return None

    def _not_written_by(self, champion: Champion, sets: list[DirectedSet]) -> list[DirectedSet]:
        """Leave out sets whose references the champion wrote as a teacher, where it scores 100."""
        teachers = {each.folder.digest for each in self.models.translators.values()}
        if champion.folder.digest not in teachers:
            return sets
        skipped = set(self.written_sets) - {self.gate.set.partition(".")[0]}
        return [each for each in sets if each.whole not in skipped]

    def judge(self, runner: Runner, champion: Champion, version: int | None) -> Decision:
        """Compare with the champion of that version, or with None against `gate.against`."""
        title = without_commit(champion.address) if version is None else f"version {version}"
        alias, name = self.gate.alias, self.metric.name
        log.info("Scoring %s on this job's sets.", f"the {alias}, {title}," if version else title)
        old, new = champion.model(self.model.vocabularies.code), self.model
        all_sets = sets_of(self.filtered)
        scores = dict(zip((x.name for x in all_sets), self.scores, strict=True))
        # A direction that the champion lacks has nothing to fall from.
        shared = [x for x in all_sets if x.direction in old.settings.all_directions]
        sets = self._not_written_by(champion, shared)
        problem = why_cannot_score(old, new, is_replaced=version is not None)
        if not problem and not any(self.gate.set in (each.name, each.whole) for each in sets):
            problem = f"it has none of the directions of {self.gate.set}"
        problem = problem or self._why_rows_not_new(runner, champion.history, title)
        if not problem:
            old_scores = score_sets(runner, self.scoring, sets, old, self.own_metrics)
            problem = why_incomparable(self.metric, old, new, [*old_scores, *self.scores])
        if problem:
            subject = f"Version {version}" if version else title
            advice = "Or move the alias in MLflow." if version else "Or leave gate.against out."
            reason = f"{subject} cannot be compared: {problem}. {advice}"
            return Decision(False, reason, alias, version)
        compared = {
            each.name: SetComparison(
                read_scored_set(before), read_scored_set(scores[each.name]), [name]
            )
            for each, before in zip(sets, old_scores, strict=True)
        }
        means = {k: [compared[x] for x in names] for k, names in means_of(sets).items()}
        changes = {whole: changes_in_mean(own)[name] for whole, own in means.items()}
        changes |= {set_name: each.changes()[name] for set_name, each in compared.items()}
        # A student need only come near its teacher. Fine-tuning must improve on its parent.
        is_parent = self.models.weights and self.models.weights.digest == old.weights.digest
        must_gain = bool(version or is_parent or not self.gate.margin)
        promoted, reason = _verdict(self.gate, self.metric, changes, must_gain)
        new_scores = [scores[each.name] for each in sets]
        if promoted and (worse := _why_codes_are_worse(self.gate, old_scores, new_scores)):
            promoted, reason = False, f"{reason} But {worse}."
        metrics = {f"{set_name}.{name}": change for set_name, change in changes.items()}
        if len(shared) < len(all_sets):
            title += " in the directions that both have"
        return Decision(promoted, f"Against {title}, {reason}", alias, version, metrics)
