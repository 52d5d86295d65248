"""Scans a job's sources into chunks, which the first stage then reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqcore.base.errors import InputError
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.sources.chunks import ScannedSource, scan_sources
from seqmill.store import blob_name
from seqmill.store.journal import Journal


@dataclass(frozen=True)
class Corpus:
    sources: list[ScannedSource]  # The training sources, then valid and test, then in-domain.

    def of_split(self, *splits: str) -> list[ScannedSource]:
        return [source for source in self.sources if source.split in splits]


def _scan_in_domain(job: Job, runner: Runner) -> list[ScannedSource]:
    languages = job.select.languages or job.languages
    try:
        return scan_sources(job.data, languages, runner.store, runner.cluster, ["in_domain"])
    except InputError as error:
        if len(languages) == 1:
            raise
        raise InputError(
            f"{error} If data.in_domain has one language, set select.languages."
        ) from error


def claim_sources(journal: Journal, sources: Sequence[ScannedSource]) -> None:
    chunks = (chunk for source in sources for chunk in source.chunks)
    journal.claim(blob_name(blob) for chunk in chunks for blob in chunk.blobs)
    journal.note(has_read_sources=True)


def scan_corpus(job: Job, runner: Runner) -> Corpus:
    may_pack = job.task_spec.packs_files
    sources = scan_sources(job.data, job.sides, runner.store, runner.cluster, may_pack=may_pack)
    sources += _scan_in_domain(job, runner) if job.data.in_domain else []
    if runner.journal:
        claim_sources(runner.journal, sources)
    return Corpus(sources)
