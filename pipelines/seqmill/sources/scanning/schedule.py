"""Deciding which files are scanned, by how many tasks, and where those tasks run."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from seqcore.base.prefetch import THREADS
from seqcore.base.work_done import reporting_to
from seqmill.base.progress import BYTES, TaskBar, showing
from seqmill.cluster import Cluster
from seqmill.sources.base.grouping import group_by_hash
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.scanning import bundles
from seqmill.sources.scanning.ranges import ScanTask
from seqmill.sources.scanning.scan import Scan, ScanRequest
from seqmill.sources.scanning.sharing import range_bytes, scan_shared, scan_whole
from seqmill.store import Store

# Files up to this total are read and checked before Ray starts, so a fault shows at once.
_WORTH_RAY_BYTES = 32 << 20
_STAGE = "clean"  # The tasks get this stage's resources.


# It yields each round's tasks, is sent their results, and returns a scan for each request.
_Rounds = Generator[Sequence[ScanTask], list[Any], list[Scan]]


@dataclass(frozen=True, eq=False)
class _Unread:
    """A file, or a bundle of small files, that the store has no scan of."""

    requests: Sequence[ScanRequest]
    key: str | None
    files: Sequence[SizedFile]  # A file on the web is left out.
    range_bytes: int | None = None
    is_bundle: bool = False

    @property
    def local_files(self) -> list[SizedFile]:
        return [file for file in self.files if not file.location.is_remote]

    def rounds(self, store: Store | None) -> _Rounds:
        request, key = self.requests[0], self.key
        if self.is_bundle:
            scans: list[Scan]
            [scans] = yield [partial(bundles.scan_bundle, self.requests, key)]
            return scans
        if self.range_bytes:
            return [(yield from scan_shared(request, key, self.files[0], self.range_bytes, store))]
        return [(yield from scan_whole(request, key))]


_Tasks = Sequence[tuple[_Unread, ScanTask]]
_Found = dict[ScanRequest, Scan] | _Unread


def _look_up(request: ScanRequest, store: Store) -> _Found:
    key = request.note_key()
    if scan := Scan.recall(key, store):
        return {request: scan}
    if file := SizedFile.at(request.location):
        return _Unread([request], key, [file], range_bytes(request, file))
    return _Unread([request], key, [])


def _look_up_bundles(
    neighbours: Sequence[ScanRequest], store: Store, pool: ThreadPoolExecutor
) -> Iterator[tuple[Sequence[ScanRequest], _Found]]:
    """Divide the small ones of these files into bundles, and look up each bundle."""
    map_files = pool.map if any(each.location.is_remote for each in neighbours) else map
    sized = zip(neighbours, map_files(SizedFile.at, [x.location for x in neighbours]), strict=True)
    files = {each: file for each, file in sized if file and file.size <= bundles.MAX_FILE_BYTES}
    names, sizes = [x.location.name for x in files], [[file.size] for file in files.values()]
    for requests in group_by_hash(list(files), names, sizes, [bundles.MAX_BUNDLE_BYTES]):
        key = bundles.bundle_key(list(map_files(ScanRequest.note_key, requests)))
        if scans := bundles.recall_bundle(key, store):
            yield requests, dict(zip(requests, scans, strict=True))
        else:
            yield requests, _Unread(requests, key, [files[x] for x in requests], is_bundle=True)


def run_scan_task(task: ScanTask, local_files: Sequence[SizedFile], store: Store | None) -> Any:
    """Return the task's result, or None if this node does not see the driver's files."""
    return task(store) if all(file.is_seen_here() for file in local_files) else None


def _bar_for(tasks: _Tasks) -> TaskBar:
    """The tasks of one file are taken to share its bytes evenly."""
    counts = Counter(unread for unread, _ in tasks)
    sizes = [-(-sum(max(x.size, 1) for x in unread.files) // counts[unread]) for unread, _ in tasks]
    return TaskBar("read", len(tasks), sizes, BYTES)


def _show_task(bar: TaskBar, indexes: Sequence[int], position: int, done: int) -> None:
    bar.show(indexes[position], done)


@dataclass(frozen=True)
class _Workers:
    """Ray if there is much to read, and the driver's threads for the rest."""

    pool: ThreadPoolExecutor
    cluster: Cluster | None
    store: Store | None
    has_much: bool

    def _run_on_ray(
        self, tasks: _Tasks, cluster: Cluster, bar: TaskBar
    ) -> Iterator[tuple[int, Any]]:
        """Try any node, and then the driver's own for the files that other nodes do not see."""
        left = {
            index: (task, unread.local_files, self.store)
            for index, (unread, task) in enumerate(tasks)
            if self.has_much or (not unread.local_files and cluster.has_several_nodes)
        }
        for is_pinned in (False, True):
            if not left or (is_pinned and not cluster.has_room_here(_STAGE)):
                return
            indexes, run = list(left), cluster.map_here if is_pinned else cluster.map
            show = partial(_show_task, bar, indexes)
            for position, result in run(run_scan_task, list(left.values()), _STAGE, show=show):
                if result is not None:
                    del left[indexes[position]]
                    yield indexes[position], result

    def run(self, tasks: _Tasks) -> list[Any]:
        results: dict[int, Any] = {}
        bar = _bar_for(tasks)

        def run_here(index: int) -> tuple[int, Any]:
            with reporting_to(partial(bar.add, index)):
                return index, tasks[index][1](self.store)

        def finished() -> Iterator[tuple[int, Any]]:
            yield from self._run_on_ray(tasks, self.cluster, bar) if self.cluster else ()
            left = [index for index in range(len(tasks)) if index not in results]
            # A scan holds a few chunks, and a cluster's head may have little memory.
            yield from (map if self.cluster and self.has_much else self.pool.map)(run_here, left)

        with showing(bar):
            for index, result in finished():
                results[index] = result
                bar.finish(index)
        return [results[index] for index in range(len(tasks))]


