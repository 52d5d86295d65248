"""Model folders into MLflow's registry, and out again."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow import MlflowClient, artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from seqcore.errors import InputError
from seqmill.credentials import without_credentials
from seqmill.job import Job
from seqmill.store import Facts, Store, digest_of
from seqmill.tracking.client import (
    NOT_FOUND,
    WHERE_TO_LOOK,
    connect,
    database_file,
    default_database,
    existing_tracker,
    explained,
    safe_name,
    tracking_uri,
)
from seqmill.tracking.packaging import log_model
from seqmill.tracking.run import TrackedRun

CARD, LINEAGE, JOB = "MODEL_CARD.md", "lineage.json", "job.toml"
_ADDRESS = re.compile(r"models:/([^/@]+)(?:/(\d+)|@([\w-]+))")
_LONGEST_DESCRIPTION = 5000  # MLflow's limit.


def _description(card: str) -> str:
    rest = f"\n\nThe rest is in the model's {CARD}."
    shortened = card[: _LONGEST_DESCRIPTION - len(rest)].rpartition("\n")[0] + rest
    return card if len(card) <= _LONGEST_DESCRIPTION else shortened


def register(
    run: TrackedRun,
    job: Job,
    folder: Path,
    step: int,
    documents: Mapping[str, str],
    tags: Mapping[str, str],
) -> int:
    """Return the run's registered version, which is made if there is none."""
    client = run.client
    if found := client.search_model_versions(f"run_id = '{run.id}'"):
        return min(int(each.version) for each in found)
    try:
        client.create_registered_model(job.name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    logged = log_model(run, job, folder, step, documents)
    made = client.create_model_version(
        job.name,
        # With a models:/ address, MLflow would look in its default tracker and not in this one.
        logged.artifact_location,
        run.id,
        tags={safe_name(name): value for name, value in tags.items()},
        description=_description(documents[CARD]),
        model_id=logged.model_id,
    )
    return int(made.version)


def mark_of(name: str, number: int, store: Store) -> Facts:
    """Name a version in a way that holds none of the address's secrets."""
    registry = os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri(store)
    is_in_store = database_file(registry) == (
        default_database(store) or ""
    )  # It moves with the store.
    return {
        "name": name,
        "version": number,
        "registry": None if is_in_store else digest_of(without_credentials(registry)),
    }


def is_deleted(mark: Facts, store: Store) -> bool:
    """A version in another registry than the present one is taken to exist."""
    is_unnamed = not os.environ.get("MLFLOW_TRACKING_URI") and not default_database(store)
    if is_unnamed or mark != mark_of(mark["name"], mark["version"], store):
        return False
    with explained():
        try:
            connect(tracking_uri(store)).get_model_version(mark["name"], str(mark["version"]))
        except MlflowException as error:
            if error.error_code not in NOT_FOUND:
                raise
            return True
    return False


def _offer(client: MlflowClient, name: str) -> str | None:
    with suppress(MlflowException):
        model = client.get_registered_model(name)
        if numbers := [int(each.version) for each in model.latest_versions]:
            aliases = ", ".join(model.aliases) or "none"
            return f"The latest version is {max(numbers)}, and the aliases are: {aliases}."
    return None


def find_version(client: MlflowClient, address: str) -> ModelVersion:
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address} is not models:/NAME/VERSION or models:/NAME@ALIAS.")
    name, number, alias = parts.groups()
    try:
        if number:
            return client.get_model_version(name, number)
        return client.get_model_version_by_alias(name, alias)
    except MlflowException as error:
        if error.error_code not in NOT_FOUND:
            raise
        raise InputError(
            f"{address} is not in the registry. {_offer(client, name) or WHERE_TO_LOOK}"
        ) from None


def address_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


@contextmanager
def fetched(client: MlflowClient, version: ModelVersion, file: str = "") -> Iterator[Path]:
    """Yield a copy of the version's MLflow model, or of one file in it."""
    source = client.get_model_version_download_uri(version.name, str(version.version))
    with tempfile.TemporaryDirectory() as scratch:
        wanted, uri = f"{source}/{file}".removesuffix("/"), client.tracking_uri
        yield Path(artifacts.download_artifacts(wanted, dst_path=scratch, tracking_uri=uri))


@contextmanager
def downloaded(address: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the folder of models:/NAME/VERSION or models:/NAME@ALIAS, and its versioned address."""
    with (
        existing_tracker(store) as client,
        fetched(client, version := find_version(client, address)) as root,
    ):
        yield root / Model.load(root).flavors["python_function"]["data"], address_of(version)
