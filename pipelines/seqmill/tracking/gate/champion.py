"""Fetching the champion: the registered version that holds the gate's alias."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from seqcore.base.errors import SeqmillError
from seqcore.inference.model_folder import (
    WEIGHTS_FILE,
    ModelSettings,
    loading,
    read_settings,
    tokenizer_folders,
)
from seqcore.inference.text_processor import LABELS_FILE
from seqmill.config.gate import GateConfig
from seqmill.engine.runner import Runner
from seqmill.engine.user_code import UserCode
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import INPUTS, StoredFolder, hash_folder
from seqmill.tracking.client import NOT_FOUND, database_file, existing_tracker, tracking_uri
from seqmill.tracking.model_folders import model_folder

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Champion:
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
    """The versions that hold the gate's alias during a run. Each is fetched and hashed once."""

    name: str  # Of the registered model.
    gate: GateConfig | None
    runner: Runner
    # By version and time of creation, since a model that is deleted starts again at version 1.
    _fetched: dict[tuple[int, int], Champion] = field(default_factory=dict)

    def fetch(self, version: "ModelVersion") -> Champion:
        key = int(version.version), version.creation_timestamp
        if key not in self._fetched:
            self._fetched[key] = self._download(f"models:/{self.name}/{version.version}")
        return self._fetched[key]

    def _download(self, address: str) -> Champion:
        runner = self.runner
        with model_folder(address, runner.store) as (path, _), loading(path):
            settings, folder = read_settings(path), hash_folder(path)
            if runner.journal:
                runner.journal.claim([f"{INPUTS}/{folder.digest}"])
            if runner.cluster:  # A plan has no cluster, and writes nothing.
                folder = runner.store.keep(folder)
            tokenizers = [folder.folder(each.name) for each in tokenizer_folders(path, settings)]
            history = EarlierModel.read(f"the champion, {address}", path, folder)
        return Champion(settings, folder, tokenizers, history)

    def current(self) -> EarlierModel | None:
        """Return what the champion was trained on, so that the held-out rows can avoid it."""
        if not self.gate:
            return None
        store = self.runner.store
        if (database := database_file(tracking_uri(store))) and not database.exists():
            return None
        from mlflow.exceptions import MlflowException  # Slow to import.

        from seqmill.tracking.aliases import aliased_version

        with existing_tracker(store) as client:
            try:
                number = aliased_version(client, self.name, self.gate.alias)
                version = client.get_model_version(self.name, str(number)) if number else None
            except MlflowException as error:
                if error.error_code not in NOT_FOUND:
                    raise
                return None
        try:
            return self.fetch(version).history if version else None
        except SeqmillError as error:
            # This very run may restore its files. The gate checks the held-out rows in any case.
            message = "The champion cannot be read, so held-out rows may not be new to it. %s"
            log.warning(message, error)
            return None
