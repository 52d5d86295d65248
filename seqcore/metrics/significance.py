"""How much a score owes to the choice of rows: confidence intervals, and paired tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.metrics.sums import Sums
from seqcore.metrics.table import metrics_of

SUMS_TYPE = pa.map_(pa.string(), pa.float64())
# These three are sacreBLEU's.
RESAMPLES, TRIALS, _SEED = 1000, 10_000, 12345
_MOST_UNITS = 5000  # In a larger set, neighbouring rows are drawn together.
_MOST_SUMS = 2000  # With more, those of each label are left out, and with them macro F1.
_DRAWS_AT_ONCE = 500
_TIE = 1e-9


@dataclass(frozen=True)
class RowSums:
    names: list[str]
    values: np.ndarray  # (rows or runs of rows, names)

    @classmethod
    def of(cls, rows: Sequence[Sums] | pa.Array) -> "RowSums":
        maps = rows if isinstance(rows, pa.Array) else pa.array(rows, SUMS_TYPE)
        offsets, units = maps.offsets.to_numpy(), min(len(maps), _MOST_UNITS)
        keys, items = (each[offsets[0] : offsets[-1]] for each in (maps.keys, maps.items))
        owners = np.repeat(np.arange(len(maps)) * units // max(len(maps), 1), np.diff(offsets))
        if pc.count_distinct(keys).as_py() > _MOST_SUMS:
            is_kept = pc.invert(pc.match_substring(keys, "/")).to_numpy(zero_copy_only=False)
            keys, items, owners = keys.filter(is_kept), items.filter(is_kept), owners[is_kept]
        names = pc.dictionary_encode(keys)
        values = np.zeros((units, len(names.dictionary)))
        np.add.at(values, (owners, names.indices.to_numpy()), items.to_numpy())
        return cls(names.dictionary.to_pylist(), values)

    @property
    def metrics(self) -> dict[str, float]:
        return self._metrics_of(self.values.sum(0))

    def _metrics_of(self, totals: np.ndarray) -> dict[str, float]:
        return metrics_of(dict(zip(self.names, totals.tolist(), strict=True)))

    def each_metric(self, totals: np.ndarray, metrics: Sequence[str]) -> np.ndarray:
        """From (draws, names) to (draws, metrics), with NaN where a draw lacks the metric."""
        found = map(self._metrics_of, totals)
        return np.array([[each.get(name, np.nan) for name in metrics] for each in found])

    def under(self, names: list[str]) -> "RowSums":
        values, places = (
            np.zeros((len(self.values), len(names))),
            {n: i for i, n in enumerate(names)},
        )
        values[:, [places[name] for name in self.names]] = self.values
        return RowSums(names, values)


def _resamples(units: int) -> Iterator[np.ndarray]:
    """Yield how often each unit is drawn, as (draws, units)."""
    drawn = np.random.default_rng(_SEED).choice(units, (RESAMPLES, units))
    for some in np.split(drawn, RESAMPLES // _DRAWS_AT_ONCE):
        yield np.array([np.bincount(each, minlength=units) for each in some], float)


def _middle(values: np.ndarray) -> tuple[float, float] | None:
    """Return the range of the middle 95%."""
    if not len(ranked := np.sort(values[np.isfinite(values)])):
        return None
    return float(ranked[len(ranked) // 40]), float(ranked[-1 - len(ranked) // 40])


def _resampled(rows: RowSums, metrics: Sequence[str]) -> np.ndarray:
    draws = _resamples(len(rows.values))
    return np.concatenate([rows.each_metric(each @ rows.values, metrics) for each in draws])


def _finite(rows: RowSums) -> list[str]:
    return [name for name, value in rows.metrics.items() if np.isfinite(value)]


@np.errstate(invalid="ignore")  # A model may give a row no chance at all.
def intervals(rows: RowSums) -> dict[str, tuple[float, float]]:
    """Return each metric's 95% confidence interval, by the bootstrap."""
    if not (metrics := _finite(rows)):
        return {}
    found = zip(metrics, map(_middle, _resampled(rows, metrics).T), strict=True)
    return {name: interval for name, interval in found if interval}


@dataclass(frozen=True)
class Difference:
    change: float
    interval: tuple[float, float] | None
    p_value: float  # Two-sided.


@np.errstate(invalid="ignore")
def paired_test(old: RowSums, new: RowSums) -> dict[str, Difference]:
    """Test each metric by approximate randomisation (Riezler and Maxwell 2005).

    A trial swaps the two systems' outputs on a random half of the rows. The p-value is the share
    of trials that show at least the real difference, so equal systems get 1.
    """
    if not (metrics := [name for name in _finite(old) if name in _finite(new)]):
        return {}
    names = sorted({*old.names, *new.names})
    old, new = old.under(names), new.under(names)
    totals, gaps = [each.values.sum(0) for each in (old, new)], new.values - old.values
    before, after = old.each_metric(np.array(totals), metrics)
    random, as_large = np.random.default_rng(_SEED), np.zeros(len(metrics))
    for _ in range(TRIALS // _DRAWS_AT_ONCE):
        moved = random.integers(2, size=(_DRAWS_AT_ONCE, len(gaps))).astype(float) @ gaps
        one, other = (old.each_metric(t, metrics) for t in (totals[0] + moved, totals[1] - moved))
        as_large += np.sum(~(abs(one - other) < abs(after - before) - _TIE), axis=0)
    changes = _resampled(new, metrics) - _resampled(old, metrics)
    return {
        name: Difference(float(change), _middle(drawn), float(count + 1) / (TRIALS + 1))
        for name, change, drawn, count in zip(
            metrics, after - before, changes.T, as_large, strict=True
        )
    }
