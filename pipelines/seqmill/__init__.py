"""seqmill: from raw corpora to a trained, measured, registered sequence model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqcore.errors import InputError, SeqmillError
    from seqmill.evaluation import evaluate
    from seqmill.explain.lineage import lineage, list_models
    from seqmill.explain.runs import compare, report
    from seqmill.export import export_rows
    from seqmill.garbage import gc
    from seqmill.jobfile import load_job
    from seqmill.loading import export_model, load_model
    from seqmill.pipeline import plan, run

__all__ = [
    "InputError",
    "SeqmillError",
    "compare",
    "evaluate",
    "export_model",
    "export_rows",
    "gc",
    "lineage",
    "list_models",
    "load_job",
    "load_model",
    "plan",
    "report",
    "run",
]

# Imported on first use, so that `seqmill --help` and Ray's workers start quickly.
_HOMES = {
    "InputError": "seqcore.errors",
    "SeqmillError": "seqcore.errors",
    "export_rows": "seqmill.export",
    "compare": "seqmill.explain.runs",
    "report": "seqmill.explain.runs",
    "evaluate": "seqmill.evaluation",
    "export_model": "seqmill.loading",
    "lineage": "seqmill.explain.lineage",
    "list_models": "seqmill.explain.lineage",
    "gc": "seqmill.garbage",
    "load_job": "seqmill.jobfile",
    "load_model": "seqmill.loading",
    "plan": "seqmill.pipeline",
    "run": "seqmill.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqmill' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
