"""Freeing what no kept run or registered model needs."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from seqcore.base.errors import InputError
from seqmill.stages import STAGES, TRANSLATE
from seqmill.store import INPUTS, FolderStore, Store, StorePath, open_store
from seqmill.store.journal import GC_LOCK, JournalRecord, open_journal, read_journals

# A run learns the names of these only by making or finding them, so it cannot claim them ahead.
_INPUTS = ("raw", INPUTS)
_GROUPS = (*_INPUTS, TRANSLATE, *STAGES, "checkpoints")
_OF_A_MODEL = ("train/", "evaluate/", "register/")
# A store may be given a folder that has the user's own raw/ or train/ in it.
_OUR_NAME = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}\.zst")
_TRACES = ("jobs", "scans", "raw")
_DAY_SECONDS = 86_400


@dataclass
class Freed:
    dry_run: bool
    jobs: list[str]  # Those that are kept.
    running: int
    bytes: int = 0
    groups: dict[str, dict[str, int]] = field(default_factory=dict)  # Units and bytes of each.


def _kept_runs(
    journals: Sequence[JournalRecord], forget: Collection[str], days: float
) -> list[JournalRecord]:
    """Keep each job's last run to finish each stage, and the unfinished runs since its last."""
    covered: dict[str, set[str]] = defaultdict(set)
    kept, yesterday = [], time.time() - _DAY_SECONDS
    sweeps = [each.started for each in journals if each.is_live and each.is_sweep]
    for each in journals:
        is_queued = each.is_upload and each.job not in forget and each.started > yesterday
        is_kept = each.is_live or is_queued or each.started > min(sweeps, default=math.inf)
        if each.job is not None and each.job not in forget:
            stages = set(each.finished) or {path.partition("/")[0] for path in each.uses}
            is_recent = time.time() - each.started < days * _DAY_SECONDS
            is_kept |= is_recent or bool((stages & {TRANSLATE, *STAGES}) - covered[each.job])
            covered[each.job] |= set(each.finished)
        if is_kept:
            kept.append(each)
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
    needed = {name for each in kept for name in each.uses}
    counting, models = {each.name for each in kept}, []
    for each in journals:
        if each.registered and each.name not in unregistered and each.registered not in models:
            needed |= {name for name in each.uses if name.startswith(_OF_A_MODEL)}
            models.append(each.registered)
        elif each.name not in counting:
            yield each.name
    live = [each for each in journals if each.is_live]
    for group in _GROUPS:
        if group not in _INPUTS or all(each.has_read_sources for each in live):
            ours = (f"{group}/{key}" for key in store.keys(group) if _OUR_NAME.fullmatch(key))
            yield from (name for name in ours if name not in needed)
    if isinstance(store, FolderStore):
        # Nothing says whose an attempt is, but it cannot be from a run that started later.
        since = min((each.started for each in live), default=time.time() + 60) - 1
        for path in store.scratch_folder.glob("*"):
            with suppress(FileNotFoundError):
                if _OUR_NAME.fullmatch(path.name) and path.stat().st_mtime < since:
                    yield path.relative_to(store.root).as_posix()


def _measure(store: Store, names: Sequence[str]) -> dict[str, dict[str, int]]:
    keys: dict[str, set[str]] = defaultdict(set)
    for group, _, key in (name.partition("/") for name in names):
        keys[group].add(key)
    return {
        group: {
            "units": len(doomed),
            "bytes": sum(
                n for file, n in store.sizes(group).items() if file.split("/")[0] in doomed
            ),
        }
        for group, doomed in keys.items()
    }


def gc(
    *,
    store: StorePath = None,
    dry_run: bool = False,
    forget: Collection[str] = (),
    keep_days: float = 0,
) -> Freed:
    """`forget` names jobs to keep no longer. Runs of the last `keep_days` days are all kept."""
    opened = open_store(store)
    opened.require_usable()
    if not (before := read_journals(opened)) and not any(map(opened.keys, _TRACES)):
        raise InputError(f"No job has run in {opened.address()}. Give the store with --store.")
    jobs = {each.job for each in before if each.job}
    if unknown := set(forget) - jobs:
        raise InputError(f"The store has no job {min(unknown)!r}. It has {sorted(jobs)}.")
    if not dry_run:
        opened.require_writable()
    unregistered = _unregistered(before, opened)  # Slow, so before runs are made to wait.
    with open_journal(opened, None) as own, ExitStack() as until_removed, ExitStack() as locked:
        if own.is_written:  # Otherwise this is a dry run on a read-only store.
            confirm = locked.enter_context(opened.exclusive(GC_LOCK, "another gc"))
        journals = [each for each in read_journals(opened) if each.name != own.name]
        kept = _kept_runs(journals, forget, keep_days)
        doomed = list(_unneeded(opened, journals, kept, unregistered))
        groups = _measure(opened, doomed)
        if not dry_run:
            confirm()
            until_removed.enter_context(opened.removing())(doomed)
            # A journal that stays for its model must not keep the job's data the next time.
            for each in journals:
                if each.job in forget and not each.is_live:
                    each.forget_job(opened)
    names = sorted({each.job for each in kept if each.job})
    running = sum(each.is_live for each in journals)
    return Freed(dry_run, names, running, sum(each["bytes"] for each in groups.values()), groups)
