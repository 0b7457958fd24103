"""The built-in agents. docs/agents.md compares them, and has the parameters that they share.

`AGENTS` maps each command-line name to its class. Importing a class here adds it there, and to the
tests of all agents.
"""

from typing import Any

from fastrl import checks
from fastrl.agents.adaptive_rtdp import AdaptiveRTDP
from fastrl.agents.base import Agent
from fastrl.agents.bpi_ucrl import BPIUCRL
from fastrl.agents.certainty_equivalence import CertaintyEquivalence
from fastrl.agents.delayed_q import DelayedQ
from fastrl.agents.double_q import DoubleQ
from fastrl.agents.dyna_q import DynaQ
from fastrl.agents.e3 import E3
from fastrl.agents.elimination import MedianElimination, NaiveBandit
from fastrl.agents.fixed_policy import FixedPolicy
from fastrl.agents.kl_ucrl import KLUCRL
from fastrl.agents.mbie import MBIE, MBIEEB
from fastrl.agents.mean_greedy import EpsilonGreedy, Softmax
from fastrl.agents.mor_max import MoRMax
from fastrl.agents.mvp import MVP
from fastrl.agents.optimistic_q import OptimisticQ
from fastrl.agents.phased_q import PhasedQ
from fastrl.agents.plug_in import PlugIn
from fastrl.agents.prioritized_sweeping import PrioritizedSweeping
from fastrl.agents.psrl import PSRL
from fastrl.agents.q_learning import QLearning
from fastrl.agents.r_max import RMax
from fastrl.agents.rlsvi import RLSVI
from fastrl.agents.rtdp import RTDPIE, RTDPRMax
from fastrl.agents.sarsa import Sarsa
from fastrl.agents.speedy_q import SpeedyQ
from fastrl.agents.star_max import StarMax
from fastrl.agents.synchronous_q import SynchronousQ
from fastrl.agents.thompson import Thompson
from fastrl.agents.ucb import UCB1, UCB2
from fastrl.agents.ucb_q import UCBQ
from fastrl.agents.ucbvi import UCBVI
from fastrl.agents.ucrl2 import UCRL2
from fastrl.agents.ucrl2b import UCRL2B
from fastrl.agents.variance_reduced_q import VarianceReducedQ

AGENTS: dict[str, type[Agent]] = {
    kind.name: kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, Agent) and kind is not Agent
}
BaseAgent = Agent  # The same class, under its name in `fr.agents`.


def make(name: str, /, **parameters: Any) -> Agent:
    """The agent with this command-line name, or of a user's class given as `file.py:Class`.

    Example:
        >>> make("r_max", m=5)
        RMax(m=5)
    """
    if ".py:" in name or name.endswith(".py"):
        from fastrl.agents.compiling.files import load_class

        return load_class(name)(**parameters)
    return AGENTS[checks.choice("agent", name, AGENTS)](**parameters)
