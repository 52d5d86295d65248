"""The sentence BLEU of Dive into Deep Learning, from 0 to 1, averaged over the rows."""

import math
from collections import Counter
from collections.abc import Sequence

from seqcore.metrics.metric import TextMetric, ratio
from seqcore.metrics.sums import Sums
from seqcore.metrics.translation import Translations
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.tokenizers.splitters import WordSplitter
from seqcore.tokenizers.wordwise import split_words


def sentence_bleu(output: Sequence[str], reference: Sequence[str], order: int) -> float:
    """Return the book's score, in which longer matches weigh more."""
    if not output:
        return 0.0
    score = math.exp(min(0, 1 - len(reference) / len(output)))
    for n in range(1, min(order, len(output)) + 1):
        written, wanted = (
            Counter(tuple(words[at : at + n]) for at in range(len(words) - n + 1))
            for words in (output, reference)
        )
        score *= ((written & wanted).total() / written.total()) ** 0.5**n
    return score


def _row_sums(texts: Translations) -> list[Sums]:
    """Score the tokens of the `word` tokenizer, which splits as the book does."""
    cleaning, order = CleanConfig(lowercase=texts.scorer.lowercase), texts.config.d2l_bleu
    assert order is not None
    outputs, references = (
        split_words(clean(text_array(lines), cleaning), WordSplitter(), ()).to_lists().to_pylist()
        for lines in (texts.outputs, texts.references[0])
    )
    pairs = zip(outputs, references, strict=True)
    return [{"d2l_bleu": sentence_bleu(*pair, order), "rows": 1} for pair in pairs]


D2L_BLEU = TextMetric(
    "d2l_bleu", "D2L BLEU", ratio("d2l_bleu", "rows"), row_sums=_row_sums, number_format=".3f"
)
