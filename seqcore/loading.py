"""Opening a model of any kind."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from seqcore.inference.any_model import AnyModel
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    read_processor,
    read_settings,
)
from seqcore.inference.ngram_model import NgramLanguageModel
from seqcore.inference.text_processor import TextProcessor
from seqcore.tasks import TASKS


def open_parts(
    settings: ModelSettings, processor: TextProcessor, weights: Path, use_gpu: bool
) -> LoadedModel:
    """Open a model whose settings, tokenizers and weights need not be in one folder."""
    task = TASKS[settings.task]
    if not settings.is_network:
        return task.open_counted(settings, processor, weights)
    from seqcore.inference.network import best_device

    model = task.new_model(settings, processor, best_device(use_gpu))
    model.load_weights(weights)
    return model


def load_model(
    model: str | os.PathLike[str], *, use_gpu: bool = True, trusted: Sequence[str] = ()
) -> AnyModel:
    """Open a model folder or an ARPA file, as a `Translator` or the class for its own task.

    A network goes on a GPU if there is one. A custom tokenizer may call only the functions that
    `trusted` or SEQMILL_TRUST names.
    """
    return cast(AnyModel, _open(Path(model), use_gpu, trusted))


def _open(path: Path, use_gpu: bool, trusted: Sequence[str]) -> LoadedModel:
    if path.is_file():
        return NgramLanguageModel.from_arpa(path)
    with loading(path):
        settings = read_settings(path)
        processor = read_processor(path, settings, trusted)
        if not is_exported(path):
            return open_parts(settings, processor, path / WEIGHTS_FILE, use_gpu)
        from seqcore.inference.ctranslate2.translator import ExportedTranslator

        return ExportedTranslator(settings, processor, path, use_gpu)
