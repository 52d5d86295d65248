"""How long the kept rows are, and a few of those that each rule dropped."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seqcore.text.filters.config import Reason
from seqcore.text.filters.measures import length_in_words
from seqmill.engine.runner import Runner, Step
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.stage import Filtered, KeptRows
from seqmill.store import Output, UnitMetadata

PROFILE = "profile.json"
LONGEST = 200  # Longer rows count as this many words.
_SAMPLES, _SAMPLE_CHARACTERS = 4, 300


def _spread(items: Sequence[int] | np.ndarray) -> list[int]:
    places = np.linspace(0, len(items) - 1, min(len(items), _SAMPLES)).astype(int)
    return [int(items[place]) for place in places]


def look(folder: Path, kept: KeptRows, texts: int) -> None:
    reasons, samples = kept.reasons(), defaultdict(list)
    dropped = np.setdiff1d(reasons, [Reason.KEPT, Reason.HOLDOUT])
    if rows := [row for why in dropped for row in _spread(np.flatnonzero(reasons == why))]:
        lines, sides = kept.read(np.array(rows))
        columns = (side.text().to_pylist() for side in sides)
        for why, line, *text in zip(reasons[rows], lines.tolist(), *columns, strict=True):
            shown = [each[:_SAMPLE_CHARACTERS] for each in text]
            samples[Reason(why).label].append({"line": line, "text": shown})
    words = (length_in_words(side).clip(max=LONGEST) for side in kept.read()[1][:texts])
    lengths = [np.bincount(each, minlength=LONGEST + 1).tolist() for each in words]
    (folder / PROFILE).write_text(json.dumps({"lengths": lengths, "samples": samples}))


def join(folder: Path, parts: Sequence[Output]) -> None:
    lengths, found = np.int64(0), defaultdict[str, list[UnitMetadata]](list)
    for chunk, part in enumerate(parts):
        own = json.loads((part.path / PROFILE).read_bytes())
        lengths += np.array(own["lengths"])
        for reason, rows in own["samples"].items():
            found[reason] += ({"chunk": chunk} | row for row in rows)
    samples = {why: [rows[i] for i in _spread(range(len(rows)))] for why, rows in found.items()}
    (folder / PROFILE).write_text(json.dumps({"lengths": lengths.tolist(), "samples": samples}))


LOOK = Step("evaluate.profile", 1, look)
JOIN = Step("evaluate.whole_profile", 1, join)


def run(runner: Runner, cleaned: Cleaned, filtered: Filtered, texts: int) -> Output:
    calls = [{"kept": kept, "texts": texts} for kept in filtered.kept]
    return runner.one(JOIN, parts=runner.map(LOOK, calls, cleaned.origins))
