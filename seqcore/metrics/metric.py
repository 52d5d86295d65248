"""What a metric is: its name, its direction, its formula, and when values can be compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from seqcore.metrics.sums import Sums
from seqcore.metrics.translation import Scorer, Translations

# Computes a metric from summed statistics. It returns None if they lack what the metric needs.
Formula = Callable[[Mapping[str, float]], float | None]


def ratio(numerator: str, denominator: str) -> Formula:
    """Return the formula that divides one statistic by another."""

    def divide(sums: Mapping[str, float]) -> float | None:
        if numerator in sums and sums.get(denominator):
            return sums[numerator] / sums[denominator]
        return None

    return divide


@dataclass(frozen=True, kw_only=True)
class ModelPair:
    """What decides whether two models' scores on the same rows can be compared."""

    score_own_tokens: bool  # Their task is to predict tokens of their own vocabularies.
    have_same_cleaning: bool
    have_same_vocabulary: bool
    scores: Sequence[Mapping[str, float]] = ()  # Both models' scores on those rows.
    signatures: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {})  # By metric name.

    @property
    def know_all_tokens(self) -> bool:
        return bool(self.scores) and all(each.get("oov_rate") == 0 for each in self.scores)


@dataclass(frozen=True)
class Metric:
    """A score of a set of rows, computed from statistics that are summed over the rows.

    The model supplies the statistics, unless the metric is a `TextMetric`.
    """

    name: str  # As in JSON, MLflow and job files.
    title: str  # As in tables and messages.
    value: Formula
    _: KW_ONLY
    lower_is_better: bool = False
    number_format: str = ".2f"
    progress_format: str | None = None  # Its format in the training log, if it is shown there.
    is_per_token: bool = False  # It depends on how a model cuts text into tokens, in any task.
    # Models with different vocabularies can be compared if neither meets an unknown token.
    is_per_character: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes a better value the larger one."""
        return -1 if self.lower_is_better else 1

    def format(self, value: float | None, sign: str = "") -> str:
        """Return the value as text. With `sign="+"`, a positive one has a plus in front."""
        return "–" if value is None else format(value, sign + self.number_format)

    def obstacle(self, pair: ModelPair) -> Literal["signature", "cleaning", "vocabulary"] | None:
        """Return the difference that keeps two models' values from being compared, if any.

        A model with fewer tokens, or with more unknown ones, has an easier text to predict.
        """
        old, new = pair.signatures
        if old.get(self.name) != new.get(self.name):
            return "signature"
        if not (self.is_per_token or pair.score_own_tokens):
            return None
        if not pair.have_same_cleaning:
            return "cleaning"
        if pair.have_same_vocabulary or (self.is_per_character and pair.know_all_tokens):
            return None
        return "vocabulary"


@dataclass(frozen=True, kw_only=True)
class TextMetric(Metric):
    """A metric whose statistics come from a translator's outputs and the references.

    If [evaluate] has a key of the metric's name, that key turns it on. Otherwise it is always on.
    """

    # The name of each statistic starts with the metric's own. Only "rows", the count, is shared.
    row_sums: Callable[[Translations], list[Sums]]
    version: int = 1  # Raise it when `row_sums` changes, or the store's old sums are reused.
    # Takes the number of references, and returns the settings that decide the metric's value.
    signature: Callable[[Scorer, int], str] | None = None
