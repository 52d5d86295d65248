"""Opening a model of any kind."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from seqcore.backends import backend_of
from seqcore.backends.direction import WantedDirection, directed
from seqcore.base.errors import UnusableModelError
from seqcore.inference.any_model import AnyModel
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    is_transformers_folder,
    loading,
    read_processor,
    read_settings,
)
from seqcore.inference.ngram_model import NgramLanguageModel
from seqcore.inference.text_processor import TextProcessor
from seqcore.tasks import TASKS


def for_model(processor: TextProcessor, settings: ModelSettings) -> TextProcessor:
    """Return the tokenizers with the ids that this kind of model takes."""
    return processor if settings.is_published else processor.with_own_ids()


def open_parts(
    settings: ModelSettings, processor: TextProcessor, weights: Path, use_gpu: bool
) -> LoadedModel:
    """Open a model whose settings, tokenizers and weights need not be in one folder."""
    task, processor = TASKS[settings.task], for_model(processor, settings)
    if not settings.is_network:
        return task.open_counted(settings, processor, weights)
    from seqcore.inference.network import best_device

    model = task.new_model(settings, processor, best_device(use_gpu))
    backend_of(settings).load(model, weights)
    return model


def load_model(
    model: str | os.PathLike[str],
    *,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
    source_language: str | None = None,
    target_language: str | None = None,
    prompt: str | None = None,
) -> AnyModel:
    """Open a model folder, a Transformers folder or an ARPA file, as the class for its task.

    A network goes on a GPU if there is one. A custom tokenizer may call only the functions that
    `trusted` or SEQMILL_TRUST names. The last three keywords choose a translator's direction.
    """
    direction = WantedDirection.of(source_language, target_language, prompt)
    return open_model(Path(model), use_gpu, trusted, direction)


def open_model(
    path: Path,
    use_gpu: bool = True,
    trusted: Sequence[str] = (),
    direction: WantedDirection | None = None,
    name: str | None = None,
) -> AnyModel:
    """`name` is what errors call the model, if its path would mean nothing to the user."""
    if path.is_file():
        return cast(AnyModel, NgramLanguageModel.from_arpa(path))
    with loading(name or path), ExitStack() as stack:
        if is_transformers_folder(path):
            from seqcore.backends.transformers.adoption import as_model_folder

            path = stack.enter_context(as_model_folder(path))
        settings = directed(read_settings(path), path, direction)
        processor = read_processor(path, settings, trusted)
        if is_exported(path):
            return cast(AnyModel, _open_export(settings, processor, path, use_gpu))
        return cast(AnyModel, open_parts(settings, processor, path / WEIGHTS_FILE, use_gpu))


def _open_export(
    settings: ModelSettings, processor: TextProcessor, folder: Path, use_gpu: bool
) -> LoadedModel:
    from seqcore.inference.ctranslate2.published import PublishedExport
    from seqcore.inference.ctranslate2.translator import ExportedTranslator

    if not TASKS[settings.task].translates:
        raise UnusableModelError("Of CTranslate2's models, seqmill itself runs only translators.")
    kind = PublishedExport if settings.is_published else ExportedTranslator
    return kind(settings, for_model(processor, settings), folder, use_gpu)
