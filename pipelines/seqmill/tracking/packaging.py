"""A model folder inside an MLflow model, with all that it takes to serve it elsewhere."""

import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec

from seqcore.lexicon import LABELS_FILE, read_labels
from seqmill import package
from seqmill.job import Job
from seqmill.tracking.run import TrackedRun

_LIBRARIES = (
    *("filelock", "iso639-lang", "langcodes", "numpy", "pandas", "pyarrow", "pycld2", "regex"),
    *("sacremoses", "safetensors", "sentencepiece", "tokenizers", "xxhash"),
)
_WHEELS = "wheels"  # MLflow copies a folder of this name to where it builds an environment.
_EXAMPLE = "One line of raw text."


def _requirements(job: Job) -> list[str]:
    """seqmill comes from the model's own wheel, since PyPI's package of that name is not it."""
    names = [*_LIBRARIES, *["torch"] * job.model.is_network]
    pinned = [f"{name}=={version(name).split('+')[0]}" for name in names]
    return [*pinned, f"{_WHEELS}/{package.wheel_name()}"]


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


def log_model(
    run: TrackedRun, job: Job, folder: Path, step: int, documents: Mapping[str, str]
) -> LoggedModel:
    """`documents` are texts to put beside the MLmodel file, by name."""
    client = run.client
    logged = client.create_logged_model(run.experiment_id, "model", source_run_id=run.id)
    with tempfile.TemporaryDirectory() as scratch:
        pyfunc.save_model(
            root := Path(scratch) / "pyfunc",
            loader_module="seqmill.pyfunc",
            data_path=str(folder),
            mlflow_model=Model(run_id=run.id, model_id=logged.model_id),
            signature=_signature(job),
            input_example=[_example(job, folder)],
            pip_requirements=_requirements(job),
        )
        package.write_wheel(root / _WHEELS)
        for name, text in documents.items():
            (root / name).write_text(text, encoding="utf-8")
        client.log_model_artifacts(logged.model_id, str(root))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step)])
    return logged
