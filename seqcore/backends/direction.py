"""The direction in which a user asks a model to translate."""

from dataclasses import dataclass
from pathlib import Path

from seqcore.base.errors import ConfigError, UnusableModelError
from seqcore.inference.model_folder import ModelSettings, is_exported
from seqcore.text.languages import closeness
from seqcore.tokenizers.config import UNDIRECTED, check_prompt


@dataclass(frozen=True)
class Direction:
    """What is left out is the model's own."""

    source: str | None = None
    target: str | None = None
    prompt: str | None = None
    usual_target: str | None = None  # Stands in for `target`, but only if the model needs telling.

    def __post_init__(self) -> None:
        check_prompt(self.prompt)

    @classmethod
    def of(cls, source: str | None, target: str | None, prompt: str | None) -> "Direction | None":
        return cls(source, target, prompt) if source or target or prompt else None


def can_be_directed(settings: ModelSettings) -> bool:
    """Say whether it is a published model that can translate, and was not trained for one way."""
    can_write = settings.is_published and settings.task in ("translate", "lm")
    return can_write and settings.tokenizer == UNDIRECTED


def directed(settings: ModelSettings, folder: Path, direction: Direction | None) -> ModelSettings:
    """Return the settings for that direction. Without one, a language model stays what it is."""
    wants_translator = direction is not None or settings.task == "translate"
    direction = direction or Direction()
    wanted = direction.source, direction.target
    if wants_translator and can_be_directed(settings) and not is_exported(folder):
        from seqcore.backends.transformers.settings import as_translator
        from seqcore.tokenizers.published.library import PublishedParts

        languages = direction.source, direction.target or direction.usual_target
        parts = PublishedParts.read(folder / "tokenizer-0")
        return as_translator(settings, parts, languages, direction.prompt)
    if settings.task != "translate":
        return settings
    if direction.prompt:
        raise ConfigError("prompt", "is for a published model. A trained one keeps its own.")
    if not all(closeness(x, own) for x, own in zip(wanted, settings.languages, strict=True) if x):
        raise UnusableModelError(f"It translates only {' to '.join(settings.languages)}.")
    return settings
