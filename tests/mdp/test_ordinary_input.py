"""Models as other tools and their users write them, from Python, commands and experiment files."""

import inspect
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app
from fastrl.mdp.files import SUFFIXES
from fastrl.planning import losses
from fastrl.running.experiment import read_experiment
from fastrl.running.labels import agent_labels

P = np.array([[[0.7, 0.3, 0], [1, 0, 0]], [[0, 0.6, 0.4], [1, 0, 0]], [[0, 0, 1], [0.9, 0, 0.1]]])
R = np.array([[4.0, -1], [2, -2], [-3, -5]])
V = [27.244094, 22.519685, 18.755732]
HEADER = "state,action,next_state,probability,reward"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shop_csv(header=HEADER, states=(0, 1, 2), actions=(0, 1), scale=1):
    rows = [
        f"{states[s]},{actions[a]},{states[t]},{scale * P[s, a, t]},{R[s, a]}"
        for s, a, t in np.argwhere(P)[::-1]
    ]
    Path("shop.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return "shop.csv"


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def experiment(text):
    Path("study.toml").write_text(text, encoding="utf-8")
    return read_experiment("study.toml")["envs"]


def assert_values(expected, name, **parameters):
    """Check the MDP of a file three ways, and return it."""
    spec = ",".join(f"{key}={value}" for key, value in parameters.items())
    table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in parameters.items())
    (mdp,) = experiment(f'[[env]]\nname = "{name}"\n{table}')
    if ".py:" not in name:
        assert fr.envs.make(name, **parameters).fingerprint == mdp.fingerprint
    assert_allclose(fr.solve(mdp).v, expected, atol=1e-6)
    printed = json.loads(command("solve", "--env", f"{name}:{spec}", "--json"))
    assert_allclose(np.array(printed["v"], float), expected, atol=1e-6)
    return mdp


@pytest.mark.parametrize(
    "header",
    [
        "idstatefrom,idaction,idstateto,probability,reward",
        "s,a,s',p,r",
        "S,A,S\u2032,P(s'|s a),R(s a)",
        "s,a,sp,prob,rew",
        "s0,a,s1,pr,r",
        "s1,a,s2,p,r",
        "s_t,a_t,s_t+1,p,r_t",
        "From,Action,To,Transition probability,Rewards",
        "source,action,target,probability,reward",
        "'state','action','next_state','probability','reward'",
    ],
)
def test_usual_headings(header):
    assert_values(V, shop_csv(header), gamma=0.9)
    state, action, next_state, _, reward = header.split(",")
    steps = {state: [0, 1], action: [0, 0], next_state: [1, 1], reward: [4, 1]}
    assert_allclose(fr.solve(fr.MDP.estimate(steps, 0.5)).v, [5, 2])


def test_a_columns_own_name_comes_first_and_a_tie_is_refused():
    assert_values(V, shop_csv(f"{HEADER},source,p"), gamma=0.9)
    with pytest.raises(ValueError, match="two columns for state: 's' and 'from'"):
        fr.MDP.load(shop_csv("s,a,to,p,r,from"), 0.9)
    with pytest.raises(ValueError, match="minus a cost"):
        fr.MDP.load(shop_csv("s,a,to,p,cost"), 0.9)


@pytest.mark.parametrize("states", [(1, 2, 3), (5, 10, 10**12)])
def test_numbers_from_1_or_with_gaps_are_shown_as_typed(states):
    mdp = assert_values(V, shop_csv(states=states, actions=(1, 2)), gamma=0.9, start=states[1])
    assert mdp.state_names == tuple(map(str, states)) and mdp.action_names == ("1", "2")
    assert mdp.start.tolist() == [0, 1, 0]
    lines = [line.split() for line in command("solve", "--env", "shop.csv:gamma=0.9").splitlines()]
    assert [str(states[2]), "2", "18.755732"] in lines
    columns = fr.MDP(P, R, 0.9).to_columns()
    columns |= {name: np.take(states, columns[name]) for name in ("state", "next_state")}
    pyarrow.parquet.write_table(pa.table(columns), "shop.parquet")
    assert_values(V, "shop.parquet", gamma=0.9)


def objects(items):
    array = np.empty(len(items), dtype=object)
    for i, item in enumerate(items):
        array[i] = item
    return array


def test_object_arrays_of_matrices():
    by_action = objects(P.swapaxes(0, 1))
    for rewards in R, objects(np.broadcast_to(R.T[..., None], (2, 3, 3))):
        assert_allclose(fr.solve(fr.MDP(by_action, rewards, 0.9, action_first=True)).v, V)
    staged = fr.MDP.from_stages(objects([P, P]), objects([R, R]))
    assert staged.fingerprint == fr.MDP.from_stages([P, P], [R, R]).fingerprint


