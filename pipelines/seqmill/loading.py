"""Opening a model by its folder or its registry address."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqcore.errors import InputError
from seqcore.folder import SETTINGS_FILE, is_exported, loading
from seqcore.paths import local_target
from seqcore.trained import opening
from seqcore.trained.usable import Usable
from seqmill.s3 import is_s3
from seqmill.store import Store, StorePath, open_store
from seqmill.store.bucket import local_folder

# OWNER/NAME, or one of the first BERTs, which are known without their owner too.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|bert-[\w.-]+")


def is_hub_name(model: str, folder: Path | None = None) -> bool:
    """A path that starts with something in the folder is none."""
    is_local = folder is not None and (folder / model.partition("/")[0]).exists()
    return bool(_HUB_NAME.fullmatch(model)) and not is_local


def is_registered(model: str) -> bool:
    return model.startswith("models:")


@contextmanager
def model_folder(model: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the model's folder, and an address that will always mean this model."""
    if not is_registered(model):
        folder = local_folder(model)
        if is_s3(model) and not (folder / SETTINGS_FILE).is_file():  # Or its copy would be named.
            raise InputError(f"{model} is not a model folder: it has no {SETTINGS_FILE}.")
        yield folder, model
        return
    from seqmill.tracking.registry import downloaded

    with downloaded(model, store) as found:
        yield found


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    from seqcore.published_bert import FILES

    try:
        return Path(snapshot_download(name, allow_patterns=list(FILES)))
    except Exception as error:  # Those of its HTTP library have no common base with its own.
        raise InputError(
            f"There is no folder {name}, and Hugging Face did not give a model of that name: "
            f"{str(error).partition(chr(10))[0]}"
        ) from error


@contextmanager
def parent_folder(model: str, store: Store) -> Iterator[tuple[Path, str]]:
    """As `model_folder`, but a Hugging Face BERT, by name or folder, will do too."""
    source = _download(model) if is_hub_name(model) else local_folder(model)
    if not is_registered(model) and not source.exists():
        raise InputError(
            f"{model} is not a model folder: it does not exist. Name a folder, a models:/ address, "
            "or a Hugging Face BERT with its owner, such as google-bert/bert-base-uncased."
        )
    if is_registered(model) or is_exported(source) or not (source / "config.json").is_file():
        with model_folder(model, store) as found:
            yield found
        return
    from seqcore.published_bert import convert_bert

    with tempfile.TemporaryDirectory() as scratch:
        with loading(Path(model)):
            convert_bert(source, Path(scratch))
        yield Path(scratch), model


def load_model(
    model: str | os.PathLike[str],
    *,
    store: StorePath = None,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
) -> Any:
    """As `seqcore.load_model`, and also for models:/NAME/VERSION, models:/NAME@ALIAS and s3://."""
    with model_folder(os.fspath(model), open_store(store)) as (folder, _):
        return opening.load_model(folder, use_gpu=use_gpu, trusted=trusted)


def require_command(model: Usable, command: str, address: object) -> None:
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
    store: StorePath = None,
) -> None:
    """Write the model as "ctranslate2" (a folder, in "fp32" or "int8"), "arpa" or "word2vec"."""
    if to == "ctranslate2":
        from seqcore.ctranslate2.export import export_ctranslate2

        with model_folder(os.fspath(model), open_store(store)) as (folder, _):
            export_ctranslate2(folder, local_target(output), precision or "fp32", overwrite)
        return
    if precision:
        raise InputError("--precision is for --to ctranslate2.")
    require_command(opened := load_model(model, store=store), f"export --to {to}", model)
    getattr(opened, f"export_{to}")(output, overwrite=overwrite)
