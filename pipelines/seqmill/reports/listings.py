"""The lists of runs and of registered versions, with their scores."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from seqcore.models.families import FAMILIES
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.base.progress import working
from seqmill.reports.lineage import find_uses
from seqmill.store import StoreAddress, open_store
from seqmill.tracking.client import NOT_FOUND, all_pages, existing_tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.entities.model_registry import ModelVersion

# A run's other metrics are the scores of its finished model.
_NOT_SCORES = ("train.", "rows.", "vocabulary.", "valid.checkpoint.", "valid.average.")


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).isoformat()


def _runs(client: "MlflowClient") -> Iterator["Run"]:
    """Yield seqmill's runs, the newest first. A shared tracker has other tools' runs too."""
    from seqmill.tracking.run import KEY_TAG

    experiments = [each.experiment_id for each in all_pages(client.search_experiments)]
    search = partial(client.search_runs, experiments, f"tags.`{KEY_TAG}` != ''", max_results=200)
    return all_pages(search) if experiments else iter(())


def _name(run: "Run") -> str:
    """A sweep has no job of its own, so it goes by the name that it has in MLflow."""
    return str(run.data.params.get("name", run.info.run_name))


def _described_run(run: "Run") -> JsonDict:
    # Only this form of a run's metrics has the step and time of each one's latest value.
    latest = run.data.to_proto().metrics
    steps = [each.step for each in latest if each.key.startswith("train.")]
    is_network = run.data.params.get("model.kind") in FAMILIES
    return {
        "run_id": run.info.run_id,
        "name": _name(run),
        "status": run.info.status,
        "started": _time(run.info.start_time),
        "updated": _time(max([run.info.start_time, *(each.timestamp for each in latest)])),
        "step": max(steps, default=0) if is_network else None,
        "steps": int(run.data.params["train.steps"]) if is_network else None,
        "metrics": finite_or_none(run.data.metrics),
    }


@working("runs")
def list_runs(
    name: str | None = None, *, limit: int | None = None, store: StoreAddress = None
) -> list[JsonDict]:
    """Return the runs, or those of the job with this name. The newest comes first."""
    with existing_tracker(open_store(store)) as client:
        runs = (each for each in _runs(client) if name in (None, _name(each)))
        return list(map(_described_run, islice(runs, limit)))


def scores_among(metrics: JsonDict) -> JsonDict:
    return {key: value for key, value in metrics.items() if not key.startswith(_NOT_SCORES)}


def _scores_of(client: "MlflowClient", version: "ModelVersion") -> JsonDict:
    from mlflow.exceptions import MlflowException

    try:
        metrics = client.get_run(version.run_id).data.metrics if version.run_id else {}
    except MlflowException as error:
        if error.error_code not in NOT_FOUND:
            raise
        return {}
    return dict(finite_or_none(scores_among(metrics)))


@working("models")
def list_models(
    *, trained_on: str | os.PathLike[str] | None = None, store: StoreAddress = None
) -> list[JsonDict]:
    """Return the registered versions, or those that a file, a folder or a digest went into."""
    from seqmill.tracking.registry import address_of

    with existing_tracker(open_store(store)) as client:
        versions = list(all_pages(client.search_model_versions))
        versions.sort(key=lambda each: (each.name, int(each.version)))
        aliases = {x: client.get_registered_model(x).aliases for x in {v.name for v in versions}}
        uses = find_uses(client, versions, os.fspath(trained_on)) if trained_on else None
        return [
            {
                "uri": address_of(each),
                "aliases": [
                    x for x, n in aliases[each.name].items() if str(n) == str(each.version)
                ],
                "run_id": each.run_id,
                "gate_decision": each.tags.get("gate.decision"),
                "created": _time(each.creation_timestamp),
                "parent": each.tags.get("parent.model"),
                "metrics": _scores_of(client, each),
            }
            | ({"uses": uses[index]} if uses else {})
            for index, each in enumerate(versions)
            if not uses or uses[index]
        ]