@pytest.mark.parametrize("action_first", [False, True])
@pytest.mark.parametrize(
    ("axes", "order"),
    [
        ((0, 2, 1), r"\(S, S, A\): state, next state, action"),
        ((2, 0, 1), r"\(S, S, A\): next state, state, action"),
        ((2, 1, 0), r"\(S, A, S\): next state, action, state"),
        ((1, 2, 0), r"\(A, S, S\): action, next state, state"),
    ],
)
def test_another_order_of_axes_is_named_with_its_cure(axes, order, action_first):
    given = P.transpose(axes)
    with pytest.raises(ValueError, match=order) as caught:
        fr.MDP(given, R, 0.9, action_first=action_first)
    cure = json.loads(f"[{str(caught.value).partition('transitions, (')[2][:7]}]")
    assert_allclose(fr.solve(fr.MDP(given.transpose(cure), R, 0.9, action_first=action_first)).v, V)


def test_the_order_is_named_where_the_shape_does_not_show_it():
    square = np.array([[[1, 0], [0.2, 0.8]], [[0, 1], [0.6, 0.4]]]).transpose(0, 2, 1)
    with pytest.raises(ValueError, match=r"\(S, S, A\).*\(0, 2, 1\)"):
        fr.MDP(square, R[:2], 0.9)


@pytest.mark.parametrize("stage", [None, [[0], [1]]])
def test_pairs_without_rows_are_forbidden(stage):
    columns = [0, 0, 1], [0, 1, 1], [1, 0, 2], 1, [1, 0, 5], 0.5
    mdp = fr.MDP.from_columns(*columns, done=[0, 0, 1], stage=stage)
    assert mdp.allowed[:2].tolist() == [[True, True], [False, True]] and mdp.terminal[2]
    assert fr.solve(mdp).v.flat[0] == 3.5
    with pytest.raises(ValueError, match="no outcomes for state 2"):
        fr.MDP.from_columns(*columns, stage=stage)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_solving_needs_no_start(suffix):
    mdp = fr.MDP(P, R, 0.9, terminal=[0])
    mdp.save(name := f"shop{suffix}")
    v = [0, 0.2 / 0.46 - 0.36 * (5 / 0.91 - 5) / 0.46, -5 / 0.91]
    assert assert_values(v, name, gamma=0.9).fingerprint == mdp.fingerprint
    assert_allclose(fr.evaluate(mdp, [0, 0, 1]), v)
    assert fr.solve(mdp, horizon=1).v.tolist() == [[0, 2, -3]]
    assert "start not given" in repr(mdp) and "no start" in command("solve", "--env", name)
    assert fr.MDP.load(name, start=1).fingerprint == mdp.replace(start=1).fingerprint


@pytest.mark.parametrize(
    "use",
    [
        lambda mdp: fr.run(mdp, fr.agents.QLearning(), steps=1, seeds=1),
        lambda mdp: fr.trace(mdp, fr.agents.QLearning(), steps=1),
        lambda mdp: fr.solve(mdp, criterion="average"),
        lambda mdp: losses(mdp, [[0, 0, 0]]),
        fr.hardness,
        fr.MDP.to_gymnasium,
    ],
)
def test_what_needs_a_start_asks_for_it(use):
    """These are refused before anything is compiled."""
    with pytest.raises(ValueError, match=r"no start.*replace\(start="):
        use(fr.MDP(P, R, 0.9, terminal=[0]))


def test_a_tables_state_0_may_be_terminal():
    for states in (0, 1, 2), (0, -1, 2):
        assert not fr.MDP.load(shop_csv(states=states), 0.9, terminal=[0]).has_start


def test_normalize():
    poisson = np.tile(stats.poisson.pmf(range(3), 1), (3, 1, 1))
    for rows, v in (np.full((3, 1, 3), 0.3333), 1), (poisson, 0.8):
        state, action, next_state = np.indices(rows.shape)
        for build, arguments in [
            (fr.MDP, (rows, [0, 1, 2])),
            (fr.MDP.from_columns, (state, action, next_state, rows, state)),
            (fr.MDP.from_stages, ([rows], [[[0], [1], [2]]])),
            (
                lambda *x, **y: fr.MDP(*x, action_first=True, **y),
                ([sparse.csr_array(rows[:, 0])], [0, 1, 2]),
            ),
        ]:
            with pytest.raises(ValueError, match=r"state 0, action 0 sum to 0\.9.*normalize=True"):
                build(*arguments, 0.5)
            stage = build(*arguments, 0.5, normalize=True).stages[0]
            assert fr.solve(stage).v[0] == pytest.approx(v)
    assert_values(V, shop_csv(scale=70), gamma=0.9, normalize=True)
    for total in 0, np.inf:
        with pytest.raises(ValueError, match=f"sum to {total}"):
            fr.MDP([[[total]]], [0], 0.5, normalize=True)


