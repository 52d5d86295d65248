"""Fetching a model folder by its path, its registry address or its Hugging Face name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import (
    PUBLISHED_ORIGIN,
    SETTINGS_FILE,
    is_exported,
    is_transformers_folder,
    loading,
    read_provenance,
)
from seqmill.base.addresses import is_hub_name, is_registered, is_s3
from seqmill.store import Store
from seqmill.store.bucket import local_folder
from seqmill.tracking.hub import CheckConfig, download_model
from seqmill.tracking.local_registry import find_in_place


def _fetch(model: str, stack: ExitStack, check: CheckConfig | None) -> Path:
    def check_config(folder: Path) -> None:
        from seqcore.tokenizers.published.library import architecture_of, read_config

        architecture_of(read_config(folder))
        if check:
            check(folder)

    if is_hub_name(model, Path.cwd()):
        source, origin = download_model(model, check_config)
    elif is_transformers_folder(source := local_folder(model)):
        origin = {}
        check_config(source)
    # This is checked here, because a later error would name the local copy and not the URL.
    elif is_s3(model) and not (source / SETTINGS_FILE).is_file():
        raise InputError(f"{model} is not a model folder: it has no {SETTINGS_FILE}.")
    else:
        return source
    from seqcore.backends.transformers.adoption import as_model_folder  # Slow to import.

    return stack.enter_context(as_model_folder(source, origin))


def _hub_address(folder: Path) -> str | None:
    """A model that came from the Hub keeps its name, though it travels through the store."""
    origin = {}
    with suppress(OSError, ValueError, TypeError):  # Opening the model reports any damage.
        origin = read_provenance(folder).get(PUBLISHED_ORIGIN, {})
    is_unchanged = "name" in origin and not is_exported(folder)
    return "{name}@{commit}".format(**origin) if is_unchanged else None


@contextmanager
def model_folder(
    model: str, store: Store, check: CheckConfig | None = None
) -> Iterator[tuple[Path, str]]:
    """Yield the model's folder, and an address that will always mean this model.

    For a published model, `check` can refuse its config before the weights are downloaded.
    """
    if found := find_in_place(model, store):
        yield found
        return
    with ExitStack() as stack:
        if is_registered(model):
            from seqmill.tracking.registry import download_model_folder

            yield stack.enter_context(download_model_folder(model, store))
            return
        with loading(model):
            folder = _fetch(model, stack, check)
            address = _hub_address(folder) or model
        yield folder, address
