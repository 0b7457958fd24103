"""What the loop reads and writes: the MDP's tables, the state of each run, and the output.

Several runs are stepped in turn, so that one's cache misses overlap the others' work. Each run in
progress owns a *lane*: a stretch of one block of memory, which holds all its writable arrays.
Kernels are given the arrays of the first lane, and reach the others through `compiler.handles`.
So code is written for one run, and a run is reset, moved or forked by copying bytes.

This module loads no Numba, since the columns of results are defined in its terms.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.outcomes import Outcomes

LIMIT = 2**62  # No run takes more steps. A budget that was not given is LIMIT.

STATUS_NAMES = (
    *("idle", "running", "budget", "settled", "stopped"),
    *("endless_episode", "cannot_leap", "overflow"),
)
IDLE, RUNNING, BUDGET, SETTLED, STOPPED, ENDLESS, CANNOT_LEAP, OVERFLOW = range(len(STATUS_NAMES))
# Whether a run's mistakes go on for ever. SAFE: they will end, but more may follow. FINAL: none do.
UNKNOWN, FAILED, SAFE, FINAL = range(4)
GO_ON, NEED_LEAP, NEED_ROWS, SNAPSHOTS_FULL = range(4)  # Why the loop returns to Python.
AT_END = -1  # The `point` of a snapshot that is taken as its run ends.
MISTAKE_LEVEL, STOP_STATUS, CLOSED_CLASSES, CLASSIFY_FAILURE, LEAP = range(5)  # `function_pointers`
LEAP_STATES, LEAP_EXTENDED, LEAP_EPISODES = range(5, 8)

RUN = np.dtype(
    [
        ("steps", "i8"),
        ("pause", "i8"),  # The step at which this run next leaves the fast path.
        ("reward", "f8"),
        ("regret", "f8"),
        ("state", "u4"),
        ("acted_in", "u4"),  # The policy's row at the last step, to which `news` refers.
        ("episodes", "i8"),
        ("began", "i8"),  # The step at which this episode began.
        ("episode_pause", "i8"),  # The count of episodes at which it leaves the fast path.
        ("leap_at", "i8"),  # The step at which a leap is next tried.
        ("leap_from", "i8"),  # No leap is tried before this step, after ones that cost too much.
        ("leap_credit", "i8"),  # What recent leaps have saved, in plain steps.
        ("leaped", "i8"),  # Steps taken by leaps.
        ("cannot_leap", "i8"),  # 1 if it must leap, and its policy's chain is too large for that.
        ("level", "i8"),  # The number of epsilons for which the next step is a mistake.
        ("policy_regret", "f8"),  # The sum of the losses of the policies that began episodes.
        ("episode_loss", "f8"),  # What the next step adds to that.
        ("discount", "f8"),  # gamma^h, under a finite horizon.
        ("news", "i8"),  # The flags that `observe` gave, until they are handled.
        ("index", "i8"),  # Its row in the output.
        ("points", "i8"),  # Rows written to its curve.
        ("end_check_at", "i8"),  # The step at which to test whether the episode can end.
        ("counted", "i8"),  # Steps already taken off the work budget.
        ("status", "i8"),
        ("action", "u4"),  # The step that is under way, while memory is being fetched for it.
        ("slot", "u8"),
        ("fraction", "u8"),
        ("step_regret", "f8"),
        ("settled", "i8"),
    ],
    align=True,
)
STEP = np.dtype(
    [("reward", "f8"), ("state", "u4"), ("action", "u4"), ("next_state", "u4"), ("done", "?")],
    align=True,
)
# A row of the alias table, and in the same cache line what the criterion charges for that pair.
PAIR = np.dtype([("first", "u4"), ("width", "u4"), ("regret", "f8")], align=True)
# The lanes in use, the runs started, the work left before returning, and the steps taken singly.
CONTROL = np.dtype([(name, "i8") for name in ("lanes", "started", "work_budget", "stepped")])


class Stages(NamedTuple):
    """What a finite horizon adds to a step: its regret, and its stage's outcomes."""

    horizon: int  # 0 under the other criteria.
    gamma: float
    pair_stride: int  # S * A if each stage has its own rows of outcomes, and otherwise 0.
    gaps: np.ndarray  # (tables, S * A), from the last stage back. Earlier ones share the last.
    largest_gap: float


