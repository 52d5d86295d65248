"""Says what went wrong in a run, and what to change, where its record's numbers show it.

Each check takes the record, so a report of an older run gets a diagnosis too. The limits are wide,
so that a healthy run gets none.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.metrics.table import metric_named
from seqcore.tasks import TASKS
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.reports.learning_curves import LearningCurves
from seqmill.reports.metric_format import (
    SIGNIFICANT_P,
    by_set,
    listed_once,
    repeated_valid_names,
    test_sets,
)

SHOW_COMMAND = "seqmill show JOB"  # A record does not know the name of its job file.
_FEWEST_ROWS = 20  # A source or a set with fewer says little.
# Of the words in new text like the training text, about as many are unknown as occur only once in
# the training text (Good-Turing). A set is unlike it if it passes both of these margins.
_UNKNOWN_FACTOR, _UNKNOWN_EXCESS = 2.5, 0.08
_PERPLEXITY_FACTOR = 2.5
_FORGOTTEN_SHARE = 0.05  # Of the parent's score.

_CHECK_SIDES = "Check that its lines are aligned, and its `columns` and `languages`"
_FIXES = {
    Reason.UNDECODABLE: "Set its `encoding`",
    Reason.MALFORMED: "Check its `format`, `separator` and `columns`",
    Reason.EMPTY: "Check its `columns`, and that its rows are filled in",
    Reason.TOO_LONG: "Split it into sentences, or raise filter.max_words and filter.max_chars",
    Reason.TOO_SHORT: "Lower filter.min_words",
    Reason.RATIO: f"{_CHECK_SIDES}, or raise filter.max_word_ratio",
    Reason.DUPLICATE: "Add rows that are new, or set filter.dedup = false if repeats are meant",
    Reason.NEAR_DUPLICATE: "Set filter.drop_near_duplicates = false if the variants matter",
    Reason.OVERLAP: "Use valid and test sets that are not taken from it",
    Reason.FUZZY: "Have its translations reviewed, and export it again",
    Reason.UNTRANSLATED: "Export it again once it has been translated",
    Reason.OTHER_LANGUAGE: "Check the job's `languages`",
    Reason.WRONG_LANGUAGE: _CHECK_SIDES,
    Reason.SCRIPT: _CHECK_SIDES,
    Reason.COPY: "Check its `columns`, or raise filter.max_copied_share",
    Reason.SCORE: "Check that its lines are aligned, or lower the score's `min`",
    Reason.OVER_MAX_LENGTH: "Raise train.max_length",
}
_USUAL_FIX = "If those rows are sound, loosen that rule in the source's `filter`"


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    message: str


def _intended_reasons(settings: JsonDict) -> list[str]:
    """Return the reasons for which a dropped row is no loss, such as the job's own chosen share."""
    intended = [Reason.HOLDOUT, Reason.OUT_OF_DOMAIN]
    limits = {key.rpartition(".")[2] for key in settings if key.startswith("scores.")}
    if "keep" in limits and "min" not in limits and "filter.min_score" not in settings:
        intended.append(Reason.SCORE)
    # In plain text, blank lines only divide the paragraphs.
    if len(settings["languages"]) == 1 and not TASKS[settings["task"]].label_side:
        intended.append(Reason.EMPTY)
    return [each.label for each in intended]


def _mostly_dropped(record: JsonDict) -> Iterator[str]:
    intended = _intended_reasons(record["settings"])
    # The training sources come first.
    for source, own_settings in zip(
        record["sources"], record["settings"]["data.train"], strict=False
    ):
        read, dropped = source["rows"]["read"], source["rows"]["dropped"]
        lost = Counter({reason: rows for reason, rows in dropped.items() if reason not in intended})
        if read >= _FEWEST_ROWS and lost.total() > read / 2:
            [(reason, rows)] = lost.most_common(1)
            share = "all" if rows == lost.total() else f"{rows:,} of them"
            fix = _FIXES.get(Reason[reason.upper()], _USUAL_FIX)
            if "filter." in fix and "filter" in own_settings:
                fix += ", in the source's own `filter`"
            yield (
                f"Most of {source['name']} was dropped: {lost.total():,} of {read:,} rows, "
                f"{share} as {reason}. {fix}. "
                f"`{SHOW_COMMAND} dropped --reason {reason}` lists the rows."
            )


def _overfitting(record: JsonDict) -> Iterator[str]:
    if evidence := LearningCurves(record).overfitting():
        settings = record["settings"]
        fixes = ["Add training data"]
        if settings["model.dropout"] < 0.5 and not TASKS[settings["task"]].learns_word_vectors:
            fixes.append(f"raise model.dropout to {min(settings['model.dropout'] + 0.2, 0.5):.1f}")
        if "model.from" not in settings and TASKS[settings["task"]].translates:
            fixes.append("start from a published model with model.from")
        fewer = f"to about {evidence.step:,}" if evidence.step else "by half"
        advice = f"{', '.join(fixes)}, or lower train.steps {fewer}"
        yield f"The model overfits: {evidence.text}. {advice}."


