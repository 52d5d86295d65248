"""The algorithms behind seqmill, without Ray or MLflow. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from seqcore.importing import on_first_use

if TYPE_CHECKING:
    from seqcore.errors import InputError, SeqmillError
    from seqcore.trained.classifier import Classifier
    from seqcore.trained.language_model import LanguageModel
    from seqcore.trained.masked_model import MaskedModel
    from seqcore.trained.opening import load_model
    from seqcore.trained.tagger import Tagger
    from seqcore.trained.translator import Translator
    from seqcore.trained.word_vectors import WordVectors
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "seqcore.errors": ["InputError", "SeqmillError"],
            "seqcore.trained.classifier": ["Classifier"],
            "seqcore.trained.language_model": ["LanguageModel"],
            "seqcore.trained.masked_model": ["MaskedModel"],
            "seqcore.trained.opening": ["load_model"],
            "seqcore.trained.tagger": ["Tagger"],
            "seqcore.trained.translator": ["Translator"],
            "seqcore.trained.word_vectors": ["WordVectors"],
        },
    )

__all__ = [
    "Classifier",
    "InputError",
    "LanguageModel",
    "MaskedModel",
    "SeqmillError",
    "Tagger",
    "Translator",
    "WordVectors",
    "load_model",
]
