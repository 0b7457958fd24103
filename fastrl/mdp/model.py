"""The MDP that users build, solve and run."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from html import escape
from types import MappingProxyType
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import columns, files, from_gym, matrices, stages
from fastrl.mdp.arguments import checked_tags, frozen
from fastrl.mdp.dynamics import Dynamics, digest
from fastrl.mdp.layout import Layout
from fastrl.mdp.space import Space, refuse_ambiguous
from fastrl.mdp.stages import StagedDynamics
from fastrl.mdp.validation import BuildOptions
from fastrl_kernels.outcomes import Outcomes

T = TypeVar("T")


class OutcomeKeywords(TypedDict, total=False):
    """The keywords of `MDP.from_outcomes`."""

    n_states: int | None
    n_actions: int | None
    terminal: Any
    terminal_values: Any
    allowed: ArrayLike | None
    bernoulli: bool
    noise: ArrayLike | None
    label: str | None
    tags: Mapping[str, Any] | None
    state_names: Sequence[str] | None
    action_names: Sequence[str] | None
    layout: Layout | None


class MDP:
    """A finite Markov decision process with S states and A actions. Immutable.

    Args:
        transitions: Probabilities (S, A, S). Rows within 1e-5 of summing to 1 are rescaled.
        rewards: (S, A), (S,) or the shape of `transitions`. -inf forbids a pair.
        gamma: The discount, from 0 to 1.
        start: A state, or a distribution (S,).
        terminal: States, or a mask (S,). Entering one ends the episode, and its rows are unused.
        terminal_values: What each terminal state is worth, 0 by default: (S,), a number, or a dict
            by state. It is discounted like any next state's value.
        allowed: A mask (S, A). Rows of forbidden pairs are neither checked nor used.
        bernoulli: Whether rewards are the means of 0/1 draws.
        noise: The standard deviation of Gaussian noise added to rewards: a number, or (S, A).
        action_first: Whether `transitions` is (A, S, S), perhaps as a list of sparse matrices.
        label: What results call this MDP.
        tags: Numbers or text that results hold in columns named `env_<name>`.
        state_names, action_names: For messages and files.
        layout: Where the states lie on a grid, for maps.

    >>> fr.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 1], [2, 0]], gamma=0.9)
    <MDP 'mdp': states 2, actions 2, gamma 0.9, rewards 0 to 2, start 0, task continuing>
    """

    n_states: int
    n_actions: int
    state_names: tuple[str, ...] | None
    action_names: tuple[str, ...] | None
    gamma: float
    start: np.ndarray  # (S,) probabilities
    terminal: np.ndarray  # (S,) bool
    bernoulli: bool
    noise: np.ndarray | None  # (S, A) standard deviations
    is_dense: bool  # Whether it is held as dense arrays.
    label: str
    layout: Layout | None
    given_dynamics: Dynamics  # For fastrl's own files; not a stable interface.
    dynamics: Dynamics  # The same for its planners, with terminal values added to the rewards.
    _terminal_values: np.ndarray | None
    _tags: dict[str, Any]
    _derived: dict[Any, Any]
    _lock: Any

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        gamma: float,
        *,
        start: Any = 0,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        noise: ArrayLike | None = None,
        action_first: bool = False,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        layout: Layout | None = None,
    ) -> None:
        bernoulli, names = checks.flag("bernoulli", bernoulli), (state_names, action_names)
        action_first = checks.flag("action_first", action_first)
        options = BuildOptions(terminal, terminal_values, allowed, bernoulli)
        dynamics = matrices.from_matrices(transitions, rewards, action_first, names, options)
        start = dynamics.space.start(start, dynamics.terminal)
        self.__setstate__((dynamics, gamma, start, terminal_values, noise, label, tags, layout))

    def __getstate__(self) -> tuple[Any, ...]:
        content = self.given_dynamics, self.gamma, self.start, self._terminal_values, self.noise
        return *content, self.label, self._tags, self.layout

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Check and set the attributes. The dynamics and the start are checked already."""
        dynamics, gamma, start, terminal_values, noise, label, tags, layout = state
        space, terminal = dynamics.space, dynamics.terminal
        if not isinstance(label, str | None):
            raise TypeError(f"label must be text, not {label!r}.")
        if not isinstance(layout, Layout | None):
            raise TypeError(f"layout must be a fastrl.mdp.Layout, not {layout!r}.")
        if layout and (len(layout.cells), len(layout.moves)) != space.shape:
            raise ValueError("layout must have a cell for each state and a move for each action.")
        gamma = checks.number("gamma", gamma, 0, 1) + 0.0
        values = space.terminal_values(terminal_values, terminal)
        self.__dict__.update(
            zip(space._fields, space, strict=True),
            gamma=gamma,
            start=frozen(start),
            terminal=terminal,
            bernoulli=dynamics.bernoulli,
            noise=space.noise(noise, dynamics.usable),
            is_dense=dynamics.given_dense is not None,
            label=label or "mdp",
            layout=layout,
            given_dynamics=dynamics,
            dynamics=dynamics if values is None else dynamics.with_entry_rewards(gamma * values),
            _terminal_values=values,
            _tags=checked_tags(tags),
            _derived={},
            _lock=threading.RLock(),
        )

    @classmethod
    def _from_state(cls, *state: Any) -> "MDP":
        mdp = cls.__new__(cls)
        mdp.__setstate__(state)
        return mdp

    @classmethod
    def from_stages(
        cls,
        transitions: Any,
        rewards: Any,
        gamma: float = 1.0,
        *,
        start: Any = 0,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        noise: ArrayLike | None = None,
        action_first: bool = False,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        layout: Layout | None = None,
    ) -> "MDP":
        """Return the MDP of H steps in which step h has `transitions[h]` and `rewards[h]`.

        Args:
            transitions, rewards: (H, S, A, S), and (H, S, A) or (H, S, A, S). The other arguments
                are as for `MDP`, and hold at every stage.

        >>> fr.MDP.from_stages(np.ones((2, 1, 2, 1)), [[[1, 0]], [[0, 5]]]).stages[1].rewards
        array([[0., 5.]])
        """
        bernoulli, names = checks.flag("bernoulli", bernoulli), (state_names, action_names)
        action_first = checks.flag("action_first", action_first)
        options = BuildOptions(terminal, terminal_values, allowed, bernoulli)
        dynamics = stages.from_matrices(transitions, rewards, action_first, names, options)
        start = dynamics.space.start(start, dynamics.terminal)
        return cls._from_state(dynamics, gamma, start, terminal_values, noise, label, tags, layout)

    @classmethod
    def from_columns(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        gamma: float,
        *,
        done: ArrayLike = False,
        stage: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        start: Any = 0,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        noise: ArrayLike | None = None,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        layout: Layout | None = None,
    ) -> "MDP":
        """Return the sparse MDP of arrays with one entry for each outcome, in any order.

        Args:
            state, action, next_state, probability, reward: They are broadcast against each other,
                and equal outcomes add up.
            done: Whether the outcome ends the episode.
            stage: Its stage, from 0, for an MDP like those of `from_stages`.
            n_states, n_actions: By default the least that fit. The rest are as for `MDP`.

        >>> fr.MDP.from_columns([0, 1], 0, [1, 0], 1.0, [5, 7], gamma=0.9).rewards.tolist()
        [[5.0], [7.0]]
        """
        if stage is not None:
            others = state, action, next_state, probability, reward, done
            stage, state = stages.broadcast(stage, *others)
        given = columns.Columns.checked(state, action, next_state, probability, reward, done)
        least = given.sizes()
        n_states = least[0] if n_states is None else checks.count("n_states", n_states)
        n_actions = least[1] if n_actions is None else checks.count("n_actions", n_actions)
        space = Space.checked(n_states, n_actions, state_names, action_names)
        bernoulli = checks.flag("bernoulli", bernoulli)
        options = BuildOptions(terminal, terminal_values, allowed, bernoulli)
        if stage is None:
            dynamics = columns.from_columns(space, given, options)
        else:
            dynamics = stages.from_columns(space, np.ravel(stage), given, options)
        start = space.start(start, dynamics.terminal)
        return cls._from_state(dynamics, gamma, start, terminal_values, noise, label, tags, layout)

    @classmethod
    def from_outcomes(
        cls, P: Any, gamma: float, start: Any = 0, **options: Unpack[OutcomeKeywords]
    ) -> "MDP":
        """Return the sparse MDP in which `P[s][a]` lists `(probability, next_state, reward, done)`.

        Args:
            P: A list or dict of lists or dicts. An action that `P[s]` lacks is forbidden, unless
                `allowed` is given. The other arguments are as for `from_columns`.

        >>> fr.MDP.from_outcomes([[[(0.5, 0, 4, False), (0.5, 0, 0, True)]]], gamma=1).rewards
        array([[2.]])
        """
        flat, listed = columns.flatten(P)
        implied: Any = {"n_states": len(listed), "n_actions": listed.shape[1], "allowed": listed}
        return cls.from_columns(*flat[:5], gamma, done=flat.done, start=start, **implied | options)

    @classmethod
    def from_gymnasium(
        cls,
        id_or_env: Any,
        gamma: float,
        *,
        noise: ArrayLike | None = None,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        **make_kwargs: Any,
    ) -> "MDP":
        """Return the MDP in the table `P` of a Gymnasium environment. A time limit is ignored.

        Args:
            id_or_env: An id or an environment. It is refused if `P` may not describe its steps.
            **make_kwargs: For `gymnasium.make`. The other arguments are as for `MDP`.

        >>> fr.MDP.from_gymnasium("FrozenLake-v1", gamma=0.9, is_slippery=False).n_states
        16
        """
        arguments = from_gym.arguments(id_or_env, noise, label, tags, make_kwargs)
        return cls.from_outcomes(gamma=gamma, **arguments)

    @classmethod
    def estimate(
        cls,
        transitions_table: Any,
        gamma: float,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        start: Any = None,
        unseen_reward: float | None = None,
        terminal_values: Any = None,
        noise: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> "MDP":
        """Return the maximum-likelihood MDP of some steps. States not reached are terminal.

        Args:
            transitions_table: A table, data frame or dict with the columns of `fastrl.trace`:
                state, action, reward, next_state, and perhaps done, episode and count.
            start: By default, the distribution of the episodes' first states.
            unseen_reward: Untried pairs loop and pay this. Without it they are forbidden, and a
                state that was never left loops at the least reward seen.
            n_actions: Without it or `action_names`, an action that is nowhere in the data is
                forbidden. The other arguments are as for `from_columns`.

        >>> steps = {"state": [0, 0], "action": [0, 0], "reward": [1, 2], "next_state": [0, 0]}
        >>> fr.MDP.estimate(steps, gamma=0.9).rewards
        array([[1.5]])
        """
        from fastrl.mdp import estimation

        declared = n_states, n_actions, state_names, action_names
        arguments = estimation.arguments(
            transitions_table, declared, start, terminal_values, unseen_reward
        )
        return cls.from_columns(gamma=gamma, noise=noise, label=label, tags=tags, **arguments)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        gamma: float | None = None,
        **options: Unpack[files.LoadKeywords],
    ) -> "MDP":
        """Return the MDP in a file. Nothing is unpickled.

        Args:
            path: A `.npz`, `.arrow`, `.parquet` or `.csv` file.
            gamma, **options: As for `MDP`. They override what the file holds.

        >>> fr.envs.forest().save("forest.csv")
        >>> fr.MDP.load("forest.csv", gamma=0.5).gamma
        0.5
        """
        with files.reading(path, {"gamma": gamma, **options}) as arguments:
            if "state" in arguments:
                return cls.from_columns(**arguments)
            has_stages = np.ndim(arguments["transitions"]) == 4
            return cls.from_stages(**arguments) if has_stages else cls(**arguments)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` reads without loss. An old file stays until this is whole.

        Args:
            path: Ends in `.npz`, `.arrow`, `.parquet` or `.csv`.

        >>> fr.envs.forest().save("forest.parquet")
        """
        files.save(self, path)

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that `from_columns` takes, with Bernoulli rewards as means.

        >>> fr.envs.bandit([0.2, 0.7]).to_columns()["reward"]
        array([0.2, 0.7])
        """
        if self.n_stages:
            parts = [stage.to_columns() for stage in self.stages]
            stage = np.arange(len(parts)).repeat([part["done"].size for part in parts])
            return {"stage": stage} | {k: np.concatenate([p[k] for p in parts]) for k in parts[0]}
        table = self.given_dynamics.table
        state, action = np.divmod(table.pairs(), self.n_actions)
        next_state = table.next_state.astype(np.int64)
        return columns.Columns(state, action, next_state, *table[2:])._asdict()

    def to_gymnasium(self) -> Any:
        """Return a `gymnasium.Env` that samples this MDP, with no time limit.

        >>> fr.envs.fork().to_gymnasium().reset(seed=0)[0]
        0
        """
        from_gym.import_gymnasium()
        from fastrl.mdp.to_gym import MDPEnv

        return MDPEnv(self)

    def replace(
        self,
        *,
        gamma: float | None = None,
        start: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> "MDP":
        """Return a copy with these arguments of `MDP` changed. `allowed` can only forbid more.

        >>> fr.envs.forest().replace(gamma=0.5).gamma
        0.5
        """
        refuse_ambiguous(self.state_names, {"start": start, "terminal_values": terminal_values})
        start = None if start is None else self.dynamics.space.start(start, self.terminal)
        dynamics = None if allowed is None else self.given_dynamics.restricted(allowed)
        changes = dynamics, gamma, start, terminal_values, noise, label, tags, None
        fields = zip(self.__getstate__(), changes, strict=True)
        return self._from_state(*(old if new is None else new for old, new in fields))

    def derived(self, function: Callable[["MDP"], T]) -> T:
        """Return `function(self)`, computed once however many threads ask. It is not pickled."""
        if function not in self._derived:
            with self._lock:
                if function not in self._derived:
                    self._derived[function] = function(self)
        return self._derived[function]

    @property
    def tags(self) -> Mapping[str, Any]:
        return MappingProxyType(self._tags)

    @property
    def n_stages(self) -> int | None:
        """H for an MDP with stages, else None."""
        staged = self.given_dynamics
        return len(staged.stages) if isinstance(staged, StagedDynamics) else None

    @property
    def stages(self) -> tuple["MDP", ...]:
        """Each stage as an MDP without stages. An MDP that has none is its own only stage."""
        return self._stages if self.n_stages else (self,)

    @cached_property
    def _stages(self) -> tuple["MDP", ...]:
        staged, *shared = self.__getstate__()
        return tuple(self._from_state(dynamics, *shared) for dynamics in staged.stages)

    @property
    def transitions(self) -> np.ndarray:
        """(S, A, S). Forbidden pairs and terminal states stay put. `done` flags do not show."""
        return self.dynamics.transitions

    @property
    def rewards(self) -> np.ndarray:
        """The expected rewards (S, A): -inf for forbidden pairs and 0 in terminal states."""
        return self.given_dynamics.rewards

    @cached_property
    def terminal_values(self) -> np.ndarray:
        """What each terminal state is worth (S,), with 0 for the other states."""
        values = self._terminal_values
        return frozen(np.zeros(self.n_states)) if values is None else values

    @property
    def allowed(self) -> np.ndarray:
        """The mask (S, A) of the pairs that are not forbidden. Terminal rows are all true."""
        return self.dynamics.allowed

    @property
    def episodic(self) -> bool:
        """Whether some outcome ends an episode."""
        return self.dynamics.episodic

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and greatest reward of an outcome, counting 0 if episodes end."""
        return self.dynamics.reward_range

    @property
    def value_range(self) -> tuple[float, float]:
        """V_MIN = min(R_MIN, R_MIN / (1 - gamma)), and V_MAX likewise (correction E3)."""
        low, high = self.reward_range
        if self.gamma == 1:
            return -math.inf if low < 0 else low, math.inf if high > 0 else high
        return min(low, low / (1 - self.gamma)), max(high, high / (1 - self.gamma))

    @cached_property
    def outcomes(self) -> Outcomes:
        """Each pair's outcomes in compressed rows: the form that kernels read."""
        dynamics, states = self.dynamics, self.start.nonzero()[0]
        starts = frozen(states.astype(np.uint32)), frozen(self.start[states])
        return Outcomes(*dynamics.sampled_table, dynamics.mean_reward, dynamics.usable, *starts)

    @cached_property
    def stacked_outcomes(self) -> Outcomes:
        """All stages' `outcomes`, with rows (h S + s) A + a. Next states are from 0 to S - 1."""
        dynamics = self.dynamics
        if not isinstance(dynamics, StagedDynamics):
            return self.outcomes
        table = stages.stacked([stage.sampled_table for stage in dynamics.stages])
        usable = frozen(np.tile(dynamics.usable, (len(dynamics.stages), 1)))
        return Outcomes(*table, dynamics.mean_reward, usable, *self.stages[0].outcomes[-2:])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that affects a solution or a run: not the label, tags, names or layout."""
        arrays = [array for array in (self.start, self._terminal_values) if array is not None]
        plain = digest(f"{self.given_dynamics.digest} {self.gamma.hex()}", arrays)
        return plain if self.noise is None else digest(f"{plain} noise", [self.noise])

    def __repr__(self) -> str:
        facts = ", ".join(f"{name} {value}" for name, value in self._facts().items())
        return f"<MDP {self.label!r}: {facts}>"

    def _repr_html_(self) -> str:
        """A small table, for a notebook."""
        rows = "".join(
            f'<tr><th style="text-align: left">{escape(name)}</th><td>{escape(str(fact))}</td></tr>'
            for name, fact in [*self._facts().items(), *self.tags.items()]
        )
        # The two classes keep MathJax from typesetting a label that holds dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>MDP <b>{escape(self.label)}</b></caption>{rows}</table>"
        )

    def _facts(self) -> dict[str, str]:
        """What an MDP prints. It builds neither its dense arrays nor its outcomes to do so."""
        starts = np.flatnonzero(self.start)
        start = repr(self.state_names[starts[0]]) if self.state_names else str(starts[0])
        terminal, forbidden = self.terminal.sum(), (~self.allowed).sum()
        S, A = self.allowed.shape
        low, high = self.reward_range
        return {
            "states": f"{S} ({terminal} terminal)" if terminal else f"{S}",
            "actions": f"{A} (pairs forbidden: {forbidden})" if forbidden else f"{A}",
            **({"stages": f"{self.n_stages}"} if self.n_stages else {}),
            "gamma": f"{self.gamma:.15g}",
            "rewards": "Bernoulli" if self.dynamics.bernoulli else f"{low:g} to {high:g}",
            **({} if self.noise is None else {"noise": self._noise_range(self.noise)}),
            "start": start if starts.size == 1 else f"in {starts.size} states",
            "task": "episodic" if self.episodic or self.n_stages else "continuing",
        }

    def _noise_range(self, noise: np.ndarray) -> str:
        low, high = noise[self.dynamics.usable].min(), noise.max()
        return f"{low:g}" if low == high else f"{low:g} to {high:g}"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"An MDP is immutable: {name} cannot be set. See mdp.replace().")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"An MDP is immutable: {name} cannot be deleted.")
