"""The rules that span a job's tables. Each function takes the tables that it ties together."""

from collections.abc import Sequence

from seqcore.base.errors import ConfigError
from seqcore.base.wording import either
from seqcore.tasks import TASKS, tasks_where
from seqcore.text.directions import Direction, direction_name, in_words, language_tag, targets_of
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.rules import check_rules
from seqcore.training.config import TrainConfig
from seqmill.base.addresses import is_hub_name
from seqmill.config.data import DataConfig, Source
from seqmill.config.directions import JobDirections, check_directions, require_job_languages
from seqmill.config.gate import GateConfig
from seqmill.config.resources import Resources
from seqmill.config.tables import EvaluateTable, ModelTable, SelectConfig, TokenizerTable


def check_languages(
    task: str, languages: Sequence[str], directions: Sequence[Direction] | None
) -> None:
    spec = TASKS[task]
    counts, has_many = spec.language_counts, spec.translates and len(languages) > 2
    if len(languages) not in counts and not has_many:
        wanted = " or ".join({1: "one", 2: "two"}.get(count, str(count)) for count in counts)
        example = '["en", "de"]' if min(counts) > 1 else '["en"]'
        raise ConfigError(
            "languages",
            f'has {len(languages)} entries; task = "{task}" takes {wanted}'
            f"{' or more' * spec.translates}, such as {example}. Give one for each text of a row.",
        )
    if directions is not None and not spec.translates:
        raise ConfigError("directions", _for_translators())
    check_directions(languages, directions)


def _for_translators() -> str:
    return f"is for task = {either(tasks_where(lambda other: other.translates))}"


def _check_source_languages(source: Source, key: str, task: str, directions: JobDirections) -> None:
    if (named := source.languages) is None or (
        named == directions.listed_languages and not source.translate
    ):
        return
    if not TASKS[task].translates:
        raise ConfigError(key, f"must be {list(directions.listed_languages)}, or be left out")
    require_job_languages(key, named, directions.listed_languages)
    if source.translate:
        if len(named) != 1 and named not in directions.all:
            fix = "Name the language of its text, or the one direction that its rows are for."
            raise ConfigError(key, f"is {list(named)}, which is not a direction of the job. {fix}")
        if source.translate.language not in (None, *named):
            raise ConfigError(key, f'lacks "{source.translate.language}", its translate.language')
    elif len(named) < 2:
        raise ConfigError(key, "needs two or more. For text in one language, set `translate`.")
    elif not directions.pairs_among(named):
        raise ConfigError(
            key,
            f"is {list(named)}, and the job translates only {in_words(directions.all)}. Add one "
            "of the source's directions to `directions`, or leave the source out.",
        )


def check_sources(
    task: str, directions: JobDirections, sides: Sequence[str], data: DataConfig
) -> None:
    for index, source in enumerate(data.train):
        key, languages = f"data.train[{index}].translate", directions.listed_languages
        if source.translate and not TASKS[task].translates:
            raise ConfigError(key, _for_translators())
        if source.translate and source.translate.language not in (None, *languages):
            raise ConfigError(f"{key}.language", f"must be one of {list(languages)}")
    for split, sources in data.splits.items():
        for index, source in enumerate(sources):
            _check_source_languages(source, f"data.{split}[{index}].languages", task, directions)
            source.check_sides(sides, f"data.{split}[{index}]")


def check_mixing(
    directions: JobDirections, tokenizer: TokenizerTable, model: ModelTable, train: TrainConfig
) -> None:
    """Check what it takes to train one network in more than one direction."""
    if train.reverse_epochs and (directions.are_several or model.from_):
        raise ConfigError("train.reverse_epochs", "is for a new network with one direction")
    if (directions.are_several or train.reverse_epochs) and not tokenizer.shared:
        raise ConfigError("tokenizer.shared", "must be true to train in several directions")
    if not directions.are_several or model.is_published:
        return
    if tokenizer.is_published:
        raise ConfigError(
            "directions",
            "has several, and a published tokenizer has no tags for seqmill's own network. Start "
            "from the published model's weights too, or learn a tokenizer.",
        )
    tags = list(map(language_tag, targets_of(directions.all)))
    # A parent's reserved words are part of its vocabulary, so the job cannot take them out.
    typed = [each for each in tokenizer.reserved if each in tags]
    if typed and not (model.from_ or tokenizer.from_):
        raise ConfigError(
            "tokenizer.reserved",
            f"has {typed[0]}, and seqmill adds that tag itself. Take it out of the list and out "
            "of your texts.",
        )
    if tokenizer.size and tokenizer.size <= tokenizer.taken + len(tags):
        raise ConfigError("tokenizer.size", "leaves no room beside the language tags; raise it")


def check_filters(languages: tuple[str, ...], data: DataConfig, common: FilterConfig) -> None:
    for index, source in enumerate(data.train):
        rules = source.filter or common
        check_rules(rules, languages)
        if rules.min_score not in (None, common.min_score) and not source.score_column:
            raise ConfigError(f"data.train[{index}].score_column", "is needed for min_score")
    if common.min_score is not None and not any(source.score_column for source in data.train):
        raise ConfigError("filter.min_score", "needs a source that has a score_column")


