"""The stages and their steps. config/stages.py lists them, and flow.py runs them."""

from seqmill.config.stages import TARGETS

STAGES = TARGETS
TRANSLATE = "translate"


def inputs_of(stage: str, flow: str) -> tuple[str, ...]:
    return ({"ngram": "ngram", "hmm": "vocab"}.get(flow, "encode"),)
