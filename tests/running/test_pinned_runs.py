"""What each seed produces, pinned. Stored runs are reused for as long as `STREAM_VERSION` stays.

`python -m tests.running.test_pinned_runs` writes the digests anew.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import fastrl as fr
from fastrl.simulation.settings import criterion_for
from fastrl.simulation.simulation import STREAM_VERSION
from tests.random_mdps import random_mdp

FILE = Path(__file__).with_name("pinned_runs.json")
ADVICE = """The runs of {case} have changed.
If that is a mistake, undo it. If it is meant, stored runs are stale: raise STREAM_VERSION, record
that in CHANGELOG.md, and run `python -m tests.running.test_pinned_runs`."""

GRID = fr.envs.gridworld(5)
TASKS = [fr.envs.garnet(6, 3, 2, gamma=0.8), GRID, *map(random_mdp, (3, 7, 12, 20))]
BANDITS = [fr.envs.bandit([0.2, 0.5, 0.5, 0.45]), fr.MDP([[[1]] * 3], [[-np.inf, -3, -1]], 0.5)]
WIDE = fr.envs.garnet(3, 30, 2, gamma=0.5)
BAND = {"envelope": np.abs(np.subtract(*np.divmod(np.arange(25), 5))) <= 1}
# Each agent runs on its defaults, and with these parameters, which reach its other branches.
VARIANTS = {
    "q_learning": [{"temperature": 0.5, "decay": 0.7}, {"explore": 0, "initial_q": 9}, BAND],
    "sarsa": [{"temperature": 0.5}, {"lambda_": 0.8}, {"lambda_": 0.5, "traces": "accumulating"}],
    "star_max": [BAND, BAND | {"recovery": np.ones(25, int)}],
    "double_q": [{"decay": 1}],
    "dyna_q": [{"tries": 3, "v_max": 9}],
    "e3": [{"m": 9, "lag": 0.5}],
    "mbie": [{"m": 50, "bonus": 0.1, "radius": 0.5, "lag": 0.3}],
    "mor_max": [{"m": 3, "epsilon2": 0.01}],
    "mvp": [{"scale": 0.001}],
    "ucbq": [{"scale": 0.001}],
    "psrl": [{"resample": "episode", "prior": 0.3}, {"initial_q": 3, "scale": 0.5}],
    "ucrl2": [{"scale": 0.01}],
    "ucrl2b": [{"scale": 0.03}],
    "kl_ucrl": [{"scale": 0.03}],
    "optimistic_q": [{"scale": 0.03}],
    "variance_reduced_q": [{"scale": 0.001}],
    "ucbvi": [{"bonus": "hoeffding", "scale": 0.001}, {"v_max": 3, "scale": 0.01}],
}
LEAPING = [name for name, kind in fr.agents.AGENTS.items() if "m" in kind().parameters]
LEAPING += ["ucrl2", "mvp", "fixed_policy"]
CASES = [f"{name}, stepped" for name in fr.agents.AGENTS] + [f"{name}, leapt" for name in LEAPING]

pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


def calls(name, how):
    """The environment, parameters and settings of each call."""
    tasks = BANDITS if fr.agents.AGENTS[name].one_state else TASKS
    if how == "leapt":
        kind = fr.agents.AGENTS[name]
        given, cut = ({"m": 10**7}, {}) if "m" in kind().parameters else ({}, criterion_for(kind))
        return [(mdp, given, {"steps": 10**10, **cut}) for mdp in tasks[::2]]
    found = []
    for given in [{}, *VARIANTS.get(name, [])]:
        for i, mdp in enumerate([GRID] if "envelope" in given else tasks):
            cut = {"horizon": 7, "criterion": "discounted"} if i % 3 == 2 else {}
            cut = criterion_for(fr.agents.AGENTS[name]) or cut
            found.append((mdp, given, {"steps": 1500, "leap": False, **cut}))
    return found + [(WIDE, {}, {"steps": 1500})] * (name == "q_learning")


def digest(case):
    """Floats count to eight digits, so that the last bits of a linear solve do not."""
    name, how = case.split(", ")
    found = hashlib.sha256()
    for mdp, given, settings in calls(name, how):
        agent, keep = fr.agents.make(name, **given), ("q", "policy", "visits")
        keep = keep[name == "fixed_policy" :]  # It has no values.
        results = fr.run(mdp, agent, seeds=5, epsilon=0.05, keep=keep, n_jobs=1, **settings)
        columns = results.runs.to_pydict() | {name: results.array(name).tolist() for name in keep}
        for column in "steps", "episodes", "mistakes", "status", "failed", "policy", "visits":
            found.update(repr(columns[column]).encode())
        for column in "reward", "regret", "loss", "q":
            numbers = np.array(columns.get(column, []), float).ravel().round(9) + 0.0
            found.update(" ".join(f"{x:.7e}" for x in numbers).encode())
    return found.hexdigest()[:16]


def test_the_digests_are_of_this_stream_version():
    assert json.loads(FILE.read_text())["STREAM_VERSION"] == STREAM_VERSION, ADVICE.format(
        case="this release"
    )


def marked(case):
    generative = fr.agents.make(case.split(", ")[0]).generative
    return pytest.param(case, marks=[pytest.mark.slow] * generative)


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_runs_are_as_pinned(case):
    assert digest(case) == json.loads(FILE.read_text()).get(case), ADVICE.format(case=case)


if __name__ == "__main__":
    old, new = json.loads(FILE.read_text()), {case: digest(case) for case in CASES}
    changed = [case for case in CASES if old.get(case, new[case]) != new[case]]
    if changed and old["STREAM_VERSION"] == STREAM_VERSION:
        raise SystemExit(f"Raise STREAM_VERSION first. These have changed: {'; '.join(changed)}.")
    FILE.write_text(json.dumps({"STREAM_VERSION": STREAM_VERSION, **new}, indent=2) + "\n")
