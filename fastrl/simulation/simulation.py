"""One cell: an agent on an MDP under some settings, ready to run any seeds."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.agents.base import Agent
from fastrl.agents.compiling.fingerprints import state_digest
from fastrl.agents.compiling.state import set_up
from fastrl.agents.task import Task
from fastrl.criteria import CRITERIA, Criterion
from fastrl.mdp import MDP
from fastrl.mdp.arguments import scalars
from fastrl.results.schema import Batch
from fastrl.simulation import generative, mdp_tables
from fastrl.simulation.engine import Engine, function_pointers, new_output
from fastrl.simulation.layout import StateLayout
from fastrl.simulation.leaping import leap_arrays
from fastrl.simulation.metrics import measure
from fastrl.simulation.recording import Recorder, own_arrays
from fastrl.simulation.settings import MOST_CHECKPOINTS, Settings
from fastrl_kernels.compiler.jit import records, shared
from fastrl_kernels.engine.state import LIMIT, NO_STAGES, PAIR, RUN, EnvTables, Lane, RunConfig
from fastrl_kernels.leaping.leap import LARGE_M, first_leap_step
from fastrl_kernels.random.sampling import SLOT
from fastrl_kernels.scoring.policy import MistakeCounter, new_policy
from fastrl_kernels.scoring.reach import new_reachability
from fastrl_kernels.scoring.scorer import new_scorer

STREAM_VERSION = 4  # Raise it when a release changes what a seed produces.
MOST_AGENT_BYTES = 2**32
HUGE_M = 10**8  # Without a budget, a run that waits for more samples than this relies on leaps.
MOST_PLAIN_STEPS = 10**12  # Hours of stepping. A run that must wait longer needs a budget.
REWARD_SIZES = 1e-100, 1e100  # Within these, sums over 2^62 steps can be squared in float64.
_SMALL_BYTES = 2**18  # A kernel this small is kept between batches.
_CHUNK_STATES = 2**22  # Final policies are held for this many states at a time.
_NO_TABLES = shared(records(0, PAIR)), shared(records(0, SLOT))


class Simulation:
    """Checks the cell when it is made. `run` may be called from several threads at once."""

    def __init__(self, mdp: MDP, agent: Agent, settings: Settings, state: str = "") -> None:
        """`state` is the hash that the agent's first state must have, if that is known."""
        if not isinstance(mdp, MDP):
            raise TypeError(f"An environment must be a fastrl.MDP, not {mdp!r}.")
        if not isinstance(agent, Agent):
            raise TypeError(f"An agent must be like fastrl.agents.RMax(m=5), not {agent!r}.")
        settings = settings.for_mdp(mdp)
        self.mdp, self.agent, self.settings, self.state = mdp, agent, settings, state
        if agent.one_state and mdp.n_states > 1:
            raise ValueError(f"{agent.name} is for one state, and {mdp.label} has {mdp.n_states}.")
        self.criterion: Criterion = CRITERIA[str(settings.criterion)](mdp, settings.horizon)
        if agent.generative:
            generative.check_settings(agent.label, settings)
        task = _task(mdp, settings)
        self.criterion.check(settings.epsilon)
        self._task = agent.task_for(task)
        self._fitted = agent.fitted(self._task)
        self.parameters = scalars(self._fitted.parameters)
        self._m = self._fitted.samples_per_update
        kernel = self.new_kernel()
        self.settles, self._has_q = kernel.has_room and agent.settles, kernel.has_q_value
        self.metrics = agent.metrics
        self._stops, self.resets = kernel.has_stopped, kernel.has_ends_episode
        self._can_leap = kernel.has_absorb
        self.leaps = self._can_leap and settings.leap and not task.noise
        self.n_stages = (settings.horizon or 1) if kernel.by_stage else 1  # Of its policy.
        self._must_leap = self._m > HUGE_M and not (settings.steps or settings.episodes)
        self._must_leap &= not (agent.generative and settings.leap)
        layout = StateLayout((kernel,))
        self.lanes, self.bytes_per_run = layout.lanes, layout.size
        self.own_arrays = (
            {n: x.nbytes for n, x in own_arrays(kernel).items()} if settings.keep else {}
        )
        self._check()
        self._check_recorded()
        self._kernel = kernel if layout.size <= _SMALL_BYTES else None
        self._kernel_type = layout.type_key
        self._engines: dict[tuple[float, ...], Engine] = {}  # The last one, by its epsilons.
        self._schedule = settings.schedule()
        self.rows_per_run = len(self._schedule)
        if settings.checkpoints == "episode":
            guess = (settings.steps or 2**14) // (settings.horizon or 16)
            self.rows_per_run = min(settings.episodes or guess + 1, MOST_CHECKPOINTS)

    def __reduce__(self) -> tuple[Any, ...]:
        """The key travels too, since a class that is pickled by value may hash differently."""
        return Simulation, (self.mdp, self.agent, self.settings, self.state), {"key": self.key}

    @cached_property
    def agent_id(self) -> str:
        """The hash of the agent's parameters and code, and that of its first state."""
        return self.agent.fingerprint + self.state

    @cached_property
    def key(self) -> int:
        """The hash of all that a run depends on, other than its seed."""
        return hash_of(STREAM_VERSION, self.mdp.fingerprint, self.agent_id, self.settings.text)

    @cached_property
    def trajectory_key(self) -> Hashable:
        """Scored cells with equal keys differ only in an epsilon that their agent does not use."""
        first_state = state_digest(self._kernel or self.new_kernel()), self._kernel_type, self._m
        others = replace(self.settings, epsilon=None)
        return self.mdp.fingerprint, self.agent.fingerprint, first_state, others

    @property
    def kept_bytes(self) -> int:
        """The size of one run's kept arrays."""
        n_rows, n_pairs = self.n_stages * self.mdp.n_states, self.mdp.allowed.size
        sizes = {"q": 8 * self.n_stages * n_pairs, "policy": 4 * n_rows, "visits": 8 * n_pairs}
        return sum((self.own_arrays | sizes).get(name, 0) for name in self.settings.keep)

    @property
    def expects_leaps(self) -> bool:
        """Whether its runs are so likely to leap that the leap is worth compiling beforehand."""
        given = self.settings
        steps = given.steps or (given.episodes or 0) * (given.horizon or 0)
        steps = steps or (LIMIT if self._m >= LARGE_M else 0)
        return self.leaps and steps > self._first_leap

    @property
    def _first_leap(self) -> int:
        return first_leap_step(self.mdp.stacked_outcomes, self._m) if self.leaps else LIMIT

    @property
    def kernels_key(self) -> Hashable:
        """Cells for which this is equal run the same compiled kernels."""
        given = self.settings
        uses = self._scores, given.steps, "visits" in given.keep, self.expects_leaps, given.horizon
        return self._kernel_type, given.criterion, given.until, *map(bool, uses)

    @property
    def _scores(self) -> bool:
        """Whether the loop values the policy as it changes."""
        asked = bool(self.settings.epsilon) or "policy_regret" in self.settings.record
        return asked and not self.agent.generative

    def warnings(self, epsilon: float | None) -> list[str]:
        """What a user should hear before waiting for this cell, at this epsilon."""
        found = []
        for_values = self.agent.generative and "q_error" in self.settings.record
        if epsilon and not for_values and not self.criterion.allows_mistakes(epsilon):
            found.append(
                f"Every policy of {self.mdp.label} is within epsilon = {epsilon:g} of optimal "
                "at the start, so mistakes there measure nothing. Use a smaller epsilon."
            )
        if self._must_leap and not self.leaps:
            found.append(
                f"{self.agent.label} waits for m = {self._m:.3g} samples of each pair and does not "
                "leap here, so it may take very long to settle. Leaping needs leap=True and no "
                "noise."
            )
        return found

    def run(self, seeds: Sequence[int] | np.ndarray) -> Batch:
        """Run the seeds. Under `stop_when`, it raises `Stopped` soon after it is asked to."""
        return self.run_for(seeds, [self.settings])[0]

    def run_for(self, seeds: Sequence[int] | np.ndarray, cells: Sequence[Settings]) -> list[Batch]:
        """Run the seeds once, for cells that share its `trajectory_key`, by rising epsilon."""
        mdp, settings = self.mdp, self.settings
        epsilons = tuple(cell.epsilon for cell in cells if cell.epsilon)
        engine = self._engines.get(epsilons) or self.engine(epsilons=epsilons)
        if engine.layout.size <= 4 * _SMALL_BYTES:
            self._engines = {epsilons: engine}
        n_rows = self.n_stages * mdp.n_states
        sizes = {"q": n_rows * mdp.n_actions, "visits": mdp.allowed.size}
        columns = {name: size for name, size in sizes.items() if name in settings.keep}
        guessed = settings.checkpoints == "episode" and not settings.episodes  # They grow on need.
        columns["points"] = min(self.rows_per_run, 2**10) if guessed else self.rows_per_run
        columns["epsilons"] = len(cells)
        size, batches = max(_CHUNK_STATES // n_rows, self.lanes), []
        for begin in range(0, len(seeds), size):
            out = new_output(np.asarray(seeds[begin : begin + size]), n_rows, **columns)
            recorder = Recorder(self.criterion, settings, self.metrics, engine.lane, engine.layout)
            out = engine.run(recorder.with_buffers(out), drain=recorder.drain)[0]
            batches.append(measure(self.criterion, cells, out, recorder, self.agent.generative))
        return [Batch.joined(list(each)) for each in zip(*batches, strict=True)]

    def engine(
        self,
        watched: bool = False,
        solved: bool = True,
        epsilons: tuple[float, ...] = (),
        **changes: Any,
    ) -> Engine:
        """An engine for this cell, with some fields of its `RunConfig` changed.

        Traces need `watched`. Without `solved` it has the right types to compile, but cannot run.
        It scores for these `epsilons`, or else for the cell's own.
        """
        mdp, config = self.mdp, self._config()._replace(**changes)
        solved &= not self.agent.generative  # Its steps are not scored.
        record, scores, counter = self.settings.record, self._scores, None
        if watched or scores or config.until_settled or "visits" in self.settings.keep:
            counter = self._counter(
                solved, epsilons or tuple(filter(None, [self.settings.epsilon]))
            )
        kernel = self._kernel if self._kernel is not None else self.new_kernel()
        exports = "policy_loss" in record or config.export_policy
        reads_policy = scores or exports or kernel.has_room or config.steps == LIMIT
        n_rows, stride = self.n_stages * mdp.n_states, mdp.n_states * (self.n_stages > 1)
        lane = Lane(
            records(1, RUN),
            np.zeros(4, np.uint64),
            kernel,
            new_policy(n_rows, mdp.n_actions, stride, reads_policy and kernel.has_chances),
            new_reachability(n_rows),
            counter,
            *(leap_arrays(mdp, kernel, config, self.criterion.name) if self._can_leap else ()),
        )
        pairs, slots = mdp_tables.step_tables(self.criterion) if solved else _NO_TABLES
        stages, verdict = (
            self.criterion.stages if solved else NO_STAGES,
            self.criterion.mistake_kernel,
        )
        noise = shared(() if mdp.noise is None else mdp.noise.ravel(), float)
        env = EnvTables(
            mdp.stacked_outcomes, pairs, slots, stages, noise, function_pointers(verdict)
        )
        if self.agent.generative:
            env, lane = generative.with_sampler(env, lane, mdp, self._task, self.settings.leap)
        return Engine(env, config, lane, verdict)

    def _counter(self, solved: bool, epsilons: tuple[float, ...]) -> MistakeCounter:
        if solved:
            scorer = self.criterion.new_scorer(*epsilons)
        else:
            first = self.mdp.stages[0].outcomes
            scorer = new_scorer(first, first.mean_reward, 0.0, shared(np.empty((0, 1, 2))))
        n_states, n_epsilons = self.mdp.n_states, len(epsilons) or 1
        return MistakeCounter(
            scores=self._scores,
            by_episode=self.settings.criterion == "finite_horizon",
            exact="policy_regret" in self.settings.record,
            scorer=scorer,
            verdicts=np.zeros(n_states, np.int64),
            losses=np.zeros(n_states),
            steps_at=np.zeros(n_epsilons + 1, np.int64),
            failures=np.zeros(n_epsilons, np.int64),
        )

    def uncompiled_agent(self) -> Any:
        """The agent in its first state, as a Python object."""
        return set_up(self._fitted, self._task)

    def new_kernel(self) -> Any:
        kernel = self._fitted.kernel(self._task)
        state = self._fitted.state_fingerprint(kernel)
        if self.state not in ("", state):
            raise ValueError(
                f"The setup of {self.agent.label} gave another state when it was called again. It "
                "must not draw at random, and what it reads must not change during the call or "
                "differ between workers."
            )
        self.state = state
        return kernel

    def _check(self) -> None:
        settings, label, size = self.settings, self.agent.label, self.bytes_per_run
        if size > MOST_AGENT_BYTES:
            raise ValueError(
                f"{label} needs {size / 2**30:.0f} GB for one run on this MDP, and the limit is "
                f"{MOST_AGENT_BYTES // 2**30} GB. Use a smaller MDP or a model-free agent."
            )
        if "q" in settings.keep and not self._has_q:
            raise ValueError(f'{label} has no action values, so keep cannot hold "q".')
        to_stop = settings.until == "stopped" or self.agent.generative
        verb, can = ("stops", self._stops) if to_stop else ("settles", self.settles)
        if not (can or settings.steps or settings.episodes):
            raise ValueError(f"{label} never {verb}. Give it a budget of steps or episodes.")
        if self.resets and settings.criterion != "discounted":
            raise ValueError(
                f"{label} ends episodes at will, which the optimal policy of the criterion "
                f'"{settings.criterion}" cannot, so its regret would be wrong. Give '
                'criterion="discounted".'
            )
        if self._must_leap and not self.leaps:
            m, pairs = self._m, int(self.mdp.allowed[~self.mdp.terminal].sum())
            if m * pairs > MOST_PLAIN_STEPS:
                raise ValueError(
                    f"m = {m:.3g} samples of each of {pairs:,} pairs are too many to take one by "
                    "one. Let the run leap (leap=True, no noise), or give it a budget."
                )
        if not settings.steps and (settings.horizon or 0) > MOST_PLAIN_STEPS:
            raise ValueError(
                f"No run could step to a horizon of {settings.horizon:.3g}, so an endless episode "
                "would go unnoticed. Leave the horizon out, or give a budget of steps."
            )
        counts_episodes = settings.episodes or settings.checkpoints == "episode"
        cut_short = settings.horizon or self.resets
        if counts_episodes and not (cut_short or self.mdp.derived(mdp_tables.can_end)):
            raise ValueError(
                f"No episode of {self.mdp.label} can end, so episodes cannot be counted. "
                "Give a horizon, or count steps."
            )
        if settings.checkpoints == "episode" and (settings.episodes or 0) > MOST_CHECKPOINTS:
            raise ValueError(
                f'checkpoints="episode" allows at most {MOST_CHECKPOINTS:,} episodes. '
                "Give a number of checkpoints instead."
            )

    def _check_recorded(self) -> None:
        record, label = self.settings.record, self.agent.label
        if "q_error" in record:
            if not self._has_q:
                raise ValueError(f'{label} has no action values, so record cannot hold "q_error".')
            self.criterion.check_q()
        if "policy_regret" in record and self.settings.criterion != "finite_horizon":
            raise ValueError(
                '"policy_regret" sums over episodes of a finite horizon. Give a horizon, or record '
                '"policy_loss".'
            )
        for name in (
            () if self.agent.states_policy else {"policy_loss", "policy_regret"} & {*record}
        ):
            raise ValueError(f'{label} states no policy, so record cannot hold "{name}".')

    def _config(self) -> RunConfig:
        settings = self.settings
        every = settings.checkpoints == "episode"
        return RunConfig(
            steps=settings.steps or LIMIT,
            episodes=settings.episodes or LIMIT,
            horizon=settings.horizon or LIMIT,
            checkpoints=shared(np.append(self._schedule, LIMIT + 1)),
            by_episode=bool(settings.episodes or every),
            every_episode=every,
            settles=self.settles,
            until_settled=settings.until == "settled" and self.settles,
            until_stopped=settings.until == "stopped",
            first_leap=self._first_leap,
            must_leap=self._must_leap,
            forked=False,
            export_policy=False,
        )


def hash_of(*words: Any) -> int:
    """A hash of 64 bits that is the same in every process."""
    digest = hashlib.blake2b(" ".join(map(str, words)).encode(), digest_size=8).digest()
    return int.from_bytes(digest)


def _task(mdp: MDP, settings: Settings) -> Task:
    size, (least, most) = max(map(abs, mdp.reward_range)), REWARD_SIZES
    if size and not least <= size <= most:
        raise ValueError(
            f"The largest reward has size {size:g}, and runs need {least:g} to {most:g} so that "
            "totals and variances fit in float64. Scale the rewards."
        )
    restarts = settings.criterion == "average"
    return Task(
        mdp.n_states,
        mdp.n_actions,
        mdp.gamma,
        mdp.reward_range,
        mdp.value_range,
        mdp.allowed,
        mdp.terminal,
        settings.epsilon,
        settings.horizon,
        settings.steps,
        settings.episodes,
        str(settings.criterion),
        mdp.n_stages is not None,
        0.0 if mdp.noise is None else float(mdp.noise.max()),
        mdp.derived(mdp_tables.degrees_with_restarts if restarts else mdp_tables.degrees),
    )
