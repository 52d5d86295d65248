"""The other models that a job uses: its parent, word vectors, translators and scorers."""

from dataclasses import dataclass, field

from seqcore.text.glossary import Term
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.translate import InputTranslator
from seqmill.store import StoredFolder, StoredPath

# In the metadata of a parent's tokenizer: it falls back on bytes; it lacks a language's code.
SPELLS_EVERYTHING, NEEDS_CODES = "spells_everything", "needs_codes"
LANGUAGE_TAGS = "language_tags"  # In the same metadata, the languages that it has tags for.


@dataclass(frozen=True)
class InputModels:
    """What a job takes from other models. It is empty for a job that names none."""

    folders: list[StoredFolder] = field(default_factory=list)
    tokenizers: list[StoredFolder] = field(default_factory=list)
    weights: StoredPath | None = None
    parent: EarlierModel | None = None  # The model that `weights` come from.
    parent_task: str | None = None
    vectors: StoredPath | None = None
    translators: dict[int, InputTranslator] = field(default_factory=dict)  # By the source's index.
    # These two are by the name of the score.
    scoring_translators: dict[str, InputTranslator] = field(default_factory=dict)
    encoders: dict[str, StoredFolder] = field(default_factory=dict)
    glossary: tuple[Term, ...] = ()  # The terms of `decode.glossary`, to save with the model.
    provenance: JsonDict = field(default_factory=dict)
    # In these two, each model's address has a version in place of any alias.
    tags: dict[str, str] = field(default_factory=dict)  # For MLflow, such as "parent.model".
    addresses: dict[str, str] = field(default_factory=dict)  # By the address that the job gives.

    def pin_versions(self, job: Job) -> Job:
        """Return the job with a version in place of each model's alias."""
        return job.with_models(lambda name: self.addresses.get(name, name))
