"""Fetching the models to beat: the version that holds the gate's alias, and `gate.against`."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from seqcore.backends.direction import directed_in_all
from seqcore.base.errors import ConfigError, InputError, SeqmillError, UnusableModelError
from seqcore.base.importing import require_extra
from seqcore.inference.model_folder import (
    UNKNOWN_LANGUAGE,
    WEIGHTS_FILE,
    ModelSettings,
    is_exported,
    loading,
    read_settings,
    tokenizer_folders,
)
from seqcore.inference.text_processor import LABELS_FILE
from seqmill.base.addresses import is_hub_name, is_registered
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.user_code import UserCode
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, hash_folder
from seqmill.tracking.client import NOT_FOUND, existing_tracker, lacks_database
from seqmill.tracking.hub import CheckConfig
from seqmill.tracking.model_folders import model_folder

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Champion:
    address: str
    settings: ModelSettings
    folder: StoredFolder  # The store's copy, which tasks can read.
    tokenizers: list[StoredFolder]
    history: EarlierModel  # What it was trained on.

    def model(self, code: UserCode | None) -> StoredModel:
        """Return it as a model to score. `code` is the job's, for a custom tokenizer.

        Its parts have the digests that they had in its own job, so that job's scores are reused.
        """
        tokenizer, folder = self.settings.tokenizer, self.folder
        vocabularies = Vocabularies(
            tokenizer,
            tokenizer.splittings(self.settings.languages),
            code if tokenizer.import_paths else None,
            list(self.tokenizers),
            folder.file(LABELS_FILE) if LABELS_FILE in folder.files else None,
        )
        return StoredModel(self.settings, vocabularies, folder.file(WEIGHTS_FILE))


@dataclass
class Champions:
    """The models that a run is judged against, or must avoid. A version is fetched once."""

    job: Job
    runner: Runner
    rival: Champion | None = None  # The model that `gate.against` names.
    avoided: list[Champion] = field(default_factory=list)  # The models that `to_avoid` found.
    # By version and time of creation, since a model that is deleted starts again at version 1.
    _fetched: dict[tuple[int, int], Champion] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.job.name

    def fetch_rival(self, check: CheckConfig | None) -> None:
        """Fetch `gate.against` once, and refuse one that cannot do the job's task."""
        job = self.job
        if self.rival or not (job.gate and (named := job.gate.against)):
            return
        self.rival = self._download(named, "gate.against", check)
        if (settings := self.rival.settings).is_published:
            require_extra("transformers", "transformers")
        is_shared = not set(settings.all_directions).isdisjoint(job.resolved_directions.all)
        if settings.task != job.task or not is_shared:
            made_for = f'task = "{settings.task}" in {" and ".join(settings.languages)}'
            raise ConfigError(
                "gate.against", f"is a model for {made_for}. Name one like this job's."
            )

    def _for_job(self, settings: ModelSettings, folder: Path) -> ModelSettings:
        """Return a model that is as it was published, set up as the job's own model is."""
        job = self.job
        if not (settings.is_published and UNKNOWN_LANGUAGE in settings.languages):
            return settings
        if not job.task_spec.translates:
            return replace(settings, languages=job.languages)
        prompt = job.model.prompt if job.states("model.prompt") else None
        search = {
            key: getattr(job.decode, key)
            for key in ("beam", "length_penalty", "keep_codes", "protect")
        }
        try:
            settings = directed_in_all(settings, folder, job.resolved_directions.all, prompt)
        except UnusableModelError as error:
            fix = "Check the order of the job's `languages`, or leave gate.against out."
            problem = f"names a model that cannot be scored. {error}"
            raise ConfigError("gate.against", f"{problem} {fix}") from None
        return replace(settings, decode=replace(settings.decode, **search))

    def to_avoid(self) -> list[EarlierModel]:
        """Return the models whose training rows must not be held out, the champion first."""
        job = self.job
        against = job.gate and job.gate.against
        # A run that stops before the gate must hold out the same rows as one that reaches it.
        # A model from the Hub has no record of its rows, so it is not downloaded for that.
        if against and not is_hub_name(against, Path.cwd()):
            self.fetch_rival(None)
        named = map(self._fetch_unseen_by, job.data.unseen_by)
        found = filter(None, [self._current(), self.rival, *named])
        self.avoided = [each for each in found if each.history.has_recipe]
        return [each.history for each in self.avoided]

    def _fetch_unseen_by(self, named: str) -> Champion:
        try:
            model = self._download(named, "a model in data.unseen_by")
        except InputError as error:
            problem = f"names {named}, which cannot be used. {error}"
            raise ConfigError("data.unseen_by", problem) from None
        if not model.history.has_recipe or model.settings.task != self.job.task:
            message = 'data.unseen_by names %s, which seqmill did not train for task = "%s".'
            log.warning(f"{message} Its rows may be held out.", named, self.job.task)
        return model

    def fetch(self, version: "ModelVersion") -> Champion:
        key = int(version.version), version.creation_timestamp
        if key not in self._fetched:
            self._fetched[key] = self._download(f"models:/{self.name}/{version.version}")
        return self._fetched[key]

    def fetch_parent(self, named: str, address: str) -> Champion | None:
        """Return the job's parent as a model to score, unless it cannot do the job's task."""
        if self.rival and self.rival.address == address:
            return self.rival
        try:  # An alias may have moved by now, but only a name leads to a submitted job's copy.
            return self._download(address if is_registered(named) else named, "the parent")
        except InputError:
            return None

    def _download(
        self, named: str, role: str = "the champion", check: CheckConfig | None = None
    ) -> Champion:
        runner = self.runner
        with model_folder(named, runner.store, check) as (path, address), loading(named):
            if is_exported(path):
                raise ConfigError(role, "is an export; name the model that it was made from")
            settings, folder = self._for_job(read_settings(path), path), hash_folder(path)
            if runner.journal:
                runner.journal.claim_inputs([folder])
            if runner.cluster:  # A plan has no cluster, and writes nothing.
                folder = runner.store.keep(folder)
            tokenizers = [folder.folder(each.name) for each in tokenizer_folders(path, settings)]
            history = EarlierModel.read(f"{address} ({role})", path, folder)
        return Champion(address, settings, folder, tokenizers, history)

    def _current(self) -> Champion | None:
        gate, store = self.job.gate, self.runner.store
        if not gate or lacks_database(store):
            return None
        from mlflow.exceptions import MlflowException  # Slow to import.

        from seqmill.tracking.aliases import aliased_version

        with existing_tracker(store) as client:
            try:
                number = aliased_version(client, self.name, gate.alias)
                version = client.get_model_version(self.name, str(number)) if number else None
            except MlflowException as error:
                if error.error_code not in NOT_FOUND:
                    raise
                return None
        try:
            return self.fetch(version) if version else None
        except SeqmillError as error:
            # This very run may restore its files. The gate checks the held-out rows in any case.
            message = "The champion cannot be read, so held-out rows may not be new to it. %s"
            log.warning(message, error)
            return None
