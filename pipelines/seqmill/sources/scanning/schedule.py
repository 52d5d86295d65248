"""Deciding which files are scanned, by how many tasks, and where those tasks run."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from seqcore.base.prefetch import THREADS
from seqmill.base.progress import progress_bar
from seqmill.cluster import Cluster
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.scanning.ranges import Rounds, ScanTask
from seqmill.sources.scanning.scan import Scan, ScanRequest
from seqmill.sources.scanning.sharing import range_bytes, scan_shared, scan_whole
from seqmill.store import Store

# Files up to this total are read and checked before Ray starts, so a fault shows at once.
_WORTH_RAY_BYTES = 32 << 20
_STAGE = "clean"  # The tasks get this stage's resources.


@dataclass(frozen=True, eq=False)
class _UnreadFile:
    request: ScanRequest
    key: str | None
    file: SizedFile | None  # None for a file on the web.
    range_bytes: int | None

    def rounds(self, store: Store | None) -> Rounds:
        if self.file and self.range_bytes:
            return scan_shared(self.request, self.key, self.file, self.range_bytes, store)
        return scan_whole(self.request, self.key)


_Tasks = Sequence[tuple[_UnreadFile, ScanTask]]


def _look_up(request: ScanRequest, store: Store) -> Scan | _UnreadFile:
    key = request.note_key()
    if scan := Scan.recall(key, store):
        return scan
    file = SizedFile.at(request.location)
    return _UnreadFile(request, key, file, range_bytes(request, file) if file else None)


def run_scan_task(task: ScanTask, local_file: SizedFile | None, store: Store | None) -> Any:
    """Return the task's result, or None if this node does not see the driver's file."""
    return task(store) if local_file is None or local_file.is_seen_here() else None


@dataclass(frozen=True)
class _Workers:
    """Ray if there is much to read, and the driver's threads for the rest."""

    pool: ThreadPoolExecutor
    cluster: Cluster | None
    store: Store | None
    has_much: bool

    def _run_on_ray(self, tasks: _Tasks, cluster: Cluster) -> Iterator[tuple[int, Any]]:
        """Try any node, and then the driver's own for the files that other nodes do not see."""
        left = {
            index: (task, None if unread.request.location.is_remote else unread.file, self.store)
            for index, (unread, task) in enumerate(tasks)
            if self.has_much or (unread.request.location.is_remote and cluster.has_several_nodes)
        }
        for is_pinned in (False, True):
            if not left or (is_pinned and not cluster.has_room_here(_STAGE)):
                return
            indexes, run = list(left), cluster.map_here if is_pinned else cluster.map
            for position, result in run(run_scan_task, list(left.values()), _STAGE):
                if result is not None:
                    del left[indexes[position]]
                    yield indexes[position], result

    def run(self, tasks: _Tasks) -> list[Any]:
        results: dict[int, Any] = {}

        def run_here(index: int) -> tuple[int, Any]:
            return index, tasks[index][1](self.store)

        def finished() -> Iterator[tuple[int, Any]]:
            yield from self._run_on_ray(tasks, self.cluster) if self.cluster else ()
            left = [index for index in range(len(tasks)) if index not in results]
            # A scan holds a few chunks, and a cluster's head may have little memory.
            yield from (map if self.cluster and self.has_much else self.pool.map)(run_here, left)

        with progress_bar("read", len(tasks)) as bar:
            for index, result in finished():
                results[index] = result
                bar.show(len(results))
        return [results[index] for index in range(len(tasks))]


def _scan_together(files: Sequence[_UnreadFile], workers: _Workers) -> dict[ScanRequest, Scan]:
    """Run the next round of every unfinished file at once, until all are finished."""
    scans = {}
    rounds = {each: each.rounds(workers.store) for each in files}
    waiting = {each: next(rounds[each]) for each in files}
    while waiting:
        results = iter(workers.run([(each, task) for each in waiting for task in waiting[each]]))
        for each, tasks in list(waiting.items()):
            try:
                waiting[each] = rounds[each].send(list(islice(results, len(tasks))))
            except StopIteration as end:
                scans[each.request] = end.value
                del waiting[each]
    return scans


def scan_all(
    requests: Sequence[ScanRequest], store: Store, cluster: Cluster | None, may_write: bool
) -> dict[ScanRequest, Scan]:
    """Recall or scan each file. If the store has them all, Ray is not started."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        found = dict(zip(requests, pool.map(partial(_look_up, store=store), requests), strict=True))
        known = {request: each for request, each in found.items() if isinstance(each, Scan)}
        unread = [each for each in found.values() if isinstance(each, _UnreadFile)]
        has_much = sum(each.file.size for each in unread if each.file) > _WORTH_RAY_BYTES
        workers = _Workers(pool, cluster, store if may_write else None, has_much)
        return known | _scan_together(unread, workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
