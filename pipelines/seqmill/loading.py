"""Opening a model by its folder or its registry address."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqcore.opening import Model, open_model
from seqmill.store import Store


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
) -> Model:
    """Open a model folder, models:/NAME/VERSION, models:/NAME@ALIAS or an ARPA file."""
    with model_folder(os.fspath(model), Store.at(store)) as (folder, _):
        return open_model(folder)
