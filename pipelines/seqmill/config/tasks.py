"""The tasks that a job can have, and which kinds of model do each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from seqcore.base.errors import ConfigError
from seqcore.models.families import FAMILIES

COUNTED = {"ngram": "lm", "hmm": "tag"}
NO_MODEL = "none"
# A review or a paragraph is a good row. The readers' limit of 16 MiB is below these.
_ANY_LENGTH = {"max_words": 10**8, "max_chars": 10**8, "max_word_ratio": 1e8}


@dataclass(frozen=True, kw_only=True)
class Task:
    does: str  # Before the languages, in a registered model's description.
    command: str  # The first to try on its models.
    kind: str  # The default.
    best_by: tuple[str, ...]  # The default first.
    gate_by: tuple[str, ...]  # Likewise.
    languages: tuple[int, ...] = (1,)  # How many a job may have.
    # Defaults of its own for [train] and [filter].
    train: Mapping[str, Any] = field(default_factory=dict)
    filter: Mapping[str, Any] = field(default_factory=lambda: _ANY_LENGTH)


_PLAIN = {"label_smoothing": 0.0, "sort_by_length": False}

TASKS = {
    "translate": Task(
        does="Translates raw text from",
        command="translate",
        kind="transformer",
        best_by=("bleu", "chrf", "perplexity"),
        gate_by=("bleu", "chrf", "chrf_plus_plus", "ter", "tokenized_bleu", "perplexity"),
        languages=(2,),
        filter={},
    ),
    "lm": Task(
        does="Scores and continues raw text in",
        command="score",
        kind="ngram",
        best_by=("perplexity",),
        gate_by=("bits_per_character", "perplexity"),
        train={"label_smoothing": 0.0},
    ),
    "mlm": Task(
        does="Fills blanks in raw text in",
        command="fill",
        kind="bert",
        best_by=("perplexity", "accuracy"),
        gate_by=("perplexity", "accuracy"),
        train=_PLAIN | {"max_length": 128, "too_long": "truncate"},
    ),
    "classify": Task(
        does="Labels raw text in",
        command="predict",
        kind="transformer",
        best_by=("accuracy", "f1"),
        gate_by=("accuracy", "f1"),
        languages=(1, 2),
        train=_PLAIN | {"too_long": "truncate"},
    ),
    "tag": Task(
        does="Tags words in",
        command="predict",
        kind="hmm",
        best_by=("accuracy", "f1"),
        gate_by=("accuracy", "f1", "span_f1"),
        train=_PLAIN | {"too_long": "truncate"},
    ),
    "embed": Task(
        does="Gives vectors for words in",
        command="neighbours",
        kind="word2vec",
        best_by=("loss",),
        gate_by=("loss",),
        train={"negatives": 5, "batch_tokens": 32768, "steps": 500, "weight_decay": 0.0},
    ),
}


def counts_tokens(task: str, metric: str) -> bool:
    """Say whether the metric depends on the model's own cleaning and vocabulary."""
    return task in ("lm", "mlm", "embed") or "perplexity" in metric


def tasks_of(kind: str) -> list[str]:
    return FAMILIES[kind].tasks if kind in FAMILIES else [COUNTED[kind]]


def either(names: list[str] | tuple[str, ...]) -> str:
    quoted = [f'"{each}"' for each in names]
    return " or ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def check_pairing(task: str, kind: str) -> None:
    kinds = [each for each in (*COUNTED, *FAMILIES) if task in tasks_of(each)]
    if kind not in (*kinds, NO_MODEL):
        is_known = kind in FAMILIES or kind in COUNTED
        what = f"for task = {either(tasks_of(kind))}" if is_known else "no kind of model"
        raise ConfigError(
            "model.kind", f'is "{kind}", which is {what}; for task = "{task}", use {either(kinds)}'
        )
