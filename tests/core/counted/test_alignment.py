"""The lexicon and its scores, against loops over sets of words."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.counted import alignment
from seqcore.counted.alignment import Lexicon, count_lexicon
from seqcore.text.columns import Words, text_array
from seqcore.text.stems import stems


def stems_of(lines):
    return stems(Words.split(text_array(lines)))


def plain_scores(pairs):
    left, right = (Counter(word for pair in pairs for word in pair[side]) for side in (0, 1))
    together, total = Counter(cell for pair in pairs for cell in product(*pair)), len(pairs)
    ties = {}
    for (x, y), count in together.items():
        a, b = left[x] - 1, right[y] - 1
        spread = (a + 1) * (1 - a / (total + 1)) * (b + 1) * (1 - b / (total + 1))
        if count > 1 and (phi := (count - 1 - a * b / total) / math.sqrt(spread)) > 0.04:
            ties[x, y] = phi
    for x in left.keys() & right.keys():
        ties[x, x] = max(ties.get((x, x), 0), 0.8 * min(left[x], right[x]) / max(left[x], right[x]))
    weights = {cell: float(np.float32(math.sqrt(tie))) for cell, tie in ties.items()}

    def best(cells, side, word):
        return max((weights[c] for c in cells if c[side] == word), default=0)

    for pair in pairs:
        cells = [cell for cell in product(*pair) if cell in weights]
        links = [c for c in cells if weights[c] == best(cells, 0, c[0]) == best(cells, 1, c[1])]
        found, possible = (
            math.sqrt(math.prod(sum(best(own, side, x) for x in pair[side]) for side in (0, 1)))
            for own in (links, weights)
        )
        yield (found + 0.6) / (possible + 2)


@given(
    st.lists(st.tuples(*(st.sets(st.sampled_from(x)) for x in ("abcde", "deuvw"))), min_size=1),
    st.sampled_from([1, 3]),
)
def test_scores_are_those_of_plain_loops_however_the_work_is_divided(pairs, parts):
    sides = [stems_of([" ".join(pair[side]) for pair in pairs]) for side in (0, 1)]
    entries = pa.concat_tables(count_lexicon(*sides, part, parts) for part in range(parts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "_CELLS_AT_ONCE", 7)
        scores = Lexicon.of(entries).scores(*sides)
    assert scores.tolist() == pytest.approx(list(plain_scores(pairs)), abs=1e-6)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_a_pair_of_words_that_occur_nowhere_else_does_not_vouch_for_itself():
    sides = (
        stems_of(["cat", "cat", "dog", "dog", "zebra"]),
        stems_of(["chat", "chat", "chien", "chien", "vélo"]),
    )
    *known, alone = Lexicon.of(count_lexicon(*sides)).scores(*sides)
    assert alone == pytest.approx(0.3)
    assert min(known) > 0.4


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ('"Translations," he translated.', "trans HE"),
        ("l'été 2024/25?", "l ÉTÉ ２０２４ 25 ？"),
        ("東京都はコーヒー", "東京 京都 は コー ーヒ ヒー"),
        ("ภาษาไทย", "ภาษ าษา ษาไ าไท ไทย"),
        ("… 😀 --", ""),
    ],
)
def test_stems_are_prefixes_or_in_unspaced_scripts_ngrams(text, same):
    ours, theirs = stems_of([text, same]).to_lists()
    assert ours == theirs
    assert len(ours) == len(same.split())
