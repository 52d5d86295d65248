"""Scoring the champion on a job's own sets, and holding the new model against that."""

from collections.abc import Mapping

import pyarrow.parquet as pq

from seqcore.inference.model_folder import WEIGHTS_FILE, read_settings, tokenizer_folders
from seqcore.inference.text_processor import LABELS_FILE
from seqcore.metrics import LOWER_IS_BETTER
from seqcore.metrics.significance import RowSums, paired_test
from seqmill.base.json_values import JsonDict
from seqmill.config.gate import GateConfig
from seqmill.config.job import Job
from seqmill.config.tasks import counts_tokens
from seqmill.engine.runner import Runner
from seqmill.engine.tables import array
from seqmill.reports.differences import change
from seqmill.reports.metric_format import TITLES, figure, p_value
from seqmill.stages.evaluate.set_scores import ROWS
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import Output
from seqmill.tracking.gate.champion import champion_folder


def take_champion(job: Job, version: int, runner: Runner, new: Model) -> Model:
    """Its parts get the digests that they had in its own job, whose scores are then reused."""
    with champion_folder(job, version, runner) as (folder, home):
        settings = read_settings(folder)
    vocabularies = Vocabularies(
        settings.tokenizer,
        settings.tokenizer.splittings(settings.languages),
        new.vocabularies.code if settings.tokenizer.import_paths else None,
        [home.folder(each.name) for each in tokenizer_folders(folder, settings)],
        home.file(LABELS_FILE) if LABELS_FILE in home.files else None,
    )
    return Model(settings, vocabularies, home.file(WEIGHTS_FILE))


def why_unfit(old: Model, new: Model) -> str | None:
    """Say why the champion cannot read the job's rows, if it cannot."""
    theirs, ours = old.settings, new.settings
    if (theirs.task, theirs.languages) != (ours.task, ours.languages):
        return f'it is for task = "{theirs.task}" in {" and ".join(theirs.languages)}'
    if bool(old.vocabularies.labels) != bool(new.vocabularies.labels) and ours.task == "lm":
        return "only one of the two takes labels"
    if theirs.tokenizer.import_paths not in ((), ours.tokenizer.import_paths):
        return "its custom tokenizer is not this job's"
    return None


def why_unfair(job: Job, old: Model, new: Model, scored: list[Output]) -> str | None:
    """A model with fewer tokens, or more unknown ones, has an easier text to predict."""
    if not counts_tokens(job.task, metric := job.gate_metric):
        return None
    entries = [[t.vocabulary.tokens for t in m.vocabularies.load()] for m in (old, new)]
    is_alike = all(set(one) == set(other) for one, other in zip(*entries, strict=True))
    spells_all = not any(each.metadata["metrics"].get("oov_rate", 1) for each in scored)
    if old.settings.clean != new.settings.clean:
        return f"its [clean] differs, and {metric} does not compare across that"
    if not is_alike and not (metric == "bits_per_character" and spells_all):
        return f"its vocabulary differs, so {metric} needs tokenizer.from set to the champion"
    return None


def compare_set(old: Output, new: Output, metric: str) -> JsonDict:
    before, after = (each.metadata["metrics"].get(metric) for each in (old, new))
    tables = (pq.read_table(each.path / ROWS, columns=["sums"]) for each in (old, new))
    tested = paired_test(*(RowSums.of(array(each, "sums")) for each in tables)).get(metric)
    return change(before, after) | {
        "interval": tested and tested.interval,
        "p_value": tested and tested.p_value,
    }


def verdict(gate: GateConfig, metric: str, changes: Mapping[str, JsonDict]) -> tuple[bool, str]:
    """`changes` has each set's, by its name."""

    def gain(name: str) -> float:
        return float(changes[name]["change"] or 0) * (-1 if metric in LOWER_IS_BETTER else 1)

    def movement(name: str) -> str:
        before, after = (figure(metric, changes[name][key]) for key in ("before", "after"))
        return f"{TITLES[metric]} on {name} goes from {before} to {after}"

    if (p := changes[gate.set]["p_value"]) is None:
        return False, f"{movement(gate.set)}, which cannot be tested."
    main = f"{movement(gate.set)} (p {p_value(p)})"
    if gain(gate.set) <= 0:
        return False, f"{main}, which is no better."
    if p > gate.max_p:
        return False, f"{main}, which may be chance: gate.max_p is {gate.max_p:g}."
    margin = figure(metric, gate.margin)
    if fallen := [movement(name) for name in changes if not gain(name) >= -gate.margin]:
        return False, f"{main}, but {' and '.join(fallen)}, past gate.margin ({margin})."
    others = f", and the other sets are within gate.margin ({margin})" * (len(changes) > 1)
    return True, f"{main}{others}."
