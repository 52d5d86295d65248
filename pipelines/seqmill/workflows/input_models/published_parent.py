"""Fits a job to the published model that it starts from, or refuses the two before any work."""

import logging
from dataclasses import replace
from typing import Any

from seqcore.backends.transformers.settings import (
    PUBLISHED_DECODE,
    TASKS_OF,
    learning_rate,
    predicts_next_sentences,
    room_for_text,
    room_in_each,
)
from seqcore.base.errors import ConfigError
from seqcore.base.importing import import_extra
from seqcore.base.wording import either
from seqcore.inference.model_folder import ModelSettings
from seqcore.text.directions import in_words
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.library import PublishedParts
from seqmill.config.job import Job

log = logging.getLogger(__name__)

_KINDS = {
    "encoder-decoder": "an encoder-decoder",
    "causal": "a causal language model",
    "encoder": "an encoder",
}
# A model that writes well already needs few steps, and may be at its best early on.
_GENERATOR_DEFAULTS = {"steps": 1000, "checkpoint_every": 200, "label_smoothing": 0.0}
_OWN_NETWORKS_ONLY = ("negatives", "calibrate", "fixed_length", "subword_dropout")


def _with_defaults(job: Job, name: str, defaults: dict[str, Any]) -> Job:
    """Return the job with these values for the keys of a table that it leaves alone."""
    table, usual = getattr(job, name), job.task_spec.defaults().get(name, {})
    usual = vars(type(table)()) | usual
    unset = (k for k in defaults if not job.states(f"{name}.{k}") and getattr(table, k) == usual[k])
    return replace(job, **{name: replace(table, **{key: defaults[key] for key in unset})})


def check_task(job: Job, parts: PublishedParts) -> None:
    if job.task not in (tasks := TASKS_OF[parts.architecture]):
        kind = _KINDS[parts.architecture]
        raise ConfigError("model.from", f"is {kind}; it can start task = {either(tasks)}")


def _check_training(job: Job, parts: PublishedParts) -> None:
    unsuited = [f"train.{key}" for key in _OWN_NETWORKS_ONLY if getattr(job.train, key)]
    if unsuited := unsuited + ["data.labelled"] * job.data.labelled:
        raise ConfigError(unsuited[0], "is for seqmill's own networks. Leave it out.")
    if job.task == "lm" and job.train.sampling != "rows":
        raise ConfigError("train.sampling", 'must be "rows", as a published model reads each alone')
    if job.train.next_sentence and not predicts_next_sentences(parts.config):
        raise ConfigError(
            "train.next_sentence", "needs a head that this model lacks. Leave it out."
        )
    if job.model.lora:
        import_extra("transformers", "peft")


def _with_prompt(job: Job, parent: ModelSettings, parts: PublishedParts) -> Job:
    abilities, prompt, own = Abilities(parts), job.model.prompt, job.resolved_directions
    trained = parent.all_directions if parent.task == job.task else ()
    if new := [x for x in own.all if x not in trained and abilities.lacks(x, bool(prompt))]:
        log.warning(
            "The parent model does not translate %s yet, so it needs much data.", in_words(new)
        )
    # The prompt of a parent with one direction has that direction's languages filled in.
    if trained and (parent.directions or trained == own.all):
        prompt = prompt or getattr(parent.tokenizer, "prompt", None)
    if own.are_several:
        prompt = abilities.shared_prompt(own.all, prompt)
    else:
        prompt = abilities.prompt(own.languages, prompt)
    return replace(job, model=replace(job.model, prompt=prompt))


def with_published_defaults(job: Job, parent: ModelSettings, parts: PublishedParts) -> Job:
    """Return the job with the prompt, rates and limits that suit the model."""
    train: dict[str, Any] = {"learning_rate": learning_rate(parts, bool(job.model.lora))}
    if parts.architecture != "encoder":
        train |= _GENERATOR_DEFAULTS | ({"sampling": "rows"} if job.task == "lm" else {})
    elif job.task == "mlm":
        train["next_sentence"] = parts.config.model_type == "bert"
    job = _with_defaults(job, "train", train)
    job = _with_defaults(job, "model", {"dropout": parent.network.dropout})
    _check_training(job, parts)
    if job.task_spec.translates:
        job = _with_defaults(job, "decode", {"max_length_ratio": PUBLISHED_DECODE.max_length_ratio})
        job = _with_prompt(job, parent, parts)
    tokenizer, own = job.published_tokenizer, job.resolved_directions
    if own.are_several:
        room = room_in_each(parts, own.all, tokenizer.prompt)
    else:
        room = room_for_text(parts, tokenizer)
    return replace(job, train=replace(job.train, max_length=min(job.train.max_length, room)))
