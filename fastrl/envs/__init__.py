"""Built-in environments. Each is a function, marked `@environment`, that returns an `MDP`.

`ENVIRONMENTS` maps each name to its function. docs/environments.md describes them side by side.
"""

from fastrl.envs.arms import arm, arm_mapping
from fastrl.envs.bandits import bandit, transfer_bandits
from fastrl.envs.benchmarks import chain, deep_sea, forest, lower_bound, river_swim, six_arms
from fastrl.envs.chains import combination_lock, double_reset, fork, rare_step, reset_chain
from fastrl.envs.garnets import garnet
from fastrl.envs.grids import (
    figure_eight,
    figure_eight_recovery,
    gridworld,
    gridworld_envelope,
    gridworld_recovery,
    red_herring,
    red_herring_recovery,
)
from fastrl.envs.hard import azar, domingues, li, wainwright
from fastrl.envs.mazes import maze
from fastrl.envs.registry import ENVIRONMENTS, make
from fastrl.envs.regret import jaksch_two_state, osband_chain, osband_random, osband_river_swim
from fastrl.envs.taxis import taxi
from fastrl.envs.textbook import dyna_maze, maximization_bias, windy_gridworld

# ruff: noqa: F401
