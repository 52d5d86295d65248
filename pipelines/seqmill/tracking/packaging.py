"""Packaging a model folder as an MLflow model, with all that is needed to serve it elsewhere."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import distributions, version
from pathlib import Path

import numpy as np
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec

from seqcore.base.checksums import verify_checksums
from seqcore.base.errors import InputError
from seqcore.inference.model_folder import read_settings, tokenizer_folder
from seqcore.inference.text_processor import LABELS_FILE, read_labels
from seqcore.tokenizers.published.library import TOKENIZER_SETTINGS_FILE, read_json
from seqmill.cluster import code_package
from seqmill.config.job import Job

_LIBRARIES = (
    *("filelock", "langcodes", "language-data", "numpy", "pandas", "pyarrow", "regex"),
    *("sacremoses", "safetensors", "sentencepiece", "sentencex", "tokenizers", "xxhash"),
)
_WORD_SPLITTERS = {
    "mecab": ("fugashi", "ipadic", "unidic", "unidic-lite"),
    "sudachi": ("sudachipy", "sudachidict-core", "sudachidict-full", "sudachidict-small"),
}
_WHEELS = "wheels"  # MLflow copies a folder of this name to where it builds an environment.
_PARAM_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "long", float: "double"}
_EXAMPLE = "One line of raw text."


def _word_splitters(folder: Path) -> Sequence[str]:
    """Return the libraries with which a Japanese tokenizer may find words, if it is one."""
    stated = read_json(tokenizer_folder(folder) / TOKENIZER_SETTINGS_FILE)
    return _WORD_SPLITTERS.get(stated.get("word_tokenizer_type", ""), ())


def _is_installed(name: str) -> bool:
    return any(distributions(name=name))


def _requirements(job: Job, folder: Path) -> list[str]:
    """Return pinned libraries and the model's own wheel. PyPI's `seqmill` is not this project."""
    names = [*_LIBRARIES, "torch"] if job.model.is_network else [*_LIBRARIES]
    if job.tokenizer.is_published:
        names += ["transformers", "protobuf", *filter(_is_installed, _word_splitters(folder))]
    pinned = [f"{name}=={version(name).split('+')[0]}" for name in names]
    return [*pinned, f"{_WHEELS}/{code_package.wheel_name()}"]


def _signature(job: Job, folder: Path) -> ModelSignature:
    """Each input is one string. A tab separates the texts of a pair, or a text and its label."""
    answer_type = job.task_spec.answer_type
    if answer_type == "vector":
        output = Schema([TensorSpec(np.dtype("float32"), (-1, job.model.dim))])
    else:
        output = Schema([ColSpec("double" if answer_type == "number" else "string")])
    inputs = Schema([ColSpec("string")])
    defaults = job.task_spec.request_defaults(read_settings(folder))
    params = [ParamSpec(name, _PARAM_TYPES[type(each)], each) for name, each in defaults.items()]
    if not params:
        return ModelSignature(inputs, output)
    return ModelSignature(inputs, output, ParamSchema(params))


def _example(job: Job, folder: Path) -> str:
    if job.data.labelled:
        return f"{_EXAMPLE}\t{read_labels(folder / LABELS_FILE)[0]}"
    return "\t".join([_EXAMPLE] * (len(job.languages) if job.task_spec.joins_texts else 1))


def write_model(
    root: Path, job: Job, folder: Path, identity: Model, documents: Mapping[str, str]
) -> None:
    """Write an MLflow model to `root`. `documents` are texts to put beside it, by file name.

    It has links to the folder's files, so that uploading it makes the only copy of the weights.
    """
    with tempfile.TemporaryDirectory() as scratch:
        (empty := Path(scratch, folder.name)).mkdir()
        pyfunc.save_model(
            root,
            loader_module="seqmill.pyfunc",
            data_path=str(empty),
            mlflow_model=identity,
            signature=_signature(job, folder),
            input_example=[_example(job, folder)],
            pip_requirements=_requirements(job, folder),
        )
    data = packaged_folder(root)
    shutil.copytree(folder.resolve(), data, copy_function=os.symlink, dirs_exist_ok=True)
    identity.model_size_bytes = sum(x.stat().st_size for x in root.rglob("*") if x.is_file())
    identity.save(root / "MLmodel")
    code_package.write_wheel(root / _WHEELS)
    for name, text in documents.items():
        (root / name).write_text(text, encoding="utf-8")


def packaged_folder(root: Path) -> Path:
    """Return the model folder inside an MLflow model."""
    return root / str(Model.load(root).flavors["python_function"]["data"])


def is_whole(root: Path, documents: Iterable[str]) -> bool:
    """Say whether `write_model` finished, and the model's files are undamaged."""
    needed = ("MLmodel", "requirements.txt", "conda.yaml", "python_env.yaml", *documents)
    if not all((root / name).is_file() for name in needed) or not any(root.glob(f"{_WHEELS}/*")):
        return False
    try:
        verify_checksums(packaged_folder(root), ["*", "*/*"])
    except InputError:
        return False
    return True
