"""The same call on other processes."""

import _thread
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

import fastrl as fr
from fastrl.running import scheduling, sweep
from fastrl.running.experiment import scheduler
from fastrl.simulation.simulation import Simulation
from tests.running.support import Q, T, assert_same, counting

JOB = {
    "envs": [T, fr.per_seed(lambda seed: fr.envs.garnet(4, seed=seed))],
    "agents": [Q(), lambda mdp: Q(alpha=1 / (1 + mdp.n_states))],
    "seeds": 9,
    "steps": 2000,
    "keep": "q",
    "record": "loss",
}


@pytest.fixture(scope="module")
def expected():
    return fr.run(**JOB, n_jobs=1)


@pytest.fixture(scope="module")
def client(expected):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def busy(client):
    """The process of each worker that is running a task."""
    states = client.run(lambda dask_worker: (os.getpid(), len(dask_worker.active_keys)))
    return [pid for pid, tasks in states.values() if tasks]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_loky_gives_the_local_tables(expected):
    from joblib.externals.loky import get_reusable_executor

    with joblib.parallel_config(backend="loky", n_jobs=2), counting() as here:
        assert_same(fr.run(**JOB), expected)
    get_reusable_executor().shutdown()
    assert not here


class Minimal(joblib.parallel.ParallelBackendBase):
    """As little as joblib asks of a backend. Its callback is not called if a task fails."""

    def effective_n_jobs(self, n_jobs):
        return 2

    def start_call(self):
        self.pool, self.submitted = ThreadPoolExecutor(2), 0

    def stop_call(self):
        self.pool.shutdown()
        del self.pool

    def submit(self, func, callback=None):
        self.submitted += len(func.items)
        future = self.pool.submit(func)
        future.add_done_callback(lambda done: done.exception() or callback(done))
        return future

    def retrieve_result(self, out, timeout=None):
        return out.result(timeout)


class CallingBack(Minimal):
    supports_retrieve_callback = supports_sharedmem = True

    def submit(self, func, callback=None):
        self.submitted += len(func)
        self.pool.submit(func).add_done_callback(callback)

    def retrieve_result_callback(self, out):
        return out.result()


@pytest.mark.parametrize("kind", [Minimal, CallingBack])
def test_any_joblib_backend_gives_the_local_tables_and_errors(kind, expected, monkeypatch):
    backend = kind()
    with joblib.parallel_config(backend=backend):
        assert_same(fr.run(**JOB), expected)
        assert backend.submitted and not hasattr(backend, "pool")
        monkeypatch.setattr(Simulation, "run_for", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fr.run(**JOB)
        assert not hasattr(backend, "pool")


def test_an_adaptive_cluster_grows_to_its_maximum(expected):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster, Client(cluster):
        cluster.adapt(minimum=1, maximum=3, interval="100ms")

        def interrupt():
            try:
                wait_until(lambda: len(cluster.scheduler.workers) == 3)
            finally:
                sizes.append(len(cluster.scheduler.workers))
                _thread.interrupt_main()

        sizes = []
        threading.Thread(target=interrupt).start()
        with joblib.parallel_config(backend="dask"), pytest.raises(KeyboardInterrupt):
            fr.run(T, Q(), seeds=10**5, steps=10**6, checkpoints=0)
    assert sizes == [3]


def test_dask_gives_the_local_tables(client, expected, tmp_path):
    with joblib.parallel_config(backend="dask"), counting() as here:
        assert_same(fr.run(**JOB, out=tmp_path), expected)
    assert not here


def test_scheduler_connects_by_address(client, expected):
    with scheduler(client.scheduler.address), counting() as here:
        assert_same(fr.run(**JOB), expected)
    assert not here


def test_ctrl_c_stops_the_runs_on_dask_workers(client):
    def interrupt():
        wait_until(lambda: len(busy(client)) == 2)
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with joblib.parallel_config(backend="dask"), pytest.raises(KeyboardInterrupt):
        fr.run(T, Q(), seeds=100, steps=10**15)
    wait_until(lambda: not busy(client))


def test_a_worker_killed_mid_sweep_loses_nothing(client, monkeypatch, tmp_path):
    job = {"envs": T, "agents": Q(), "seeds": 12, "steps": 3 * 10**6}
    killed = []

    def execute(scheduler, workers, deliver):
        def kill_and_deliver(result):
            for pid in [] if killed else busy(client)[:1]:
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
            deliver(result)

        scheduling.execute(scheduler, workers, kill_and_deliver)

    local = fr.run(**job)
    monkeypatch.setattr(scheduling.Scheduler, "_size", lambda self, job: 1)
    monkeypatch.setattr(sweep, "execute", execute)
    with joblib.parallel_config(backend="dask"):
        assert_same(fr.run(**job, out=tmp_path), local)
    assert killed
