import math

import pytest

from seqcore.metrics.d2l_bleu import sentence_bleu


@pytest.mark.parametrize(
    ("output", "reference", "order", "expected"),
    [
        ("il est mouillé .", "il est calme .", 2, 0.658),  # The book's own example.
        ("A B B C D", "A B C D E F", 3, math.exp(-0.2) * 0.8**0.5 * 0.75**0.25 / 3**0.125),
        ("va !", "va !", 4, 1),
        ("! va", "va !", 2, 0),
        ("", "va !", 2, 0),
    ],
)
def test_the_books_sentence_bleu(output, reference, order, expected):
    assert sentence_bleu(output.split(), reference.split(), order) == pytest.approx(
        expected, abs=5e-4
    )
