"""Records what a registered version was made from, and finds the versions made from a file."""

import json
import logging
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import tomli_w

from seqcore.base.errors import InputError, require_format
from seqcore.base.paths import expand_home
from seqcore.inference.model_folder import read_provenance
from seqmill.base.addresses import is_web, shown_path
from seqmill.base.credentials import HIDDEN, has_hidden_values, shown_url, split_query
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.cluster.code_package import code_digest
from seqmill.config.data import DIGEST_PATTERN, SOURCE_LISTS, Source
from seqmill.config.job import Job
from seqmill.engine.stage import Results
from seqmill.reports.record import sources_of
from seqmill.sources.chunks import ScannedSource
from seqmill.sources.files.digests import digests_of_file
from seqmill.stages.filter.results import Filtered
from seqmill.stages.input_models import InputModels
from seqmill.stages.scan import Corpus
from seqmill.store import StoreAddress, open_store
from seqmill.tracking.client import existing_tracker
from seqmill.tracking.gate.champion import Champions
from seqmill.tracking.relocation import move_of
from seqmill.version import VERSION

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

log = logging.getLogger(__name__)

FORMAT = 1
_FILL_IN = f"""\
# Before you run this job, put the whole address back wherever one has {HIDDEN}.
# seqmill stores no user, password, query value or fragment of an address.
"""


def pinned_source(scanned: ScannedSource) -> Source:
    """Return the source with its Hub commit, or a checksum for each file or whole archive."""
    if commit := next((file.commit for file, _ in scanned.files), None):
        return replace(scanned.source, revision=commit, sha256=None)
    paths = len(scanned.source.paths)
    digests = [scan.sha256 for group in scanned.groups for _, scan in group[:paths]]
    return replace(scanned.source, sha256=tuple(digests))


def _avoided_models(results: Results) -> tuple[str, ...]:
    """Return the models that had a say in the held-out rows. A remake must avoid them too."""
    choice = results[Filtered].held_out
    if not (choice and choice.avoids_others):
        return ()
    return tuple(each.address for each in results[Champions].avoided)


def pinned_job(job: Job, results: Results) -> Job:
    """Return the job with a checksum for each file, versions for aliases, and no gate."""
    splits = {
        split: tuple(map(pinned_source, results[Corpus].of_split(split))) for split in SOURCE_LISTS
    }
    data = replace(job.data, unseen_by=_avoided_models(results), **splits)  # type: ignore[arg-type]
    return results[InputModels].pin_versions(replace(job, data=data, gate=None))


def make_lineage(pinned: Job, results: Results, folder: Path) -> JsonDict:
    provenance = read_provenance(folder)
    return {
        "format": FORMAT,
        "seqmill": {"version": VERSION, "code": code_digest()},
        "weights_sha256": provenance["weights_sha256"],
        "sources": sources_of(results),
        "parents": results[InputModels].tags,
        "user_code": provenance["recipe"]["user_code"],
        "settings": pinned.flat(),
        "recipe": provenance["recipe"],
    }


def _read_lineage(client: "MlflowClient", version: "ModelVersion") -> JsonDict:
    from mlflow.exceptions import MlflowException

    from seqmill.tracking.registry import LINEAGE, address_of, download_version

    address = address_of(version)
    try:
        with download_version(client, version, LINEAGE) as file:
            document: JsonDict = json.loads(file.read_bytes())
    except (MlflowException, OSError, ValueError):
        raise InputError(
            f"The {LINEAGE} of {address} cannot be read. Either seqmill did not register it, or "
            "its artifacts are out of reach."
        ) from None
    require_format(document, FORMAT, f"The lineage of {address}")
    return {"uri": address, "run_id": version.run_id} | document


