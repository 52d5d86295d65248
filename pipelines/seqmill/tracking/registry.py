"""Model folders into MLflow's registry, and out again."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import MlflowClient, artifacts, pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec

from seqcore.errors import InputError
from seqcore.lexicon import LABELS_FILE, read_labels
from seqmill.credentials import without_credentials
from seqmill.job import Job
from seqmill.parent import Parent
from seqmill.store import Facts, Output, Store, digest_of
from seqmill.tasks import TASKS
from seqmill.tracking.client import (
    connect,
    database_file,
    default_database,
    explained,
    safe_name,
    tracking_uri,
)
from seqmill.tracking.run import TrackedRun

# Loading also needs seqmill itself. It is not listed, since PyPI's package of that name is not it.
_REQUIREMENTS = (
    "numpy",
    "pandas",
    "pyarrow",
    "safetensors",
    "sentencepiece",
    "tokenizers",
    "torch",
    "xxhash",
    "iso639-lang",
    "langcodes",
    "pycld2",
    "sacremoses",
)
_EXAMPLE = "One line of raw text."
_ADDRESS = re.compile(r"models:/([^/@]+)(?:/(\d+)|@([\w-]+))")
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


def _log_pyfunc(run: TrackedRun, folder: Path, step: int, job: Job) -> LoggedModel:
    """Upload the folder inside an MLflow model."""
    client = run.client
    logged = client.create_logged_model(run.experiment_id, "model", source_run_id=run.id)
    with tempfile.TemporaryDirectory() as scratch:
        pyfunc.save_model(
            Path(scratch) / "pyfunc",
            loader_module="seqmill.pyfunc",
            data_path=str(folder),
            mlflow_model=Model(run_id=run.id, model_id=logged.model_id),
            signature=_signature(job),
            input_example=[_example(job, folder)],
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _REQUIREMENTS],
        )
        client.log_model_artifacts(logged.model_id, str(Path(scratch) / "pyfunc"))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step)])
    return logged


def _description(job: Job, facts: Facts) -> str:
    languages = " to ".join(job.languages) if job.task == "translate" else job.languages[0]
    does = f"{TASKS[job.task].does} {languages}."
    if job.model.kind == "ngram":
        return (
            f"{does} A {job.ngram.order}-gram model with {job.ngram.smoothing} smoothing and "
            f"{sum(facts['ngrams']):,} n-grams."
        )
    if job.model.kind == "hmm":
        return f"{does} A hidden Markov model with {facts['tags']:,} tags."
    return (
        f"{does} A {job.model.kind} network of {facts['parameters']:,} parameters, from step "
        f"{facts['best_step']} of {facts['steps']}."
    )


def _signature(job: Job) -> ModelSignature:
    """A pair of texts, or a text and its label, come as one string with a tab between."""
    outputs: dict[str, Any] = {
        "lm": ColSpec("double"),
        "embed": TensorSpec(np.dtype("float32"), (-1, job.model.dim)),
    }
    return ModelSignature(
        Schema([ColSpec("string")]), Schema([outputs.get(job.task, ColSpec("string"))])
    )


def _example(job: Job, folder: Path) -> str:
    if job.data.labelled:
        return f"{_EXAMPLE}\t{read_labels(folder / LABELS_FILE)[0]}"
    return "\t".join([_EXAMPLE] * (len(job.languages) if job.task == "classify" else 1))


def register(
    run: TrackedRun,
    job: Job,
    folder: Path,
    trained: Output,
    metrics: Mapping[str, float],
    parent: Parent | None,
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
    logged = _log_pyfunc(run, folder, trained.facts.get("best_step", 0), job)
    made = client.create_model_version(
        job.name,
        # With a models:/ address, MLflow would look in its default tracker and not in this one.
        logged.artifact_location,
        run.id,
        tags={safe_name(name): f"{value:.4f}" for name, value in metrics.items()}
        | (parent.tags if parent else {}),
        description=_description(job, trained.facts),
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
            if error.error_code not in _NOT_FOUND:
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


@contextmanager
def downloaded(address: str, store: Store) -> Iterator[tuple[Path, str]]:
    """Yield the folder of models:/NAME/VERSION or models:/NAME@ALIAS, and its versioned address."""
    uri = tracking_uri(store)
    fix = "Give the job's store with --store, or set MLFLOW_TRACKING_URI."
    if (database := database_file(uri)) and not database.exists():
        raise InputError(f"There is no registry at {database}. {fix}")
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address} is not models:/NAME/VERSION or models:/NAME@ALIAS.")
    with explained(), tempfile.TemporaryDirectory() as scratch:
        client, (name, number, alias) = connect(uri), parts.groups()
        try:
            number = number or client.get_model_version_by_alias(name, alias).version
            source = client.get_model_version_download_uri(name, number)
        except MlflowException as error:
            if error.error_code not in _NOT_FOUND:
                raise
            raise InputError(
                f"{address} is not in the registry. {_offer(client, name) or fix}"
            ) from None
        root = Path(artifacts.download_artifacts(source, dst_path=scratch, tracking_uri=uri))
        yield root / Model.load(root).flavors["python_function"]["data"], f"models:/{name}/{number}"
