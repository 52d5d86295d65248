"""Fetching a model folder by its path, its registry address or its Hugging Face name."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import SETTINGS_FILE, is_exported, loading
from seqmill.base.addresses import is_hub_name, is_registered, is_s3
from seqmill.store import Store
from seqmill.store.bucket import local_folder


@contextmanager
def model_folder(model: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the model's folder, and an address that will always mean this model."""
    if not is_registered(model):
        folder = local_folder(model)
        # This is checked here, because a later error would name the local copy and not the URL.
        if is_s3(model) and not (folder / SETTINGS_FILE).is_file():
            raise InputError(f"{model} is not a model folder: it has no {SETTINGS_FILE}.")
        yield folder, model
        return
    from seqmill.tracking.registry import download_model_folder

    with download_model_folder(model, store) as folder_and_address:
        yield folder_and_address


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    from seqcore.inference.published_bert import FILES

    try:
        return Path(snapshot_download(name, allow_patterns=list(FILES)))
    except Exception as error:  # The Hub's errors and its HTTP library's share no base class.
        raise InputError(
            f"There is no folder {name}, and Hugging Face did not give a model of that name: "
            f"{str(error).partition(chr(10))[0]}"
        ) from error


@contextmanager
def parent_folder(model: str, store: Store) -> Iterator[tuple[Path, str]]:
    """As `model_folder`, but also for a Hugging Face BERT, given by its name or its folder."""
    source = _download(model) if is_hub_name(model) else local_folder(model)
    if not is_registered(model) and not source.exists():
        raise InputError(
            f"{model} is not a model folder: it does not exist. Name a folder, a models:/ address, "
            "or a Hugging Face BERT with its owner, such as google-bert/bert-base-uncased."
        )
    if is_registered(model) or is_exported(source) or not (source / "config.json").is_file():
        with model_folder(model, store) as folder_and_address:
            yield folder_and_address
        return
    from seqcore.inference.published_bert import convert_bert

    with tempfile.TemporaryDirectory() as scratch:
        with loading(Path(model)):
            convert_bert(source, Path(scratch))
        yield Path(scratch), model
