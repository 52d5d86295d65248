"""Picks the train stage for the job's kind of model."""

from seqmill.config.job import Job
from seqmill.engine.stage import AnyStage
from seqmill.stages.train import hmm, network, ngram

_COUNTED_MODELS: dict[str, AnyStage] = {"ngram": ngram.STAGE, "hmm": hmm.STAGE}


def stage_for(job: Job) -> AnyStage:
    return _COUNTED_MODELS.get(job.model.kind, network.STAGE)
