"""Translates whole files on Ray's workers. Each finished batch of rows stays in the store."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from seqcore.backends.direction import WantedDirection
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.cluster import Cluster
from seqmill.config.data import DataConfig, Source
from seqmill.engine.runner import Runner, StageReport
from seqmill.engine.tables import read_table
from seqmill.sources.chunks import scan_sources
from seqmill.sources.packs import Places
from seqmill.stages import translate
from seqmill.stages.scan import claim_sources
from seqmill.store import StoredPath, local_paths
from seqmill.store.journal import Journal
from seqmill.workflows.input_models.translators import take_translator
from seqmill.workflows.node_checks import NodeCheck

log = logging.getLogger(__name__)

Outputs = list[tuple[Places, list[StoredPath]]]  # For each chunk, its lines' places and its files.
SIDES = ("text",)
_STAGE = translate.TRANSLATE.stage


@dataclass(frozen=True)
class FileTranslation:
    models: Sequence[str]
    data: DataConfig
    search: JsonDict = field(default_factory=dict)
    direction: WantedDirection = field(default_factory=WantedDirection)

    @staticmethod
    def data_of(files: Sequence[str], encoding: str, chunk_lines: int, root: str) -> DataConfig:
        sources = tuple(Source(path=each, format="text", encoding=encoding) for each in files)
        usual = min(chunk_lines, translate.USUAL_BATCH_ROWS)  # Longer chunks would only be split.
        return DataConfig(root=root, train=sources, chunk_lines=usual)

    def _run(self, journal: Journal, cluster: Cluster | None) -> tuple[Outputs, StageReport]:
        translators = [
            take_translator(each, journal.store, True, self.direction)[0] for each in self.models
        ]
        folders = [each.folder for each in translators]
        # This call refuses bad search settings before any work starts.
        search = {name: self.search.get(name) for name in ("beam", "length_penalty", "max_tokens")}
        translators[0].settings.decode.for_search(1, **search, exact=bool(self.search.get("exact")))
        runner = Runner(journal.store, cluster, journal)
        with runner.stage(_STAGE):
            sources = scan_sources(self.data, SIDES, journal.store, cluster)
            chunks = [chunk for each in sources for chunk in each.chunks]
            journal.claim_inputs(folders)
            claim_sources(journal, sources)
            by_chunk = translate.translate_chunks(
                runner, chunks, translators, None, self.search, True
            )
        return list(zip((x.places for x in chunks), by_chunk, strict=True)), runner.reports[_STAGE]

    @working("translate")
    def run(self, journal: Journal) -> tuple[Outputs, StageReport]:
        """Return the files of output, in order, and the stage's report."""
        with Cluster(check=NodeCheck(journal)) as cluster:
            return self._run(journal, cluster)

    def look_up(self, journal: Journal) -> tuple[Outputs, StageReport]:
        """Return what `run` would, without translating what the store lacks."""
        return self._run(journal, None)


def output_blocks(outputs: Outputs) -> Iterator[str]:
    """Yield the text, and report each line that has a warning."""
    tables = map(read_table, local_paths([file for _, files in outputs for file in files]))
    for places, files in outputs:
        line = 0
        for table in islice(tables, len(files)):
            has_warnings = translate.WARNING in table.column_names
            for at, warning in enumerate(
                table[translate.WARNING].to_pylist() if has_warnings else (), line
            ):
                if warning:
                    log.warning("%s: %s", places.name(at), warning)
            line += len(table)
            yield "".join(f"{text}\n" for text in table["text"].to_pylist())
