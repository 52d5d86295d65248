"""The stages and their steps. A stage reads only what earlier stages put in the store."""

# In running order, each with the stages that it follows.
STAGES = {
    "clean": (),
    "filter": ("clean",),
    "vocab": ("filter",),
    "encode": ("vocab",),
    "ngram": ("encode",),
    "train": ("encode",),
    "evaluate": ("train",),
    "register": ("evaluate",),
}
# Before `clean`, in a job that has a model translate some of its sources.
TRANSLATE = "translate"
# Where a counted model, or a network for some task, differs from that.
_BY_FLOW: dict[str, dict[str, tuple[str, ...]]] = {
    "ngram": {"train": ("ngram",)},
    "hmm": {"train": ("vocab",)},
    "translate": {"evaluate": ("train", "ngram")},
}


def inputs_of(stage: str, flow: str) -> tuple[str, ...]:
    return (STAGES | _BY_FLOW.get(flow, {}))[stage]


def needed_for(until: str, flow: str) -> list[str]:
    """Return the stages that `until` needs for a job's `flow`, itself included."""
    needed = {each for before in inputs_of(until, flow) for each in needed_for(before, flow)}
    return [stage for stage in STAGES if stage in needed or stage == until]
