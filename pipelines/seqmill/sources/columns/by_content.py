"""Finding a table's sides by what its columns hold, when their names do not tell."""

from collections.abc import Sequence
from itertools import permutations

from seqcore.tasks.spec import LABEL
from seqmill.sources.base.interface import FormatError
from seqmill.sources.columns.by_name import mismatch_error
from seqmill.sources.columns.cell_kinds import NOT_TEXT, CellKind, filled_cells, is_conversion_task
from seqmill.sources.columns.sample import TableSample
from seqmill.sources.columns.swapped_sides import seem_swapped

Sides = tuple[int, ...]  # The column of each side.

_FEWEST_ROWS_OF_IDS = 3
_FEWEST_ROWS_OF_LABELS = 20
_MAX_COLUMNS_IDENTIFIED = 6


def _has_other_language_columns(sample: TableSample, picked: Sides, others: Sequence[int]) -> bool:
    """Say whether other columns than `picked` hold the job's two languages."""
    if len(picked) != 2:
        return False

    def fits_job(source: int, target: int) -> bool:
        return seem_swapped(sample.cells(target), sample.cells(source), sample.languages)

    pairs = permutations([*picked, *others][:_MAX_COLUMNS_IDENTIFIED], 2)
    return any(fits_job(*pair) for pair in pairs if {*pair} != {*picked}) and not fits_job(*picked)


def _pick_among_texts(
    sample: TableSample, texts: Sequence[int], count: int, allows_more: bool
) -> Sides | None:
    """Return the first `count` columns of text, or None if others could as well be the sides."""
    picked = tuple(texts[:count])
    kinds, is_leading = set(map(sample.kind, picked)), picked == tuple(range(count))
    rest = [col for col in texts[count:] if sample.is_dense(col)]
    rivals = sample.of_kind(rest, CellKind.TEXT) if kinds == {CellKind.TEXT} else rest
    if not rivals:
        skips_a_label = sample.of_kind(range(picked[-1]), CellKind.LABEL)
        return None if len(kinds) > 1 and skips_a_label and not is_leading else picked
    prose = sample.of_kind([*picked, *rivals], CellKind.TEXT)
    sentences = [col for col in prose if sample.is_dense(col) and not sample.is_numbering(col)]
    may_be_names = len(sentences) >= count and not {*picked} <= {*sentences}
    if not (is_leading and allows_more) or may_be_names:
        return None
    return None if _has_other_language_columns(sample, picked, rivals) else picked


def pairs_text_with_ids(sample: TableSample, sides: Sequence[int]) -> bool:
    """Say whether one side is text and the other ids, URLs or the like, unrelated to the text."""
    not_text = [col for col in sides if _is_not_text(sample, col)]
    if len(not_text) != 1 or len(sides) != 2 or len(sample.rows) < _FEWEST_ROWS_OF_IDS:
        return False
    [text] = set(sides) - set(not_text)
    if sample.kind(not_text[0]) == CellKind.KEY and sample.is_numbering(text):
        return False  # A generated corpus, such as "w3" beside "word number 10".
    return not is_conversion_task(sample.cells(not_text[0]), sample.cells(text))


def _is_not_text(sample: TableSample, column: int) -> bool:
    if sample.kind(column) == CellKind.LANGUAGE:
        return sample.holds_job_languages(column)
    return sample.kind(column) in NOT_TEXT


def _starts_with_labels(sample: TableSample, source: int, target: int) -> bool:
    """Say whether `source` only gives each sentence's subject or origin, from a few labels."""
    targets = sample.cells(target)
    return (
        (sample.kind(source), sample.kind(target)) == (CellKind.LABEL, CellKind.TEXT)
        and len(set(sample.cells(source))) > 1
        and len(set(targets)) >= max(_FEWEST_ROWS_OF_LABELS, len(targets) / 2)
        and not sample.is_numbering(target)
    )


def _leading_are_sides(sample: TableSample, leading: Sides, used: Sequence[int]) -> bool:
    """Say whether the first columns are the sides although they are not text, as in arithmetic."""
    not_text = [col for col in leading if _is_not_text(sample, col)]
    if len(used) > len(leading) and not_text:
        alike = tuple(sample.of_kind(used, sample.kind(leading[0])))
        if alike != leading or sample.of_kind(used, CellKind.TEXT):
            return False
    if len(leading) == 1 or len(sample.rows) < _FEWEST_ROWS_OF_IDS:
        return True
    return not (
        sample.of_kind(not_text, CellKind.ADDRESS)
        or pairs_text_with_ids(sample, leading)
        or _starts_with_labels(sample, *leading[:2])
    )


