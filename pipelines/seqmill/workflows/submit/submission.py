"""What a client sends to a cluster. Large files go through the store, and no secret is sent."""

import json
import logging
import os
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache, partial
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from seqcore.inference.model_folder import loading
from seqmill.base.addresses import full_address, is_registered, is_url, shown_path
from seqmill.base.credentials import without_credentials
from seqmill.base.json_values import JsonDict
from seqmill.config.data import DataConfig, Source
from seqmill.config.job import Job
from seqmill.config.job_file import job_from_text, job_text
from seqmill.engine.user_code import find_code
from seqmill.sources.chunks import scan_sources
from seqmill.sources.uploaded import UploadedData, Uploads, as_upload
from seqmill.store import Store, StoredPath, blob_name, hash_folder, read_blob, sha256
from seqmill.store.journal import Journal
from seqmill.tracking.database import database_file, database_uri
from seqmill.tracking.model_folders import model_folder
from seqmill.tracking.sentence_encoders import encoder_folder
from seqmill.workflows.input_models.resolve import resolve_input_models
from seqmill.workflows.run import with_code_in_store

log = logging.getLogger(__name__)

SUBMISSION_FILE = "submission.json"
_MLFLOW_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


@dataclass(frozen=True)
class Submission:
    store: str
    journal: str  # The client's journal. If the cluster finds it, both see the same store.
    options: JsonDict  # The command and its flags. The cluster runs the client's code.
    jobs: list[JsonDict] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def forwarded_environment() -> dict[str, str]:
    names = *_MLFLOW_VARIABLES, "SEQMILL_TRUST"
    values = {name: os.environ[name] for name in names if os.getenv(name)}
    for name in values.keys() & _MLFLOW_VARIABLES:
        if database := database_file(values[name]):
            values[name] = database_uri(database)
        elif (plain := without_credentials(values[name])) != values[name]:
            log.warning("%s goes without its credentials, so the cluster needs its own.", name)
            values[name] = plain
    return values


def _is_loopback(uri: str) -> bool:
    host = urlsplit(uri).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def apply_environment(forwarded: dict[str, str]) -> None:
    """Set the client's variables on the cluster, unless the cluster's own value is better.

    It is better if it only adds credentials, or if the client reached the server by a forwarded
    port.
    """
    for name, value in forwarded.items():
        current = os.environ.get(name)
        if not current or not (_is_loopback(value) or without_credentials(current) == value):
            os.environ[name] = value


def _needs_upload(source: Source, root: str, has_local_files: bool) -> bool:
    def needs(path: str) -> bool:
        address = full_address(path, root)
        return shown_path(address) != address if is_url(address) else has_local_files

    return any(map(needs, source.paths))


def upload_sources(
    data: DataConfig,
    sides: dict[str, tuple[str, ...]],
    journal: Journal,
    has_local_files: bool,
    may_pack: bool = True,
) -> str:
    """Store the sources that only this machine can read, and return the digest of their list.

    These are local files and URLs with credentials. Chunks are named by content, so none is sent
    twice. `sides` has the sides of each split.
    """

    def is_wanted(source: Source) -> bool:
        return _needs_upload(source, data.root, has_local_files)

    uploads, chunks = {}, set[str]()
    for split, split_sides in sides.items():
        scanned = scan_sources(data, split_sides, journal.store, None, [split], is_wanted, may_pack)
        for index, each in enumerate(scanned):
            uploads[f"data.{split}[{index}]"] = as_upload(each.groups)
            chunks.update(blob for _, scan in each.files for blob in scan.blobs)
    digest = sha256(listing := json.dumps(uploads).encode())
    journal.claim(map(blob_name, [*chunks, digest]))
    journal.store.put_blob(digest, listing)
    return digest


def _upload_folder(folder: Path, journal: Journal) -> str:
    kept = journal.store.keep(hash_folder(folder))
    journal.claim_inputs([kept])
    return str(kept.address)


def upload_model(model: str, journal: Journal) -> str:
    """Return an address under which the cluster finds the model. It needs no way to the Hub."""
    if is_registered(model) or is_url(model):
        return model
    with model_folder(model, journal.store) as (folder, _), loading(folder):
        return _upload_folder(folder, journal)


def _upload_encoder(journal: Journal, model: str) -> str:
    if is_url(model):
        return model
    with encoder_folder(model) as (folder, _):
        return _upload_folder(folder, journal)


def _with_glossary_in_store(job: Job, journal: Journal) -> Job:
    if not (path := job.decode.glossary) or is_url(path) or not Path(path).is_file():
        return job
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(path, scratch)
        address = f"{_upload_folder(Path(scratch), journal)}/{Path(path).name}"
    return replace(job, decode=replace(job.decode, glossary=address))


def pack_job(job: Job, journal: Journal, has_local_files: bool) -> JsonDict:
    """Check the job as far as this machine can, and put its files in the store."""
    find_code(job.user_functions, job.python_path, job.python_files)
    resolved, _ = resolve_input_models(job, journal.store, keep=False)
    sides = dict.fromkeys(job.data.splits, job.sides)
    sides["in_domain"] = job.select.languages or job.languages
    uploads = upload_sources(
        resolved.data, sides, journal, has_local_files, job.task_spec.packs_files
    )
    job = _with_glossary_in_store(with_code_in_store(job, journal), journal)
    job = job.with_models(partial(upload_model, journal=journal), partial(_upload_encoder, journal))
    return {
        "text": job_text(job),
        "stated": list(filter(job.states, job.flat())),
        "uploads": uploads,
    }


@cache  # All trials of a sweep have the same list.
def _listing(blob: StoredPath) -> Uploads:
    uploads: Uploads = json.loads(read_blob(blob))
    return uploads


def with_uploads(data: DataConfig, digest: str, store: Store) -> DataConfig:
    return UploadedData(**vars(data), uploads=_listing(store.blob(digest)))


def unpack_job(packed: JsonDict, store: Store) -> Job:
    job = job_from_text(packed["text"], packed["stated"])
    return replace(job, data=with_uploads(job.data, packed["uploads"], store))
