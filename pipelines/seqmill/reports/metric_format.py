"""Scores and their changes as text, for the terminal, the pages and the model card."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from seqcore.metrics.metric import Metric
from seqcore.metrics.table import METRICS, is_own_metric, metric_named
from seqmill.base.json_values import JsonDict

T = TypeVar("T")

FAULTS = {
    "empty": "empty",
    "copied": "copied from the source",
    "repeating": "repeating",
    "lost_numbers": "with a number lost",
    "invented_numbers": "with a number invented",
    "broken_codes": "with a broken code",
    "repaired_codes": "with repaired codes",
    "wrong_language": "in the wrong language",
}
# Tables show these first, then the others in the order of METRICS, and a user's.
_FIRST = ("accuracy", "f1", "span_f1", "next_sentence_accuracy", "loss", "oov_accuracy")
_ONLY_IN_JSON = ("source_oov_rate", "target_oov_rate")
SIGNIFICANT_P = 0.05


def shown(names: Collection[str]) -> list[Metric]:
    """Return those of the named metrics that tables show, in the order of their columns."""
    order = dict.fromkeys([*_FIRST, *METRICS, *sorted(filter(is_own_metric, names))])
    return [metric_named(name) for name in order if name in names and name not in _ONLY_IN_JSON]


def by_set(scores: Mapping[str, T]) -> dict[str, dict[str, T]]:
    """Split keys such as "valid.bleu" into the set's name and the metric's."""
    sets: dict[str, dict[str, T]] = {}
    for key, value in scores.items():
        name, _, metric = key.rpartition(".")
        sets.setdefault(name, {})[metric] = value
    return sets


def test_sets(record: JsonDict) -> dict[str, str]:
    """Return a run's test sets, each with the end of its name that gives a direction, or ""."""
    wholes = {name: whole for whole, names in record.get("means", {}).items() for name in names}
    valid = {"valid", *(source.get("name") for source in record["settings"]["data.valid"])}
    by_name = {name: wholes.get(name, name) for name in record.get("sets", ())}
    return {name: name.removeprefix(whole) for name, whole in by_name.items() if whole not in valid}


def repeated_valid_names(settings: JsonDict) -> list[str]:
    """Return the name that all of a job's valid sources have. That set is "valid" once more."""
    names = {source.get("name") for source in settings["data.valid"]}
    return [name for name in names if name and name != "valid"] if len(names) == 1 else []


def listed_once(by_name: Mapping[str, T], repeated: Collection[str]) -> dict[str, T]:
    """Leave out the entries of the `repeated` sets, such as "dev.bleu" beside "valid.bleu"."""

    def is_repeat(key: str) -> bool:
        rests = (key.removeprefix(name) for name in repeated if f"{key}.".startswith(f"{name}."))
        return any(f"valid{rest}" in by_name for rest in rests)

    return {key: value for key, value in by_name.items() if not is_repeat(key)}


def with_valid_once(record: JsonDict) -> JsonDict:
    repeated = repeated_valid_names(record["settings"])
    parts = (key for key in ("sets", "metrics", "means", "overlap") if key in record)
    return record | {key: listed_once(record[key], repeated) for key in parts}


def signatures_by_set(sets: Mapping[str, JsonDict]) -> Iterator[tuple[str, str]]:
    """Yield each distinct signature with a title, which names its sets unless all share it."""
    users: dict[tuple[str, str], list[str]] = {}
    for name, summary in sets.items():
        for entry in summary["signatures"].items():
            users.setdefault(entry, []).append(name)
    for (metric, signature), names in users.items():
        directions = dict.fromkeys(name.rpartition(".")[2] for name in names)
        where = "" if len(names) == len(sets) else f" for {', '.join(directions)}"
        yield f"{metric_named(metric).title} signature{where}", signature


def format_range(metric: Metric, ends: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(metric.format(end, sign) for end in ends or ())


def format_bucket(bucket: JsonDict) -> str:
    least, most = bucket["min_words"], bucket["max_words"]
    return f"{least}+" if most is None else f"{least}–{most}"


def verdict(metric: Metric, change: JsonDict) -> str:
    if change["p_value"] is None:
        return "not tested"
    if change["p_value"] > SIGNIFICANT_P:
        return "unclear" if change["change"] else "the same"
    return "better" if metric.sign * change["change"] > 0 else "worse"
