"""One call of the leap: against plain walks, and against exact laws where no walk could follow."""

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl_kernels.hooks import FOREVER
from fastrl_kernels.leaping import chain, elimination
from fastrl_kernels.leaping.leap import MOST_WORK, leap, new_leaper
from tests.random_mdps import random_mdp
from tests.twins.walking import chosen_outcomes, walk

LIMIT = 2**62
LEVEL = 1e-3


class Leaps:
    """Calls the leap on one policy, and checks what every call must satisfy."""

    def __init__(self, mdp, action=0, seed=0, kernel=leap):
        self.kernel = kernel
        self.outcomes, self.leaper = mdp.outcomes, new_leaper(mdp.outcomes)
        self.action = np.full(mdp.n_states, action, np.int32)
        self.rng = np.random.SFC64(seed).state["state"]["state"]
        self.source = np.full(self.outcomes.probability.size, -1)
        for s, ways in enumerate(chosen_outcomes(self.outcomes, self.action)):
            self.source[ways] = s

    def __call__(self, room, state=0, steps=LIMIT, episodes=LIMIT, allowance=MOST_WORK):
        """Gives the counts, the new state, and what is left of the room, steps and episodes."""
        left = np.full(self.action.size, room, np.int64)
        args = self.action, left, allowance, int(state), int(steps), int(episodes), self.rng
        with np.errstate(all="ignore"):
            n, end, self.wait = self.kernel(self.outcomes, self.leaper, *args)
        acted = np.zeros(left.size + 1, bool)
        acted[self.leaper.visited[:n]] = True
        counts = self.leaper.counts * acted[self.source]
        visits, ended = self.add_up(counts, self.source), counts[self.outcomes.done].sum()
        assert n == np.count_nonzero(visits) and counts.min() >= 0 and self.wait >= 1
        assert (left == room - visits).all() and left.min() >= 0
        assert 0 <= visits.sum() <= steps and ended <= episodes

        restarts = visits - self.add_up(counts * ~self.outcomes.done, self.outcomes.next_state)
        restarts[state] -= 1
        restarts[end] += 1
        assert restarts.min() >= 0 and restarts[self.outcomes.start_state].sum() == ended
        return counts, end, left, steps - visits.sum(), episodes - ended

    def add_up(self, counts, states):
        totals = np.zeros(self.action.size, np.int64)
        np.add.at(totals, states, counts)
        return totals

    def until_full(self, room, state=0, steps=LIMIT, most_calls=1000):
        """Call until a room or the steps are spent, with single steps where a call does nothing."""
        total, episodes = 0, LIMIT
        for _ in range(most_calls):
            counts, state, room, steps, episodes = self(room, state, steps, episodes)
            total += counts
            if room[state] == 0 or steps <= self.wait:
                return total, state
        raise AssertionError("The leaps have stalled.")


def from_chain(P, **options):
    P = np.array(P, float)
    return fr.MDP(P[:, None], np.zeros(len(P)), 0.9, **options)


def awkward_task():
    """Several starts, two ways to end an episode, and next states with two rewards."""
    rng = np.random.default_rng(3)
    state, way = np.indices((5, 5))
    chance, done = rng.dirichlet(np.full(5, 2.0), 5), (state >= 3) & (way == 0)
    return fr.MDP.from_columns(
        state,
        0,
        rng.integers(5, size=(5, 5)),
        chance,
        way,
        0.9,
        done=done,
        start=[0.7, 0.3, 0, 0, 0],
    )


TWO_CLASSES = [[0.9, 0.098, 0.002, 0, 0], [0.5, 0.49, 0, 0.01, 0], [0, 0, 1, 0, 0],
               [0, 0, 0, 0.3, 0.7], [0, 0, 0, 0.6, 0.4]]  # fmt: skip
RARE = [[0.5, 0.498, 0.002, 0], [0.7, 0.3, 0, 0], [0, 0, 0.5, 0.5], [0.02, 0, 0.98, 0]]
CASES = {
    "dense, racing rooms": (from_chain(np.random.default_rng(0).dirichlet([1] * 5, 5)), 900, {}),
    "a far root": (awkward_task(), [FOREVER, FOREVER, 500, FOREVER, FOREVER], {}),
    "steps": (awkward_task(), FOREVER, {"steps": 3000}),
    "episodes": (awkward_task(), FOREVER, {"episodes": 250}),
    "two closed classes": (from_chain(TWO_CLASSES), [FOREVER] * 2 + [900] * 3, {}),
    "a rare stop": (from_chain(RARE), [1500, FOREVER, FOREVER, 0], {}),
    "a rare, sticky pair": (from_chain(RARE), [1500, FOREVER, 90, FOREVER], {}),
    "slow mixing": (from_chain(RARE), FOREVER, {"steps": 3000}),
}


