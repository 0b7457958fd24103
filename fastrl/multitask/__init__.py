"""Learning from a domain of tasks what to explore in the next one (Mann 2012, chapter 7).

Each learner returns what an agent takes as `initial_q` or `exploration_table`.
"""

from fastrl.multitask.assumptions import Independence, independence, task_from_values
from fastrl.multitask.domain import Domain
from fastrl.multitask.evolution import eet
from fastrl.multitask.examples import bandit_domain, example_domain, reset_domain
from fastrl.multitask.exploration import SampleComplexity, sample_complexity
from fastrl.multitask.hitting import is_hitting_set, minimum_hitting_set
from fastrl.multitask.learners import let1, let2, lmv, mtql
from fastrl.multitask.sampled import SampledDomain
from fastrl.multitask.tables import Complexity, complexity

__all__ = [
    "Complexity",
    "Domain",
    "Independence",
    "SampleComplexity",
    "SampledDomain",
    "bandit_domain",
    "complexity",
    "eet",
    "example_domain",
    "independence",
    "is_hitting_set",
    "let1",
    "let2",
    "lmv",
    "minimum_hitting_set",
    "mtql",
    "reset_domain",
    "sample_complexity",
    "task_from_values",
]
