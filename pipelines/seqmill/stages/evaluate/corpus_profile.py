"""A profile of the corpus: the kept rows' lengths, and a few rows that each rule dropped."""

import json
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.row_measures import length_in_words
from seqmill.base.json_values import JsonDict
from seqmill.engine.exchange import Parts, merge
from seqmill.engine.runner import Runner, Step
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.store import StoredFolder, digest_of

PROFILE = "profile.json"
_MAX_WORDS = 200  # Longer rows count as this many words.
_SAMPLES, _SAMPLE_CHARACTERS = 4, 300


def _spread(items: np.ndarray) -> list[int]:
    """Return a few of the items, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(len(items), _SAMPLES)).astype(int)
    return [int(items[place]) for place in places]


def profile_shard(folder: Path, kept: KeptRows, texts: int) -> None:
    """Profile one shard. Its first `texts` sides are text, and any other holds labels."""
    reasons, samples = kept.reasons(), defaultdict(list)
    dropped = np.setdiff1d(reasons, [Reason.KEPT, Reason.HOLDOUT])
    if rows := [row for reason in dropped for row in _spread(np.flatnonzero(reasons == reason))]:
        lines, sides = kept.read(np.array(rows))
        columns = (side.text().to_pylist() for side in sides)
        for reason, line, *text in zip(reasons[rows], lines.tolist(), *columns, strict=True):
            shown = [each[:_SAMPLE_CHARACTERS] for each in text]
            samples[Reason(reason).label].append({"chunk": 0, "line": line, "text": shown})
    words = (length_in_words(side).clip(max=_MAX_WORDS) for side in kept.read()[1][:texts])
    lengths = [np.bincount(each, minlength=_MAX_WORDS + 1).tolist() for each in words]
    (folder / PROFILE).write_text(json.dumps({"lengths": lengths, "samples": samples}))


def _choose(rows: Sequence[JsonDict]) -> list[JsonDict]:
    """Keep the rows with the lowest hashes, so that any tree of merges ends with the same ones."""
    chosen = sorted(rows, key=lambda row: digest_of([row["line"], row["text"]]))[:_SAMPLES]
    return sorted(chosen, key=itemgetter("chunk", "line"))


def merge_profiles(folder: Path, parts: Parts) -> None:
    lengths, dropped = np.int64(0), defaultdict[str, list[JsonDict]](list)
    for index, path in enumerate(parts.paths()):
        profile = json.loads(path.read_bytes())
        lengths += np.array(profile["lengths"])
        for reason, rows in profile["samples"].items():
            dropped[reason] += (row | {"chunk": index * parts.span + row["chunk"]} for row in rows)
    samples = {reason: _choose(rows) for reason, rows in dropped.items()}
    (folder / PROFILE).write_text(json.dumps({"lengths": lengths.tolist(), "samples": samples}))


PROFILE_SHARD = Step("evaluate.profile", 2, profile_shard)
MERGE = Step("evaluate.whole_profile", 2, merge_profiles)


def run(runner: Runner, cleaned: Cleaned, filtered: Filtered, texts: int) -> StoredFolder:
    calls = [{"kept": kept, "texts": texts} for kept in filtered.kept]
    profiles = runner.map(PROFILE_SHARD, calls, cleaned.origins)
    return merge(runner, MERGE, [unit.file(PROFILE) for unit in profiles], PROFILE)