def least_p(first, second):
    """The least p-value over all columns, in location and in spread, with Bonferroni's factor."""
    varied = np.ptp(np.vstack([first, second]), axis=0) > 0
    first, second, centre = first[:, varied], second[:, varied], second[:, varied].mean(axis=0)
    spread = stats.mannwhitneyu(abs(first - centre), abs(second - centre)).pvalue
    return 2 * varied.sum() * min(stats.mannwhitneyu(first, second).pvalue.min(), spread.min())


@pytest.mark.parametrize("case", CASES)
def test_a_leap_and_then_steps_equal_steps_alone(case):
    assert p_against_walks(*CASES[case]) > LEVEL


def p_against_walks(mdp, room, budgets, kernel=leap, n=1500):
    """Compare a call, and steps from there to the end, with steps alone."""
    leaps, rng = Leaps(mdp, kernel=kernel), np.random.default_rng(1)
    leapt, *rest = map(np.array, zip(*(leaps(room, **budgets) for _ in range(n)), strict=True))
    counts, end = walk(mdp.outcomes, leaps.action, *rest, rng)
    start = np.zeros(n, int), np.full((n, mdp.n_states), room)
    limits = (np.full(n, budgets.get(name, LIMIT)) for name in ("steps", "episodes"))
    plain, plain_end = walk(mdp.outcomes, leaps.action, *start, *limits, rng)

    def measures(counts, end):
        return np.column_stack([counts, counts.sum(axis=1), np.eye(mdp.n_states)[end]])

    assert leapt.sum() > 0.15 * plain.sum()
    return least_p(measures(leapt + counts, end), measures(plain, plain_end))


@pytest.mark.parametrize(
    "seeds", [pytest.param(range(4), marks=pytest.mark.nojit), range(4, 300)], ids=["few", "many"]
)
def test_counts_are_a_path_within_all_limits(seeds):
    for seed in seeds:
        mdp, rng = random_mdp(seed), np.random.default_rng(seed)
        leaps = Leaps(mdp, (rng.random(mdp.allowed.shape) * mdp.allowed).argmax(axis=1), seed)
        for _ in range(5):
            room = rng.choice([0, 3, 400, 10**6, 2**53, FOREVER, FOREVER], mdp.n_states)
            steps, episodes = rng.choice([1, 500, 10**5, 10**12, LIMIT, LIMIT], 2)
            leaps(room, rng.choice(mdp.outcomes.start_state), steps, episodes)


@pytest.mark.parametrize("n", [12, 200], ids=["elimination", "odometer"])
def test_scratch_left_by_other_calls_changes_nothing(n):
    mdp = fr.envs.garnet(n, 1, 3)
    clean, dirty = Leaps(mdp), Leaps(mdp)
    for array in dirty.leaper:
        array[:] = np.random.default_rng(0).integers(n, size=array.size)
    np.testing.assert_equal(clean(10**9), dirty(10**9))


def test_means_and_repeats_equal_those_of_a_matrix_inverse():
    mdp = fr.envs.garnet(9, 1, 3)
    walker = chain.PolicyModel(mdp.outcomes, np.zeros(9, np.int32), np.zeros(10, np.uint32))
    nodes = np.zeros(11, chain.NODE)
    n, _ = chain.find_reachable(walker, nodes, 0, np.ones(9, int), 1)
    nodes[chain.ORIGIN].stop, nodes = True, nodes[:n]
    parts = np.zeros(200, chain.EDGE), np.zeros(400, np.uint32), np.zeros(n, np.uint32)
    graph = chain.Chain(nodes, *parts, np.zeros(2, int))
    chain.connect(graph, walker)
    assert elimination.eliminate(graph, chain.HERE, 1000)[0] == elimination.FINISHED
    elimination.find_rates(graph, chain.HERE)
    elimination.find_mean_visits(graph)

    P, others = mdp.transitions[:, 0], nodes["state"][2:]
    inverse = np.linalg.inv(np.eye(n - 2) - P[np.ix_(others, others)])
    np.testing.assert_allclose(graph.edges["mean_visits"][2:n], inverse.diagonal())
    np.testing.assert_allclose(nodes["rate"][2:], P[0, others] @ inverse)
    np.testing.assert_allclose(nodes["time"][1:], [nodes["rate"].sum(), *inverse.sum(axis=1)])


