"""Scores the pairs of a TSV file with sentence-transformers, called directly."""

import sys
from pathlib import Path


def main(model: str, pairs: str, batch_size: str) -> None:
    import numpy as np
    from sentence_transformers import SentenceTransformer

    rows = [line.split("\t") for line in Path(pairs).read_text("utf-8").rstrip("\n").split("\n")]
    texts = [text for row in rows for text in row]
    encoder = SentenceTransformer(model, device="cpu")
    vectors = encoder.encode(texts, batch_size=int(batch_size), normalize_embeddings=True)
    np.save("cosines.npy", (vectors[::2] * vectors[1::2]).sum(axis=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
