"""The algorithms behind seqmill, without Ray or MLflow. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from seqcore.base.importing import lazy_exports

if TYPE_CHECKING:
    from seqcore.base.errors import InputError, SeqmillError
    from seqcore.inference.classifier import Classifier
    from seqcore.inference.language_model import LanguageModel
    from seqcore.inference.masked_model import MaskedModel
    from seqcore.inference.tagger import Tagger
    from seqcore.inference.translator import Translator
    from seqcore.inference.word_vectors import WordVectors
    from seqcore.loading import load_model
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            "seqcore.base.errors": ["InputError", "SeqmillError"],
            "seqcore.inference.classifier": ["Classifier"],
            "seqcore.inference.language_model": ["LanguageModel"],
            "seqcore.inference.masked_model": ["MaskedModel"],
            "seqcore.loading": ["load_model"],
            "seqcore.inference.tagger": ["Tagger"],
            "seqcore.inference.translator": ["Translator"],
            "seqcore.inference.word_vectors": ["WordVectors"],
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
