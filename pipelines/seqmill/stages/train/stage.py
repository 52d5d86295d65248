"""Picks the train stage for the job's kind of model. An n-gram model's is defined here."""

import logging

from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.smoothing import FALLBACK_DISCOUNTS
from seqcore.inference.model_folder import ModelSettings
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.stage import AnyStage, Stage
from seqmill.stages.encode.stage import Encoded
from seqmill.stages.ngram import estimate
from seqmill.stages.ngram.stage import NgramCounts
from seqmill.stages.train import hmm, network
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.vocabularies import Vocabularies

log = logging.getLogger(__name__)


def _estimate_ngrams(
    runner: Runner,
    settings: tuple[ModelSettings, NgramConfig],
    vocabularies: Vocabularies,
    encoded: Encoded,
    counts: NgramCounts,
) -> Trained:
    model, config = settings
    unit = estimate.run(runner, counts.partitions, vocabularies, config)
    if orders := unit.metadata.get("fallback_orders"):
        log.warning(
            "Kneser-Ney discounts cannot be estimated for order %s, as is usual for small, "
            "repetitive or character corpora. The fallback discounts %s are used.",
            ", ".join(map(str, orders)),
            ", ".join(map(str, FALLBACK_DISCOUNTS)),
        )
    return Trained(unit, model, vocabularies, encoded.filtered)


_NGRAM_STAGE = Stage(
    follows=("ngram",),
    settings=lambda job: (job.model_settings, job.ngram),
    inputs=lambda results: (results[Vocabularies], results[Encoded], results[NgramCounts]),
    run=_estimate_ngrams,
    keys=("ngram.",),
    source_keys=("weight",),
)

_COUNTED_MODELS: dict[str, AnyStage] = {"ngram": _NGRAM_STAGE, "hmm": hmm.STAGE}


def stage_for(job: Job) -> AnyStage:
    return _COUNTED_MODELS.get(job.model.kind, network.STAGE)
