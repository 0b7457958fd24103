"""Checks and conventions that transfer and multitask learning share."""

import zlib
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.mdp.arguments import numeric, shaped
from fastrl.mdp.stages import StagedDynamics
from fastrl.planning import Solution, optimal

ROUNDING = 1e-9
"""Values count as equal within this share of their own scale (corrections E13 and E18)."""
_INHERITED = (
    *("gamma", "start", "terminal", "terminal_values", "allowed", "layout"),
    *("n_states", "n_actions", "state_names", "action_names"),
)


def checked_mdp(name: str, mdp: Any) -> MDP:
    if not isinstance(mdp, MDP):
        raise TypeError(f"{name} must be an MDP, not {type(mdp).__name__}.")
    if isinstance(mdp.dynamics, StagedDynamics):
        mdp.dynamics.refuse()
    return mdp


def discounted(name: str, mdp: Any, why: str) -> MDP:
    """An MDP whose gamma is below 1."""
    if checked_mdp(name, mdp).gamma == 1:
        raise ValueError(f"{name} needs gamma below 1: {why}.")
    return mdp


def solved(name: str, mdp: Any) -> Solution:
    """The MDP's exact solution, computed once."""
    if (solution := optimal(checked_mdp(name, mdp))) is None:
        raise ValueError(f"The optimal values of {mdp.label} are not finite. Use gamma below 1.")
    return solution


def pair_values(name: str, values: Any, mdp: MDP) -> np.ndarray:
    """Floats (S, A), from that or a number. They must be finite on the pairs that can be taken."""
    array, shape = numeric(name, values).astype(float), mdp.allowed.shape
    array = shaped(name, array, shape) if array.ndim else np.full(shape, array)
    for s, a in np.argwhere(mdp.outcomes.allowed & ~np.isfinite(array)):
        raise ValueError(f"{name}[{s}, {a}] is {array[s, a]}; it must be finite.")
    return array


def with_outcomes(mdp: MDP, columns: dict[str, Any], **changes: Any) -> MDP:
    """The MDP with other outcomes, as the columns of `MDP.from_columns`, and other keywords."""
    inherited = {name: getattr(mdp, name) for name in _INHERITED}
    return MDP.from_columns(**inherited | columns | changes)


def generator(seed: Any, purpose: str) -> np.random.Generator:
    """The seed's stream for one purpose. So one seed may draw a task, a mapping and a run."""
    whole = checks.count("seed", seed, -(2**63), 2**63 - 1) % 2**64
    key = (zlib.crc32(purpose.encode()),)
    return np.random.default_rng(np.random.SeedSequence(whole, spawn_key=key))
