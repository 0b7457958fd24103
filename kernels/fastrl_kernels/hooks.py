"""The methods that an agent may define, and the constants that they return. It loads no Numba.

docs/your-own-agent.md says what each hook does. `take_seed` is for fastrl's own use: it comes
before `reset`, in an agent whose first state differs from seed to seed.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# A hook's news: where the policy may have changed, and whether some pair's `room` has.
QUIET, HERE, ANYWHERE, TURNED = 0, 1, 2, 4
MIXED = -1  # The `action` of a state in which the agent draws its action.
EVERY = -(2**62)  # The state and the action of a `request` for all pairs.
FOREVER = 2**63 - 1  # The `room` of a pair that is not learning.
TIE_RULES = ("keep", "redraw", "first")

HOOKS = {  # The arguments after self, and the result.
    "observe": ("s a r s2 done rng", "news"),
    "action": ("s", "an integer"),
    "chances": ("s out", "nothing"),
    "act": ("s rng", "an integer"),
    "greedy": ("s", "an integer"),
    "q_value": ("s a", "a number"),
    "take_seed": ("seed", "nothing"),
    "reset": ("rng", "nothing"),
    "begin_episode": ("s rng", "news"),
    "room": ("s a", "an integer"),
    "absorb": ("s a r s2 done count", "nothing"),
    "request": ("rng", "a state, an action and a count"),
    "receive": ("s a r s2 done count", "nothing"),
    "stopped": ("", "true or false"),
    "ends_episode": ("s", "true or false"),
}
# These may take one more argument, `h`: the stage of the state, under a finite horizon.
STAGED_HOOKS = (
    *("observe", "action", "chances", "act", "greedy", "q_value"),
    *("room", "absorb", "receive"),
)


def not_inlined(method: F) -> F:
    """Mark a large method that seldom runs, so that its code is kept out of the step's."""
    vars(method)["inlined"] = False
    return method
