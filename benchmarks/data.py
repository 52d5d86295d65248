"""Times the data stages against the tools that they replace, each as a whole process."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.corpus import write_spliced
from benchmarks.generate import write_pairs
from benchmarks.processes import measure, measure_peer, measure_seqmill
from benchmarks.races import Entrant, add_race_options, print_costs, race
from seqmill import load_job
from seqmill.stages.encode.stage import Encoded
from seqmill.workflows.run import prepared_data

_JOB = """
name = "b"
task = "{task}"
languages = {languages}
data = {{ holdout = 0, train = [{{ path = {paths} }}] }}
"""


def _write_job(folder: Path, paths: str | list[str], languages: list[str]) -> None:
    task = "translate" if len(languages) == 2 else "lm"
    job = _JOB.format(task=task, languages=json.dumps(languages), paths=json.dumps(paths))
    (folder / "job.toml").write_text(job)


def _race_to_ids(folder: Path, rounds: int, settings: list[str], peers: dict[str, Entrant]) -> None:
    """Race from raw text to ids. The first of the peers prints how many tokens it found."""
    settings = [*settings, "filter.enabled=false"]
    command = "run", "job.toml", *settings, "--until", "encode"
    runs = race(
        folder, rounds, partial(measure_seqmill, folder, *command, watch_memory=True), peers
    )
    with prepared_data(load_job(folder / "job.toml", settings), folder / "store", "encode") as flow:
        tokens = sum(sum(shard.metadata["tokens"]) for shard in flow.results[Encoded].shards)
    print_costs(runs["seqmill"])
    print(f"Tokens: {tokens:,}, and the peer's {runs[next(iter(peers))].result:,}.")


def words(folder: Path, options: argparse.Namespace) -> None:
    write_pairs([folder / "a.tsv"], options.rows)
    _write_job(folder, "a.tsv", ["en", "de"])
    peers: dict[str, Entrant] = {
        "datasets, tuned": partial(measure_peer, options.peers, folder, "datasets")
    }
    if script := options.script:
        command = options.peers, script.resolve(), "a.tsv", "script-cache"
        peers[script.name] = partial(measure, *command, folder=folder)
    _race_to_ids(folder, options.rounds, ["tokenizer.kind=word", "clean.lowercase=true"], peers)


def filters(folder: Path, options: argparse.Namespace) -> None:
    write_pairs([folder / "a.en", folder / "a.de"], options.rows)
    _write_job(folder, ["a.en", "a.de"], ["en", "de"])
    ours = partial(measure_seqmill, folder, "export", "job.toml", "--to", "text", "-o", "kept")
    peer = partial(measure_peer, options.peers, folder, "opusfilter")
    runs = race(folder, options.rounds, ours, {"OpusFilter": peer})
    kept = runs["seqmill"].result["rows"]["train"]
    print(f"Kept: {kept:,}, and the peer {runs['OpusFilter'].result:,}.")


def bpe(folder: Path, options: argparse.Namespace) -> None:
    if options.text:
        write_spliced(folder / "a.txt", options.text, options.rows)
        _write_job(folder, "a.txt", ["und"])
    else:
        write_pairs([folder / "a.en", folder / "a.de"], options.rows)
        _write_job(folder, ["a.en", "a.de"], ["en", "de"])
    peer = partial(measure_peer, options.peers, folder, "sentencepiece", options.pieces)
    settings = ["tokenizer.kind=bpe", f"tokenizer.size={options.pieces}"]
    _race_to_ids(folder, options.rounds, settings, {"SentencePiece": peer})


def main() -> None:
    works = {each.__name__: each for each in (words, filters, bpe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--script", type=Path, help="for words: a peer, given a file and a folder")
    parser.add_argument("--text", type=Path, help="for bpe: real lines to splice, in any script")
    parser.add_argument("--pieces", type=int, default=16_000, help="for bpe")
    add_race_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        works[options.work](Path(folder), options)


if __name__ == "__main__":
    main()
