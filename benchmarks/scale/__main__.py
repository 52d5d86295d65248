"""Prepares generated corpora of growing size on three Ray nodes, with the corpus and store on S3.

Each run prints a JSON line on stdout and a table on stderr. The stack needs root and SeaweedFS.
"""

import argparse
import json
import logging
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.scale.report import Run, growth
from benchmarks.scale.runs import corpus_on_s3, run_job
from seqmill.base.patching import override_environment
from stack import Stack
from stack.nodes import NODES

log = logging.getLogger("benchmarks.scale")

_WARM_UP_PAIRS = 5_000


def _reported(stack: Stack, run: Run, corpus: str, kill_after: float | None = None) -> Run:
    """Run the job and print its figures, or as many as there are if it fails or is interrupted."""
    try:
        run_job(stack, run, corpus, kill_after)
    finally:
        print(json.dumps(run.to_json()), flush=True)
        log.info("\n%s", "\n".join(run.table()))
    return run


def _require_same_bytes(undisturbed: Run, killed: Run) -> None:
    if killed.killed_during is None:
        raise SystemExit("The node ran no task in the job's second half. Use more pairs.")
    if others := [s for s, digest in undisturbed.digests.items() if killed.digests[s] != digest]:
        raise SystemExit(f"With a node killed, these stages gave other bytes: {', '.join(others)}.")
    log.info("With a node killed in %s, every stage gave the same bytes.", killed.killed_during)


def _measure(stack: Stack, options: argparse.Namespace) -> None:
    def new_run(pairs: int) -> Run:
        return Run(pairs, options.until, cache_gb=options.cache * pairs / 1e9)

    # The nodes compile their native code in a first job, or that would count against the smallest.
    with corpus_on_s3(_WARM_UP_PAIRS) as corpus:
        run_job(stack, new_run(_WARM_UP_PAIRS), corpus)
    with ExitStack() as cleanup:
        corpora, runs = {}, list[Run]()
        for pairs in options.pairs:
            corpora[pairs] = cleanup.enter_context(corpus_on_s3(pairs))
            runs.append(_reported(stack, new_run(pairs), corpora[pairs]))
            if len(runs) > 1:
                log.info("%s", growth(*runs[-2:]))
        for run in (each for each in runs if each.pairs in options.kill_at):
            halfway = run.whole["seconds"] / 2
            killed = _reported(stack, new_run(run.pairs), corpora[run.pairs], halfway)
            _require_same_bytes(run, killed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--until", default="encode", help="the last stage, such as ngram")
    parser.add_argument(
        "--kill-at",
        type=int,
        nargs="+",
        default=[],
        metavar="PAIRS",
        help="at these sizes, run again, kill a worker node halfway, and compare the bytes",
    )
    parser.add_argument(
        "--cache",
        type=float,
        default=10,
        metavar="BYTES",
        help="each node's cache, for each pair; the default holds no exchange's files",
    )
    parser.add_argument("--scratch", type=Path, help="holds the stack's disks while it runs")
    options = parser.parse_args()
    if not set(options.kill_at) <= set(options.pairs):
        parser.error("each size in --kill-at must also be in --pairs")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X", stream=sys.stderr)
    log.setLevel(logging.INFO)
    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the disks are removed.
    with (
        tempfile.TemporaryDirectory(dir=options.scratch) as folder,
        Stack(folder, parts=["s3", *NODES]) as stack,
        override_environment(**stack.environment),
    ):
        _measure(stack, options)


if __name__ == "__main__":
    main()
