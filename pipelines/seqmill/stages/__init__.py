"""One module per stage. A stage reads only what earlier stages put in the store."""

# In running order, each with the stage that it follows.
STAGES = {
    "clean": None,
    "filter": "clean",
    "vocab": "filter",
    "encode": "vocab",
    "ngram": "encode",
    "train": "encode",
    "evaluate": "train",
    "register": "evaluate",
}


def needed_for(until: str | None) -> list[str]:
    """Return the stages that `until` needs, itself included, or all of them."""
    if until is None:
        return list(STAGES)
    before = STAGES[until]
    return [*(needed_for(before) if before else []), until]
