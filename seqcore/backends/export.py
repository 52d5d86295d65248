"""Exports a network to a folder for CTranslate2 or for Transformers, completely or not at all."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seqcore.backends import backend_of
from seqcore.backends.direction import WantedDirection, directed
from seqcore.base.checksums import CHECKSUMS_FILE, write_checksums
from seqcore.base.errors import ConfigError, InputError
from seqcore.inference.ctranslate2 import library
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    read_provenance,
    read_settings,
    tokenizer_folders,
    write_documents,
)

PRECISIONS = {"fp32": None, "int8": "int8"}


def _check_free(target: Path, overwrite: bool) -> None:
    if Path.cwd().is_relative_to(target.resolve()):
        raise InputError(f"{target} is the working folder, or holds it. Name a new folder.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    is_export = (target / CHECKSUMS_FILE).exists() and (target / "config.json").exists()
    if not is_export or (target / WEIGHTS_FILE).exists():
        raise InputError(f"{target} holds something else. Name a new or empty folder.")
    if not overwrite:
        raise InputError(f"{target} exists. Name another folder, or add --overwrite.")


def _network_settings(source: Path) -> ModelSettings:
    if is_exported(source):
        raise InputError("That is an export already. Name the model that it was made from.")
    with loading(source):
        settings = read_settings(source)
    if not settings.is_network:
        raise ConfigError("model.kind", f'is "{settings.model.kind}"; this export takes a network')
    return settings


@contextmanager
def _new_folder(target: Path, overwrite: bool) -> Iterator[Path]:
    _check_free(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
        (folder := Path(scratch, "new")).mkdir()
        yield folder
        write_checksums(folder)
        if target.exists():
            target.rename(Path(scratch, "old"))
        folder.rename(target)


def export_ctranslate2(
    source: Path,
    target: Path,
    precision: str,
    overwrite: bool,
    direction: WantedDirection | None = None,
    change: Callable[[ModelSettings], ModelSettings] = lambda settings: settings,
) -> None:
    """Write a folder that both CTranslate2 and, for a translator, `load_model` can open.

    `change` gives the settings to save with it.
    """
    if precision not in PRECISIONS:
        raise ConfigError("precision", f"is {precision!r}; use {' or '.join(PRECISIONS)}")
    settings = change(directed(_network_settings(source), source, direction))
    export = {"ctranslate2": library().__version__}
    with _new_folder(target, overwrite) as folder:
        backend_of(settings).write_ctranslate2(source, settings, folder, PRECISIONS[precision])
        provenance = read_provenance(source) | {"export": export | {"precision": precision}}
        write_documents(folder, settings, provenance)
        for each in tokenizer_folders(source, settings):
            shutil.copytree(each, folder / each.name)


def export_transformers(
    source: Path, target: Path, overwrite: bool, direction: WantedDirection | None = None
) -> None:
    settings = _network_settings(source)
    settings = directed(settings, source, direction) if direction else settings
    with _new_folder(target, overwrite) as folder:
        backend_of(settings).write_transformers(source, settings, folder)
