"""The type that `load_model` returns.

Only a model's folder shows which class the model has, so a type checker is told that it has them
all. Any public method can then be called on it, and it can be assigned to any of the classes.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqcore.inference.classifier import Classifier
    from seqcore.inference.language_model import LanguageModel
    from seqcore.inference.masked_model import MaskedModel
    from seqcore.inference.tagger import Tagger
    from seqcore.inference.translator import Translator
    from seqcore.inference.word_vectors import WordVectors

    class AnyModel(Translator, LanguageModel, Classifier, MaskedModel, WordVectors, Tagger):  # type: ignore[misc]
        predict: Callable[..., list[Any]]  # It gives tokens, labels or tags.

else:
    from seqcore.inference.loaded_model import LoadedModel as AnyModel

__all__ = ["AnyModel"]
