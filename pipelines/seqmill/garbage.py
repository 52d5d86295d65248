"""Freeing what no kept run or registered model needs."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from seqcore.errors import InputError
from seqmill.stages import STAGES
from seqmill.store import Store
from seqmill.usage import GC_LOCK, Journal, read_journals, recorded

# A run learns the names of these only by making or finding them, so it cannot claim them ahead.
_INPUTS = ("raw", "parents")
_GROUPS = (*_INPUTS, *STAGES, "checkpoints")
_OF_A_MODEL = ("train/", "evaluate/", "register/")
# A store may be given a folder that has the user's own raw/ or train/ in it.
_OUR_NAME = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}\.zst")
_DAY_SECONDS = 86_400


@dataclass
class Freed:
    dry_run: bool
    jobs: list[str]  # Those that are kept.
    running: int
    bytes: int = 0
    groups: dict[str, dict[str, int]] = field(default_factory=dict)  # Units and bytes of each.


def _kept_runs(journals: Sequence[Journal], forget: Collection[str], days: float) -> list[Journal]:
    """Keep each job's last run to finish each stage, and the unfinished runs since its last."""
    covered: dict[str, set[str]] = defaultdict(set)
    kept = []
    for each in journals:
        is_kept = each.is_live
        if each.job is not None and each.job not in forget:
            stages = set(each.finished) or {path.partition("/")[0] for path in each.uses}
            is_recent = time.time() - each.started < days * _DAY_SECONDS
            is_kept |= is_recent or bool(stages.intersection(STAGES) - covered[each.job])
            covered[each.job] |= set(each.finished)
        if is_kept:
            kept.append(each)
    return kept


def _unregistered(journals: Sequence[Journal], store: Store) -> set[Path]:
    """Return the journals of models that the registry no longer has."""
    if not (with_models := {each.path: each.registered for each in journals if each.registered}):
        return set()
    from seqmill.tracking.registry import is_deleted

    return {path for path, model in with_models.items() if is_deleted(model, store)}


def _unneeded(
    store: Store, journals: Sequence[Journal], kept: Sequence[Journal], unregistered: set[Path]
) -> Iterator[Path]:
    needed = {path for each in kept for path in each.uses}
    counting, models = {each.path for each in kept}, []
    for each in journals:
        if each.registered and each.path not in unregistered and each.registered not in models:
            needed |= {path for path in each.uses if path.startswith(_OF_A_MODEL)}
            models.append(each.registered)
        elif each.path not in counting:
            yield each.path
    live = [each for each in journals if each.is_live]
    for group in _GROUPS:
        if group not in _INPUTS or all(each.has_read_sources for each in live):
            ours = filter(_OUR_NAME.fullmatch, store.keys(group))
            keys = (key for key in ours if f"{group}/{key}" not in needed)
            yield from (store.root / group / key for key in keys)
    # Nothing says whose an attempt is, but it cannot be from a run that started later.
    since = min((each.started for each in live), default=time.time() + 60) - 1
    for path in (store.root / "tmp").glob("*"):
        with suppress(FileNotFoundError):
            if _OUR_NAME.fullmatch(path.name) and path.stat().st_mtime < since:
                yield path


def _size(path: Path) -> int:
    size = 0
    with suppress(FileNotFoundError):  # Another `gc` may be at it.
        size = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
    return size


def gc(
    *,
    store: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    forget: Collection[str] = (),
    keep_days: float = 0,
) -> Freed:
    """`forget` names jobs to keep no longer. Runs of the last `keep_days` days are all kept."""
    opened = Store.at(store)
    if not (before := read_journals(opened)) and not (opened.root / "locks" / GC_LOCK).exists():
        raise InputError(f"No job has run in {opened.root}. Give the store with --store.")
    jobs = {each.job for each in before if each.job}
    if unknown := set(forget) - jobs:
        raise InputError(f"The store has no job {min(unknown)!r}. It has {sorted(jobs)}.")
    unregistered = _unregistered(before, opened)  # Slow, so before runs are made to wait.
    with recorded(opened, None) as own, opened.scratch() as bin_:
        with opened.exclusive(GC_LOCK, "another gc"):
            journals = [each for each in read_journals(opened) if each.path != own.path]
            kept = _kept_runs(journals, forget, keep_days)
            doomed = {path: path for path in _unneeded(opened, journals, kept, unregistered)}
            if not dry_run:
                bin_.mkdir()
                doomed = {path: path.rename(bin_ / str(n)) for n, path in enumerate(doomed)}
                _forget(opened, [each for each in journals if each.job in forget])
        names = sorted({each.job for each in kept if each.job})
        freed = Freed(dry_run, names, running=sum(each.is_live for each in journals))
        for path, now in doomed.items():
            group = freed.groups.setdefault(path.parent.name, {"units": 0, "bytes": 0})
            group["units"] += 1
            group["bytes"] += _size(now)
        freed.bytes = sum(group["bytes"] for group in freed.groups.values())
    return freed


def _forget(store: Store, journals: Sequence[Journal]) -> None:
    """A journal that stays for its model must not keep the job's data the next time."""
    for each in journals:
        if each.path.exists() and not each.is_live:
            with each.path.open("a") as file:
                file.write('{"job": null}\n')