@pytest.mark.parametrize("n", [15, 60], ids=["elimination", "odometer"])
def test_visits_in_a_trillion_steps_follow_the_central_limit_theorem(n):
    mdp, steps = fr.envs.garnet(n, 1, 5), 10**12
    leaps, P = Leaps(mdp), mdp.transitions[:, 0]
    share = np.linalg.matrix_power(P, 4096)[0]
    seen = share > 1e-9
    fundamental = np.linalg.inv(np.eye(n) - P + share)
    variance = share * (2 * fundamental.diagonal() - 1 - share)
    visits = np.array(
        [leaps.add_up(leaps(FOREVER, steps=steps)[0], leaps.source) for _ in range(2000)]
    )
    assert visits.sum(axis=1).min() > steps - 10**5
    scores = (visits - steps * share)[:, seen] / np.sqrt(steps * variance[seen])
    assert stats.kstest(scores, "norm").pvalue.min() * seen.sum() > LEVEL


@pytest.mark.parametrize("chance", [1e-9, 1e-15])
@pytest.mark.parametrize("room", [0, 4, 10**3])
def test_the_wait_for_a_rare_state(chance, room):
    scale = 1 if room < 10**3 else 100  # Keeps the wait under 2^62 steps.
    leaps = Leaps(from_chain([[1 - chance * scale, chance * scale], [1, 0]]))
    waits = [leaps.until_full([FOREVER, room])[0].sum() * chance * scale for _ in range(500)]
    assert stats.kstest(waits, stats.gamma(room + 1).cdf).pvalue > LEVEL


def test_leaving_a_slow_transient_class():
    P = [[0.5, 0.5, 0, 0], [1 - 4e-13, 0, 1e-13, 3e-13], [0, 0, 1, 0], [0, 0, 0, 1]]
    leaps = Leaps(from_chain(P))
    counts, ends = zip(
        *(leaps.until_full([FOREVER, FOREVER, 7, 7]) for _ in range(1000)), strict=True
    )
    assert stats.kstest(np.sum(counts, axis=1) * 4e-13 / 3, "expon").pvalue > LEVEL
    assert stats.binomtest(ends.count(2), len(ends), 0.25).pvalue > LEVEL


def test_a_tiny_chance_survives_beside_a_large_one():
    """Elimination adds 1/2 to the edge 0 -> 2, and one float would round its own 1e-17 away."""
    leaps = Leaps(from_chain([[0.5, 0.5, 1e-17], [0, 0, 1], [1, 0, 0]]))
    taken = sum(leaps([10**18, FOREVER, FOREVER])[0][2] for _ in range(300))
    assert stats.binomtest(int(taken), 3 * 10**6, 1e-3).pvalue > LEVEL  # Poisson, with mean 3,000.


@pytest.mark.parametrize("room", [FOREVER, 2**53])
def test_means_too_large_for_a_float_do_no_harm(room):
    """Against the drift, a return to state 0 takes about 10^600 steps."""
    P = 0.999 * np.eye(200, k=1) + 0.001 * np.eye(200, k=-1)
    P[0, 0], P[-1, -1] = 0.001, 0.999
    leaps, state = Leaps(from_chain(P)), 0
    for _ in range(200):
        counts, state, *_ = leaps(room, state)
        if counts.sum() > 10**15:
            break
    assert leaps.add_up(counts, leaps.source)[-1] > 0.99 * 2**53


def test_a_long_sparse_chain_costs_in_proportion():
    def work(n):
        leaps = Leaps(fr.envs.forest(n))
        assert leaps(10**12)[0].sum() > 10**12
        return leaps.leaper.work[0]

    assert work(20_000) < 30 * work(1000)


def test_a_class_beyond_the_allowance_is_declined_within_it():
    leaps = Leaps(fr.envs.garnet(2000, 1, 5))
    assert not leaps(10**12, allowance=5 * 10**5)[0].any()
    assert leaps.leaper.refused[0] and leaps.leaper.work[0] < 5 * 10**5
