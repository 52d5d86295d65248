"""Times the data stages against the tools that they replace, on pairs spliced from real ones."""

import argparse
import gzip
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from benchmarks.corpus import read_lines
from benchmarks.processes import Measurement, measure_peer, measure_seqmill
from seqcore.base.ragged import Ragged
from seqcore.text.columns import text_array
from seqmill import load_job
from seqmill.stages.encode.stage import Encoded, final_masks, read_ids
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.workflows.run import prepared_data

_ROWS_AT_ONCE = 100_000
_JOB = 'name = "b"\nlanguages = ["en", "fr"]\n[data]\nholdout = 0\ntrain = [{{ path = {} }}]\n'


def splice(real: Path, pairs: int, files: Sequence[Path]) -> None:
    """Join the first half of a random pair to the second half of another, on both sides."""
    rows = [line.split("\t")[:2] for line in read_lines(real) if "\t" in line]
    halves = [
        (
            text_array([" ".join(words[: (len(words) + 1) // 2]) for words in side]),
            text_array([" ".join(words[(len(words) + 1) // 2 :]) for words in side]),
        )
        for side in ([row[index].split(" ") for row in rows] for index in range(2))
    ]
    space, tab, end, nothing = (
        pa.scalar(text, pa.large_string()) for text in (" ", "\t", "\n", "")
    )
    random = np.random.default_rng(0)
    for _ in range(pairs // _ROWS_AT_ONCE):
        first, second = random.integers(len(rows), size=(2, _ROWS_AT_ONCE))
        sides = [
            pc.binary_join_element_wise(a.take(first), b.take(second), space) for a, b in halves
        ]
        columns = [pc.binary_join_element_wise(*sides, tab)] if len(files) == 1 else sides
        for file, column in zip(files, columns, strict=True):
            data = pc.binary_join_element_wise(column, nothing, end).buffers()[2].to_pybytes()
            with file.open("ab") as out:
                out.write(gzip.compress(data, 1) if file.suffix == ".gz" else data)


def _seqmill(
    folder: Path, paths: str | list[str], command: str, *arguments: str, watch_memory: bool = False
) -> Measurement:
    (folder / "job.toml").write_text(_JOB.format(json.dumps(paths)))
    return measure_seqmill(folder, command, "job.toml", *arguments, watch_memory=watch_memory)


def _report(peer: str, peer_seconds: float, timings: dict[str, float]) -> None:
    print(f"{peer:44}{peer_seconds:8.1f} s")
    for name, seconds in timings.items():
        print(f"{f'seqmill, {name}':44}{seconds:8.1f} s{peer_seconds / seconds:7.1f}x")


def _stage_seconds(run: Measurement) -> dict[str, float]:
    return {name: round(stage["seconds"], 1) for name, stage in run.result["stages"].items()}


def words(real: Path, folder: Path, peers: str, pairs: int = 5_000_000) -> None:
    splice(real, pairs, [folder / "a.tsv"])
    settings = "tokenizer.kind=word", "clean.lowercase=true", "filter.enabled=false"
    ours = _seqmill(folder, "a.tsv", "run", *settings, "--until", "encode")
    peer = measure_peer(peers, "datasets", folder)
    _report("datasets.map, 2 processes", peer.seconds, {"whole process": ours.seconds})
    job = load_job(folder / "job.toml", settings)
    with prepared_data(job, folder / "store", "encode") as flow:
        tokens = sum(sum(shard.metadata["tokens"]) for shard in flow.results[Encoded].shards)
    print(f"Stages: {_stage_seconds(ours)}. Tokens: {tokens:,} and {peer.result:,}.")


def filters(real: Path, folder: Path, peers: str, pairs: int = 10_000_000) -> None:
    splice(real, pairs, [folder / "a.en", folder / "a.fr"])
    paths = ["a.en", "a.fr"]
    ours = _seqmill(folder, paths, "run", "--until", "filter")
    export = _seqmill(folder, paths, "export", "--to", "text", "-o", "kept")
    again = _seqmill(folder, paths, "run", "filter.max_words=12", "--until", "filter")
    peer = measure_peer(peers, "opusfilter", folder)
    timings = {
        "filter stage": ours.result["stages"]["filter"]["seconds"],
        "a new threshold, whole process": again.seconds,
        "from raw files, whole process": ours.seconds,
        "the same, and export to text": ours.seconds + export.seconds,
    }
    _report("OpusFilter, 2 jobs", peer.seconds, timings)
    kept = ours.result["rows"]["kept"]
    print(f"Stages: {_stage_seconds(ours)}. Kept: {kept:,} and {peer.result:,}.")


def bpe(real: Path, folder: Path, peers: str, pairs: int = 5_000_000) -> None:
    splice(real, pairs, [folder / "a.tsv"])
    settings = "tokenizer.size=10000", "filter.enabled=false"
    ours = _seqmill(folder, "a.tsv", "run", *settings, "--until", "encode")
    peer_seconds = different = 0.0
    job = load_job(folder / "job.toml", settings)
    with prepared_data(job, folder / "store", "encode") as flow:
        vocabularies, shards = flow.results[Vocabularies], flow.results[Encoded].shards
        model = vocabularies.folders[0] / "sentencepiece.model"
        peer = sentencepiece.SentencePieceProcessor(model_file=str(model))
        pieces = text_array(peer.id_to_piece(list(range(len(peer)))))
        our_ids = vocabularies.load()[0].vocabulary.ids(pieces)
        for kept, shard in zip(final_masks(flow.results).kept, shards, strict=True):
            for side, ids in zip(kept.read()[1], read_ids(shard), strict=True):
                lines, started = side.text().to_pylist(), time.perf_counter()
                encoded = peer.encode(lines, num_threads=2)
                peer_seconds += time.perf_counter() - started
                peer_ids = Ragged.from_lists(encoded)
                is_same = np.array_equal(our_ids[peer_ids.values], ids.values)
                different += not (is_same and np.array_equal(peer_ids.offsets, ids.offsets))
    seconds = _stage_seconds(ours)
    timings = {"encode stage": seconds["encode"], "all stages from raw text": sum(seconds.values())}
    _report("SentencePiece, 2 threads, text in memory", peer_seconds, timings)
    print(f"Shards with a different piece: {different:.0f}.")


def scale(real: Path, folder: Path, peers: str, pairs: int = 20_000_000) -> None:
    for size in (pairs // 10, pairs):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            splice(real, size, [Path(scratch, "a.tsv.gz")])
            run = _seqmill(Path(scratch), "a.tsv.gz", "run", "--until", "ngram", watch_memory=True)
        peaks = {kind: round(peak) for kind, peak in run.megabytes.items()}
        print(f"{size:,} pairs: {run.seconds / size * 1e6:.2f} µs each. Peak MB: {peaks}.")
        print(f"Stages: {_stage_seconds(run)}.")


def main() -> None:
    works = {each.__name__: each for each in (words, filters, bpe, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("real", type=Path, help="tab-separated English and French")
    parser.add_argument(
        "--peers",
        metavar="PYTHON",
        default=sys.executable,
        help="an interpreter that has the peers",
    )
    parser.add_argument("--pairs", type=int, help="a multiple of 100,000")
    options = parser.parse_args()
    size = {"pairs": options.pairs} if options.pairs else {}
    with tempfile.TemporaryDirectory() as folder:
        works[options.work](options.real, Path(folder), options.peers, **size)


if __name__ == "__main__":
    main()
