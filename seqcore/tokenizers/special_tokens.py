"""`SpecialIds`: the ids with which a tokenizer frames text, and seqmill's own values for them."""

from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged

# Every vocabulary that seqmill learns starts with these, and its own models are built on that.
PAD, BOS, EOS, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<bos>", "<eos>", "<unk>")
WORD_START = "▁"  # SentencePiece puts it before each word.
CONTINUATION = "##"  # WordPiece puts it before each piece inside a word.
# The id of a masked token in a masked language model's input. No vocabulary contains it.
BLANK = -1
# Stands for a token that a published vocabulary lacks, or that it also uses for something else.
NO_TOKEN = -2


@dataclass(frozen=True)
class Frame:
    """The ids around each row, such as a prompt, a language code or the end of the sentence."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.before) + len(self.after)

    def around(self, rows: Ragged) -> Ragged:
        return rows.surrounded(self.before, self.after)

    def blanks_around(self, rows: Ragged, blank: int) -> Ragged:
        """Return a value for each token of the framed rows, from one for each token of the text."""
        return rows.surrounded((blank,) * len(self.before), (blank,) * len(self.after))


@dataclass(frozen=True, kw_only=True)
class SpecialIds:
    pad: int  # Fills a batch, and is never a target.
    eos: int  # Ends every output.
    unk: int
    start: int  # A translator's first input on the target side.
    line_start: int  # A language model's first input.
    source: Frame
    target: Frame
    row: Frame  # Around an encoder's text, or around its pair of texts.
    between: tuple[int, ...]  # Between the two texts of a pair.
    control: tuple[int, ...]  # Every id that stands for no text.
    never_written: tuple[int, ...] = ()
    other_ends: tuple[int, ...] = ()  # Only `eos` may follow these, such as a line break.
    mask: int = BLANK

    def text_ids(self, vocabulary_size: int) -> np.ndarray:
        return np.setdiff1d(np.arange(vocabulary_size), self.control, assume_unique=True)


OWN_IDS = SpecialIds(
    pad=PAD,
    eos=EOS,
    unk=UNK,
    start=BOS,
    line_start=EOS,
    source=Frame(after=(EOS,)),
    target=Frame(after=(EOS,)),
    row=Frame((BOS,), (EOS,)),
    between=(EOS,),
    control=(PAD, BOS, EOS, UNK),
    never_written=(PAD, BOS),
)
