import _thread
import gc
import pickle
import threading
import time
import weakref

import joblib
import numpy as np
import pytest

import fastrl as fr
from fastrl.running import cells, scheduling
from fastrl.simulation.simulation import Simulation
from tests.running.support import P, Q, R, T, assert_same, counting, labels

SHORT = {"steps": 200, "checkpoints": 4}


def workers_end():
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("fastrl")]
    for thread in threads:
        thread.join(60)
    return not any(thread.is_alive() for thread in threads)


@pytest.mark.nojit
def test_tables_are_ordered_by_cell_seed_and_step():
    envs = [T, fr.envs.reset_chain(3)]
    results = fr.run(envs, [Q(), Q(alpha=0.5)], seeds=[5, -1, 2], steps=8, checkpoints=2)
    assert results.runs.column_names[:8] == [
        *("cell", "env", "agent", "seed"),
        *("gamma", "epsilon", "n_states", "n_actions"),
    ]
    assert results.runs["seed"].to_pylist() == [-1, 2, 5] * 4
    assert results.runs["agent_alpha"].to_pylist() == ([0.1] * 3 + [0.5] * 3) * 2
    assert results.runs["env_n_states"].to_pylist() == [None] * 6 + [3] * 6
    assert results.curves["step"].to_pylist() == [4, 8] * 12
    for name in ("cell", "env", "agent", "seed", "reward"):
        assert results.curves[name].to_pylist()[1::2] == results.runs[name].to_pylist()


@pytest.mark.parametrize("n_jobs", [2, 3, -1])
def test_workers_do_not_change_results(n_jobs):
    job = {"seeds": 7, "keep": ["q", "policy", "visits"], **SHORT}
    agents = [Q(), Q(alpha=0.5)]
    assert_same(fr.run(T, agents, n_jobs=n_jobs, **job), fr.run(T, agents, n_jobs=1, **job))


@pytest.mark.parametrize("size", [1, 3, 50])
def test_batch_sizes_do_not_change_results(size, monkeypatch):
    expected = fr.run(T, Q(), seeds=23, **SHORT)
    monkeypatch.setattr(scheduling.Scheduler, "_size", lambda self, job: size)
    assert_same(fr.run(T, Q(), seeds=23, **SHORT), expected)


def test_a_seed_alone_equals_its_rows_among_other_seeds_and_cells():
    many = fr.run([fr.envs.fork(), T], [Q(alpha=0.3), Q()], seeds=7, **SHORT)
    alone = fr.run(T, Q(), seeds=[5], **SHORT)
    chosen = many.select(env="T", agent="q_learning", seed=5)
    assert chosen.runs.select(alone.runs.column_names).equals(alone.runs)
    assert chosen.curves.equals(alone.curves)


