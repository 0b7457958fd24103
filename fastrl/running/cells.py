"""From the arguments of `run` to checked cells, and the simulation of each of their seeds."""

import pickle
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from fastrl.agents.base import Agent
from fastrl.agents.compiling.fingerprints import CodeFingerprint
from fastrl.mdp import MDP
from fastrl.mdp.arguments import checked_tags
from fastrl.results.cell import CellInfo, constant_or_list
from fastrl.results.chunks import POINT_BYTES
from fastrl.results.labels import groups
from fastrl.running.grids import Maker, PerSeed
from fastrl.running.labels import agent_labels, env_labels
from fastrl.simulation.recording import refuse_unknown
from fastrl.simulation.settings import Epsilon, Settings, epsilon_for
from fastrl.simulation.simulation import Simulation, hash_of

MEMO_BYTES = 2**27
SIMULATION_BYTES = 2**17  # What one that has not run may hold, on average.
_OF_THE_MDP = ("epsilon", "criterion", "horizon")  # Settings that may depend on it.


class CellSettings:
    """Checked settings, whose epsilon may be a function of the MDP."""

    def __init__(self, epsilon: Epsilon, **others: Any) -> None:
        self.function = epsilon if callable(epsilon) else None
        self.given = Settings.checked(epsilon=None if self.function else epsilon, **others)
        self.code = CodeFingerprint(epsilon).digest[:16] if self.function else ""

    def for_mdp(self, mdp: MDP) -> Settings:
        if self.function is None:
            return self.given
        return replace(self.given, epsilon=epsilon_for(mdp, self.function))