def _job_after_move(job: str, corpora: list[str], old: Path, new: Path) -> str:
    """Return the job file with its paths renamed, if its corpora moved along with the store."""

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: renamed(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        is_inside = isinstance(value, str) and Path(value).is_relative_to(old)
        return str(new / Path(value).relative_to(old)) if is_inside else value

    moved = [Path(renamed(file)) for file in corpora if renamed(file) != file]
    # A member of an archive is named as if the archive were a folder, so a parent may be the file.
    if moved and all(any(map(Path.is_file, [path, *path.parents])) for path in moved):
        return tomli_w.dumps(renamed(tomllib.loads(job)))
    return job


@working("lineage")
def lineage(model: str, *, store: StoreAddress = None) -> JsonDict:
    """Return what a registered version was made from. "job" holds a job file that remakes it."""
    from seqmill.tracking.registry import JOB, download_version, find_version

    with existing_tracker(open_store(store)) as client:
        document = _read_lineage(client, version := find_version(client, model))
        with download_version(client, version, JOB) as file:
            text = file.read_text(encoding="utf-8")
    corpora = [each["file"] for source in document["sources"] for each in source["files"]]
    if move := move_of(version.source, version.tags):
        text = _job_after_move(text, corpora, *move)
    return document | {"job": _FILL_IN + text if has_hidden_values(text) else text}


def _uses(recipe: JsonDict, through: tuple[str, ...] = ()) -> Iterator[tuple[str, JsonDict]]:
    """Yield each file behind the model: its digest, its split and the models it came through."""
    parent = recipe.get("parent") or {}
    role = "parent" if parent.get("gave_weights") else "tokenizer"
    ancestors = [(role, parent), ("vectors", parent.get("vectors", {}))]
    for source in recipe.get("sources", ()):
        for file in source["files"] if source["split"] != "test" else ():
            yield file["sha256"], {"split": source["split"], "through": list(through)}
        if "translate" in source:
            ancestors.append(("translator", source["translate"]["model"]))
    for role, provenance in ancestors:
        if provenance.get("recipe"):
            yield from _uses(provenance["recipe"], (*through, role))


def _is_from(file: str, url: str) -> bool:
    """Say whether a file was read from that URL. A URL with no query matches any query."""
    if not split_query(url)[1]:
        return f"{split_query(file)[0]}/".startswith(f"{shown_url(url).rstrip('/')}/")
    # A stored lineage may hold an address without a hash, with only some of its values hidden.
    as_stored = re.escape(file).replace(re.escape(HIDDEN), "[^&#]*")
    return f"{file}/".startswith(f"{shown_url(url)}/") or bool(re.fullmatch(as_stored, url))


def _digests(wanted: str, names: dict[str, set[str]]) -> set[str]:
    """Return the digests of a file or folder as it is, and as it was whenever a job read it."""
    if re.fullmatch(DIGEST_PATTERN, wanted.lower()):
        return {wanted.lower()}
    path = expand_home(wanted)
    places = (wanted,) if "://" in wanted else (str(path.absolute()), str(path.resolve()))
    present = filter(Path.is_file, (path, *path.rglob("*")))
    digests = {digest for each in present for digest in digests_of_file(each)}
    for digest, files in names.items():
        for file in files:
            parts = PurePath(split_query(file)[0] if is_web(file) else file).parts[-2:]
            is_named = not path.exists() and wanted in (*parts, *PurePath(file).parts[-2:])
            is_below = any(f"{file}/".startswith(f"{each}/") for each in places)
            if is_named or is_below or (is_web(wanted) and _is_from(file, wanted)):
                digests.add(digest)
    if not digests:
        raise InputError(
            f"{shown_path(wanted)} is no file here, and no model's job read one of that name. Give "
            "the file, its SHA-256, its path as `seqmill lineage` shows it, or a URL with no query."
        )
    return digests


def _lineage_or_warn(client: "MlflowClient", version: "ModelVersion") -> JsonDict:
    try:
        return _read_lineage(client, version)
    except InputError as error:
        log.warning("%s It is left out.", error)
        return {}


def find_uses(
    client: "MlflowClient", versions: Sequence["ModelVersion"], wanted: str
) -> list[list[JsonDict]]:
    """Return, for each version, where a file, a folder or a digest went into it."""
    lineages = [_lineage_or_warn(client, each) for each in versions]
    names: dict[str, set[str]] = {}
    for file in (f for each in lineages for s in each.get("sources", ()) for f in s["files"]):
        names.setdefault(file["sha256"], set()).add(file["file"])
    digests, given = _digests(wanted, names), shown_path(wanted)
    return [
        [
            {"file": min(names.get(digest, [given])), "sha256": digest, **how}
            for digest, how in _uses(document.get("recipe", {}))
            if digest in digests
        ]
        for document in lineages
    ]
