"""Asks the published model that a first job starts from which directions it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import is_transformers_folder
from seqmill.base.addresses import is_hub_name, is_registered, is_url, local_path
from seqmill.tracking.hub import download_settings

if TYPE_CHECKING:
    from seqcore.tokenizers.published.abilities import Abilities


@dataclass(frozen=True)
class ParentDirections:
    """A model that is not published, or that cannot be read, is taken to have every direction."""

    abilities: "Abilities | None" = None
    problem: str | None = None  # Why it cannot be read.

    @classmethod
    def read(cls, model: str | None) -> "ParentDirections":
        if not model or is_registered(model) or is_url(model):
            return cls()
        is_on_hub = is_hub_name(model, Path.cwd())
        if not (is_on_hub or is_transformers_folder(local_path(model))):
            return cls()
        from seqcore.tokenizers.published.abilities import Abilities  # Slow to import.
        from seqcore.tokenizers.published.library import PublishedParts

        try:
            folder = download_settings(model) if is_on_hub else local_path(model)
            return cls(Abilities(PublishedParts.read(folder)))
        except InputError as error:
            return cls(problem=f"--from {model} could not be checked. {error}")

    def lacks(self, direction: Sequence[str]) -> bool:
        return bool(self.abilities and self.abilities.lacks(direction, has_prompt=False))

    def in_its_order(self, languages: list[str]) -> list[str]:
        """Reverse a pair of languages if the model has only the reverse."""
        is_backwards = len(languages) == 2 and self.lacks(languages)
        return languages[::-1] if is_backwards and not self.lacks(languages[::-1]) else languages
