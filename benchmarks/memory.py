"""A training worker's peak memory as it reads through corpora of growing size."""

import argparse
import resource
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa

from benchmarks.corpus import generated
from benchmarks.processes import in_new_process
from seqcore.base.memory import keep_freed_memory
from seqcore.text.columns import lists_to_arrow
from seqcore.training.batching import Position, Shard, plan_batches
from seqcore.training.config import TrainConfig
from seqmill.engine.tables import write_table
from seqmill.stages.encode.stage import IDS, read_ids

_SHARD_ROWS = 100_000


def _peak_megabytes(folders: list[Path]) -> float:
    """Return the peak memory of making one epoch's batches. It leaves out the model's own."""
    keep_freed_memory()
    shards = [Shard(_SHARD_ROWS, partial(read_ids, folder)) for folder in folders]
    for _, after in plan_batches(shards, TrainConfig(batch_tokens=25_000), 1, Position()):
        if after.epoch:
            break
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[2, 20], help="of rows")
    sizes = [millions * 1_000_000 for millions in parser.parse_args().millions]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch) / str(index) for index in range(max(sizes) // _SHARD_ROWS)]
        for seed, folder in enumerate(folders):
            folder.mkdir()
            sides = enumerate(generated(_SHARD_ROWS, 32_000, seed))
            write_table(folder / IDS, pa.table({f"ids_{i}": lists_to_arrow(s) for i, s in sides}))
        for rows in sizes:
            peak = in_new_process(_peak_megabytes, folders[: rows // _SHARD_ROWS])
            print(f"{rows:>12,} rows{peak:8,.0f} MB")


if __name__ == "__main__":
    main()