NO_STAGES = Stages(0, 1.0, 0, np.zeros((0, 0)), 0.0)
NO_STAGES.gaps.flags.writeable = False


class EnvTables(NamedTuple):
    """What all runs on one MDP read."""

    outcomes: Outcomes  # With stages, theirs one after another.
    pairs: np.ndarray  # PAIR, for each row of those. One more samples the start state.
    slots: np.ndarray  # Of the alias table; see `random.sampling`.
    stages: Stages
    noise: np.ndarray  # (S * A,) float64: the deviation of each reward's noise. Or empty.
    function_pointers: np.ndarray  # See `compiler.function_pointers`.


class RunConfig(NamedTuple):
    """When runs stop, and what is recorded."""

    steps: int
    episodes: int
    horizon: int
    checkpoints: np.ndarray  # Rising int64, closed by a value above LIMIT.
    by_episode: bool  # Checkpoints count episodes.
    every_episode: bool  # Each episode is a checkpoint.
    settles: bool  # The agent has the hook `room`.
    until_settled: bool
    until_stopped: bool
    first_leap: int  # Steps before a leap is first tried; LIMIT if runs do not leap.
    must_leap: bool  # Runs have no budget, and wait for more samples than they could step.
    forked: bool  # Runs go on from a copy of another run, each with its own seed.
    export_policy: bool  # The final policy is left in the lane, for Python to read.


class Lane(NamedTuple):
    """Everything that one run writes. From `counter` on, parts are None where they are not used."""

    run: np.ndarray  # (1,) RUN
    rng: np.ndarray  # (4,) uint64
    agent: Any
    policy: Any
    search: Any
    counter: Any
    leaper: Any = None
    stretch: Any = None
    sampler: Any = None  # Only for an agent that uses a generative model.


class LaneMemory(NamedTuple):
    """The memory of all lanes."""

    block: np.ndarray  # (lanes * stride,) uint8
    initial: np.ndarray  # uint8: the first bytes of a lane as a run begins; the rest is scratch
    stride: int
    control: np.ndarray  # (1,) CONTROL
    # (arrays, 3) int64: of each of the agent's arrays that has a row for each state, its offset in
    # the lane and its strides for a state and for an action. The last is 0 if it has one axis.
    # It is None unless they are to be fetched ahead.
    by_state: np.ndarray | None = None


class Curves(NamedTuple):
    """The tallies at each checkpoint, each (runs, most checkpoints)."""

    step: np.ndarray
    episode: np.ndarray
    reward: np.ndarray
    regret: np.ndarray
    mistakes: np.ndarray  # With a third axis, for the epsilons.


class Copies(NamedTuple):
    """Stretches of a lane's memory, copied end to end into a row."""

    spans: np.ndarray  # (stretches, 2) int64: the offset in the lane, and the size
    rows: np.ndarray  # (rows, bytes) uint8


class Snapshots(NamedTuple):
    """The agent at recent checkpoints, for Python to value. With no rows, none is taken."""

    used: np.ndarray  # (1,) int64: the rows that are filled
    place: np.ndarray  # (rows, 2) int64: the run, and the point of its curve
    greedy: np.ndarray  # (rows, S) int32
    q: np.ndarray  # (rows, S * A) float64
    actions: np.ndarray  # (rows, S) int32: the policy being followed, or MIXED
    mix: np.ndarray  # (rows, S * A) float64: its probabilities, where it is MIXED
    scalars: Copies


class Output(NamedTuple):
    """A row for each seed. What is not kept has no columns."""

    seeds: np.ndarray  # (runs,) int64
    runs: np.ndarray  # (runs,) RUN
    mistakes: np.ndarray  # (runs, epsilons) int64
    failures: np.ndarray  # (runs, epsilons) int64
    curves: Curves
    policy: np.ndarray  # (runs, S) int32
    q: np.ndarray  # (runs, S * A) float64
    visits: np.ndarray  # (runs, S * A) int64
    trace: np.ndarray  # (runs, last steps) STEP
    arrays: Copies  # The agent's own, as each run ends.
    snapshots: Snapshots
