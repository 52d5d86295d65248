"""`Job`: every setting of a run, and the settings that follow from several of its tables."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from seqcore.base.errors import require_at_least
from seqcore.counted.hmm.config import HmmConfig
from seqcore.counted.ngram.config import NgramConfig, NgramModelConfig
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import ModelSettings
from seqcore.metrics.translation import EvaluateConfig
from seqcore.models.config import BERT_SPECIAL_POSITIONS, ModelConfig
from seqcore.tasks import TASKS
from seqcore.tasks.spec import LABEL, TaskSpec
from seqcore.text.cleaning import CleanConfig
from seqcore.text.filters.config import FilterConfig
from seqcore.tokenizers.config import (
    SOURCE_FIELD,
    UNDIRECTED,
    PublishedTokenizerConfig,
    TokenizerConfig,
)
from seqcore.training.config import TrainConfig
from seqmill.base.addresses import is_hub_name, is_url
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.config import rules
from seqmill.config.data import DataConfig, Source, with_shown_paths
from seqmill.config.directions import JobDirections
from seqmill.config.gate import GateConfig
from seqmill.config.limits import check_limits, check_names
from seqmill.config.resources import Resources
from seqmill.config.scores import ScoreConfig, check_scores
from seqmill.config.tables import (
    DecodeTable,
    EvaluateTable,
    ModelTable,
    SelectConfig,
    TaskName,
    TokenizerTable,
    as_base,
)


@dataclass(frozen=True, kw_only=True)
class Job:
    """What `load_job` returns. Its attributes are the job file's keys."""

    name: str
    task: TaskName = "translate"
    languages: tuple[str, ...]
    directions: tuple[tuple[str, ...], ...] | None = None
    experiment: str | None = None
    seed: int = 1
    python_path: str = "."
    python_files: tuple[str, ...] = ()
    data: DataConfig
    clean: CleanConfig = field(default_factory=CleanConfig)
    filter: FilterConfig = field(default_factory=FilterConfig)
    scores: dict[str, ScoreConfig] = field(default_factory=dict, hash=False)
    select: SelectConfig = field(default_factory=SelectConfig)
    tokenizer: TokenizerTable = field(default_factory=TokenizerTable)
    ngram: NgramConfig = field(default_factory=NgramConfig)
    model: ModelTable = field(default_factory=ModelTable)
    train: TrainConfig = field(default_factory=TrainConfig)
    decode: DecodeTable = field(default_factory=DecodeTable)
    evaluate: EvaluateTable = field(default_factory=EvaluateTable)
    gate: GateConfig | None = None
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        """Check the top-level keys and the rules across tables. Each table checks itself."""
        check_limits(self)
        require_at_least(self, seed=0)
        check_names(self.name, self.experiment)
        rules.check_languages(self.task, self.languages, self.directions)
        rules.check_sources(self.task, self.resolved_directions, self.sides, self.data)
        rules.check_filters(self.languages, self.data, self.filter)
        check_scores(self.scores, len(self.languages), self.task_spec.translates)
        rules.check_selection(self.languages, self.data, self.select, self.is_filtered)
        if not self.model.from_:  # With a parent, this waits until its settings are known.
            self.check_family()
        rules.check_model(self.task, self.data, self.tokenizer, self.model)
        rules.check_choice("train.best_by", self.train.best_by, self.task, self.best_by_choices)
        rules.check_training(self.task, self.data, self.tokenizer, self.train, self.resources)
        if self.gate:
            rules.check_gate(
                self.task, self.resolved_directions, self.data, self.evaluate, self.gate
            )
        self.tokenizer.splittings(self.languages)  # Raises if it cannot split these languages.

    def check_family(self) -> None:
        rules.check_family(self.task, self.model, self.train, self.resolved_train.max_length)
        rules.check_mixing(self.resolved_directions, self.tokenizer, self.model, self.train)

    @property
    def resolved_directions(self) -> JobDirections:
        return JobDirections.of(self.languages, self.directions, self.task_spec.translates)

    @property
    def resolved_evaluate(self) -> EvaluateConfig:
        config = as_base(EvaluateConfig, self.evaluate)
        is_automatic = config.wrong_language is None and self.resolved_directions.are_several
        return replace(config, wrong_language=True) if is_automatic else config

    @property
    def own_metrics(self) -> dict[str, str]:
        """The user's metrics that this job computes: each one's function, by its name."""
        return self.evaluate.metrics if self.task_spec.translates else {}

    @property
    def best_by_choices(self) -> tuple[str, ...]:
        return (*self.task_spec.best_by, *self.own_metrics)

    @property
    def task_spec(self) -> TaskSpec[Any]:
        return TASKS[self.task]

    @property
    def gate_metric(self) -> str:
        return (self.gate and self.gate.metric) or self.task_spec.gate_by[0]

    def rules_for(self, source: Source) -> FilterConfig:
        return source.filter or self.filter

    @property
    def is_filtered(self) -> bool:
        return any(self.rules_for(source).enabled for source in self.data.train)

    @property
    def filter_functions(self) -> list[str]:
        filters = map(self.rules_for, self.data.train)
        return sorted({each.function for each in filters if each.enabled} - {""})

    @property
    def user_functions(self) -> list[str]:
        """Every function of the user's that the job names."""
        scores = (each.function for each in self.scores.values() if each.function)
        own = *self.filter_functions, *self.tokenizer.import_paths, *self.own_metrics.values()
        return list(dict.fromkeys([*own, *scores]))

    @property
    def label_side(self) -> str | None:
        return self.task_spec.label_side or (LABEL if self.data.labelled else None)

    @property
    def sides(self) -> tuple[str, ...]:
        """What each row has: a text for each language, and then perhaps its tags or its label."""
        return (*self.languages, self.label_side) if self.label_side else self.languages

    @property
    def may_use_gpu(self) -> bool:
        return self.model.is_network and self.train.device != "cpu"

    @property
    def resolved_train(self) -> TrainConfig:
        """[train], with its automatic values filled in for this model."""
        model, train = self.model, self.train
        if model.family.is_bert:
            room = max(model.max_positions - BERT_SPECIAL_POSITIONS, 1)
            train = replace(train, max_length=min(train.max_length, room))
        return train.resolved(model.dim, bool(model.from_), model.kind)

    @property
    def published_tokenizer(self) -> PublishedTokenizerConfig:
        """The settings of a published parent's tokenizer, with a translator's direction."""
        if not (self.model.is_published and self.task_spec.translates):
            return UNDIRECTED
        prompt, directions = self.model.prompt or SOURCE_FIELD, self.resolved_directions
        languages = () if directions.are_several else directions.languages
        return replace(UNDIRECTED, languages=languages, prompt=prompt)

    @property
    def learns_codes(self) -> bool:
        """Whether training has slots for codes. A reply in a dialogue need not repeat a code."""
        if not (self.task_spec.translates and self.model.is_network):
            return False
        is_dialogue = len(set(self.languages)) == 1
        is_wanted = not is_dialogue if self.train.code_rate is None else self.train.code_rate > 0
        return is_wanted and self.tokenizer.can_have_slots and not self.clean.letters_only

    @property
    def model_settings(self) -> ModelSettings:
        """The settings that the job's model is stored with."""
        counted = HmmConfig() if self.model.kind == "hmm" else NgramModelConfig(**vars(self.ngram))
        directions, tokenizer = self.resolved_directions, as_base(TokenizerConfig, self.tokenizer)
        tokenizer = tokenizer.for_languages(self.languages, directions.languages)
        settings = ModelSettings(
            task=self.task,
            languages=directions.languages,
            directions=directions.all if directions.are_several else (),
            clean=self.clean,
            tokenizer=self.published_tokenizer if tokenizer.is_published else tokenizer,
            model=counted,
        )
        if not self.model.is_network:
            return settings
        train, has_parent = self.resolved_train, bool(self.model.from_ or self.tokenizer.from_)
        return replace(
            settings,
            model=self.task_spec.network_config(as_base(ModelConfig, self.model)),
            decode=as_base(DecodeConfig, self.decode),
            learns_codes=self.learns_codes,
            borrows_vocabulary=self.task_spec.translates
            and has_parent
            and not tokenizer.is_published,
            max_length=train.max_length,
            is_running_text=self.task_spec.reads_running_text(train),
        )

    def with_models(
        self, rename: Callable[[str], str], rename_encoder: Callable[[str], str] | None = None
    ) -> "Job":
        """Return the job with `rename(address)` for each model that it names.

        If there is a `rename_encoder`, sentence-transformers models go through that.
        """

        def with_model(score: ScoreConfig) -> ScoreConfig:
            own = rename_encoder if score.kind == "embedding" and rename_encoder else rename
            return replace(score, model=score.model and own(score.model))

        def renamed(source: Source) -> Source:
            if not (old := source.translate):
                return source
            return replace(source, translate=replace(old, model=rename(old.model)))

        model, tokenizer, gate = self.model, self.tokenizer, self.gate
        parent, revision = model.parent and rename(model.parent), None
        if parent and is_hub_name(parent) and "@" in parent:
            parent, _, revision = parent.partition("@")
        own_tokenizer = None if model.from_ else tokenizer.from_
        tokenizer_from = rename(own_tokenizer) if own_tokenizer else tokenizer.from_ and parent
        return replace(
            self,
            data=replace(
                self.data,
                train=tuple(map(renamed, self.data.train)),
                unseen_by=tuple(map(rename, self.data.unseen_by)),
            ),
            scores={name: with_model(each) for name, each in self.scores.items()},
            tokenizer=replace(tokenizer, from_=tokenizer_from),
            model=replace(
                model,
                from_=parent,
                revision=revision,
                vectors=model.vectors and rename(model.vectors),
            ),
            gate=gate and replace(gate, against=gate.against and rename(gate.against)),
        )

    def flat(self) -> JsonDict:
        """Return every setting that has a value, under its dotted key, without credentials."""
        values = asdict(replace(self, data=with_shown_paths(as_base(DataConfig, self.data))))
        return dict(_flatten(_printable({f.name: values[f.name] for f in fields(Job)}), ""))

    def states(self, key: str) -> bool:
        """Say whether the user wrote this key. A job that was made in code states none."""
        return False


@dataclass(frozen=True, kw_only=True)
class WrittenJob(Job):
    """A job from a file, which knows the keys that the user wrote, even with default values."""

    stated: frozenset[str] = field(compare=False, repr=False)

    def states(self, key: str) -> bool:
        return key in self.stated


def _printable(value: Any) -> Any:
    """Return the value as JSON, without unset keys and without the credentials in URLs."""
    if isinstance(value, dict):
        return {key: _printable(each) for key, each in value.items() if each is not None}
    if isinstance(value, str) and is_url(value):
        return redact(value)
    return [_printable(each) for each in value] if isinstance(value, tuple) else value


def _flatten(table: JsonDict, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + ("from" if key == "from_" else key), value
