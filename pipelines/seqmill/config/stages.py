"""The table of stages. The flow, `--until`, `plan`, [resources] and `gc` all derive from it.

A stage is listed by where it is defined and is not imported here, so that the command line and the
job file can know the names without loading any stage. `stages/flow.py` loads them.
"""

from typing import NamedTuple


class StageEntry(NamedTuple):
    # "module:name" inside seqmill.stages. The name is a `Stage`, or a function that takes the job
    # and returns its `Stage`, or None if the job has no such stage.
    definition: str
    is_target: bool = True  # `--until` accepts it.
    has_resources: bool = True  # It runs on Ray, so [resources] has a table for it.
    has_cpu_steps: bool = False  # Some steps run no network, and get no GPU from [resources].


# In running order. Each `Stage` names the stages that it follows, which can depend on the job. The
# stages from "train" down run while the job's MLflow run is open.
STAGES = {
    # A model writes the missing side of the sources that are in one language.
    "translate": StageEntry("translate:stage_for", is_target=False, has_cpu_steps=True),
    "clean": StageEntry("clean.stage:STAGE"),  # Chunks of raw lines become shards of words.
    # Models give each row a number.
    "score": StageEntry("score.stage:stage_for", has_cpu_steps=True),
    "filter": StageEntry("filter.stage:STAGE"),  # Masks drop rows, and sets are held out.
    "vocab": StageEntry("vocab.stage:STAGE"),  # The kept rows give tokenizers and labels.
    "encode": StageEntry("encode.stage:stage_for"),  # The kept rows become ids.
    "ngram": StageEntry("ngram.stage:stage_for"),  # The ids' n-grams are counted.
    # Ids or counts give the model's weights.
    "train": StageEntry("train.stage:stage_for", has_cpu_steps=True),
    # The model is scored on the valid and test sets.
    "evaluate": StageEntry("evaluate.stage:STAGE", has_cpu_steps=True),
    "register": StageEntry("register:STAGE", has_resources=False),  # It writes the model's folder.
}
TARGETS = tuple(name for name, entry in STAGES.items() if entry.is_target)
