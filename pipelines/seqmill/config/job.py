"""A job: every setting of a run. Each table's dataclass lives beside the code that reads it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from seqcore import tasks as specs
from seqcore.base.errors import ConfigError, require_at_least
from seqcore.counted.hmm.config import HmmConfig
from seqcore.counted.ngram.config import NgramConfig, NgramModelConfig
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import ModelSettings
from seqcore.metrics.translation import EvaluateConfig
from seqcore.models.config import ModelConfig
from seqcore.models.families import FAMILIES
from seqcore.tasks.spec import TaskSpec
from seqcore.text.cleaning import CleanConfig
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.rules import check_rules
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.training.config import TrainConfig
from seqmill.base.addresses import is_url
from seqmill.base.credentials import redact
from seqmill.config.data import LABEL, TAGS, DataConfig, Source, with_shown_paths
from seqmill.config.gate import GateConfig
from seqmill.config.limits import check_limits
from seqmill.config.resources import Resources
from seqmill.config.tasks import COUNTED, TASKS, check_pairing, either

_LONGEST_NAME, _LONGEST_EXPERIMENT = 200, 500
# Settings of [train] that are off unless a job asks, and the tasks that heed them.
_ONLY_FOR = {
    **dict.fromkeys(("consistency", "subword_dropout", "fixed_length"), ("translate",)),
    "negatives": ("lm", "embed"),
    "next_sentence": ("mlm",),
    "calibrate": ("lm",),
}


# The key is `from`, which Python keeps for itself.
ParentModel = Annotated[str | None, Field(alias="from")]


@dataclass(frozen=True, kw_only=True)
class TokenizerTable(TokenizerConfig):
    from_: ParentModel = None


@dataclass(frozen=True, kw_only=True)
class ModelTable(ModelConfig):
    preset: Literal["tiny", "base", "big"] | None = None  # `load_job` fills in its shape.
    from_: ParentModel = None
    vectors: str | None = None

    @property
    def is_network(self) -> bool:
        return self.kind in FAMILIES

    @property
    def is_counted(self) -> bool:
        return self.kind in COUNTED

    @property
    def is_none(self) -> bool:
        return self.kind == "none"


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


def _is_name(text: str, longest: int) -> bool:
    return text.isprintable() and text == text.strip() and 0 < len(text) <= longest


def _only(kind: type, table: object) -> Any:
    """Return what a table has of the fields of its base class."""
    return kind(**{each.name: getattr(table, each.name) for each in fields(kind)})


@dataclass(frozen=True, kw_only=True)
class Job:
    """What `load_job` returns. Its attributes are the job file's keys."""

    name: str
    task: Literal["translate", "lm", "mlm", "classify", "tag", "embed"] = "translate"
    languages: tuple[str, ...]
    experiment: str | None = None
    seed: int = 1
    python_path: str = "."
    python_files: tuple[str, ...] = ()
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
    gate: GateConfig | None = None
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        check_limits(self)
        require_at_least(self, seed=0)
        self._check_names()
        if len(self.languages) not in TASKS[self.task].languages:
            raise ConfigError(
                "languages",
                f'has {len(self.languages)} entries; task = "translate" takes two, such as '
                '["en", "de"], "classify" one for each text of a row, and the other tasks one',
            )
        for split, sources in self.data.splits.items():
            for index, source in enumerate(sources):
                source.check_sides(self.sides, f"data.{split}[{index}]")
        self._check_translations()
        self._check_rules()
        self._check_selection()
        self._check_model()
        self._check_training()
        self._check_gate()
        self.tokenizer.splittings(self.languages)

    def _check_names(self) -> None:
        """MLflow would refuse these only at registration, or read them as parts of an address."""
        name = self.name
        is_path = name == "." or name.startswith("..")
        if is_path or set(name) & set("/:@?#%") or not _is_name(name, _LONGEST_NAME):
            raise ConfigError(
                "name",
                f"is {name!r}; use 1 to {_LONGEST_NAME} characters, without / : @ ? # %, spaces at "
                'the ends or ".." at the start',
            )
        if self.experiment is not None and not _is_name(self.experiment, _LONGEST_EXPERIMENT):
            raise ConfigError(
                "experiment",
                f"is {self.experiment!r}; use 1 to {_LONGEST_EXPERIMENT} characters, without "
                "spaces at the ends",
            )

    def _check_translations(self) -> None:
        for index, source in enumerate(self.data.train):
            key = f"data.train[{index}].translate"
            if source.translate and self.task != "translate":
                raise ConfigError(key, 'is for task = "translate"')
            if source.translate and source.translate.language not in (None, *self.languages):
                raise ConfigError(f"{key}.language", f"must be one of {list(self.languages)}")

    def _check_model(self) -> None:
        model, tokenizer = self.model, self.tokenizer
        if model.from_ and model.kind in COUNTED:
            raise ConfigError("model.from", f'is not for "{model.kind}", which is counted afresh')
        if model.from_ and tokenizer.from_ not in (None, model.from_):
            raise ConfigError("tokenizer.from", "differs from model.from, which brings its own")
        is_one_hot = model.one_hot and model.has_free_input
        if model.vectors and (model.from_ or is_one_hot or model.kind in COUNTED):
            raise ConfigError("model.vectors", "needs a new network with embeddings to start")
        if not model.from_:  # Or the parent has a say in both.
            self.check_family()
        for index, source in enumerate(self.data.train):
            if source.weight != 1 and model.kind in COUNTED:
                raise ConfigError(f"data.train[{index}].weight", "is for networks; remove it")
        if model.kind == "hmm" and tokenizer.kind != "space":
            raise ConfigError("tokenizer.kind", 'must be "space", as each word has its own tag')
        if tokenizer.kind == "bert" and not (model.from_ or tokenizer.from_):
            raise ConfigError(
                "tokenizer.kind",
                'is "bert", which comes only from a published model; to learn one, use "wordpiece"',
            )
        if self.task == "classify" and not tokenizer.shared:
            raise ConfigError("tokenizer.shared", "must be true, as one encoder reads both texts")
        if self.data.labelled and (self.task != "lm" or model.kind in COUNTED):
            raise ConfigError("data.labelled", 'is for task = "lm" with a network, such as "lstm"')

    def check_family(self) -> None:
        check_pairing(self.task, self.model.kind)
        if self.model.is_network:
            try:
                self.task_spec.network_config(self.model)
            except ConfigError as error:
                raise ConfigError(f"model.{error.key}", error.problem) from None
        if self.task == "mlm" and self.resolved_train.max_length < 2:
            key = "train.max_length" if self.train.max_length < 2 else "model.max_positions"
            raise ConfigError(key, "leaves no room for text; raise it")

    def _check_training(self) -> None:
        train, task = self.train, self.task
        if train.best_by not in (choices := TASKS[task].best_by):
            raise ConfigError(
                "train.best_by", f'is "{train.best_by}"; for task = "{task}", use {either(choices)}'
            )
        for key, tasks in _ONLY_FOR.items():
            if getattr(train, key) and task not in tasks:
                raise ConfigError(f"train.{key}", f"is for task = {either(tasks)}")
        if train.subword_dropout and not self.tokenizer.learns_pieces:
            raise ConfigError("train.subword_dropout", 'needs a subword tokenizer, such as "bpe"')
        if task == "embed" and not train.negatives:
            raise ConfigError("train.negatives", "is 0; use 1 or more")
        if task == "lm" and train.negatives and train.label_smoothing:
            raise ConfigError("train.label_smoothing", "cannot be used with train.negatives")
        gpus = self.resources.train.stated_gpus
        if (train.device == "cpu" and gpus) or (train.device == "cuda" and gpus == 0):
            raise ConfigError("train.device", f'is "{train.device}", against [resources.train]')
        if self.data.labelled and train.sampling != "rows":
            raise ConfigError("train.sampling", 'must be "rows", as each row has its own label')

    def _check_gate(self) -> None:
        if not self.gate:
            return
        if (metric := self.gate_metric) not in (choices := TASKS[self.task].gate_by):
            raise ConfigError(
                "gate.metric", f'is "{metric}"; for task = "{self.task}", use {either(choices)}'
            )
        if not getattr(self.evaluate, metric, True):
            raise ConfigError("gate.metric", f"needs evaluate.{metric} = true")
        self.gate.require_set(self.data.set_names)

    @property
    def task_spec(self) -> TaskSpec[Any]:
        return specs.TASKS[self.task]

    @property
    def gate_metric(self) -> str:
        return (self.gate and self.gate.metric) or TASKS[self.task].gate_by[0]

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
    def filter_functions(self) -> list[str]:
        rules = map(self.rules_for, self.data.train)
        return sorted({each.function for each in rules if each.enabled} - {""})

    @property
    def label_side(self) -> str | None:
        if self.task == "tag":
            return TAGS
        return LABEL if self.task == "classify" or self.data.labelled else None

    @property
    def sides(self) -> tuple[str, ...]:
        """What each row has: a text for each language, and then perhaps its tags or its label."""
        return (*self.languages, self.label_side) if self.label_side else self.languages

    @property
    def flow(self) -> str:
        """What decides the stages that it needs."""
        return self.task if self.model.is_network else self.model.kind

    @property
    def may_use_gpu(self) -> bool:
        return self.model.is_network and self.train.device != "cpu"

    @property
    def resolved_train(self) -> TrainConfig:
        model, train = self.model, self.train
        if model.family.is_bert:  # Marks take three of its positions.
            train = replace(
                train, max_length=max(min(train.max_length, model.max_positions - 3), 1)
            )
        return train.resolved(model.dim, bool(model.from_), model.kind)

    @property
    def model_settings(self) -> ModelSettings:
        counted = HmmConfig() if self.model.kind == "hmm" else NgramModelConfig(**vars(self.ngram))
        settings = ModelSettings(
            task=self.task,
            languages=self.languages,
            clean=self.clean,
            tokenizer=_only(TokenizerConfig, self.tokenizer),
            model=counted,
        )
        if not self.model.is_network:
            return settings
        train = self.resolved_train
        runs_on = {"lm": train.sampling != "rows", "mlm": bool(train.next_sentence), "embed": True}
        return replace(
            settings,
            model=self.task_spec.network_config(_only(ModelConfig, self.model)),
            decode=self.decode,
            max_length=train.max_length,
            is_running_text=runs_on.get(self.task, False),
        )

    def with_models(self, rename: Callable[[str, bool], str]) -> "Job":
        """Give each model that the job names another address. A parent's comes with True."""

        def moved(source: Source) -> Source:
            if not (old := source.translate):
                return source
            return replace(source, translate=replace(old, model=rename(old.model, False)))

        model, tokenizer = self.model, self.tokenizer
        return replace(
            self,
            data=replace(self.data, train=tuple(map(moved, self.data.train))),
            tokenizer=replace(tokenizer, from_=tokenizer.from_ and rename(tokenizer.from_, True)),
            model=replace(
                model,
                from_=model.from_ and rename(model.from_, True),
                vectors=model.vectors and rename(model.vectors, False),
            ),
        )

    def flat(self) -> dict[str, Any]:
        """Return every setting that has a value, under its dotted key, without credentials."""
        values = asdict(replace(self, data=with_shown_paths(_only(DataConfig, self.data))))
        return dict(_flatten(_shown({f.name: values[f.name] for f in fields(Job)}), ""))

    def states(self, key: str) -> bool:
        """Say whether the user wrote this key. Of a job made in code, that is not known."""
        return False


@dataclass(frozen=True, kw_only=True)
class WrittenJob(Job):
    """A job from a file, where a value may be meant although it is the default."""

    stated: frozenset[str] = field(compare=False, repr=False)

    def states(self, key: str) -> bool:
        return key in self.stated


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items() if each is not None}
    if isinstance(value, str) and is_url(value):
        return redact(value)
    return [_shown(each) for each in value] if isinstance(value, tuple) else value


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key.rstrip("_"), value
