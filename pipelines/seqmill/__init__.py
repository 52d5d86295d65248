"""From raw corpora to a trained, measured, registered model. Only `__all__` is public."""

from typing import TYPE_CHECKING

from seqcore.importing import on_first_use

if TYPE_CHECKING:
    from seqcore.errors import InputError, SeqmillError
    from seqmill.evaluation import evaluate
    from seqmill.explain.lineage import lineage, list_models
    from seqmill.explain.runs import compare, report
    from seqmill.export import export_rows
    from seqmill.garbage import gc
    from seqmill.job import Job
    from seqmill.jobfile import load_job
    from seqmill.loading import export_model, load_model
    from seqmill.pipeline import plan, run
    from seqmill.result import Result
    from seqmill.submission.sending import job_status, submit
    from seqmill.viewing import show
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "seqcore.errors": ["InputError", "SeqmillError"],
            "seqmill.evaluation": ["evaluate"],
            "seqmill.explain.lineage": ["lineage", "list_models"],
            "seqmill.explain.runs": ["compare", "report"],
            "seqmill.export": ["export_rows"],
            "seqmill.garbage": ["gc"],
            "seqmill.job": ["Job"],
            "seqmill.jobfile": ["load_job"],
            "seqmill.loading": ["export_model", "load_model"],
            "seqmill.pipeline": ["plan", "run"],
            "seqmill.result": ["Result"],
            "seqmill.submission.sending": ["job_status", "submit"],
            "seqmill.viewing": ["show"],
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
    "job_status",
    "lineage",
    "list_models",
    "load_job",
    "load_model",
    "plan",
    "report",
    "run",
    "show",
    "submit",
]
