"""The sides of a table whose names do not tell them, by what each column holds."""

from collections.abc import Sequence
from itertools import permutations

from seqmill.config.data import LABEL
from seqmill.sources.columns.cell_kinds import NOT_TEXT, Kind, filled, is_a_task_on
from seqmill.sources.columns.direction import are_reversed
from seqmill.sources.columns.sample import Sample
from seqmill.sources.decoding import FormatError
from seqmill.sources.records import ReadOptions

Places = tuple[int, ...]

_PROSE = (Kind.TEXT, Kind.WORD)
_FEWEST_ROWS_OF_IDS = 3
_FEWEST_ROWS_OF_LABELS = 20
_MOST_COLUMNS_IDENTIFIED = 6


def _has_other_language_columns(sample: Sample, picked: Places, others: Sequence[int]) -> bool:
    """In a table of several languages, the job's may not be the first two."""
    if len(picked) != 2:
        return False

    def are_ours(source: int, target: int) -> bool:
        return are_reversed(sample.cells(target), sample.cells(source), sample.languages)

    pairs = permutations([*picked, *others][:_MOST_COLUMNS_IDENTIFIED], 2)
    return any(are_ours(*pair) for pair in pairs if {*pair} != {*picked}) and not are_ours(*picked)


def _among_texts(
    sample: Sample, texts: Sequence[int], count: int, allows_more: bool
) -> Places | None:
    picked = tuple(texts[:count])
    kinds, is_leading = set(map(sample.kind, picked)), picked == tuple(range(count))
    rest = [at for at in texts[count:] if sample.is_dense(at)]
    rivals = [at for at in rest if sample.kind(at) == Kind.TEXT or kinds != {Kind.TEXT}]
    if not rivals:
        skips_a_label = any(sample.kind(at) == Kind.LABEL for at in range(picked[-1]))
        return None if len(kinds) > 1 and skips_a_label and not is_leading else picked
    sentences = [
        at
        for at in (*picked, *rivals)
        if sample.kind(at) == Kind.TEXT and sample.is_dense(at) and not sample.is_numbering(at)
    ]
    may_be_names = len(sentences) >= count and not {*picked} <= {*sentences}
    if not (is_leading and allows_more) or may_be_names:
        return None
    return None if _has_other_language_columns(sample, picked, rivals) else picked


def has_one_side_of_data(sample: Sample, sides: Sequence[int]) -> bool:
    """Say whether text is paired with ids, URLs or the like. Digits beside digits are a task."""
    data = [at for at in sides if _is_data(sample, at)]
    if len(data) != 1 or len(sides) != 2 or len(sample.rows) < _FEWEST_ROWS_OF_IDS:
        return False
    [text] = set(sides) - set(data)
    if sample.kind(data[0]) == Kind.KEY and sample.is_numbering(text):
        return False  # A generated corpus, such as "w3" beside "word number 10".
    return not is_a_task_on(sample.cells(data[0]), sample.cells(text))


def _is_data(sample: Sample, column: int) -> bool:
    if sample.kind(column) == Kind.LANGUAGE:
        return sample.holds_our_codes(column)
    return sample.kind(column) in NOT_TEXT


def _starts_with_labels(sample: Sample, source: int, target: int) -> bool:
    """A few words, each with many different sentences, are subjects or origins."""
    targets = sample.cells(target)
    return (
        (sample.kind(source), sample.kind(target)) == (Kind.LABEL, Kind.TEXT)
        and len(set(sample.cells(source))) > 1
        and len(set(targets)) >= max(_FEWEST_ROWS_OF_LABELS, len(targets) / 2)
        and not sample.is_numbering(target)
    )


def _are_sides(sample: Sample, leading: Places, used: Sequence[int]) -> bool:
    """Say whether the first columns are the sides though some hold no text, as in digit tasks."""
    data = [at for at in leading if _is_data(sample, at)]
    if len(used) > len(leading) and data:
        alike = tuple(at for at in used if sample.kind(at) == sample.kind(leading[0]))
        if alike != leading or any(sample.kind(at) == Kind.TEXT for at in used):
            return False
    if len(leading) == 1 or len(sample.rows) < _FEWEST_ROWS_OF_IDS:
        return True
    return not (
        any(sample.kind(at) == Kind.ADDRESS for at in data)
        or has_one_side_of_data(sample, leading)
        or _starts_with_labels(sample, *leading[:2])
    )


