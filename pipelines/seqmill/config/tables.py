"""The job's [tokenizer], [model], [decode], [evaluate] and [select] tables.

The first four extend seqcore's settings with what only a job has.
"""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import Field

from seqcore.base.errors import ConfigError, require_at_least
from seqcore.decoding.config import DecodeConfig
from seqcore.metrics.translation import EvaluateConfig
from seqcore.models.config import ModelConfig
from seqcore.models.families import FAMILIES
from seqcore.tasks import TASKS
from seqcore.tokenizers.config import TokenizerConfig, check_prompt
from seqmill.config.scores import check_own_metric

T = TypeVar("T")

if TYPE_CHECKING:
    TaskName = str
else:  # As a literal, the choices reach pydantic's messages and the JSON Schema.
    TaskName = Literal[*TASKS]

# The key is `from`, which is a keyword in Python.
ParentModel = Annotated[str | None, Field(alias="from")]


def as_base(base: type[T], table: Any) -> T:
    """Return the table as its base class, without the fields that the subclass adds."""
    return base(**{each.name: getattr(table, each.name) for each in fields(base)})  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class TokenizerTable(TokenizerConfig):
    from_: ParentModel = None


@dataclass(frozen=True, kw_only=True)
class ModelTable(ModelConfig):
    preset: Literal["tiny", "base", "big"] | None = None  # `load_job` fills in the preset's shape.
    from_: ParentModel = None
    revision: str | None = None
    prompt: str | None = None
    vectors: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.from_ and self.is_counted:
            raise ConfigError("from", f'is not for "{self.kind}", which is counted afresh')
        check_prompt(self.prompt)
        for key in ("revision", "prompt", "lora"):
            if getattr(self, key) and not self.from_:
                raise ConfigError(key, "is for a published model. Name one in model.from.")
        if self.is_published and not self.from_:
            raise ConfigError("kind", 'is "published", which comes only with model.from')
        is_one_hot = self.one_hot and self.has_free_input
        if self.vectors and (self.from_ or is_one_hot or self.is_counted):
            raise ConfigError("vectors", "needs a new network with embeddings to start")

    @property
    def parent(self) -> str | None:
        """The address of the model to start from, with its revision."""
        return f"{self.from_}@{self.revision}" if self.revision else self.from_

    @property
    def is_network(self) -> bool:
        return self.kind in FAMILIES

    @property
    def is_counted(self) -> bool:
        return any(self.kind == task.counted_kind for task in TASKS.values())

    @property
    def is_none(self) -> bool:
        """Whether the job only prepares data."""
        return self.kind == "none"


@dataclass(frozen=True, kw_only=True)
class DecodeTable(DecodeConfig):
    glossary: str | None = None


@dataclass(frozen=True, kw_only=True)
class EvaluateTable(EvaluateConfig):
    metrics: dict[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, function in self.metrics.items():
            check_own_metric(name, function)


@dataclass(frozen=True, kw_only=True)
class SelectConfig:
    share: float | None = None
    rows: int | None = None
    languages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_at_least(self, rows=1)
        if self.share is not None and not 0 < self.share <= 1:
            raise ConfigError("share", f"is {self.share}; use a number above 0, up to 1")
        if self.share and self.rows:
            raise ConfigError("rows", "is set beside select.share; keep one of the two")
