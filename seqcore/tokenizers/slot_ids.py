"""What training needs to know of a vocabulary to add codes to rows of ids. It needs only NumPy."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class SlotIds:
    placeholders: np.ndarray
    openings: np.ndarray
    closings: np.ndarray
    space: int | None  # The token before a slot that starts a word, if spaces have a token.
    is_shared: bool  # The other side has the same vocabulary.
    # These have a value for each token.
    is_letters: np.ndarray
    has_space: np.ndarray  # A space comes before it.
    stands_alone: np.ndarray  # It is in a script without spaces, and so counts as a word.
