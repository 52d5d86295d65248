"""Times the data stages against the tools that they replace, on generated pairs."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import sentencepiece

from benchmarks.generate import write_pairs
from benchmarks.processes import Measurement, measure_peer, measure_seqmill
from seqcore.base.ragged import Ragged
from seqcore.text.columns import text_array
from seqmill import load_job
from seqmill.stages.encode.stage import Encoded, final_masks, read_ids
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.workflows.run import prepared_data

_JOB = 'name = "b"\nlanguages = ["en", "de"]\n[data]\nholdout = 0\ntrain = [{{ path = {} }}]\n'


def _seqmill(folder: Path, paths: str | list[str], command: str, *arguments: str) -> Measurement:
    (folder / "job.toml").write_text(_JOB.format(json.dumps(paths)))
    return measure_seqmill(folder, command, "job.toml", *arguments)


def _report(peer: str, peer_seconds: float, timings: dict[str, float]) -> None:
    print(f"{peer:44}{peer_seconds:8.1f} s")
    for name, seconds in timings.items():
        print(f"{f'seqmill, {name}':44}{seconds:8.1f} s{peer_seconds / seconds:7.1f}x")


def _stage_seconds(run: Measurement) -> dict[str, float]:
    return {name: round(stage["seconds"], 1) for name, stage in run.result["stages"].items()}


def words(folder: Path, peers: str, pairs: int = 1_000_000) -> None:
    write_pairs([folder / "a.tsv"], pairs)
    settings = "tokenizer.kind=word", "clean.lowercase=true", "filter.enabled=false"
    ours = _seqmill(folder, "a.tsv", "run", *settings, "--until", "encode")
    peer = measure_peer(peers, "datasets", folder)
    _report("datasets.map, 2 processes", peer.seconds, {"whole process": ours.seconds})
    job = load_job(folder / "job.toml", settings)
    with prepared_data(job, folder / "store", "encode") as flow:
        tokens = sum(sum(shard.metadata["tokens"]) for shard in flow.results[Encoded].shards)
    print(f"Stages: {_stage_seconds(ours)}. Tokens: {tokens:,} and {peer.result:,}.")


def filters(folder: Path, peers: str, pairs: int = 2_000_000) -> None:
    write_pairs([folder / "a.en", folder / "a.de"], pairs)
    paths = ["a.en", "a.de"]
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


def bpe(folder: Path, peers: str, pairs: int = 1_000_000) -> None:
    write_pairs([folder / "a.tsv"], pairs)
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
            for side, ids in zip(kept.read()[1], read_ids(shard.path), strict=True):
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


def main() -> None:
    works = {each.__name__: each for each in (words, filters, bpe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument(
        "--peers",
        metavar="PYTHON",
        default=sys.executable,
        help="an interpreter that has the peers",
    )
    parser.add_argument("--pairs", type=int)
    options = parser.parse_args()
    size = {"pairs": options.pairs} if options.pairs else {}
    with tempfile.TemporaryDirectory() as folder:
        works[options.work](Path(folder), options.peers, **size)


if __name__ == "__main__":
    main()
