"""Translates whole files on Ray's workers. Each finished batch of rows stays in the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from seqcore.backends.direction import WantedDirection
from seqmill.base.json_values import JsonDict
from seqmill.cluster import Cluster
from seqmill.config.data import DataConfig, Source
from seqmill.engine.runner import Runner, StageReport
from seqmill.sources.chunks import scan_sources
from seqmill.stages import translate
from seqmill.store import INPUTS, StoredPath, blob_name
from seqmill.store.journal import Journal
from seqmill.workflows.input_models import take_translator
from seqmill.workflows.node_checks import NodeCheck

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

    def _run(
        self, journal: Journal, cluster: Cluster | None
    ) -> tuple[list[StoredPath], StageReport]:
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
            blobs = (blob_name(blob) for chunk in chunks for blob in chunk.blobs)
            journal.claim([*(f"{INPUTS}/{each.digest}" for each in folders), *blobs])
            journal.note(has_read_sources=True)
            by_chunk = translate.translate_chunks(
                runner, chunks, translators, None, self.search, True
            )
        return [file for files in by_chunk for file in files], runner.reports[_STAGE]

    def run(self, journal: Journal) -> tuple[list[StoredPath], StageReport]:
        """Return the files of output, in order, and the stage's report."""
        with Cluster(check=NodeCheck(journal)) as cluster:
            return self._run(journal, cluster)

    def look_up(self, journal: Journal) -> tuple[list[StoredPath], StageReport]:
        """Return what `run` would, without translating what the store lacks."""
        return self._run(journal, None)


def output_blocks(files: Sequence[StoredPath]) -> Iterator[str]:
    for text in translate.read_texts(files):
        yield "".join(f"{line}\n" for line in text.to_pylist())
