"""The stages and their steps. A stage reads only what earlier stages put in the store."""

# In running order, each with the stages that it follows.
STAGES = {
    "clean": (),
    "filter": ("clean",),
    "vocab": ("filter",),
    "encode": ("vocab",),
    "ngram": ("encode",),
    "train": ("encode",),
    "evaluate": ("train", "ngram"),
    "register": ("evaluate",),
}
# Where a kind of model differs from that.
_BY_KIND = {
    "ngram": {"train": ("ngram",), "evaluate": ("train",)},
    "hmm": {"train": ("vocab",), "evaluate": ("train",)},
}


def inputs_of(stage: str, kind: str) -> tuple[str, ...]:
    return (STAGES | _BY_KIND.get(kind, {}))[stage]


def needed_for(until: str, kind: str) -> list[str]:
    """Return the stages that `until` needs for a kind of model, itself included."""
    needed = {each for before in inputs_of(until, kind) for each in needed_for(before, kind)}
    return [stage for stage in STAGES if stage in needed or stage == until]
