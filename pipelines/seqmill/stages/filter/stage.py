"""The filter stage: writes masks, with a reason for every dropped row. No text is changed."""

from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.clean import ROWS, Cleaned
from seqmill.stages.filter import domain_selection, duplicates, holdout, overlap, rules
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.earlier_models import EarlierModels, joint_history, training_history
from seqmill.stages.filter.masks import MAKE_MASK
from seqmill.stages.filter.results import MASK, Filtered, KeptRows
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.job_code import JobCode


def _training_chunks(cleaned: Cleaned, settings: FilterSettings) -> list[TrainingChunk]:
    shards = (output.file(ROWS) for output in cleaned.shards)
    return [
        TrainingChunk(raw, next(shards), scanned, source_rules)
        # The training sources come first among all sources.
        for scanned, source_rules in zip(cleaned.sources, settings.source_rules, strict=False)
        for raw in scanned.chunks
    ]


def _source_tag(chunk: TrainingChunk) -> str | None:
    translate = chunk.scanned.source.translate
    return translate.tag if translate else None


def run(
    runner: Runner,
    settings: FilterSettings,
    cleaned: Cleaned,
    code: JobCode,
    earlier: EarlierModels,
) -> Filtered:
    chunks, texts = _training_chunks(cleaned, settings), len(settings.languages)

    # 1. Find out what the parent and the champion were trained on.
    champions = earlier.find_champions() if settings.held_out_splits else []
    parent = training_history(earlier.parent, runner)
    champion = joint_history(champions, runner)

    # 2. Apply the rules that judge each row on its own, and hash the rows that pass.
    screened = rules.screen_chunks(runner, settings, chunks, code, has_sets=bool(cleaned.sets))

    # 3. Find the rows that repeat an earlier row, exactly or in their letters.
    exact = duplicates.find_exact(runner, screened, settings.partitions)
    near = duplicates.find_near(runner, screened, settings.partitions)

    # 4. Hold out any valid or test set that the job lacks, and hash the rows of all sets.
    held_out = holdout.hold_out(runner, settings, cleaned, screened, exact, parent, champion)
    set_hashes = overlap.hash_sets(runner, cleaned.sets, held_out.sets, texts)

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

    kept = [KeptRows(chunk.shard, masks[chunk].file(MASK), _source_tag(chunk)) for chunk in chunks]
    return Filtered(kept, outputs, sets, counts, held_out.choice, parent)


STAGE = Stage(
    follows=("clean",),
    settings=FilterSettings.of,
    inputs=lambda results: (results[Cleaned], results[JobCode], results[EarlierModels]),
    run=run,
    keys=("filter.", "select.", "data.holdout", "data.partitions", "languages"),
    source_keys=("filter",),
)
