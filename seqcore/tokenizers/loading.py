"""Loads tokenizers of any kind."""

from collections.abc import Sequence
from pathlib import Path

from seqcore.tokenizers.config import PublishedTokenizerConfig, SplitterConfig, TokenizerConfig
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.wordwise import load_wordwise


def load_tokenizers(
    folders: Sequence[Path], config: TokenizerConfig, splittings: Sequence[SplitterConfig]
) -> Sequence[Tokenizer]:
    """Return each side's tokenizer, from a folder for each side or one that the sides share."""
    if not isinstance(config, PublishedTokenizerConfig):
        return load_wordwise(folders, config, splittings)
    from seqcore.tokenizers.published.tokenizer import load_published  # Slow to import.

    return load_published(folders[0], config, len(splittings))
