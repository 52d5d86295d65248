"""What cutting lines into sentences gains on paragraphs, and what it costs on single sentences."""

import argparse
import time
from pathlib import Path

import sacrebleu

from benchmarks.corpus import read_lines
from seqcore.loading import load_model
from seqcore.text.sentence_splitting import SentenceSplitter


def in_paragraphs(lines: list[str], size: int) -> list[str]:
    return [" ".join(lines[at : at + size]) for at in range(0, len(lines), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a model that saw only sentences")
    parser.add_argument("source", type=Path, help="raw text, a sentence a line")
    parser.add_argument("reference", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = load_model(options.model)
    sources, references = read_lines(options.source), read_lines(options.reference)

    for size in (1, 3):
        lines, joined_references = in_paragraphs(sources, size), in_paragraphs(references, size)
        seconds, outputs = {False: float("inf"), True: float("inf")}, {}
        for split in (False, True) * (options.rounds if size == 1 else 1):
            started = time.process_time()
            outputs[split] = model.translate(lines, split_sentences=split)
            seconds[split] = min(seconds[split], time.process_time() - started)
        for split, translations in outputs.items():
            bleu = sacrebleu.corpus_bleu(translations, [joined_references])
            print(
                f"{size} sentence(s) a line, {'cut' if split else 'whole'}: BLEU {bleu.score:.1f}, "
                f"{bleu.ratio:.2f} of the reference's length, {seconds[split]:.2f} s of CPU"
            )

    splitter, started = SentenceSplitter(model.settings.languages[0]), time.process_time()
    cut = sum(len(splitter.split(line)) > 1 for line in sources)
    per_line = (time.process_time() - started) / len(sources)
    print(f"The splitter takes {per_line * 1e6:.0f} µs a line, and cuts {cut} of {len(sources)}.")


if __name__ == "__main__":
    main()
