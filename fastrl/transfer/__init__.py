"""Prior knowledge and its transfer between two tasks (Mann 2012, chapters 4 to 6).

These functions make or judge what an agent takes as `envelope`, `exploration_table` or `initial_q`.
"""

from fastrl.transfer.envelopes import envelope_from_visits, random_envelope
from fastrl.transfer.mappings import Mapping, biased_value_transfer
from fastrl.transfer.pruning import (
    admissible_states,
    excess,
    good_actions,
    implicit_table,
    induced_mdp,
    nice_set,
    optimality_loss,
    pruned_mdp,
    pruned_pairs,
    weakness,
)
from fastrl.transfer.verdicts import Verdict, outcome, verdict

__all__ = [
    "Mapping",
    "Verdict",
    "admissible_states",
    "biased_value_transfer",
    "envelope_from_visits",
    "excess",
    "good_actions",
    "implicit_table",
    "induced_mdp",
    "nice_set",
    "optimality_loss",
    "outcome",
    "pruned_mdp",
    "pruned_pairs",
    "random_envelope",
    "verdict",
    "weakness",
]
