"""The direction in which a user asks a model to translate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seqcore.base.errors import ConfigError
from seqcore.inference.model_folder import ModelSettings, is_exported, tokenizer_folder
from seqcore.text.directions import Direction, choose_direction, targets_of
from seqcore.tokenizers.config import UNDIRECTED, check_prompt


@dataclass(frozen=True)
class WantedDirection:
    """For each field that is None, the model's own default is used."""

    source: str | None = None
    target: str | None = None
    prompt: str | None = None
    usual_target: str | None = None  # Stands in for `target`, but only if the model has a choice.

    def __post_init__(self) -> None:
        check_prompt(self.prompt)

    @classmethod
    def of(
        cls, source: str | None, target: str | None, prompt: str | None
    ) -> "WantedDirection | None":
        return cls(source, target, prompt) if source or target or prompt else None


def can_be_directed(settings: ModelSettings) -> bool:
    """Say whether it is a published model that can translate, and has no directions of its own."""
    can_write = settings.is_published and settings.task in ("translate", "lm")
    return can_write and settings.tokenizer == UNDIRECTED and not settings.directions


def directed(
    settings: ModelSettings, folder: Path, direction: WantedDirection | None
) -> ModelSettings:
    """Return the settings with that direction as their default.

    Without one, a language model stays what it is.
    """
    wants_translator = direction is not None or settings.task == "translate"
    direction = direction or WantedDirection()
    if wants_translator and can_be_directed(settings) and not is_exported(folder):
        from seqcore.backends.transformers.settings import as_translator
        from seqcore.tokenizers.published.library import PublishedParts

        languages = direction.source, direction.target or direction.usual_target
        parts = PublishedParts.read(tokenizer_folder(folder))
        return as_translator(settings, parts, languages, direction.prompt)
    if settings.task != "translate":
        return settings
    if direction.prompt:
        raise ConfigError("prompt", "is for a published model. A trained one keeps its own.")
    known, source, target = settings.all_directions, direction.source, direction.target
    if len(targets_of(known)) > 1:
        target = target or direction.usual_target
    chosen = choose_direction(known, source, target)
    ordered = sorted(settings.directions, key=lambda each: each != chosen)
    return replace(settings, directions=tuple(ordered))


def directed_in_all(
    settings: ModelSettings, folder: Path, directions: Sequence[Direction], prompt: str | None
) -> ModelSettings:
    """Return the settings with which a model, as it was published, has all of these directions."""
    if len(directions) == 1 or not can_be_directed(settings):
        source, target = directions[0]
        return directed(settings, folder, WantedDirection(source, target, prompt))
    from seqcore.backends.transformers.settings import as_multilingual
    from seqcore.tokenizers.published.library import PublishedParts

    return as_multilingual(
        settings, PublishedParts.read(tokenizer_folder(folder)), directions, prompt
    )
