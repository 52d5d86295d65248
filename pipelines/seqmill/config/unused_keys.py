"""Keys that a job sets although nothing in it reads them.

They get a warning and no error, so that one file can serve several kinds of model.
"""

import logging
from collections.abc import Iterator
from dataclasses import fields

from seqcore.models.families import FAMILIES
from seqmill.config.job import Job
from seqmill.config.tasks import NO_MODEL, TASKS

log = logging.getLogger(__name__)

_RULES_FOR_PAIRS = (
    "max_word_ratio",
    "max_char_ratio",
    "max_copied_share",
    "drop_number_mismatches",
    "drop_omissions",
)
_FAMILY_KEYS = dict.fromkeys(key for each in FAMILIES.values() for key in each.keys)


def _keys(job: Job, table: str, but: str = "") -> list[str]:
    names = (each.name.rstrip("_") for each in fields(getattr(job, table)))
    return [f"{table}.{name}" for name in names if name != but]


def _unread(job: Job) -> Iterator[tuple[str, list[str]]]:
    """Yield a setting, and the keys that it leaves without effect."""
    kind, task = f'model.kind = "{job.model.kind}"', f'task = "{job.task}"'
    if not job.model.is_network:
        yield kind, [*_keys(job, "model", but="kind"), *_keys(job, "train")]
    else:
        yield kind, [f"model.{key}" for key in _FAMILY_KEYS if key not in job.model.family.keys]
    if job.task != "translate" or job.model.kind == NO_MODEL:
        yield task if job.model.is_network else kind, _keys(job, "decode") + _keys(job, "evaluate")
    if job.model.kind != "ngram" and job.flow != "translate":
        yield kind, _keys(job, "ngram", but="order")  # `show ngrams` reads the order.
    own_task = {"sampling": "lm", "sequence_length": "lm", "subsample": "embed", "mask_rate": "mlm"}
    yield task, [f"train.{key}" for key, needed in own_task.items() if needed != job.task]
    if job.tokenizer.kind != "word":
        yield f'tokenizer.kind = "{job.tokenizer.kind}"', ["tokenizer.punctuation"]
    if not any(job.rules_for(source).enabled for source in job.data.train):
        yield "filter.enabled = false", _keys(job, "filter", but="enabled")
    if len(job.languages) == 1:
        yield "one language", [f"filter.{key}" for key in _RULES_FOR_PAIRS]


def _is_set(job: Job, key: str) -> bool:
    """A job file that `lineage` wrote states every key, most of them at their defaults."""
    table, name = key.split(".")
    own, task = getattr(job, table), TASKS[job.task]
    usual = vars(type(own)()) | {"best_by": task.best_by[0]} | dict(getattr(task, table, {}))
    if table == "model" and job.model.is_network:
        usual |= job.model.family.defaults
    return job.states(key) and name in usual and getattr(own, name) != usual[name]


def warn_of_unused_keys(job: Job) -> None:
    named: set[str] = set()
    for cause, keys in _unread(job):
        if unused := [key for key in keys if key not in named and _is_set(job, key)]:
            verb = "has" if len(unused) == 1 else "have"
            log.warning("%s %s no effect with %s.", ", ".join(unused), verb, cause)
            named.update(unused)
