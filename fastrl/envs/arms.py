"""The jointed arm of Mann (2012), Section 6.3.4, and its intertask mappings."""

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.envs.registry import GAMMA, environment, pairs
from fastrl.mdp import MDP
from fastrl.mdp.arguments import numeric, require, shaped

_LINKS = {2: (1.0, 1.0), 3: (0.5, 0.5, 1.0)}
_TARGET_POSES = np.array([(3, 0), (4, 2), (4, 6), (6, 4)])
_STRAIGHT = 3


def _digits(base: int, joints: int) -> np.ndarray:
    """Every number of `joints` digits in order, (base^joints, joints), highest digit first."""
    return np.indices((base,) * joints).reshape(joints, -1).T


def _tips(poses: np.ndarray, links: ArrayLike) -> np.ndarray:
    """Where the arm ends in each pose, as a complex number."""
    angles = np.radians(30 * (poses - _STRAIGHT)).cumsum(axis=1)
    return (np.asarray(links) * np.exp(1j * angles)).sum(axis=1)


@environment
def arm(joints: int = 2, links: ArrayLike | None = None, *, gamma: float = GAMMA) -> MDP:
    """Bring the tip of an arm with 2 or 3 joints to one of four targets, paying 1 a step.

    State `4 * pose + target`, where the pose is the joints' 7 angles read in base 7. An action
    turns each joint by -1, 0 or 1 angle; it is those plus 1, read in base 3. The geometry, targets
    and start are a reconstruction. Mann (2012) prints 4 * 2^7 and 4 * 3^7 states for 4 * 7^joints.

    Args:
        joints: 2 or 3.
        links: Their lengths, from the base: by default (1, 1) or (0.5, 0.5, 1). The targets stay.

    >>> fr.envs.arm(joints=3).n_states
    1372
    """
    joints = checks.count("joints", joints, 2, 3)
    lengths = shaped(
        "links", numeric("links", _LINKS[joints] if links is None else links), (joints,)
    )
    require("links", lengths, np.isfinite(lengths) & (lengths > 0), "be positive")
    poses, turns = _digits(7, joints), _digits(3, joints) - 1
    place_values = 7 ** np.arange(joints)[::-1]
    state, action = pairs(4 * len(poses), len(turns), 1)
    next_pose = (poses[:, None] + turns).clip(0, 6) @ place_values
    next_state = 4 * next_pose[state // 4, action] + state % 4
    terminal = (
        np.abs(_tips(poses, lengths)[:, None] - _tips(_TARGET_POSES, _LINKS[2])).ravel() < 0.2
    )
    start = (state.ravel() // 4 == _STRAIGHT * place_values[1:].sum()) / 4
    return MDP.from_columns(
        state, action, next_state, 1.0, -1.0, gamma, start=start, terminal=terminal
    )


def arm_mapping(kind: str = "aggressive") -> tuple[np.ndarray, np.ndarray]:
    """Return the state and action of `arm(2)` for each pair of `arm(3)`: two arrays (1372, 27).

    Args:
        kind: Both kinds leave out the middle joint. "aggressive" maps every pair. "conservative"
            maps those in which that joint is straight and still, and holds -1 for the others.

    >>> fr.envs.arm_mapping("conservative")[0].shape
    (1372, 27)
    """
    checks.choice("kind of mapping", kind, ("aggressive", "conservative"))
    poses, turns = _digits(7, 3).repeat(4, axis=0), _digits(3, 3)
    state = 4 * (poses @ [7, 0, 1]) + np.arange(len(poses)) % 4
    mapped = (poses[:, 1:2] == _STRAIGHT) & (turns[:, 1] == 1) | (kind == "aggressive")
    return np.where(mapped, state[:, None], -1), np.where(mapped, turns @ [3, 0, 1], -1)