def _scan_together(files: Sequence[_Unread], workers: _Workers) -> dict[ScanRequest, Scan]:
    """Run the next round of every unfinished file at once, until all are finished."""
    scans: dict[ScanRequest, Scan] = {}
    rounds = {each: each.rounds(workers.store) for each in files}
    waiting = {each: next(rounds[each]) for each in files}
    while waiting:
        results = iter(workers.run([(each, task) for each in waiting for task in waiting[each]]))
        for each, tasks in list(waiting.items()):
            try:
                waiting[each] = rounds[each].send(list(islice(results, len(tasks))))
            except StopIteration as end:
                scans.update(zip(each.requests, end.value, strict=True))
                del waiting[each]
    return scans


def scan_all(
    requests: Sequence[ScanRequest],
    store: Store,
    cluster: Cluster | None,
    may_write: bool,
    neighbourhoods: Sequence[Sequence[ScanRequest]] = (),
) -> dict[ScanRequest, Scan]:
    """Recall or scan each file. If the store has them all, Ray is not started.

    Each neighbourhood lists some of the requests, and its small files are scanned in bundles.
    """
    pool = ThreadPoolExecutor(THREADS)
    try:
        found: dict[ScanRequest, _Found] = {}
        for neighbours in neighbourhoods:
            for bundled, result in _look_up_bundles(neighbours, store, pool):
                found |= dict.fromkeys(bundled, result)
        alone = [request for request in requests if request not in found]
        found.update(zip(alone, pool.map(partial(_look_up, store=store), alone), strict=True))
        results = [(request, found[request]) for request in requests]
        known = {request: each[request] for request, each in results if isinstance(each, dict)}
        unread = list(dict.fromkeys(each for _, each in results if isinstance(each, _Unread)))
        has_much = sum(file.size for each in unread for file in each.files) > _WORTH_RAY_BYTES
        workers = _Workers(pool, cluster, store if may_write else None, has_much)
        return known | _scan_together(unread, workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
