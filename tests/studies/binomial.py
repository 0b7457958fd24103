"""Failure rates that follow from the binomial law."""

import numpy as np
from scipy import stats


def wrong_arm(m, worse=0.4, better=0.6):
    """The chance that the worse arm has more successes in m draws, with half that of a tie."""
    k = np.arange(m + 1)
    behind = stats.binom.cdf(k - 1, m, better) + stats.binom.pmf(k, m, better) / 2
    return stats.binom.pmf(k, m, worse) @ behind
