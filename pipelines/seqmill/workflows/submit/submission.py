"""What a client hands to a cluster. All that is large goes into the store, and no secret goes."""

import json
import logging
import os
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from seqcore.inference.model_folder import loading
from seqmill.base.addresses import full_address, is_hub_name, is_registered, is_url, shown_path
from seqmill.base.credentials import without_credentials
from seqmill.base.json_values import JsonDict
from seqmill.config.data import DataConfig, Source
from seqmill.config.job import Job
from seqmill.config.job_file import job_from_text, job_text
from seqmill.engine.user_code import find_code
from seqmill.sources.chunks import scan_sources
from seqmill.sources.uploaded import UploadedData, Uploads, as_upload
from seqmill.store import INPUTS, Store, Stored, blob_name, describe, read_blob, sha256
from seqmill.store.journal import Journal
from seqmill.tracking.database import database_file, database_uri
from seqmill.tracking.model_folders import parent_folder
from seqmill.workflows.input_models import resolve_input_models
from seqmill.workflows.run import with_code_in_store

log = logging.getLogger(__name__)

ORDER_FILE = "order.json"
_ADDRESSES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


@dataclass(frozen=True)
class Submission:
    store: str
    journal: str  # The client's, which shows whether the cluster sees the same store.
    options: (
        JsonDict  # The command and its flags. The same code reads them, so they have no version.
    )
    jobs: list[JsonDict] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def forwarded_environment() -> dict[str, str]:
    found = {name: os.environ[name] for name in (*_ADDRESSES, "SEQMILL_TRUST") if os.getenv(name)}
    for name in found.keys() & _ADDRESSES:
        if database := database_file(found[name]):
            found[name] = database_uri(database)
        elif (plain := without_credentials(found[name])) != found[name]:
            log.warning("%s goes without its credentials, so the cluster needs its own.", name)
            found[name] = plain
    return found


def _is_loopback(uri: str) -> bool:
    host = urlsplit(uri).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def apply_environment(forwarded: dict[str, str]) -> None:
    """A client that forwards a port knows a server by an address that means nothing here."""
    for name, value in forwarded.items():
        own = os.environ.get(name)
        if not own or not (_is_loopback(value) or without_credentials(own) == value):
            os.environ[name] = value


def _needs_upload(source: Source, root: str, has_local_files: bool) -> bool:
    def needs(path: str) -> bool:
        address = full_address(path, root)
        return shown_path(address) != address if is_url(address) else has_local_files

    return any(map(needs, source.paths))


def upload_sources(
    data: DataConfig, sides: dict[str, tuple[str, ...]], journal: Journal, has_local_files: bool
) -> str:
    """Read into the store what only this machine can: local files, and URLs with hidden values.

    `sides` has those of each split. The pieces are named by content, so none is sent twice. Return
    the digest of the blob that lists them.
    """

    def is_wanted(source: Source) -> bool:
        return _needs_upload(source, data.root, has_local_files)

    uploads, pieces = {}, set[str]()
    for split, own in sides.items():
        scanned = scan_sources(data, own, journal.store, None, [split], is_wanted)
        for index, each in enumerate(scanned):
            uploads[f"data.{split}[{index}]"] = as_upload(each.groups)
            pieces.update(piece for _, found in each.files for piece in found.pieces)
    digest = sha256(listing := json.dumps(uploads).encode())
    journal.claim(map(blob_name, [*pieces, digest]))
    journal.store.put_blob(digest, listing)
    return digest


def upload_model(named: str, journal: Journal) -> str:
    """Return an address under which the cluster finds the model."""
    if is_registered(named) or is_url(named) or is_hub_name(named):
        return named
    with parent_folder(named, journal.store) as (folder, _), loading(folder):
        kept = journal.store.keep(describe(folder))
    journal.claim([f"{INPUTS}/{kept.digest}"])
    return str(kept.address)


def pack_job(job: Job, journal: Journal, has_local_files: bool) -> JsonDict:
    """Check the job as far as this machine can, and put its files in the store."""
    for paths in (job.filter_functions, job.tokenizer.import_paths):
        find_code(paths, job.python_path, job.python_files)
    adopted, _ = resolve_input_models(job, journal.store, keep=False)
    sides = dict.fromkeys(job.data.splits, job.sides)
    sides["in_domain"] = job.select.languages or job.languages
    uploads = upload_sources(adopted.data, sides, journal, has_local_files)
    job = with_code_in_store(job, journal).with_models(
        lambda named, _: upload_model(named, journal)
    )
    return {
        "text": job_text(job),
        "stated": list(filter(job.states, job.flat())),
        "uploads": uploads,
    }


@cache  # A sweep's trials share it.
def _listing(blob: Stored) -> Uploads:
    uploads: Uploads = json.loads(read_blob(blob))
    return uploads


def with_uploads(data: DataConfig, digest: str, store: Store) -> DataConfig:
    return UploadedData(**vars(data), uploads=_listing(store.blob(digest)))


def unpack_job(packed: JsonDict, store: Store) -> Job:
    job = job_from_text(packed["text"], packed["stated"])
    return replace(job, data=with_uploads(job.data, packed["uploads"], store))
