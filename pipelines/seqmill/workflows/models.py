"""Opening a model by any of its addresses, for the commands that use one."""

import os
from collections.abc import Sequence
from functools import partial

from seqcore.backends.direction import WantedDirection
from seqcore.base.errors import InputError
from seqcore.inference.any_model import AnyModel
from seqcore.inference.loaded_model import LoadedModel
from seqcore.loading import open_model
from seqmill.base.progress import working
from seqmill.store import StoreAddress, open_store
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.model_memory import require_room_to_run


@working("load the model")
def open_named(
    model: str | os.PathLike[str],
    store: StoreAddress,
    direction: WantedDirection | None = None,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
) -> AnyModel:
    name = os.fspath(model)
    check = partial(require_room_to_run, may_use_gpu=use_gpu)
    with model_folder(name, open_store(store), check) as (folder, _):
        return open_model(folder, use_gpu, trusted, direction, name)


def load_model(
    model: str | os.PathLike[str],
    *,
    store: StoreAddress = None,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
    source_language: str | None = None,
    target_language: str | None = None,
    prompt: str | None = None,
) -> AnyModel:
    """As `seqcore.load_model`, and also for models:/ addresses, s3:// and Hub names."""
    direction = WantedDirection.of(source_language, target_language, prompt)
    return open_named(model, store, direction, use_gpu, trusted)


def require_command(model: LoadedModel, command: str, address: object) -> None:
    if command not in model.commands:
        why = getattr(model, "why_not_generate", "") if command == "generate" else ""
        raise InputError(
            f"{address} is {model.title}, which `{command}` cannot use. Its commands are: "
            f"{', '.join(model.commands)}. {why}".rstrip()
        )
