"""From raw corpora to a trained, measured, registered model. Only `__all__` is public."""

from typing import TYPE_CHECKING

from seqcore.base.importing import lazy_exports

if TYPE_CHECKING:
    from seqcore.base.errors import InputError, SeqmillError
    from seqmill.config.job import Job
    from seqmill.config.job_file import load_job
    from seqmill.reports.lineage import lineage
    from seqmill.reports.listings import list_models, list_runs
    from seqmill.reports.result import Result
    from seqmill.workflows.compare import compare, report
    from seqmill.workflows.evaluate import evaluate
    from seqmill.workflows.export_model import export_model
    from seqmill.workflows.export_rows import export_rows
    from seqmill.workflows.gc import gc
    from seqmill.workflows.init.new_job import init
    from seqmill.workflows.models import load_model
    from seqmill.workflows.run import plan, run
    from seqmill.workflows.show.views import show
    from seqmill.workflows.submit.client import job_status, submit
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            "seqcore.base.errors": ["InputError", "SeqmillError"],
            "seqmill.workflows.evaluate": ["evaluate"],
            "seqmill.reports.lineage": ["lineage"],
            "seqmill.reports.listings": ["list_models", "list_runs"],
            "seqmill.workflows.compare": ["compare", "report"],
            "seqmill.workflows.export_model": ["export_model"],
            "seqmill.workflows.export_rows": ["export_rows"],
            "seqmill.workflows.gc": ["gc"],
            "seqmill.workflows.init.new_job": ["init"],
            "seqmill.config.job": ["Job"],
            "seqmill.config.job_file": ["load_job"],
            "seqmill.workflows.models": ["load_model"],
            "seqmill.workflows.run": ["plan", "run"],
            "seqmill.reports.result": ["Result"],
            "seqmill.workflows.submit.client": ["job_status", "submit"],
            "seqmill.workflows.show.views": ["show"],
        },
    )

__all__ = [
    "InputError",
    "Job",
    "Result",
    "SeqmillError",
    "compare",
    "evaluate",
    "export_model",
    "export_rows",
    "gc",
    "init",
    "job_status",
    "lineage",
    "list_models",
    "list_runs",
    "load_job",
    "load_model",
    "plan",
    "report",
    "run",
    "show",
    "submit",
]
