"""Opening and exporting a model, by its folder or its registry address."""

import os
from collections.abc import Sequence

from seqcore import loading
from seqcore.base.errors import InputError
from seqcore.base.paths import local_target
from seqcore.inference.any_model import AnyModel
from seqcore.inference.loaded_model import LoadedModel
from seqmill.store import StoreAddress, open_store
from seqmill.tracking.model_folders import model_folder


def load_model(
    model: str | os.PathLike[str],
    *,
    store: StoreAddress = None,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
) -> AnyModel:
    """As `seqcore.load_model`, and also for models:/NAME/VERSION, models:/NAME@ALIAS and s3://."""
    with model_folder(os.fspath(model), open_store(store)) as (folder, _):
        return loading.load_model(folder, use_gpu=use_gpu, trusted=trusted)


def require_command(model: LoadedModel, command: str, address: object) -> None:
    if command not in model.commands:
        why = getattr(model, "why_not_generate", "") if command == "generate" else ""
        raise InputError(
            f"{address} is {model.title}, which `{command}` cannot use. Its commands are: "
            f"{', '.join(model.commands)}. {why}".rstrip()
        )


def export_model(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    to: str,
    precision: str | None = None,
    overwrite: bool = False,
    store: StoreAddress = None,
) -> None:
    """Write the model as "ctranslate2" (a folder, in "fp32" or "int8"), "arpa" or "word2vec"."""
    if to == "ctranslate2":
        from seqcore.inference.ctranslate2.export import export_ctranslate2

        with model_folder(os.fspath(model), open_store(store)) as (folder, _):
            export_ctranslate2(folder, local_target(output), precision or "fp32", overwrite)
        return
    if precision:
        raise InputError("--precision is for --to ctranslate2.")
    opened = load_model(model, store=store)
    require_command(opened, f"export --to {to}", model)
    getattr(opened, f"export_{to}")(output, overwrite=overwrite)
