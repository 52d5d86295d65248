"""Registering model folders in MLflow's registry, and downloading them again."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow import MlflowClient, artifacts
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact, without_credentials
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.store import Store, digest_of
from seqmill.tracking.client import (
    NOT_FOUND,
    WHERE_TO_LOOK,
    default_database,
    existing_tracker,
    is_unity_catalog,
    lacks_database,
    registry_uri,
    safe_name,
    tracking_uri,
)
from seqmill.tracking.database import database_file
from seqmill.tracking.local_registry import ADDRESS
from seqmill.tracking.packaging import is_whole, packaged_folder, write_model
from seqmill.tracking.run import TrackedRun

log = logging.getLogger(__name__)

CARD, LINEAGE, JOB = "MODEL_CARD.md", "lineage.json", "job.toml"
_LOGGED_NAME = "model"
_LONGEST_DESCRIPTION = 5000  # MLflow's limit.


def _description(card: str) -> str:
    rest = f"\n\nThe rest is in the model's {CARD}."
    shortened = card[: _LONGEST_DESCRIPTION - len(rest)].rpartition("\n")[0] + rest
    return card if len(card) <= _LONGEST_DESCRIPTION else shortened


def _version_of(run: TrackedRun, name: str) -> ModelVersion | None:
    # Unity Catalog searches only by name. Elsewhere a name may hold quotes, so the id is safer.
    is_by_name = is_unity_catalog(registry_uri(run.client.tracking_uri))
    versions = run.client.search_model_versions(
        f"name = '{name}'" if is_by_name else f"run_id = '{run.id}'"
    )
    matching = (
        each for each in versions if each.run_id == run.id and each.name.lower() == name.lower()
    )
    return min(matching, key=lambda each: int(each.version), default=None)


def _logged_model(run: TrackedRun) -> LoggedModel:
    """Return the run's logged model, which an interrupted attempt may have made, or a new one."""
    models = run.client.search_logged_models([run.experiment_id], f"source_run_id = '{run.id}'")
    if matching := [each for each in models if each.name == _LOGGED_NAME]:
        return max(matching, key=lambda each: each.creation_timestamp)
    return run.client.create_logged_model(run.experiment_id, _LOGGED_NAME, source_run_id=run.id)


def _artifacts_at(client: MlflowClient, location: str) -> ArtifactRepository:
    return get_artifact_repository(location, client.tracking_uri, registry_uri(client.tracking_uri))


def _has_files(client: MlflowClient, location: str, documents: Iterable[str]) -> bool:
    repository = _artifacts_at(client, location)
    with tempfile.TemporaryDirectory() as scratch:
        return bool(repository.list_artifacts()) and is_whole(
            Path(repository.download_artifacts("", scratch)), documents
        )


def _upload(
    run: TrackedRun, job: Job, folder: Path, documents: Mapping[str, str], location: str, id_: str
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "pyfunc")
        write_model(root, job, folder, Model(run_id=run.id, model_id=id_), documents)
        _artifacts_at(run.client, location).log_artifacts(str(root))


def register(
    run: TrackedRun,
    job: Job,
    folder: Path,
    step: int,
    documents: Mapping[str, str],
    tags: Mapping[str, str],
) -> int:
    """Register the run's model and return its version. A retry skips the steps that are done."""
    client = run.client
    if version := _version_of(run, job.name):
        location = client.get_model_version_download_uri(version.name, str(version.version))
        if not _has_files(client, location, documents):
            log.warning(
                "The files of %s were missing or damaged, and are written again.",
                address_of(version),
            )
            _upload(run, job, folder, documents, location, _logged_model(run).model_id)
        return int(version.version)
    logged = _logged_model(run)
    if logged.status != "READY" or not _has_files(client, logged.artifact_location, documents):
        _upload(run, job, folder, documents, logged.artifact_location, logged.model_id)
        client.finalize_logged_model(logged.model_id, "READY")
    outputs = client.get_run(run.id).outputs
    if not outputs or all(each.model_id != logged.model_id for each in outputs.model_outputs):
        client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step)])
    try:
        client.create_registered_model(job.name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    created = client.create_model_version(
        job.name,
        # With a models:/ address, MLflow would look in its default tracker and not in this one.
        logged.artifact_location,
        run.id,
        tags={safe_name(name): value for name, value in tags.items()},
        description=_description(documents[CARD]),
        model_id=logged.model_id,
    )
    return int(created.version)


def version_reference(name: str, number: int, store: Store) -> JsonDict:
    """Return a reference to a version for a journal. It holds none of the registry's secrets."""
    registry = registry_uri(tracking_uri(store))
    # A registry inside the store moves with the store, so its address does not identify it.
    is_in_store = database_file(registry) == (default_database(store) or "")
    return {
        "name": name,
        "version": number,
        "registry": None if is_in_store else digest_of(without_credentials(registry)),
    }


def is_deleted(reference: JsonDict, store: Store) -> bool:
    """Return whether the version is gone. One in another registry is assumed to exist."""
    has_no_registry = not os.environ.get("MLFLOW_TRACKING_URI") and not default_database(store)
    name, number = reference["name"], reference["version"]
    if has_no_registry or reference != version_reference(name, number, store):
        return False
    if lacks_database(store):
        return True
    with existing_tracker(store) as client:
        try:
            client.get_model_version(name, str(number))
        except MlflowException as error:
            if error.error_code not in NOT_FOUND:
                raise
            return True
    return False


def _available_versions(client: MlflowClient, name: str) -> str | None:
    with suppress(MlflowException):
        model = client.get_registered_model(name)
        if numbers := [int(each.version) for each in model.latest_versions]:
            aliases = ", ".join(model.aliases) or "none"
            return f"The latest version is {max(numbers)}, and the aliases are: {aliases}."
    return None


def find_version(client: MlflowClient, address: str) -> ModelVersion:
    if not (parts := ADDRESS.fullmatch(address)):
        raise InputError(
            f"{address} is not models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS."
        )
    name, number, alias = parts.groups()
    try:
        if number and not number.isdigit():
            if not (newest := client.get_registered_model(name).latest_versions):
                raise InputError(f"{address} is not in the registry: {name} has no versions.")
            number = str(max(int(each.version) for each in newest))
        if number:
            return client.get_model_version(name, number)
        return client.get_model_version_by_alias(name, alias)
    except MlflowException as error:
        if error.error_code not in NOT_FOUND:
            raise
        hint = _available_versions(client, name) or WHERE_TO_LOOK
        raise InputError(f"{address} is not in the registry. {hint}") from None


def address_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


@contextmanager
def download_version(client: MlflowClient, version: ModelVersion, file: str = "") -> Iterator[Path]:
    """Yield a copy of the version's MLflow model, or of one file in it."""
    source = client.get_model_version_download_uri(version.name, str(version.version))
    with tempfile.TemporaryDirectory() as scratch:
        wanted, uri = f"{source}/{file}".removesuffix("/"), client.tracking_uri
        yield Path(artifacts.download_artifacts(wanted, dst_path=scratch, tracking_uri=uri))


@contextmanager
def download_model_folder(address: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the model folder at a models:/ address, and that address with the version's number."""
    with existing_tracker(store) as client:
        exact = address_of(version := find_version(client, address))
        source = client.get_model_version_download_uri(version.name, str(version.version))
        if not _artifacts_at(client, source).list_artifacts():
            raise InputError(
                f"The files of {exact} are gone from {redact(source)}. Run its job again, which "
                "puts them back."
            )
        with download_version(client, version) as root:
            yield packaged_folder(root), exact
