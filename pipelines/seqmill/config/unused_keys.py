"""Warnings about keys that a job sets although nothing in the job reads them.

Such a key is not an error, so that one file can serve several kinds of model.
"""

import logging
from collections.abc import Iterator
from dataclasses import fields

from seqcore.models.families import FAMILIES
from seqcore.tasks import TASKS
from seqmill.config.job import Job
from seqmill.store.references import field_defaults

log = logging.getLogger(__name__)

_RULES_FOR_PAIRS = (
    "max_word_ratio",
    "max_char_ratio",
    "max_copied_share",
    "drop_number_mismatches",
    "drop_code_mismatches",
    "drop_omissions",
)
_FAMILY_KEYS = dict.fromkeys(key for family in FAMILIES.values() for key in family.keys)
_TASK_KEYS = dict.fromkeys(key for task in TASKS.values() for key in task.train_keys_read)


def _keys(job: Job, table: str, but: str = "") -> list[str]:
    names = (each.name.rstrip("_") for each in fields(getattr(job, table)))
    return [f"{table}.{name}" for name in names if name != but]


def _unread(job: Job) -> Iterator[tuple[str, list[str]]]:
    """Yield a setting, and the keys that it leaves without effect."""
    kind, task = f'model.kind = "{job.model.kind}"', f'task = "{job.task}"'
    if not job.model.is_network:
        yield kind, [*_keys(job, "model", but="kind"), *_keys(job, "train")]
    else:
        read = _FAMILY_KEYS if job.model.is_published else job.model.family.keys  # It inherits all.
        yield kind, [f"model.{key}" for key in _FAMILY_KEYS if key not in read]
    translates = job.task_spec.translates and job.model.is_network
    if not translates:
        yield task if job.model.is_network else kind, _keys(job, "decode") + _keys(job, "evaluate")
        yield task, ["model.decoder_layers"]
    if job.model.kind != "ngram" and not translates:  # A translator has an n-gram baseline.
        yield kind, _keys(job, "ngram", but="order")  # `show ngrams` reads the order.
    yield task, [f"train.{key}" for key in _TASK_KEYS if key not in job.task_spec.train_keys_read]
    if job.task_spec.translates and job.train.code_rate and not job.learns_codes:
        has_letters_only = job.tokenizer.can_have_slots
        cause = (
            "clean.letters_only" if has_letters_only else f'tokenizer.kind = "{job.tokenizer.kind}"'
        )
        yield cause, ["train.code_rate"]
    if job.tokenizer.kind != "word":
        yield f'tokenizer.kind = "{job.tokenizer.kind}"', ["tokenizer.punctuation"]
    if not job.is_filtered:
        yield "filter.enabled = false", _keys(job, "filter", but="enabled")
    if not job.resolved_directions.are_several:
        yield "one direction", ["data.temperature"]
    if job.data.holdout == 0:
        yield "data.holdout = 0", ["data.unseen_by"]
    if job.data.valid and job.data.test and not job.resolved_directions.are_several:
        yield "both data.valid and data.test", ["data.unseen_by"]
    if len(job.languages) == 1:
        yield "one language", [f"filter.{key}" for key in _RULES_FOR_PAIRS]


def _is_changed(job: Job, key: str) -> bool:
    """Say whether the job states the key with a value other than its default.

    Stating it is not enough, because a job file that `lineage` wrote states every key.
    """
    table_name, name = key.split(".")
    table = getattr(job, table_name)
    defaults = dict(field_defaults(table.__class__))
    defaults |= job.task_spec.defaults().get(table_name, {})
    if table_name == "model":
        defaults |= job.model.family.defaults
    return job.states(key) and name in defaults and getattr(table, name) != defaults[name]


def warn_of_unused_keys(job: Job) -> None:
    reported: set[str] = set()
    for cause, keys in _unread(job):
        if unused := [key for key in keys if key not in reported and _is_changed(job, key)]:
            verb = "has" if len(unused) == 1 else "have"
            log.warning("%s %s no effect with %s.", ", ".join(unused), verb, cause)
            reported.update(unused)
