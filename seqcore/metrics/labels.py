"""Metrics of predicted labels and tags: accuracy, macro F1 and span F1."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from seqcore.metrics.metric import Metric, ratio
from seqcore.metrics.sums import Sums

_SPAN_TAG = re.compile(r"([BIES])-(.+)")


class Span(NamedTuple):
    first: int
    last: int
    kind: str


def label_sums(predicted: Sequence[str], wanted: Sequence[str]) -> Sums:
    """Count the right answers. "named/X" counts label X on either side, and "right/X" on both."""
    right = [label for label, other in zip(predicted, wanted, strict=True) if label == other]
    sums = Counter(f"named/{label}" for label in (*predicted, *wanted))
    sums.update(f"right/{label}" for label in right)
    return {"right": len(right), "answers": len(wanted), **sums}


def spans(tags: Sequence[str]) -> set[Span]:
    """Read BIO or BIOES tags as conlleval does, where a stray I- opens a span too."""
    found: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags):
        mark, kind = parts.groups() if (parts := _SPAN_TAG.fullmatch(tag)) else ("O", "")
        if is_open and mark in "IE" and kind == found[-1].kind:
            found[-1] = Span(found[-1].first, place, kind)
        elif kind:
            found.append(Span(place, place, kind))
        is_open = mark in "BI"
    return set(found)


def tag_sums(predicted: Sequence[Sequence[str]], wanted: Sequence[Sequence[str]]) -> Sums:
    """Count the right tags and spans in rows of tags. "spans" counts those of both sides."""
    sums = label_sums(list(chain(*predicted)), list(chain(*wanted)))
    pairs = list(zip(map(spans, predicted), map(spans, wanted), strict=True))
    right = sum(len(a & b) for a, b in pairs)
    return sums | {"right_spans": right, "spans": sum(len(a) + len(b) for a, b in pairs)}


def _macro_f1(sums: Mapping[str, float]) -> float | None:
    scores = [
        2 * sums.get(f"right/{key.removeprefix('named/')}", 0) / count
        for key, count in sums.items()
        if count and key.startswith("named/")
    ]
    return math.fsum(scores) / len(scores) if scores else None


def _span_f1(sums: Mapping[str, float]) -> float | None:
    return 2 * sums["right_spans"] / sums["spans"] if sums.get("spans") else None


ACCURACY = Metric(
    name="accuracy",
    title="accuracy",
    value=ratio("right", "answers"),
    number_format=".2%",
    progress_format="accuracy {:.2%}",
)
OOV_ACCURACY = Metric("oov_accuracy", "on unknown", ratio("right_oov", "oov"), number_format=".2%")
NEXT_SENTENCE_ACCURACY = Metric(
    "next_sentence_accuracy", "next sentence", ratio("right_pairs", "pairs"), number_format=".2%"
)
F1 = Metric("f1", "macro F1", _macro_f1, number_format=".2%")
SPAN_F1 = Metric("span_f1", "span F1", _span_f1, number_format=".2%")