def test_parallel_config_sets_the_number_of_threads(monkeypatch):
    threads, original = set(), Simulation.run_for

    def run(self, seeds, cells):
        threads.add(threading.current_thread())
        return original(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", run)
    with joblib.parallel_config(n_jobs=1):
        fr.run(T, Q(), seeds=50, **SHORT)
        assert threads == {threading.current_thread()}
        threads.clear()
        fr.run(T, Q(), seeds=50, n_jobs=2, **SHORT)
    assert threads and threading.current_thread() not in threads


def test_labels_tell_cells_apart():
    other = fr.MDP(P, np.add(R, 1), 0.9, label="T")
    tables = [Q(initial_q=np.full((2, 2), value)) for value in (1.0, 2.0)]
    named = [Q(alpha=alpha, label="mine") for alpha in (0.2, 0.3)]
    results = fr.run([T, T.replace(gamma=0.5), other], tables + named, seeds=1, **SHORT)
    envs, agents = (list(dict.fromkeys(side)) for side in zip(*labels(results), strict=True))
    assert envs == ["T [gamma=0.9] #1", "T [gamma=0.5]", "T [gamma=0.9] #2"]
    assert agents == [
        *("q_learning:initial_q=array #1", "q_learning:initial_q=array #2"),
        *("mine [alpha=0.2]", "mine [alpha=0.3]"),
    ]
    assert len(set(results.runs["cell"].to_pylist())) == 12


def test_epsilon_goes_in_the_label_of_the_environment():
    results = fr.run(T, Q(), seeds=2, epsilon=np.array([0.1, 0.5]), **SHORT)
    assert labels(results) == [("T [epsilon=0.1]", "q_learning"), ("T [epsilon=0.5]", "q_learning")]
    assert results.runs["epsilon"].to_pylist() == [0.1, 0.1, 0.5, 0.5]
    assert results.settings["epsilon"] == [0.1, 0.5]


def test_equal_content_under_two_labels_is_computed_once():
    with counting() as computed:
        results = fr.run(T, [Q(label="a"), Q(label="b", tags={"arm": 2})], seeds=3, **SHORT)
    assert sorted(computed) == [0, 1, 2]
    a, b = results.cells
    assert a.curves.drop(["agent"]).equals(b.curves.drop(["agent"]))
    assert results.runs["agent_arm"].to_pylist() == [None] * 3 + [2] * 3


def test_a_function_of_the_mdp_gives_the_cells_of_the_agents_that_it_returns():
    envs = fr.grid(fr.envs.reset_chain, n_states=[2, 4])
    results = fr.run(envs, lambda mdp: Q(alpha=1 / mdp.n_states), seeds=2, **SHORT)
    assert {agent for _, agent in labels(results)} == {"q_learning"}
    plain = fr.run(envs[1], Q(alpha=0.25), seeds=2, **SHORT)
    assert results.cells[1].runs.drop(["agent"]).equals(plain.runs.drop(["agent"]))
    assert results.cells[1].agent("q_learning").alpha == 0.25
    with pytest.raises(ValueError, match="differs between environments"):
        results.agent("q_learning")


def garnet(seed):
    return fr.envs.garnet(3 + seed % 2, 2, 2, seed)


@pytest.mark.parametrize("room", [0, 2**20])
def test_per_seed_runs_equal_plain_runs(room, monkeypatch):
    monkeypatch.setattr(cells, "MEMO_BYTES", room)
    agent = fr.per_seed(lambda seed, mdp: Q(alpha=1 / (seed + mdp.n_states)))
    results = fr.run(fr.per_seed(garnet), agent, seeds=5, **SHORT)
    assert labels(results) == [("garnet", "q_learning")]
    assert len(set(results.runs["cell"].to_pylist())) == 1
    assert results.runs["n_states"].to_pylist() == [3, 4, 3, 4, 3]
    for seed in range(5):
        plain = fr.run(garnet(seed), Q(alpha=1 / (seed + 3 + seed % 2)), seeds=[seed], **SHORT)
        names = plain.runs.column_names[3:]
        assert results.select(seed=seed).runs.select(names).equals(plain.runs.select(names))
    assert_same(fr.run(fr.per_seed(garnet), agent, seeds=[3], **SHORT), results.select(seed=3))


def test_per_seed_batches_the_seeds_that_share_an_mdp():
    tasks = {seed: garnet(seed % 2) for seed in range(10, 30)}  # It has no seed 0.
    results = fr.run(fr.per_seed(tasks.__getitem__, label="two"), Q(), seeds=tasks, **SHORT)
    odd = fr.run(garnet(1), Q(), seeds=range(11, 30, 2), **SHORT)
    assert results.select(env="two", env_seed=1).curves["reward"].equals(odd.curves["reward"])


def test_per_seed_holds_few_mdps_at_once(monkeypatch):
    alive, most, original = weakref.WeakSet(), [], Simulation.run_for

    def run(self, seeds, cells):
        alive.add(self.mdp)
        most.append(len(alive))
        return original(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", run)
    gc.disable()
    try:
        fr.run(fr.per_seed(garnet), Q(), seeds=60, n_jobs=1, **SHORT)
    finally:
        gc.enable()
    assert len(most) == 60 and max(most) <= 2


def test_a_per_seed_function_that_changes_its_answer_is_refused(monkeypatch):
    monkeypatch.setattr(cells, "MEMO_BYTES", 0)
    calls = iter(range(100))
    with pytest.raises(ValueError, match="returned something else when called again for seed 0"):
        fr.run(fr.per_seed(lambda seed: garnet(next(calls))), Q(), seeds=2, **SHORT)


def test_the_whole_grid_is_checked_before_any_work(tmp_path):
    last_is_bad = fr.per_seed(lambda seed: T.replace(gamma=1.0) if seed == 9 else T)
    with counting() as computed, pytest.raises(ValueError, match=r"q_learning on T: .*gamma"):
        fr.run([T, last_is_bad], Q(), seeds=10, epsilon=0.1, out=tmp_path / "out", **SHORT)
    assert not computed and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"envs": "taxi"}, TypeError, "must be an MDP, not 'taxi'"),
        ({"envs": fr.envs.taxi}, TypeError, "Call it"),
        ({"envs": []}, ValueError, "envs is an empty list"),
        ({"envs": fr.per_seed(str)}, TypeError, "must return an MDP"),
        ({"agents": Q}, TypeError, r"Pass an agent: QLearning\(\)"),
        ({"agents": lambda mdp: None}, TypeError, "must return an agent"),
        ({"agents": T}, TypeError, "An agent must be"),
        ({"epsilon": []}, ValueError, "epsilon is an empty list"),
        ({"n_jobs": 0}, ValueError, "n_jobs must not be 0"),
        ({"progress": "no"}, TypeError, "progress"),
        ({"out": 3}, TypeError, "path"),
        ({"seeds": 10**15}, ValueError, "fewer seeds"),
        ({"seeds": 10**5, "steps": 10**7, "checkpoints": 10**6}, ValueError, "Pass out="),
        ({"envs": [T] * 400, "agents": [Q()] * 400}, ValueError, "160,000 cells"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        fr.run(**{"envs": T, "agents": Q(), "seeds": 2, **SHORT} | changes)


def test_a_cell_that_measures_nothing_warns_once_at_the_callers_line():
    with pytest.warns(UserWarning, match="measure nothing") as caught:
        fr.run(T, Q(), seeds=200, epsilon=100, **SHORT)
    assert [warning.filename for warning in caught] == [__file__]


def test_an_error_in_a_worker_names_the_cell_and_stops_the_others(monkeypatch):
    original = Simulation.run_for

    def run(self, seeds, cells):
        if self.agent.label == "bad":
            raise RuntimeError("broken")
        return original(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", run)
    with pytest.raises(RuntimeError, match="While running bad on T"):
        fr.run(T, [Q(), Q(alpha=0.2, label="bad")], seeds=1, steps=10**15, n_jobs=2)
    assert workers_end()


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_stops_the_workers_and_keeps_finished_runs(n_jobs, stored, tmp_path, monkeypatch):
    short, endless = (
        fr.MDP([[[1 - p, p]], [[0, 1]]], [0, 0], 0.9, terminal=[1]) for p in (1, 1e-15)
    )
    original, finished, once = Simulation.run_for, threading.Event(), threading.Lock()

    def run(self, seeds, cells):
        if self.mdp is endless and finished.wait(60) and once.acquire(blocking=False):
            threading.Timer(0.05, _thread.interrupt_main).start()
        batch = original(self, seeds, cells)
        finished.set()
        return batch

    monkeypatch.setattr(Simulation, "run_for", run)
    out = tmp_path if stored else None
    with pytest.raises(KeyboardInterrupt) as caught:
        fr.run([short, endless], Q(), seeds=1, episodes=100, n_jobs=n_jobs, out=out)
    assert workers_end()
    if stored:
        with pytest.warns(UserWarning, match="1 of 2 runs are missing"):
            caught.value.results = fr.load(tmp_path)
    assert caught.value.results.runs["steps"].to_pylist() == [100]


def test_batches_follow_the_cost_of_a_run(monkeypatch):
    sizes, original = {"slow": [], "quick": []}, Simulation.run_for
    clock = [0.0]

    def run(self, seeds, cells):
        sizes[self.agent.label].append(len(seeds))
        clock[0] += len(seeds) * (10 if self.agent.label == "slow" else 1e-6)
        return original(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", run)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    fr.run(T, [Q(label="slow"), Q(alpha=0.2, label="quick")], seeds=400, n_jobs=1, **SHORT)
    assert len(sizes["quick"]) <= 3 and max(sizes["slow"][1:]) <= 16


def test_few_long_runs_are_shared_evenly(monkeypatch):
    sizes, original = [], Simulation.run_for

    def run(self, seeds, cells):
        sizes.append(len(seeds))
        return original(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", run)
    monkeypatch.setattr(scheduling.Scheduler, "record", lambda self, outcome: None)
    for seeds in (2, 6, 20):
        sizes.clear()
        fr.run(T, Q(), seeds=seeds, episodes=2, horizon=2, n_jobs=2)
        assert max(sizes) - min(sizes) <= 1 and len(sizes) % 2 == 0


def test_progress_shows_only_when_asked_or_on_a_terminal(capsys):
    fr.run(T, Q(), seeds=9, **SHORT)
    capsys.readouterr()
    fr.run(T, Q(), seeds=9, **SHORT)
    assert capsys.readouterr() == ("", "")
    fr.run(T, Q(), seeds=9, progress=True, **SHORT)
    shown = capsys.readouterr()
    assert "9/9" in shown.err and not shown.out


@pytest.mark.parametrize("stored", [False, True])
def test_results_can_be_pickled(stored, tmp_path):
    results = fr.run(T, Q(), seeds=3, keep="q", out=tmp_path if stored else None, **SHORT)
    assert_same(pickle.loads(pickle.dumps(results)), results)