class _Memo:
    """What a call's functions have returned. What does not fit is made again when it is needed."""

    def __init__(self, several_epsilons: bool) -> None:
        self.several_epsilons = several_epsilons
        self.examples: dict[Hashable, Simulation] = {}  # One for each set of compiled kernels.
        self.metrics: set[str] = set()  # The names that some agent offers to `record`,
        self.arrays: set[str] = set()  # and to `keep`.
        self._held: dict[Hashable, Any] = {}
        self._room = self._room_for_seeds = MEMO_BYTES

    def fits(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0

    def can_keep(self, simulation: Simulation) -> bool:
        """Whether there is room for one seed's simulation, with the tables that it will derive."""
        outcomes = sum(array.nbytes for array in simulation.mdp.stacked_outcomes)
        gaps = 8 * simulation.mdp.allowed.size * (simulation.settings.horizon or 1)
        self._room_for_seeds -= 2**15 + 8 * outcomes + gaps + 2 * simulation.bytes_per_run
        return self._room_for_seeds >= 0

    def code(self, given: Any) -> str:
        """A hash of a function's code, and of the values that it names before its first call."""
        if isinstance(given, Maker) and id(given) not in self._held:
            self._held[id(given)] = CodeFingerprint(given.function).digest[:16]
        return self._held.get(id(given), "")

    def mdp(self, env: MDP | PerSeed, seed: int) -> MDP:
        if isinstance(env, MDP):
            return env
        if (packed := self._held.get((id(env), seed))) is not None:
            return pickle.loads(packed)
        mdp = _made(env.function, MDP, "an MDP", seed)
        if self.fits(0) and self.fits(len(packed := cloudpickle.dumps(mdp))):
            self._held[id(env), seed] = packed  # Pickled, and so without its derived tables.
        return mdp

    def agent(self, cell: "CellSpec", seed: int, mdp: MDP) -> Agent:
        if not isinstance(maker := cell.agent, Maker):
            return maker
        if (agent := self._held.get(key := (id(cell.env), id(maker), seed))) is None:
            arguments = (seed, mdp) if isinstance(maker, PerSeed) else (mdp,)
            agent = _made(maker.function, Agent, "an agent", *arguments)
            if self.fits(1000 + sum(getattr(x, "nbytes", 0) for x in agent.parameters.values())):
                self._held[key] = agent
        return agent


class CellSpec:
    """An environment, an agent and settings, as `run` was given them.

    Under `per_seed` the cell `varies`: each seed has a simulation of its own. `check` is given
    each of them, and `describe` then sets `info`.
    """

    info: CellInfo
    settings: Settings  # Those of the seed that names the cell.
    example: Simulation  # It runs the same compiled kernels, and may be another cell's.
    trajectory_key: Hashable = None  # Cells that have the same one may share their runs.

    def __init__(
        self, env: MDP | PerSeed, agent: Agent | Maker, settings: CellSettings, memo: _Memo
    ) -> None:
        self.env, self.agent, self._given, self._memo = env, agent, settings, memo
        self.varies = isinstance(env, PerSeed) or isinstance(agent, PerSeed)
        self.lanes, self.run_bytes, self._kept_bytes = 1, 0, 0
        self.mdp_labels: set[str] = set()
        self.agent_labels: set[str] = set()
        self._codes = (
            (memo.code(env) + settings.code, memo.code(agent)) if self.varies else ("", "")
        )
        self._keys: list[int] = []
        self._columns: dict[str, Any] = {}
        self._simulation: Simulation | None = None
        self._kept: dict[int, Simulation] = {}  # Some seeds' simulations, by key, until they run.

    @property
    def name(self) -> str:
        return f"{self.info.agent} on {self.info.env}"

    def simulation(self, mdp: MDP, agent: Agent) -> Simulation:
        """A new simulation, whose errors name the cell."""
        try:
            return Simulation(mdp, agent, self._given.for_mdp(mdp))
        except (TypeError, ValueError) as error:
            error.args = (f"{agent.label} on {mdp.label}: {error}",)
            raise

    def identify(self, first: Simulation) -> None:
        """Name the cell after one seed's content and, if it varies, its functions' code."""
        (env_code, agent_code), mdp, agent = self._codes, first.mdp, first.agent
        self._state, self.settings = first.state, first.settings
        self._identity: dict[str, Any] = {
            "id": f"{hash_of(first.key, *self._codes) if self.varies else first.key:016x}",
            "env_id": mdp.fingerprint + env_code,
            "agent_id": first.agent_id + agent_code,
            "learner": agent,
            "layout": mdp.layout,
        }
        self.example = self._memo.examples.setdefault(first.kernels_key, first)
        if self._memo.several_epsilons and self.settings.epsilon:
            self.trajectory_key = id(self.env), id(self.agent), first.trajectory_key
        self.mdp_labels.add(mdp.label)
        self.agent_labels.add(agent.label)
        if not self.varies:
            self.lanes, self._columns = first.lanes, self._columns_of(first)
            self._simulation = first if self._memo.fits(SIMULATION_BYTES) else None

    def check(self, simulation: Simulation) -> None:
        """Take note of the next seed of a cell that varies."""
        mdp, agent, columns = simulation.mdp, simulation.agent, self._columns_of(simulation)
        for name in columns | self._columns:
            if name not in self._columns:
                self._columns[name] = [None] * len(self._keys)
            self._columns[name].append(columns.get(name))
        self._keys.append(simulation.key)
        if self._memo.can_keep(simulation):
            self._kept[simulation.key] = simulation
        self.mdp_labels.add(mdp.label)
        self.agent_labels.add(agent.label)
        if not self._identity["agent_id"].startswith(agent.fingerprint):
            self._identity["learner"] = None
        if self._identity["layout"] is not mdp.layout and self._identity["layout"] != mdp.layout:
            self._identity["layout"] = None

    def describe(self, env: str, agent: str, seeds: np.ndarray) -> None:
        """Set `info`, once every seed is checked and the labels are known."""
        if self.varies:
            self._columns = {name: constant_or_list(each) for name, each in self._columns.items()}
            self._identity["keys"] = np.array(self._keys, np.uint64)
        varying = {name: None for name in _OF_THE_MDP if isinstance(self._columns[name], list)}
        settings = self.settings.plain | varying if varying else self.settings.plain
        if self._given.code:  # Cells that share it may lie on one line of a scaling fit.
            settings = settings | {"epsilon_function": self._given.code}
        known = {"settings": settings, "columns": self._columns, **self._identity}
        self.info = CellInfo(
            env=env, agent=agent, seeds=seeds, kept_bytes=self._kept_bytes, **known
        )
        self.run_bytes += self.info.kept_bytes

    def simulations(self, rows: np.ndarray, last: bool) -> list[tuple[Simulation, np.ndarray]]:
        """What runs these of the cell's seeds. After the `last`, its scratch space is let go."""
        seeds = self.info.seeds[rows]
        if self.varies:
            keys = self.info.run_keys[rows].tolist()
            return [(self._again(keys[i[0]], int(seeds[i[0]])), seeds[i]) for i in groups(keys)]
        simulation = self._simulation or Simulation(
            self._memo.mdp(self.env, 0), self.info.learner, self.settings, self._state
        )
        self._simulation = None if last else simulation
        return [(simulation, seeds)]

    def _again(self, key: int, seed: int) -> Simulation:
        if kept := self._kept.pop(key, None):
            return kept
        mdp = self._memo.mdp(self.env, seed)
        simulation = self.simulation(mdp, self._memo.agent(self, seed, mdp))
        if simulation.key != key:
            raise ValueError(
                f"{self.name}: a function returned something else when called again for seed "
                f"{seed}. It must take any randomness from the seed."
            )
        return simulation

    def _columns_of(self, simulation: Simulation) -> dict[str, Any]:
        point_bytes = POINT_BYTES + 8 * len(simulation.settings.record)
        self.run_bytes = max(self.run_bytes, point_bytes * (int(simulation.rows_per_run) + 2))
        self._kept_bytes = max(self._kept_bytes, simulation.kept_bytes)
        self._memo.metrics.update(simulation.metrics)
        self._memo.arrays.update(simulation.own_arrays)
        mdp, parameters = simulation.mdp, simulation.parameters
        resolved = {name: value for name, value in parameters.items() if value is not None}
        agent_tags = {**parameters, **simulation.agent.tags, **self.agent.tags, **resolved}
        return {
            "gamma": mdp.gamma,
            **{name: getattr(simulation.settings, name) for name in _OF_THE_MDP},
            "n_states": mdp.n_states,
            "n_actions": mdp.n_actions,
            "algorithm": simulation.agent.name,
            **{f"env_{name}": value for name, value in {**mdp.tags, **self.env.tags}.items()},
            **{f"agent_{name}": value for name, value in checked_tags(agent_tags).items()},
        }


def checked_cells(
    envs: Sequence[MDP | PerSeed],
    agents: Sequence[Agent | Maker],
    settings: Sequence[CellSettings],
    seeds: np.ndarray,
) -> list[CellSpec]:
    """Check every cell. They are ordered by environment, then agent, then settings."""
    memo = _Memo(len({(x.given.epsilon, x.code) for x in settings}) > 1)
    table = [[[CellSpec(e, a, s, memo) for s in settings] for a in agents] for e in envs]
    for env, row in zip(envs, table, strict=True):
        _check_row(env, [cell for cells in row for cell in cells], seeds, memo)
    used = [[cell.settings for cell in row[0]] for row in table]
    refuse_unknown(settings[0].given, memo.metrics, memo.arrays)
    of_envs = env_labels(envs, [row[0][0].mdp_labels for row in table], used)
    of_agents = agent_labels(agents, [[cells[0].agent_labels for cells in row] for row in table])
    for row, labels_by_settings, labels_by_agent in zip(table, of_envs, of_agents, strict=True):
        for cells, agent_label in zip(row, labels_by_agent, strict=True):
            for cell, env_label in zip(cells, labels_by_settings, strict=True):
                cell.describe(env_label, agent_label, seeds)
    return [cell for row in table for cells in row for cell in cells]


def _check_row(env: MDP | PerSeed, cells: list[CellSpec], seeds: np.ndarray, memo: _Memo) -> None:
    """Check the cells of one environment. Each seed's MDP is made once for them all."""
    for cell in cells:
        try:  # Seed 0 names the cell, so that calls with any seeds agree on the name.
            agent = memo.agent(cell, 0, mdp := memo.mdp(env, 0))
        except Exception:
            if not cell.varies or (seed := int(seeds[0])) == 0:
                raise
            agent = memo.agent(cell, seed, mdp := memo.mdp(env, seed))
        cell.identify(cell.simulation(mdp, agent))
    varying = [cell for cell in cells if cell.varies]
    for seed in seeds.tolist() if varying else ():
        try:
            mdp = memo.mdp(env, seed)
            for cell in varying:
                cell.check(cell.simulation(mdp, memo.agent(cell, seed, mdp)))
        except Exception as error:
            error.add_note(f"While checking seed {seed}.")
            raise


def _made(function: Callable[..., Any], kind: type, wanted: str, *arguments: Any) -> Any:
    made = function(*arguments)
    if not isinstance(made, kind):
        name = getattr(function, "__name__", function)
        raise TypeError(f"The function {name} must return {wanted}, not {made!r}.")
    return made