def test_a_trap_from_a_file():
    rows = ["0,0,0,1,-3,true", "0,1,0,.9,-1,true", "0,1,1,.1,-1,", "1,0,1,1,-1,"]
    Path("trap.csv").write_text("\n".join([f"{HEADER},done", *rows]))
    assert_values([-3, -np.inf], "trap.csv", gamma=1)
    assert "at the start: -3 " in command("solve", "--env", "trap.csv", "--gamma", "1")


def test_a_function_in_a_file():
    Path("model.py").write_text(
        "import fastrl as fr\n"
        "def line(n=2):\n"
        "    step = lambda s, a: [(1, (s[0] + 1, 'x'), 1, s[0] + 1 == n)]\n"
        "    return fr.MDP.from_function(step, (0, 'x'), ['on'], 1)\n"
        "def other():\n"
        "    return 3\n"
    )
    assert assert_values([1.75, 1.5, 1, 0], "model.py:line", n=3, gamma=0.5).label == "line"
    assert "(1, 'x')" in command("solve", "--env", "model.py:line")
    for name, message in ("model.py:other", "return an MDP"), ("model.py", "model.py:function"):
        with pytest.raises((TypeError, ValueError), match=message):
            experiment(f'env = "{name}"')


def test_a_move_that_goes_astray():
    Path("room.txt").write_text("...\n.S.\n..G")
    mdp = fr.envs.make("room.txt", slip=0.2, slip_rule="sideways")
    assert_allclose(mdp.transitions[4, 0], [0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0])
    assert_allclose(mdp.transitions[0, 2], [0.9, 0, 0, 0.1, 0, 0, 0, 0, 0])
    assert_values(fr.solve(mdp).v, "room.txt", slip=0.2, slip_rule="sideways")
    with pytest.raises(ValueError, match="Did you mean 'sideways'"):
        fr.envs.maze("SG", slip_rule="sideway")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", HEADER.encode(), "read as a maze"),
        ("a.txt", b"discount: 0.9\nvalues: reward", "read as a maze"),
        ("a.TXT", "S.G".encode("utf-16"), "read as a maze, in UTF-8"),
        ("a.mat", b"MATLAB", "scipy.io.loadmat"),
        ("a.XLSX", b"PK", "Save the sheet as CSV"),
        ("a.POMDP", b"discount: 0.9", "Cassandra"),
        ("a.json", b"{}", ""),
    ],
)
def test_other_formats_are_named_with_what_is_accepted(name, content, message):
    Path(name).write_bytes(content)
    for read in fr.envs.make, lambda name: experiment(f'env = "{name}"'):
        with pytest.raises(ValueError, match=rf"{name}: .*{message}.*\.csv, \.parquet"):
            read(name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('steps\u00a0= 5\nenv = "fork"', "line 1, column 6.*no-break space"),
        ('env = "fork"\r\nsteps = 5\u00a0', "line 2.*no-break space"),
        ("env = \u201cfork\u201d", "left double quotation mark"),
        ("gamma = \u22121", "minus sign"),
    ],
)
def test_a_look_alike_character_in_toml_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        experiment(text)


def test_a_grids_labels_show_its_defaults_too():
    kind = fr.agents.UCBQ
    agents = [
        *fr.grid(kind, scale=[0.3, 1], v_max=9),
        kind(),
        *fr.grid(kind, scale=[1], label="mine"),
    ]
    (labels,) = agent_labels(agents, [[set()] * 4])
    assert labels == ["ucbq:scale=0.3,v_max=9.0", "ucbq:scale=1.0,v_max=9.0", "ucbq", "mine"]
    from_file = experiment('[[env]]\nname = "chain"\nn_states = [3, 5]\nslip = 0.1')
    for chains in fr.grid(fr.envs.chain, n_states=[3, 5], slip=0.1), from_file:
        assert_array_equal(
            [x.label for x in chains], [f"chain(n_states={n}, slip=0.1)" for n in (3, 5)]
        )


@pytest.mark.parametrize("kind", fr.agents.AGENTS.values())
def test_an_unknown_parameter_is_answered_with_parameters_only(kind):
    with pytest.raises(ValueError, match="Choose from") as caught:
        kind(zzz=1)
    offered = str(caught.value).partition(": ")[2].removesuffix(".").split(", ")
    assert set(offered) <= set(inspect.signature(kind).parameters)
