"""Exact planning: optimal values and policies, and the values of given policies.

`METHODS` lists the values of `method` in `fr.solve`. docs/planning.md compares them.
"""

from fastrl.planning.difficulty import Hardness, hardness
from fastrl.planning.evaluation import evaluate
from fastrl.planning.reference import losses, optimal
from fastrl.planning.solution import AverageSolution, Solution
from fastrl.planning.solving import METHODS, solve

__all__ = [
    "METHODS",
    "AverageSolution",
    "Hardness",
    "Solution",
    "evaluate",
    "hardness",
    "losses",
    "optimal",
    "solve",
]
