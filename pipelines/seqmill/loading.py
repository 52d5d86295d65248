"""Opening a model by its folder or its registry address."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from seqmill.store import Store

if TYPE_CHECKING:
    from seqcore.translator import Translator


def is_registered(model: str) -> bool:
    return model.startswith("models:")


@contextmanager
def model_folder(model: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the model's folder, and an address that will always mean this model."""
    if not is_registered(model):
        yield Path(model), model
        return
    from seqmill.tracking.registry import downloaded

    with downloaded(model, store) as found:
        yield found


def load_model(
    model: str | os.PathLike[str], *, store: str | os.PathLike[str] | None = None
) -> "Translator":
    """Open a model folder, models:/NAME/VERSION or models:/NAME@ALIAS."""
    from seqcore.translator import Translator

    with model_folder(os.fspath(model), Store.at(store)) as (folder, _):
        return Translator.load(folder)
