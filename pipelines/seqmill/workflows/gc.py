"""The `gc` command, which deletes the units that no kept run or registered model needs."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from seqcore.base.errors import InputError
from seqmill.base.progress import working
from seqmill.config.stages import STAGES
from seqmill.store import INPUTS, FolderStore, Store, StoreAddress, open_store
from seqmill.store.journal import GC_LOCK, JournalRecord, open_journal, read_journals

# A run cannot claim these units in advance, as it learns their names by reading its inputs.
_INPUT_GROUPS = ("raw", INPUTS)
_GROUPS = (*_INPUT_GROUPS, *STAGES, "checkpoints")
_MODEL_GROUPS = tuple(f"{stage}/" for stage in list(STAGES)[list(STAGES).index("train") :])
# Only names like these are deleted, since the folder may also hold a user's raw/ or train/.
_KEY = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}\.zst")
_SIGNS_OF_A_RUN = ("jobs", "scans", "raw")
_DAY_SECONDS = 86_400


@dataclass
class GcResult:
    dry_run: bool
    jobs: list[str]  # The names of the jobs that are kept.
    running: int  # How many runs were in progress.
    bytes: int = 0
    groups: dict[str, dict[str, int]] = field(default_factory=dict)  # Units and bytes, by group.


def _kept_runs(
    journals: Sequence[JournalRecord], forget: Collection[str], days: float
) -> list[JournalRecord]:
    """Return each job's last run to finish each stage, and its unfinished runs since then.

    Live, queued and recent runs are kept too, and so are those that started during a live sweep.
    """
    covered: dict[str, set[str]] = defaultdict(set)
    kept, yesterday = [], time.time() - _DAY_SECONDS
    sweeps = [run.started for run in journals if run.is_live and run.is_sweep]
    for run in journals:
        is_queued = run.is_upload and run.job not in forget and run.started > yesterday
        is_kept = run.is_live or is_queued or run.started > min(sweeps, default=math.inf)
        if run.job is not None and run.job not in forget:
            stages = set(run.finished) or {path.partition("/")[0] for path in run.uses}
            is_recent = time.time() - run.started < days * _DAY_SECONDS
            is_kept |= is_recent or bool((stages & STAGES.keys()) - covered[run.job])
            covered[run.job] |= set(run.finished)
        if is_kept:
            kept.append(run)
    return kept


def _unregistered(journals: Sequence[JournalRecord], store: Store) -> set[str]:
    """Return the journals of models that the registry no longer has."""
    if not (with_models := {each.name: each.registered for each in journals if each.registered}):
        return set()
    from seqmill.tracking.registry import is_deleted

    return {name for name, model in with_models.items() if is_deleted(model, store)}


def _unneeded(
    store: Store,
    journals: Sequence[JournalRecord],
    kept: Sequence[JournalRecord],
    unregistered: set[str],
) -> Iterator[str]:
    """Yield the names of the journals, units and abandoned scratch folders that can be deleted."""
    needed = {name for run in kept for name in run.uses}
    kept_names, models = {run.name for run in kept}, []
    for run in journals:
        if run.registered and run.name not in unregistered and run.registered not in models:
            needed |= {name for name in run.uses if name.startswith(_MODEL_GROUPS)}
            models.append(run.registered)
        elif run.name not in kept_names:
            yield run.name
    live = [run for run in journals if run.is_live]
    for group in _GROUPS:
        if group not in _INPUT_GROUPS or all(run.has_read_sources for run in live):
            names = (f"{group}/{key}" for key in store.keys(group) if _KEY.fullmatch(key))
            yield from (name for name in names if name not in needed)
    if isinstance(store, FolderStore):
        # A scratch folder has no known owner. It is abandoned if it is older than every live run.
        since = min((run.started for run in live), default=time.time() + 60) - 1
        for path in store.scratch_folder.glob("*"):
            with suppress(FileNotFoundError):
                if _KEY.fullmatch(path.name) and path.stat().st_mtime < since:
                    yield path.relative_to(store.root).as_posix()


def _measure(store: Store, names: Sequence[str]) -> dict[str, dict[str, int]]:
    keys: dict[str, set[str]] = defaultdict(set)
    for group, _, key in (name.partition("/") for name in names):
        keys[group].add(key)
    totals = {}
    for group, group_keys in keys.items():
        sizes = (n for file, n in store.sizes(group).items() if file.split("/")[0] in group_keys)
        totals[group] = {"units": len(group_keys), "bytes": sum(sizes)}
    return totals


@working("gc")
def gc(
    *,
    store: StoreAddress = None,
    dry_run: bool = False,
    forget: Collection[str] = (),
    keep_days: float = 0,
) -> GcResult:
    """Delete unneeded units. Keep all runs of the last `keep_days`, but no job in `forget`."""
    opened = open_store(store)
    opened.require_usable()
    if not (earlier := read_journals(opened)) and not any(map(opened.keys, _SIGNS_OF_A_RUN)):
        raise InputError(f"No job has run in {opened.address()}. Give the store with --store.")
    jobs = {each.job for each in earlier if each.job}
    if unknown := set(forget) - jobs:
        raise InputError(f"The store has no job {min(unknown)!r}. It has {sorted(jobs)}.")
    if not dry_run:
        opened.require_writable()
    unregistered = _unregistered(earlier, opened)  # This is slow, so it comes before the lock.
    # The stacks unwind in reverse, so running jobs get the lock back before the slow deletion.
    with open_journal(opened, None) as gc_journal, ExitStack() as removal, ExitStack() as lock:
        if gc_journal.is_written:  # Otherwise this is a dry run on a read-only store.
            confirm = lock.enter_context(opened.exclusive(GC_LOCK, "another gc"))
        journals = [each for each in read_journals(opened) if each.name != gc_journal.name]
        kept = _kept_runs(journals, forget, keep_days)
        unneeded = list(_unneeded(opened, journals, kept, unregistered))
        groups = _measure(opened, unneeded)
        if not dry_run:
            confirm()
            removal.enter_context(opened.removing())(unneeded)
            # A registered model's journal stays. Clear its job, or the next gc keeps the data.
            for each in journals:
                if each.job in forget and not each.is_live:
                    each.forget_job(opened)
    names = sorted({each.job for each in kept if each.job})
    running = sum(each.is_live for each in journals)
    return GcResult(dry_run, names, running, sum(each["bytes"] for each in groups.values()), groups)