def _numbers_the_other(sample: Sample, sides: Places) -> bool:
    """Say whether one side only counts the other's sentences, as "Gen 1:3" or "(12)" does."""
    if len(sides) != 2 or len(sample.rows) < _FEWEST_ROWS_OF_LABELS:
        return False
    for ids, text in permutations(sides):
        cells, sentences = sample.cells(ids), sample.cells(text)
        is_counted = sample.is_numbering(ids) and all(any(map(str.isdigit, c)) for c in cells)
        is_prose = len(set(" ".join(sentences).split())) > 2 * len(sentences)
        if is_counted and is_prose and not sample.is_numbering(text):
            return not is_a_task_on(cells, sentences)
    return False


def _texts(sample: Sample, used: Sequence[int], count: int, allows_more: bool) -> Places | None:
    texts = [at for at in used if sample.kind(at) in _PROSE]
    if len(texts) >= count:
        picked = _among_texts(sample, texts, count, allows_more)
        return None if picked and _numbers_the_other(sample, picked) else picked
    # A small or generated corpus repeats its few texts, as a column of labels does.
    repeated = [at for at in used if sample.kind(at) == Kind.LABEL]
    if len(repeated) == count and not texts:
        return tuple(repeated)
    is_wider = len(used) > count and not allows_more
    leading = tuple(used[:count] if len(used) >= count else range(count))
    return leading if not is_wider and _are_sides(sample, leading, used) else None


def _texts_and_label(sample: Sample, used: Sequence[int], count: int) -> Places | None:
    def repeats(column: int) -> bool:
        values = filled(sample.cells(column))
        return len(set(values)) < len(values) or len(values) < _FEWEST_ROWS_OF_IDS

    texts = [at for at in used if sample.kind(at) == Kind.TEXT and sample.is_dense(at)]
    if not texts:  # A generated corpus repeats its few texts, as a column of labels does.
        rest = [at for at in used if sample.kind(at) != Kind.NUMBER]
        texts = rest if all(sample.kind(at) == Kind.LABEL for at in rest) else []
    others = [at for at in used if at not in texts]
    if len(used) <= count:
        last = used[-1] if len(used) == count else count - 1
        if last not in texts or not others:
            return tuple(used) if len(used) == count else tuple(range(count))
        first, labels = (set(sample.cells(at)) for at in (others[0], last))
        if len(labels) <= len(first) / 2 or (
            sample.kind(others[0]) == Kind.WORD and not repeats(others[0])
        ):
            return tuple(used)
    named = [at for at in others if sample.name(at).words == (LABEL,)]
    found = named or [at for at in others if repeats(at) and sample.is_dense(at)]
    return (*texts, *found) if len(texts) == count - 1 and len(found) == 1 else None


def unclear_columns(sample: Sample, reading: ReadOptions) -> FormatError:
    line, first = sample.rows[0]
    return FormatError(
        line,
        f"it is unclear which columns to read ({sample.describe()}). The first row has "
        f"{', '.join(repr(cell.strip()[:40]) for cell in first[:10])}. Set the source's `columns` "
        f"to a number from 1 for {' and one for '.join(reading.languages)}.",
    )


def sides_by_kind(
    sample: Sample, reading: ReadOptions, score: int | None, allows_more: bool
) -> Places:
    """With `allows_more`, further columns of text may follow the first, as comments do."""
    count = len(reading.languages)
    used = [at for at in sample.columns if at != score and sample.kind(at) != Kind.EMPTY]
    if reading.is_labelled:
        found = _texts_and_label(sample, used, count)
    elif reading.is_tagged and len(used) <= count:
        found = tuple(range(count))
    else:
        found = _texts(sample, used, count, allows_more)
    if found is None:
        raise unclear_columns(sample, reading)
    return found
