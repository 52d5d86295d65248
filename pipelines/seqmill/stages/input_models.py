"""The other models that a job uses: its parent, its word vectors and its translators."""

from dataclasses import dataclass, field

from seqcore.inference.model_folder import ModelSettings
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.store import Output, Stored


@dataclass(frozen=True)
class InputTranslator:
    folder: Output
    settings: ModelSettings
    provenance: JsonDict

    @property
    def calls_code(self) -> bool:
        return bool(self.settings.tokenizer.import_paths)


@dataclass(frozen=True)
class InputModels:
    """All that a job takes from other models."""

    folders: list[Output] = field(default_factory=list)
    tokenizers: list[Stored] = field(default_factory=list)
    weights: Stored | None = None
    trained: EarlierModel | None = None  # The model that `weights` come from.
    vectors: Stored | None = None
    translators: dict[str, InputTranslator] = field(default_factory=dict)
    provenance: JsonDict = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)  # In these, an alias has become a version.
    addresses: dict[str, str] = field(
        default_factory=dict
    )  # The same, by the job's names for them.


def with_versions(job: Job, parent: InputModels | None) -> Job:
    """Return the job with a version in place of each alias."""
    addresses = parent.addresses if parent else {}
    return job.with_models(lambda named, _: addresses.get(named, named))
