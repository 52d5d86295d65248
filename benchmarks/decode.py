"""Sentences per second, for the same trained weights in seqmill and in Transformers."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from benchmarks.corpus import read_lines
from benchmarks.trial import ToolRun, Trial, compare, write_rows
from seqcore.inference.model_folder import WEIGHTS_FILE, read_processor, read_settings
from seqcore.text.cleaning import clean
from seqcore.text.columns import text_array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model folder, with tied tables and sinusoids")
    parser.add_argument("lines", type=Path, help="raw text to translate")
    parser.add_argument("--peers", metavar="PYTHON", required=True, help="has Transformers")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precisions", nargs="+", default=["fp32", "bf16"], help="for the peer")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    settings = read_settings(options.model)
    tokenizer, _ = read_processor(options.model, settings).tokenizers
    rows = tokenizer.encode(clean(text_array(read_lines(options.lines)), settings.clean))
    with tempfile.TemporaryDirectory() as folder:
        write_rows(Path(folder), "source", rows)
        shutil.copy(options.model / WEIGHTS_FILE, folder)
        trial = Trial(
            work="decode",
            folder=folder,
            vocabulary=len(tokenizer.vocabulary),
            model=asdict(settings.network) | {"ff": settings.network.ff_width},
            device=options.device,
            precision="fp32",
            batch=options.batch_size,
            beam=options.beam,
        )
        entries = {"seqmill, fp32": ToolRun(sys.executable, "seqmill", trial)}
        for precision, attention, threaded in product(
            options.precisions, ("eager", "sdpa"), (False, True)
        ):
            peer_options = {"attention": attention, "side_by_side": threaded}
            peer_trial = replace(trial, precision=precision, options=peer_options)
            name = f"Transformers, {precision}, {attention}" + (", threads" if threaded else "")
            entries[name] = ToolRun(options.peers, "transformers", peer_trial)
        ours, peer, *_ = compare(entries, options.rounds, "sentences/s").values()
    same = sum(a == b for a, b in zip(ours["outputs"], peer["outputs"], strict=True))
    print(f"In fp32, {same} of {len(rows)} outputs are the same.")


if __name__ == "__main__":
    main()
