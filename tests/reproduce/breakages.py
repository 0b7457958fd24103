"""For each study, a fault put into its algorithm on purpose, and a check that it must fail.

A breakage gets pytest's `monkeypatch` and the study's module. To save time it may leave out cells
that the check does not read. It never lowers the number of runs, which alone could fail a check.
"""

import fastrl as fr

BREAKAGES = {}


def breaks(name, check):
    """Register a breakage of the reproduction `name`. `check` is the start of that check's text."""

    def register(breakage):
        BREAKAGES[breakage.__name__] = name, check, breakage
        return breakage

    return register


@breaks("7.4", "Actions pruned in the other tasks")
def lmv_takes_the_mean(monkeypatch, study):
    monkeypatch.setattr(fr.multitask, "lmv", lambda domain: domain.optimal_q().mean(axis=0))
