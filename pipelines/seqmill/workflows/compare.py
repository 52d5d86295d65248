"""The commands `compare` and `report`. They read only what runs have logged to MLflow."""

import os

from seqcore.base.errors import InputError
from seqcore.base.paths import File, write_atomically
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.reports.artifacts import logged_runs
from seqmill.reports.comparison import compare_runs
from seqmill.reports.page import comparison_page, report_page
from seqmill.store import StoreAddress, open_store


def _check_output(output: File) -> None:
    """Refuse to overwrite anything but a page, so a slip cannot cost a job file or a corpus."""
    if not os.fspath(output).lower().endswith((".html", ".htm")) and os.path.isfile(output):  # noqa: PTH113
        raise InputError(f"{output} exists, and is not an HTML file. Name one such as report.html.")


@working("report")
def report(run: str, output: File, *, store: StoreAddress = None) -> None:
    """Write a run's page. `run` is its id, or a models:/ address."""
    _check_output(output)
    with logged_runs([run], open_store(store)) as [logged]:
        write_atomically(output, [report_page(logged.record).encode()], overwrite=True)


@working("compare")
def compare(
    before: str, after: str, *, output: File | None = None, store: StoreAddress = None
) -> JsonDict:
    """Return what changed from one run to the other, and write it as a page to `output`."""
    if output:
        _check_output(output)
    with logged_runs([before, after], open_store(store)) as [old, new]:
        comparison = compare_runs(old, new)
        if output:
            page = comparison_page(comparison, old.record, new.record)
            write_atomically(output, [page.encode()], overwrite=True)
    return comparison
