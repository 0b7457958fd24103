"""How `tune` and `worst_case` judge a cell."""

import math
from typing import Any

import numpy as np

from fastrl.results import Results
from fastrl.results.stats import intervals, metrics
from fastrl.results.stats.power_laws import checked_level, statistic


class Objective:
    """A statistic of a metric, as a cost: the less, the better.

    A run whose value is not final counts as the worst that it could be.
    """

    def __init__(self, metric: str, stat: Any, better: str | None) -> None:
        if not isinstance(metric, str):
            raise TypeError(f"metric must be the name of a column, not {metric!r}.")
        self.metric, (self._level, words) = metric, checked_level(stat)
        self.name = f"{words} {metric.replace('_', ' ')}"
        larger = metrics.larger_is_better(metric, better)
        self._sign, self._any_final = -1.0 if larger else 1.0, False

    def costs(self, cell: Results) -> np.ndarray:
        """Each run's cost."""
        values, unknown = metrics.read(cell, self.metric)
        costs = self._sign * values
        unknown = unknown | np.isnan(costs)
        self._any_final |= not unknown.all()
        return np.where(unknown, max(self._sign, 0) if values.dtype == bool else math.inf, costs)

    def cost(self, costs: np.ndarray) -> tuple[float, float]:
        """The runs' statistic and, to tell infinite ones apart, their share of infinite costs."""
        value = float(self._sign * statistic(self._sign * costs, self._level))
        return value, float(np.mean(costs == math.inf)) if value == math.inf else 0.0

    def estimate(self, costs: np.ndarray) -> dict[str, float]:
        """The statistic in the metric's own terms, with its 95% interval."""
        values = self._sign * costs + 0.0
        if self.metric in ("failed", "settled") and self._level is None:
            found = intervals.share(int(values.sum()), len(values))
        elif self._level is None:
            found = intervals.mean(values)
        else:
            found = intervals.quantile(values, self._level)
        return {name: float(value) for name, value in found._asdict().items()}

    def require_final(self) -> None:
        """Refuse to choose if no run so far had a final value."""
        if not self._any_final:
            raise ValueError(
                f"No run ended with a final {self.metric}, so there is nothing to choose by. Give "
                "a larger budget, or another metric."
            )