def _still_improving(record: JsonDict) -> Iterator[str]:
    if evidence := LearningCurves(record).still_improving():
        settings, steps = record["settings"], record["training"]["steps"]
        key, longer = "train.steps", f"{2 * steps}"
        if record["training"]["stopped_by"] == "minutes":
            key, longer = "train.minutes", f"{2 * settings['train.minutes']:g}"
        yield (
            f"The model was still improving at its last step: {evidence.text}. Raise {key} to "
            f"{longer} or more."
        )


def _usual_unknown_share(record: JsonDict) -> float | None:
    """Estimate the share of the training sources' words that occur once, from the Zipf plot."""
    if record.get("zipf", {}).get("of") != "words":
        return None
    ranks, counts = map(np.array, record["zipf"]["points"][0])
    if len(ranks) < 2:
        return None
    return float(np.diff(ranks)[counts[1:] == 1].sum() / (np.trapezoid(counts, ranks) + counts[0]))


def _cost(scores: JsonDict) -> tuple[str, float] | None:
    """Return how hard a set is to predict: the metric's name, and its value in nats."""
    if scores.get("perplexity"):
        return "perplexity", math.log(scores["perplexity"])
    return ("loss", scores["loss"]) if scores.get("loss") else None


def _why_unlike(record: JsonDict, own: JsonDict, valid: JsonDict) -> str | None:
    # A parent knows words that this job's rows lack.
    usual = None if "model.from" in record["settings"] else _usual_unknown_share(record)
    unknown = own.get("source_oov_rate") or 0
    if usual is not None and unknown > max(_UNKNOWN_FACTOR * usual, usual + _UNKNOWN_EXCESS):
        return (
            f"{unknown:.0%} of its source words are in no training row, where similar text would "
            f"have about {usual:.0%}"
        )
    cost, valid_cost = _cost(own), _cost(valid)
    if cost and valid_cost and cost[1] - valid_cost[1] > math.log(_PERPLEXITY_FACTOR):
        metric = metric_named(cost[0])
        values = (metric.format(each[metric.name]) for each in (own, valid))
        return "its {} is {}, against {} on valid".format(metric.title, *values)
    return None


def _forgotten(record: JsonDict) -> list[JsonDict]:
    def is_forgotten(scores: JsonDict) -> bool:
        if None in (scores["p_value"], scores["change"]) or scores["p_value"] > SIGNIFICANT_P:
            return False
        loss = -metric_named(scores["metric"]).sign * scores["change"]
        return bool(loss > _FORGOTTEN_SHARE * abs(scores["before"]))

    return list(filter(is_forgotten, record.get("parent_scores", ())))


def _unlike_sets(record: JsonDict) -> Iterator[str]:
    scores = by_set(record.get("metrics", {}))
    explained = {each["set"] for each in _forgotten(record) if each["is_in_job"]}
    for name, direction in test_sets(record).items():
        if name in explained or record["sets"][name]["lines"] < _FEWEST_ROWS:
            continue
        valid = scores.get(f"valid{direction}", {})
        if why := _why_unlike(record, scores.get(name, {}), valid):
            yield (
                f'The set "{name}" is unlike the training text: {why}. Add text of its kind to '
                "data.train, or test on the kind of text that the model is meant for."
            )


def _forgetting(record: JsonDict) -> Iterator[str]:
    forgotten = _forgotten(record)
    in_job = {each["set"]: each for each in forgotten if each["is_in_job"]}
    once = listed_once(in_job, repeated_valid_names(record["settings"]))
    falls = []
    for each in [*once.values(), *(x for x in forgotten if not x["is_in_job"])]:
        metric, name = metric_named(each["metric"]), each["set"]
        where = name if each["is_in_job"] else f"{each['lines']:,} rows of the parent's set {name}"
        before, after = (metric.format(each[key]) for key in ("before", "after"))
        falls.append(f"{metric.title} on {where} went from {before} to {after}")
    if falls:
        yield (
            f"The model forgot what its parent knew: {'; '.join(falls)}. If that text matters, mix "
            "rows like the parent's into data.train, or lower train.learning_rate or train.steps."
        )


_CHECKS = {
    "source_dropped": _mostly_dropped,
    "overfitting": _overfitting,
    "still_improving": _still_improving,
    "unlike_test_set": _unlike_sets,
    "forgetting": _forgetting,
}


def diagnose(record: JsonDict) -> list[Diagnosis]:
    """The record of a run that made no model needs only its `settings` and `sources`."""
    return [Diagnosis(kind, text) for kind, check in _CHECKS.items() for text in check(record)]
