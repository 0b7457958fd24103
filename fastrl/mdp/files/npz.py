"""NumPy archives whose arrays are named as the arguments of `MDP` or `MDP.from_columns`."""

import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastrl import checks
from fastrl.mdp import limits
from fastrl.mdp.columns import Columns
from fastrl.mdp.files import settings

if TYPE_CHECKING:
    from fastrl.mdp.model import MDP

_SHARED = ("gamma", "start", "terminal", "allowed", "bernoulli", "label")
_OPTIONAL = ("terminal_values", "noise", "state_names", "action_names")
_DENSE = ("transitions", "rewards", "action_first")
_SPARSE = (*Columns._fields, "n_states", "n_actions", "stage")


def write(mdp: "MDP", file: BinaryIO) -> None:
    """Write dense arrays if the MDP is held dense, and columns of outcomes if not."""
    arrays: dict[str, Any]
    if mdp.is_dense:
        arrays = {"transitions": mdp.transitions, "rewards": _dense_rewards(mdp)}
    else:
        arrays = {**mdp.to_columns(), "n_states": mdp.n_states, "n_actions": mdp.n_actions}
    arrays["start"] = mdp.start if mdp.has_start else np.empty(0)
    for name in "gamma", "terminal", "allowed", "bernoulli":
        arrays[name] = getattr(mdp, name)
    if mdp.terminal_values.any():
        arrays["terminal_values"] = mdp.terminal_values
    if mdp.noise is not None:
        arrays["noise"] = mdp.noise
    np.savez(file, fastrl=settings.encode(mdp).encode(), **arrays)


def _dense_rewards(mdp: "MDP") -> np.ndarray:
    table = mdp.given_dynamics.given_table
    if table is None:
        return mdp.rewards
    rewards = np.zeros(mdp.transitions.shape)
    rewards.reshape(-1, mdp.n_states)[table.pairs(), table.next_state] = table.reward
    return rewards


def read(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `MDP`, or of `MDP.from_columns` if there is an array `state`."""
    arrays = _arrays(path)
    stored = settings.decode(arrays.pop("fastrl", None))  # First, since a newer format has more.
    dense = "state" not in arrays
    for name in arrays:
        checks.choice("array", name, (*(_DENSE if dense else _SPARSE), *_SHARED, *_OPTIONAL))
    for name in _DENSE[:2] if dense else _SPARSE[:5]:
        if name not in arrays:
            raise ValueError(f"It has no array named {name!r}.")
    return settings.combine(path, stored | arrays, options)


def _arrays(path: Path) -> dict[str, Any]:
    """The archive's arrays, with single values as Python's own. Pickled objects are refused."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_file_size(sum(member.file_size for member in archive.infolist()))
            for name in archive.namelist():
                with archive.open(name) as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                arrays[name.removesuffix(".npy")] = array if array.ndim else array.item()
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"It is damaged, or not a NumPy archive: {error}") from None
    return arrays