def _one_side_is_numbering(sample: TableSample, sides: Sides) -> bool:
    """Say whether one side only numbers the other's sentences, like "Gen 1:3" or "(12)"."""
    if len(sides) != 2 or len(sample.rows) < _FEWEST_ROWS_OF_LABELS:
        return False
    for ids, text in permutations(sides):
        cells, sentences = sample.cells(ids), sample.cells(text)
        if not all(any(map(str.isdigit, cell)) for cell in cells) or not sample.is_numbering(ids):
            continue
        is_prose = len(set(" ".join(sentences).split())) > 2 * len(sentences)
        if is_prose and not sample.is_numbering(text):
            return not is_conversion_task(cells, sentences)
    return False


def _text_sides(
    sample: TableSample, used: Sequence[int], count: int, allows_more: bool
) -> Sides | None:
    texts = sample.of_kind(used, CellKind.TEXT, CellKind.WORD)
    if len(texts) >= count:
        picked = _pick_among_texts(sample, texts, count, allows_more)
        return None if picked and _one_side_is_numbering(sample, picked) else picked
    # A small or generated corpus repeats its few texts, so they look like labels.
    repeated = sample.of_kind(used, CellKind.LABEL)
    if len(repeated) == count and not texts:
        return tuple(repeated)
    is_wider = len(used) > count and not allows_more
    leading = tuple(used[:count] if len(used) >= count else range(count))
    return leading if not is_wider and _leading_are_sides(sample, leading, used) else None


def _text_and_label_sides(sample: TableSample, used: Sequence[int], count: int) -> Sides | None:
    def repeats(column: int) -> bool:
        values = filled_cells(sample.cells(column))
        return len(set(values)) < len(values) or len(values) < _FEWEST_ROWS_OF_IDS

    texts = [col for col in sample.of_kind(used, CellKind.TEXT) if sample.is_dense(col)]
    if not texts:  # A generated corpus repeats its few texts, so they look like labels.
        rest = [col for col in used if sample.kind(col) != CellKind.NUMBER]
        texts = rest if sample.of_kind(rest, CellKind.LABEL) == rest else []
    others = [col for col in used if col not in texts]
    if len(used) <= count:
        last = used[-1] if len(used) == count else count - 1
        if last not in texts or not others:
            return tuple(used) if len(used) == count else tuple(range(count))
        first, labels = (set(sample.cells(col)) for col in (others[0], last))
        are_terms = sample.kind(others[0]) == CellKind.WORD and not repeats(others[0])
        if len(labels) <= len(first) / 2 or are_terms:
            return tuple(used)
    named = [col for col in others if sample.name(col).words == (LABEL,)]
    label_columns = named or [col for col in others if repeats(col) and sample.is_dense(col)]
    return (*texts, *label_columns) if len(texts) == count - 1 and len(label_columns) == 1 else None


def unclear_columns_error(sample: TableSample) -> FormatError:
    line, first = sample.rows[0]
    if sample.options.rows_state_languages:  # No choice of columns would tell their languages.
        return mismatch_error(line, sample.names, sample.options)
    return FormatError(
        line,
        f"it is unclear which columns to read ({sample.describe()}). The first row has "
        f"{', '.join(repr(cell.strip()[:40]) for cell in first[:10])}. Set the source's `columns` "
        f"to a number from 1 for {' and one for '.join(sample.languages)}.",
    )


def sides_by_content(sample: TableSample, score: int | None, allows_more: bool) -> Sides:
    """Return the sides' columns. `allows_more` lets further text, such as comments, follow them."""
    options, count = sample.options, len(sample.languages)
    used = [col for col in sample.columns if col != score and sample.kind(col) != CellKind.EMPTY]
    if options.is_labelled:
        picked = _text_and_label_sides(sample, used, count)
    elif options.is_tagged and len(used) <= count:
        picked = tuple(range(count))
    else:
        picked = _text_sides(sample, used, count, allows_more)
    if picked is None:
        raise unclear_columns_error(sample)
    return picked
