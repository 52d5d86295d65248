"""The train stage of an n-gram model, which smooths the ngram stage's counts."""

import logging

from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.smoothing import FALLBACK_DISCOUNTS
from seqcore.inference.model_folder import ModelSettings
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.encode.stage import Encoded
from seqmill.stages.ngram import estimate
from seqmill.stages.ngram.stage import NgramCounts
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.stage import Vocabularies

log = logging.getLogger(__name__)


def run(
    runner: Runner,
    settings: tuple[ModelSettings, NgramConfig],
    vocabularies: Vocabularies,
    encoded: Encoded,
    counts: NgramCounts,
) -> Trained:
    model, config = settings
    unit = estimate.run(runner, "train", counts.partitions, vocabularies, config)
    if orders := unit.metadata.get("fallback_orders"):
        log.warning(
            "Kneser-Ney discounts cannot be estimated for order %s, as is usual for small, "
            "repetitive or character corpora. The fallback discounts %s are used.",
            ", ".join(map(str, orders)),
            ", ".join(map(str, FALLBACK_DISCOUNTS)),
        )
    return Trained(unit, model, vocabularies, encoded.filtered)


STAGE = Stage(
    name="train",
    follows=("ngram",),
    settings=lambda job: (job.model_settings, job.ngram),
    inputs=lambda results: (results[Vocabularies], results[Encoded], results[NgramCounts]),
    run=run,
    keys=("ngram.",),
    source_keys=("weight",),
)
