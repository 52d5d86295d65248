"""A job: every setting of a run. Each table's dataclass lives beside the code that reads it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from seqcore.decoding.config import DecodeConfig
from seqcore.errors import ConfigError, require_at_least
from seqcore.folder import ModelSettings
from seqcore.models.config import ModelConfig
from seqcore.ngram.counting import NgramConfig
from seqcore.text.cleaning import CleanConfig
from seqcore.text.filters import FilterConfig
from seqcore.text.tokenizer import TokenizerConfig
from seqcore.training.config import TrainConfig
from seqmill.sources.config import DataConfig

_SIDES = {"translate": 2, "lm": 1}
_LONGEST_NAME = 200


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    task: Literal["translate", "lm"] = "translate"
    languages: tuple[str, ...]
    seed: int = 1
    data: DataConfig
    clean: CleanConfig = field(default_factory=CleanConfig)
    filter: FilterConfig = field(default_factory=FilterConfig)
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    ngram: NgramConfig = field(default_factory=NgramConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    decode: DecodeConfig = field(default_factory=DecodeConfig)

    def __post_init__(self) -> None:
        require_at_least(self, seed=0)
        # These characters have a meaning in a models:/NAME/VERSION address.
        is_usable = self.name.isprintable() and not set(self.name) & set("/:@?#%")
        if not is_usable or not 0 < len(self.name.strip()) == len(self.name) <= _LONGEST_NAME:
            raise ConfigError(
                "name",
                f"is {self.name!r}; use 1 to {_LONGEST_NAME} characters, "
                "without / : @ ? # % or spaces at the ends",
            )
        if len(self.languages) != _SIDES[self.task]:
            raise ConfigError(
                "languages",
                f'has {len(self.languages)} entries; task = "translate" takes two, such as '
                '["en", "de"], and task = "lm" takes one',
            )
        for split, sources in self.data.splits.items():
            for index, source in enumerate(sources):
                source.check_sides(len(self.languages), f"data.{split}[{index}]")

    @property
    def model_settings(self) -> ModelSettings:
        return ModelSettings(
            task=self.task,
            languages=self.languages,
            clean=self.clean,
            tokenizer=self.tokenizer,
            model=self.model,
            decode=self.decode,
            max_length=self.train.max_length,
        )

    def flat(self) -> dict[str, Any]:
        """Return every setting that has a value, under its dotted key."""
        return dict(_flatten(_without_none(asdict(self)), ""))


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return [_without_none(each) for each in value] if isinstance(value, tuple) else value


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
