"""The statistics of text that its preparation's cost depends on, for real and generated files."""

import argparse
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from benchmarks.corpus import read_lines
from seqcore.base.hashing import hash_together
from seqcore.text.columns import text_array

_SAMPLE_WORDS = 200_000  # Most statistics change with the size, so each file gives as many words.
_SIZES = (20_000, 200_000, 500_000, 2_000_000, 20_000_000)
_PIECES = 4_000


def _pieces(lines: list[str]) -> int:
    """Return the number of pieces in the lines, with BPE that is learnt from them."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=_PIECES,
        minloglevel=2,
    )
    encoder = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return sum(map(len, encoder.encode(lines)))


def statistics(lines: list[str]) -> dict[str, str]:
    """Describe the distinct lines that are not blank."""
    lines = list(filter(None, dict.fromkeys(map(str.strip, lines))))
    rows = pc.utf8_split_whitespace(text_array(lines))
    lengths = np.asarray(pc.list_value_length(rows))
    ids = np.asarray(rows.flatten().dictionary_encode().indices)  # Numbered as they first occur.
    sample = lines[: np.searchsorted(lengths.cumsum(), _SAMPLE_WORDS)]
    words, text = int(lengths[: len(sample)].sum()), "\n".join(sample).encode()
    trigrams = hash_together([ids[start : words - 2 + start] for start in range(3)])
    return {
        "words a line": f"{lengths.mean():.1f} ± {lengths.std():.1f}",
        "bytes a word": f"{len(text) / words:.1f}",
        **{f"distinct in {n:,} words": f"{ids[:n].max() + 1:,}" for n in _SIZES if n <= len(ids)},
        "distinct trigrams": f"{len(np.unique(trigrams)) / len(trigrams):.0%}",
        "zstd's ratio": f"{len(text) / len(pa.compress(text, 'zstd')):.1f}",
        "pieces a word": f"{_pieces(sample) / words:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help=f"of {_SAMPLE_WORDS:,} words or more")
    for file in parser.parse_args().files:
        figures = (f"{name} {value}" for name, value in statistics(read_lines(file)).items())
        print(f"{file.name}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
