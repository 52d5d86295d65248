"""Opening a model by its folder or its registry address."""

import os
from pathlib import Path

from seqcore.translator import Translator
from seqmill.store import Store


def load_model(
    model: str | os.PathLike[str], *, store: str | os.PathLike[str] | None = None
) -> Translator:
    """Open a model folder, models:/NAME/VERSION or models:/NAME@ALIAS."""
    if not str(model).startswith("models:"):
        return Translator.load(Path(model))
    from seqmill.tracking.registry import downloaded

    with downloaded(str(model), Store.at(store)) as folder:
        return Translator.load(folder)
