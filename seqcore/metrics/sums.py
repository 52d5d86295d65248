"""Metrics as sums, so that any slices of a set add up to the same figures."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import NamedTuple

from seqcore.metrics.likelihood import Likelihood, perplexity_of
from seqcore.metrics.translation import Sums, scores_of

_SPAN_TAG = re.compile(r"([BIES])-(.+)")
# Each is the first sum over the second, wherever a model gave both.
_RATIOS = {
    "accuracy": ("right", "answers"),
    "oov_accuracy": ("right_oov", "oov"),
    "next_sentence_accuracy": ("right_pairs", "pairs"),
    "oov_rate": ("oov", "words"),
    "loss": ("loss", "examples"),
    "d2l_bleu": ("d2l_bleu", "rows"),
}


class ScoredRow(NamedTuple):
    """One row of a valid or test set."""

    sums: Sums
    output: str = ""


def add_up(parts: Iterable[Mapping[str, float]]) -> Sums:
    total: Sums = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total


def label_sums(found: Sequence[str], wanted: Sequence[str]) -> Sums:
    right = [label for label, other in zip(found, wanted, strict=True) if label == other]
    sums = Counter(f"named/{label}" for label in (*found, *wanted))
    sums.update(f"right/{label}" for label in right)
    return {"right": len(right), "answers": len(wanted), **sums}


def spans(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """Read BIO or BIOES tags as conlleval does, where a stray I- opens a span too."""
    found: list[tuple[int, int, str]] = []
    is_open = False
    for place, tag in enumerate(tags):
        mark, kind = parts.groups() if (parts := _SPAN_TAG.fullmatch(tag)) else ("O", "")
        if is_open and mark in "IE" and kind == found[-1][2]:
            found[-1] = found[-1][0], place, kind
        elif kind:
            found.append((place, place, kind))
        is_open = mark in "BI"
    return set(found)


def tag_sums(found: Sequence[Sequence[str]], wanted: Sequence[Sequence[str]]) -> Sums:
    sums = label_sums(*([tag for row in rows for tag in row] for rows in (found, wanted)))
    pairs = list(zip(map(spans, found), map(spans, wanted), strict=True))
    right = sum(len(ours & theirs) for ours, theirs in pairs)
    return sums | {"right_spans": right, "spans": sum(len(a) + len(b) for a, b in pairs)}


def metrics_of(sums: Mapping[str, float]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    if "log_prob_without_oov" in sums:
        total = Likelihood(*(sums[each.name] for each in fields(Likelihood)))  # type: ignore[arg-type]
        names = "perplexity", "perplexity_without_oov", "bits_per_character"
        metrics |= {name: getattr(total, name) for name in names}
    elif "log_prob" in sums:
        metrics["perplexity"] = perplexity_of(sums["log_prob"], sums["answers"])
    metrics |= scores_of(sums)
    for name, (part, whole) in _RATIOS.items():
        if part in sums and sums.get(whole):
            metrics[name] = sums[part] / sums[whole]
    if labels := [k.removeprefix("named") for k, n in sums.items() if n and k.startswith("named/")]:
        scores = (2 * sums.get(f"right{each}", 0) / sums[f"named{each}"] for each in labels)
        metrics["f1"] = math.fsum(scores) / len(labels)
    if sums.get("spans"):
        metrics["span_f1"] = 2 * sums["right_spans"] / sums["spans"]
    return metrics