def check_selection(
    languages: Sequence[str], data: DataConfig, select: SelectConfig, is_filtered: bool
) -> None:
    for key, value in vars(select).items():
        if value and not data.in_domain:
            raise ConfigError(f"select.{key}", "needs a sample of the domain in data.in_domain")
    if len(set(select.languages) & set(languages)) < len(select.languages):
        raise ConfigError("select.languages", f"must name some of {list(languages)}, once")
    if data.in_domain and not is_filtered:
        raise ConfigError("data.in_domain", "selects nothing while filter.enabled is false")
    if data.in_domain and len(languages) > 2 and len(select.languages) not in (1, 2):
        raise ConfigError("select.languages", "must name the one or two that data.in_domain has")
    for index, source in enumerate(data.in_domain):
        if source.languages not in (None, select.languages or languages):
            raise ConfigError(f"data.in_domain[{index}].languages", "must be select.languages")
        source.check_sides(select.languages or languages, f"data.in_domain[{index}]")


def check_family(task: str, model: ModelTable, train: TrainConfig, max_length: int) -> None:
    """Check that the model suits the task. `max_length` is the resolved train.max_length."""
    spec, kind = TASKS[task], model.kind
    if kind not in spec.kinds and not (model.is_none or model.is_published):
        others = tasks_where(lambda other: kind in other.kinds)
        what = f"for task = {either(others)}" if others else "no kind of model"
        fix = f'for task = "{task}", use {either(spec.kinds)}'
        raise ConfigError("model.kind", f'is "{kind}", which is {what}; {fix}')
    if model.is_network:
        if (spec.networks, model.bidirectional) in ((("one_way",), True), (("two_way",), False)):
            ways = "one way" if model.bidirectional else "both ways"
            raise ConfigError(
                "model.bidirectional",
                f'is {str(model.bidirectional).lower()}, which does not suit task = "{task}". '
                f"Leave it out, since this task reads {ways}.",
            )
        try:
            spec.network_config(model)
        except ConfigError as error:
            raise ConfigError(f"model.{error.key}", error.problem) from None
    if max_length < spec.min_length:
        key = "train.max_length" if train.max_length < spec.min_length else "model.max_positions"
        raise ConfigError(key, "leaves no room for text; raise it")


def check_model(task: str, data: DataConfig, tokenizer: TokenizerTable, model: ModelTable) -> None:
    if model.from_ and tokenizer.from_ not in (None, model.from_):
        raise ConfigError("tokenizer.from", "differs from model.from, which brings its own")
    for index, source in enumerate(data.train):
        if source.weight != 1 and model.is_counted:
            raise ConfigError(f"data.train[{index}].weight", "is for networks; remove it")
    if model.kind == "hmm" and tokenizer.kind != "space":
        raise ConfigError("tokenizer.kind", 'must be "space", as each word has its own tag')
    if tokenizer.kind in ("bert", "published") and not (model.from_ or tokenizer.from_):
        raise ConfigError(
            "tokenizer.kind",
            f'is "{tokenizer.kind}", which comes only from a published model; to learn one, use '
            '"wordpiece" or "bpe"',
        )
    if model.revision and (not is_hub_name(str(model.from_)) or "@" in str(model.from_)):
        raise ConfigError("model.revision", "needs model.from to be a Hub name, such as OWNER/NAME")
    if model.prompt and not TASKS[task].translates:
        raise ConfigError("model.prompt", _for_translators())
    if data.labelled and (model.is_counted or not TASKS[task].labels_are_optional):
        tasks = either(tasks_where(lambda other: other.labels_are_optional))
        raise ConfigError("data.labelled", f'is for task = {tasks} with a network, such as "lstm"')


def check_training(
    task: str, data: DataConfig, tokenizer: TokenizerTable, train: TrainConfig, resources: Resources
) -> None:
    spec = TASKS[task]
    for key in (key for other in TASKS.values() for key in other.exclusive_train_options):
        if getattr(train, key) and key not in spec.exclusive_train_options:
            tasks = [name for name, other in TASKS.items() if key in other.exclusive_train_options]
            raise ConfigError(f"train.{key}", f"is for task = {either(tasks)}")
    if train.subword_dropout and not tokenizer.learns_pieces:
        raise ConfigError("train.subword_dropout", 'needs a subword tokenizer, such as "bpe"')
    spec.check(train, tokenizer)
    gpus = resources.train.stated_gpus
    if (train.device == "cpu" and gpus) or (train.device == "cuda" and gpus == 0):
        raise ConfigError("train.device", f'is "{train.device}", against [resources.train]')
    if data.labelled and train.sampling != "rows":
        raise ConfigError("train.sampling", 'must be "rows", as each row has its own label')


def check_gate(
    task: str,
    directions: JobDirections,
    data: DataConfig,
    evaluate: EvaluateTable,
    gate: GateConfig,
) -> None:
    if gate.metric:
        own = evaluate.metrics if TASKS[task].translates else {}
        check_choice("gate.metric", gate.metric, task, [*TASKS[task].gate_by, *own])
        if gate.metric not in own and not getattr(evaluate, gate.metric, True):
            raise ConfigError("gate.metric", f"needs evaluate.{gate.metric} = true")
    suffixes = list(map(direction_name, directions.all)) if directions.are_several else []
    names = [f"{name}.{each}" for name in data.set_names for each in suffixes]
    if gate.set not in names:  # A message lists one direction, as an example.
        gate.require_set([*data.set_names, *names[:1]])


def check_choice(key: str, value: str, task: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConfigError(key, f'is "{value}"; for task = "{task}", use {either(choices)}')
