"""A job: every setting of a run. Each table's dataclass lives beside the code that reads it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from seqcore.decoding.config import DecodeConfig
from seqcore.errors import ConfigError, require_at_least
from seqcore.folder import ModelSettings
from seqcore.hmm.config import HmmConfig
from seqcore.models.config import ModelConfig
from seqcore.ngram.config import NgramConfig, NgramModelConfig
from seqcore.scoring import EvaluateConfig
from seqcore.text.cleaning import CleanConfig
from seqcore.text.config import TokenizerConfig
from seqcore.text.filters import FilterConfig
from seqcore.text.rules import check_rules
from seqcore.training.config import TrainConfig
from seqmill.sources.config import TAGS, DataConfig, Source

# The models that can do each task, the default first.
KINDS = {"translate": ("transformer",), "lm": ("ngram",), "tag": ("hmm",)}
_LONGEST_NAME = 200


# The key is `from`, which Python keeps for itself.
ParentModel = Annotated[str | None, Field(alias="from")]


@dataclass(frozen=True, kw_only=True)
class TokenizerTable(TokenizerConfig):
    from_: ParentModel = None


@dataclass(frozen=True, kw_only=True)
class ModelTable(ModelConfig):
    kind: Literal["transformer", "ngram", "hmm", "none"] = "transformer"  # type: ignore[assignment]
    preset: Literal["tiny", "base", "big"] | None = None  # `load_job` fills in its shape.
    from_: ParentModel = None

    @property
    def is_network(self) -> bool:
        return self.kind == "transformer"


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


def _only(kind: type, table: object) -> Any:
    """Return what a table has of the fields of its base class."""
    return kind(**{each.name: getattr(table, each.name) for each in fields(kind)})


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    task: Literal["translate", "lm", "tag"] = "translate"
    languages: tuple[str, ...]
    seed: int = 1
    python_path: str = "."
    data: DataConfig
    clean: CleanConfig = field(default_factory=CleanConfig)
    filter: FilterConfig = field(default_factory=FilterConfig)
    select: SelectConfig = field(default_factory=SelectConfig)
    tokenizer: TokenizerTable = field(default_factory=TokenizerTable)
    ngram: NgramConfig = field(default_factory=NgramConfig)
    model: ModelTable = field(default_factory=ModelTable)
    train: TrainConfig = field(default_factory=TrainConfig)
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    evaluate: EvaluateConfig = field(default_factory=EvaluateConfig)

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
        if len(self.languages) != (2 if self.task == "translate" else 1):
            raise ConfigError(
                "languages",
                f'has {len(self.languages)} entries; task = "translate" takes two, such as '
                '["en", "de"], and the other tasks take one',
            )
        for split, sources in self.data.splits.items():
            for index, source in enumerate(sources):
                source.check_sides(self.sides, f"data.{split}[{index}]")
        self._check_rules()
        self._check_selection()
        self._check_model()
        self.tokenizer.splittings(self.languages)

    def _check_model(self) -> None:
        if (kind := self.model.kind) not in (*KINDS[self.task], "none"):
            task = next(name for name, kinds in KINDS.items() if kind in kinds)
            raise ConfigError(
                "model.kind",
                f'is "{kind}", which is for task = "{task}"; for task = "{self.task}", use '
                + " or ".join(f'"{each}"' for each in KINDS[self.task]),
            )
        if self.model.from_ and kind in ("ngram", "hmm"):
            raise ConfigError("model.from", f'is not for "{kind}", which is counted afresh')
        if self.model.from_ and self.tokenizer.from_ not in (None, self.model.from_):
            raise ConfigError("tokenizer.from", "differs from model.from, which brings its own")
        if kind == "hmm" and self.tokenizer.kind != "space":
            raise ConfigError("tokenizer.kind", 'must be "space", as each word has its own tag')
        if self.train.subword_dropout and not self.tokenizer.learns_pieces:
            raise ConfigError("train.subword_dropout", 'needs a subword tokenizer, such as "bpe"')

    def _check_selection(self) -> None:
        for key, value in vars(self.select).items():
            if value and not self.data.in_domain:
                raise ConfigError(f"select.{key}", "needs a sample of the domain in data.in_domain")
        chosen = self.select.languages
        if len(set(chosen) & set(self.languages)) < len(chosen):
            raise ConfigError("select.languages", f"must name some of {list(self.languages)}, once")
        if self.data.in_domain and not any(self.rules_for(s).enabled for s in self.data.train):
            raise ConfigError("data.in_domain", "selects nothing while filter.enabled is false")
        for index, source in enumerate(self.data.in_domain):
            source.check_sides(chosen or self.languages, f"data.in_domain[{index}]")

    def _check_rules(self) -> None:
        for index, source in enumerate(self.data.train):
            check_rules(rules := self.rules_for(source), self.languages)
            if rules.min_score not in (None, self.filter.min_score) and not source.score_column:
                raise ConfigError(f"data.train[{index}].score_column", "is needed for min_score")
        if self.filter.min_score is not None and not any(s.score_column for s in self.data.train):
            raise ConfigError("filter.min_score", "needs a source that has a score_column")

    def rules_for(self, source: Source) -> FilterConfig:
        return source.filter or self.filter

    @property
    def sides(self) -> tuple[str, ...]:
        """What each row has: a text for each language, and then perhaps its tags."""
        return (*self.languages, TAGS) if self.task == "tag" else self.languages

    @property
    def resolved_train(self) -> TrainConfig:
        return self.train.resolved(self.model.dim, is_fine_tuning=bool(self.model.from_))

    @property
    def model_settings(self) -> ModelSettings:
        counted: dict[str, Any] = {
            "ngram": NgramModelConfig(**vars(self.ngram)),
            "hmm": HmmConfig(),
        }
        settings = ModelSettings(
            task=self.task,
            languages=self.languages,
            clean=self.clean,
            tokenizer=_only(TokenizerConfig, self.tokenizer),
            model=counted.get(self.model.kind) or _only(ModelConfig, self.model),
        )
        searched = replace(settings, decode=self.decode, max_length=self.train.max_length)
        return searched if self.model.is_network else settings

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
            yield prefix + key.rstrip("_"), value
