"""The MDP that users build, solve and run."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import columns, files, from_gym, keyed, limits, matrices, printing, stages
from fastrl.mdp.attributes import Attributes
from fastrl.mdp.layout import Layout
from fastrl.mdp.space import Space, refuse_ambiguous
from fastrl.mdp.validation import BuildOptions


class Keywords(TypedDict, total=False):
    """The keywords that `MDP.from_function` passes on to `MDP.from_columns`."""

    terminal_values: Any
    bernoulli: bool
    normalize: bool
    noise: ArrayLike | None
    label: str | None
    tags: Mapping[str, Any] | None


class OutcomeKeywords(Keywords, total=False):
    """The keywords of `MDP.from_outcomes`."""

    n_states: int | None
    n_actions: int | None
    terminal: Any
    allowed: ArrayLike | None
    state_names: Sequence[Hashable] | None
    action_names: Sequence[Hashable] | None
    layout: Layout | None


class MDP(Attributes):
    """A finite Markov decision process with S states and A actions. Immutable.

    Args:
        transitions: Probabilities (S, A, S). Rows within 1e-5 of summing to 1 are rescaled.
        rewards: (S, A), (S,) or the shape of `transitions`. -inf forbids a pair.
        gamma: The discount, from 0 to 1.
        start: A state, a distribution (S,) or a dict of probabilities. By default, the first state.
        terminal: States, or a mask (S,). Entering one ends the episode, and its rows are unused.
        terminal_values: What each terminal state is worth, 0 by default: (S,), a number, or a dict
            by state. It is discounted like any next state's value.
        allowed: A mask (S, A). Rows of forbidden pairs are neither checked nor used.
        bernoulli: Whether rewards are the means of 0/1 draws.
        normalize: Whether to rescale rows that are further from summing to 1.
        noise: The standard deviation of Gaussian noise added to rewards: a number, or (S, A).
        action_first: Whether `transitions` is (A, S, S), perhaps as a list of sparse matrices.
        label: What results call this MDP.
        tags: Numbers or text that results hold in columns named `env_<name>`.
        state_names, action_names: Words, numbers, tuples or other hashable values.
        layout: Where the states lie on a grid, for maps.

    >>> fr.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 1], [2, 0]], gamma=0.9)
    <MDP 'mdp': states 2, actions 2, gamma 0.9, rewards 0 to 2, start 0, task continuing>
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        gamma: float,
        *,
        start: Any = None,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        normalize: bool = False,
        noise: ArrayLike | None = None,
        action_first: bool = False,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> None:
        action_first, names = checks.flag("action_first", action_first), (state_names, action_names)
        options = BuildOptions.checked(terminal, terminal_values, allowed, bernoulli, normalize)
        dynamics = matrices.from_matrices(transitions, rewards, action_first, names, options)
        start = dynamics.space.start(start, dynamics.terminal)
        self.__setstate__((dynamics, gamma, start, terminal_values, noise, label, tags, layout))

    @classmethod
    def from_stages(
        cls,
        transitions: Any,
        rewards: Any,
        gamma: float = 1.0,
        *,
        start: Any = None,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        normalize: bool = False,
        noise: ArrayLike | None = None,
        action_first: bool = False,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> "MDP":
        """Return the MDP of H steps in which step h has `transitions[h]` and `rewards[h]`.

        Args:
            transitions, rewards: (H, S, A, S), and (H, S, A) or (H, S, A, S). The other arguments
                are as for `MDP`, and hold at every stage.

        >>> fr.MDP.from_stages(np.ones((2, 1, 2, 1)), [[[1, 0]], [[0, 5]]]).stages[1].rewards
        array([[0., 5.]])
        """
        action_first, names = checks.flag("action_first", action_first), (state_names, action_names)
        options = BuildOptions.checked(terminal, terminal_values, allowed, bernoulli, normalize)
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
        start: Any = None,
        terminal: Any = None,
        terminal_values: Any = None,
        allowed: ArrayLike | None = None,
        bernoulli: bool = False,
        normalize: bool = False,
        noise: ArrayLike | None = None,
        label: str | None = None,
        tags: Mapping[str, Any] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> "MDP":
        """Return the sparse MDP of arrays with one entry for each outcome, in any order.

        Args:
            state, action, next_state, probability, reward: They are broadcast against each other,
                and equal outcomes add up. A pair that has none is forbidden.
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
        options = BuildOptions.checked(terminal, terminal_values, allowed, bernoulli, normalize)
        options = columns.with_implied(space, given, options)
        if stage is None:
            dynamics = columns.from_columns(space, given, options)
        else:
            dynamics = stages.from_columns(space, np.ravel(stage), given, options)
        start = space.start(start, dynamics.terminal)
        return cls._from_state(dynamics, gamma, start, terminal_values, noise, label, tags, layout)

    @classmethod
    def from_outcomes(
        cls, P: Any, gamma: float, start: Any = None, **options: Unpack[OutcomeKeywords]
    ) -> "MDP":
        """Return the sparse MDP in which `P[s][a]` lists `(probability, next_state, reward, done)`.

        Args:
            P: A list or dict of lists or dicts, whose keys are positions or names. An action that
                `P[s]` lacks is forbidden, and a terminal state needs no entry. The other arguments
                are as for `from_columns`.

        >>> fr.MDP.from_outcomes([[[(0.5, 0, 4, False), (0.5, 0, 0, True)]]], gamma=1).rewards
        array([[2.]])
        """
        return cls.from_columns(gamma=gamma, start=start, **keyed.from_outcomes(P, options))

    @classmethod
    def from_function(
        cls,
        step: Callable[[Any, Any], Iterable[tuple[float, Any, float, bool]]],
        start: Any,
        actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        gamma: float,
        *,
        terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
        max_states: int = limits.MAX_FOUND_STATES,
        **options: Unpack[Keywords],
    ) -> "MDP":
        """Return the sparse MDP of the states that `step` can reach from `start`.

        States and actions are any hashable values, and become `state_names` and `action_names`:
        in rising order if all are numbers, and otherwise in the order found.

        Args:
            step: `step(state, action)` lists `(probability, next_state, reward, done)`.
            start: A state, or a dict of states' probabilities.
            actions: A list, or a function that lists a state's actions.
            gamma: The discount, from 0 to 1.
            terminal: A list of states, or a function that says whether a state is terminal. So is
                a state that has no actions, or that only `done` outcomes enter.
            max_states: The search is refused once it has found more states than this.
            **options: As for `MDP`.

        >>> def step(place, move):
        ...     return [(1.0, max(place + move, 0), -1, place + move == 3)]
        >>> fr.MDP.from_function(step, start=1, actions=[-1, 1], gamma=1).state_names
        (0, 1, 2, 3)
        """
        for name in options:
            checks.choice("keyword", name, ["terminal", "max_states", *Keywords.__annotations__])
        arguments = keyed.from_function(step, start, actions, terminal, max_states)
        return cls.from_columns(gamma=gamma, **arguments, **options)

    @classmethod
    def from_gymnasium(
        cls,
        id_or_env: Any,
        gamma: float,
        *,
        normalize: bool | None = None,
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
        own = {"normalize": normalize, "noise": noise}
        arguments = from_gym.arguments(id_or_env, own, label, tags, make_kwargs)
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
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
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

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)
