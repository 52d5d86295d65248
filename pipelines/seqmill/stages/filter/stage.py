"""The filter stage: writes masks, with a reason for every dropped row. No text is changed."""

from dataclasses import dataclass, replace
from functools import cached_property

from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.clean.results import ROWS, Cleaned, CleanedShard
from seqmill.stages.filter import domain_selection, histograms, holdout, overlap, thresholds
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.earlier_models import EarlierModels, training_history
from seqmill.stages.filter.masks import MAKE_MASK
from seqmill.stages.filter.results import MASK, Filtered, KeptRows
from seqmill.stages.filter.scored import Scored
from seqmill.stages.filter.screening import Screening, screen
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.filter.thresholds import ChunkScores
from seqmill.stages.job_code import JobCode
from seqmill.store import StoredFolder


@dataclass(frozen=True)
class Findings:
    """What the filter saw, for those who ask why. No later stage depends on it."""

    screening: Screening
    scores: dict[TrainingChunk, dict[str, ChunkScores]]
    histograms: list[histograms.ScoreHistogram]

    @cached_property
    def chunks(self) -> list[TrainingChunk]:
        return list(self.screening.screened)


def _kept_rows(shard: CleanedShard, mask: StoredFolder) -> KeptRows:
    kept = KeptRows(shard.unit.file(ROWS), mask.file(MASK))
    if not ((translate := shard.source.source.translate) and translate.tag):
        return kept
    return replace(kept, tag=translate.tag, tagged_side=int(shard.directions[0] != shard.pair))


def run(
    runner: Runner,
    settings: FilterSettings,
    cleaned: Cleaned,
    code: JobCode,
    earlier: EarlierModels,
    scored: Scored | None,
) -> tuple[Filtered, Findings]:
    # 1. Find out what the parent, the champion and any other named model were trained on.
    lacking = holdout.lacking_splits(settings, cleaned.sets)
    to_avoid = earlier.find_others() if lacking else []
    parent = training_history(earlier.parent, runner)
    others = [training_history(each, runner) for each in to_avoid]

    # 2. Apply the rules and find the repeated rows, unless the score stage has had that done.
    screening = scored.screening if scored else screen(runner, settings, cleaned, code)
    chunks, exact, near = list(screening.screened), screening.exact, screening.near

    # 3. Drop the rows with low scores now, so that none of them is held out.
    scores = thresholds.find(runner, settings, scored) if scored else {}
    judged = thresholds.screen_again(runner, screening.screened, scores)
    screened = screening.screened | judged
    findings = Findings(screening, scores, histograms.run(runner, scored, scores) if scored else [])

    # 4. Hold out any valid or test set that a pair lacks, and hash the rows of all sets.
    # Where a threshold applies, a row with no score has not passed it, and cannot be held out.
    repeats = exact | {chunk: rows for chunk in judged if (rows := screening.unscored(chunk))}
    held_out = holdout.hold_out(runner, settings, lacking, screened, repeats, parent, others)
    set_hashes = overlap.hash_sets(runner, cleaned.sets, held_out.sets, settings.texts)

    # 5. Combine these findings into a mask for each chunk.
    calls = {
        chunk: {
            "screened": screened[chunk],
            "duplicates": exact.get(chunk),
            "near_duplicates": near.get(chunk),
            "held_out": held_out.choice.rows if held_out.choice else None,
            "gives_held_out": chunk in held_out.source_chunks,
            "keys": held_out.match_keys.get(chunk) if chunk.rules.drop_overlap else None,
            "sets": set_hashes,
            "drop_overlap": chunk.rules.drop_overlap,
        }
        | ({"pair": chunk.pair} if settings.directions.are_several else {})
        for chunk in chunks
    }
    masks = map_chunks(runner, MAKE_MASK, calls)

    # 6. Rank the rows that are left by the in-domain sample, and mask the worst of them too.
    unselected = domain_selection.select(runner, settings, cleaned, screened, masks)
    again = {chunk: calls[chunk] | {"unselected": rows} for chunk, rows in unselected.items()}
    masks |= map_chunks(runner, MAKE_MASK, again)

    # 7. Count the valid and test rows that the training data has too.
    sets, outputs = cleaned.sets + held_out.sets, list(masks.values())
    counts = overlap.count(runner, sets, set_hashes, outputs, parent.for_task(settings.task))

    kept = list(map(_kept_rows, cleaned.training, outputs))
    filtered = Filtered(settings.directions, kept, outputs, sets, counts, held_out.choice, parent)
    return filtered, findings


STAGE = Stage(
    follows=("clean", "score"),
    settings=FilterSettings.of,
    inputs=lambda got: (got[Cleaned], got[JobCode], got[EarlierModels], got.get(Scored)),
    run=run,
    keys=(
        "filter.",
        "scores.",
        "select.",
        "data.holdout",
        "data.unseen_by",
        "data.partitions",
        "languages",
        "directions",
    ),
    source_keys=("filter",),
)
