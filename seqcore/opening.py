"""Opening a model of any kind."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from seqcore.folder import WEIGHTS_FILE, loading, read_settings, read_tokenizers
from seqcore.language_model import LanguageModel
from seqcore.tagger import Tagger

if TYPE_CHECKING:
    from seqcore.translator import Translator

Model: TypeAlias = "Translator | LanguageModel | Tagger"


def open_model(path: str | os.PathLike[str]) -> Model:
    """Open a model folder or an ARPA file."""
    if (folder := Path(path)).is_file():
        return LanguageModel.from_arpa(path)
    with loading(folder):
        settings = read_settings(folder)
        if settings.task != "translate":
            opener = Tagger.open if settings.task == "tag" else LanguageModel.open
            return opener(settings, read_tokenizers(folder, settings)[0], folder / WEIGHTS_FILE)
    from seqcore.translator import Translator  # Only this kind needs torch.

    return Translator.load(folder)
