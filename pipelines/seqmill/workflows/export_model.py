"""Exports a model to a folder or a file that other tools can read."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from seqcore.backends.direction import WantedDirection
from seqcore.backends.export import export_ctranslate2, export_transformers
from seqcore.base.errors import InputError, naming
from seqcore.base.paths import local_target
from seqcore.inference.model_folder import ModelSettings
from seqcore.tasks import TASKS
from seqmill.base.progress import working
from seqmill.store import StoreAddress, open_store
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.models import load_model, require_command


def refuse_ctranslate2_options(names: Iterable[str]) -> None:
    """Refuse the first of these keywords, which an export to another format was given."""
    for name in names:
        raise InputError(f"--{name.replace('_', '-')} is for --to ctranslate2.")


def _with_saved(
    decode: dict[str, Any], glossary: str | None, settings: ModelSettings
) -> ModelSettings:
    if (decode or glossary) and not TASKS[settings.task].translates:
        raise InputError("Search settings and a glossary can be saved only with a translator.")
    if glossary:
        from seqmill.sources.glossaries import read_terms  # It imports every reader.

        terms = read_terms(glossary, settings.languages, settings.all_directions)
        settings = replace(settings, glossary=terms)
    return replace(settings, decode=replace(settings.decode, **decode))


@working("export")
def export_model(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    to: str,
    precision: str | None = None,
    overwrite: bool = False,
    store: StoreAddress = None,
    source_language: str | None = None,
    target_language: str | None = None,
    prompt: str | None = None,
    beam: int | None = None,
    length_penalty: float | None = None,
    protect: bool | None = None,
    glossary: str | os.PathLike[str] | None = None,
) -> None:
    """Write the model as a "ctranslate2" or "transformers" folder, or an "arpa" or "word2vec" file.

    `precision` is "fp32" or "int8", for CTranslate2. The last four keywords are saved with such an
    export, in place of the model's own.
    """
    given = {"beam": beam, "length_penalty": length_penalty, "protect": protect}
    decode = {key: value for key, value in given.items() if value is not None}
    if to != "ctranslate2":
        options = {"precision": precision, **given, "glossary": glossary}
        refuse_ctranslate2_options(name for name, value in options.items() if value is not None)
    if to in ("ctranslate2", "transformers"):
        name, target = os.fspath(model), local_target(output)
        direction = WantedDirection.of(source_language, target_language, prompt)
        with model_folder(name, open_store(store)) as (folder, _), naming(name):
            if to == "transformers":
                export_transformers(folder, target, overwrite, direction)
            else:
                change = partial(_with_saved, decode, os.fspath(glossary) if glossary else None)
                export_ctranslate2(
                    folder, target, precision or "fp32", overwrite, direction, change
                )
        return
    opened = load_model(model, store=store)
    require_command(opened, f"export --to {to}", model)
    getattr(opened, f"export_{to}")(output, overwrite=overwrite)
