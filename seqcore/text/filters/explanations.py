"""Says which rule dropped a row, on which side, and with what value."""

from dataclasses import dataclass

import numpy as np

from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, all_verdicts


@dataclass(frozen=True)
class Explanation:
    rule: str | None = None  # The job's key.
    side: int | None = None  # None if the rule judges the row as a whole.
    value: float | str | None = None
    limit: float | None = None


def explain(rows: RuleInput, rules: FilterConfig, reasons: np.ndarray) -> list[Explanation | None]:
    """Judge dropped rows again. A row that no rule dropped for its reason gets None."""
    explanations: list[Explanation | None] = [None] * len(reasons)
    for side in reversed(range(len(rows.sides))):
        for row in np.flatnonzero((reasons == Reason.EMPTY) & (rows.sides[side].rows.lengths == 0)):
            explanations[row] = Explanation(side=side)
    for row in np.flatnonzero(reasons == Reason.FUNCTION):
        explanations[row] = Explanation("filter.function")
    for verdict in all_verdicts(rows, rules) if rules.enabled else ():
        fails, setting = np.atleast_2d(verdict.fails), getattr(rules, verdict.key)
        if not len(broken := np.flatnonzero(verdict.failing_rows & (reasons == verdict.reason))):
            continue
        values = np.full(fails.shape, None)
        values[:] = np.array(verdict.values(), dtype="O") if verdict.values else None
        for row in broken:
            side = int(fails[:, row].argmax())
            explanations[row] = explanations[row] or Explanation(
                f"filter.{verdict.key}",
                side if np.ndim(verdict.fails) == 2 else None,
                values[side, row],
                None if isinstance(setting, bool | str) else setting,
            )
    return explanations
