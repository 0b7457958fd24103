import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastrl as fr
from fastrl.mdp import limits
from fastrl.mdp.files import SUFFIXES

every_format = pytest.mark.parametrize("suffix", SUFFIXES)
H, S, A = 4, 3, 2


def arrays():
    rng = np.random.default_rng(0)
    return rng.dirichlet([1] * S, (H, S, A)), rng.random((H, S, A))


def sample():
    """What the files of format version 2 in samples/ hold."""
    transitions = np.zeros((2, 3, 2, 3))
    transitions[0], transitions[1] = [0.25, 0.75, 0], [0, 1 / 3, 2 / 3]
    return fr.MDP.from_stages(
        transitions,
        [[[0.1, 0.2], [-np.inf, 0.3], [0, 0]], [[0.4, 0.5], [-np.inf, 0.6], [0, 0]]],
        0.9,
        start=[0.75, 0.25, 0],
        terminal=[2],
        terminal_values=2.5,
        bernoulli=True,
        noise=[[0, 0.1], [0, 2], [0, 0]],
        label="sample",
        tags={"size": 3},
        state_names=["café", "=1+1", "007"],
        action_names=["wait", "go on"],
    )


def assert_same(ours, theirs):
    for name in "fingerprint", "n_stages", "label", "tags", "state_names", "action_names":
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.noise, theirs.noise)
    for mine, other in zip(ours.stacked_outcomes, theirs.stacked_outcomes, strict=True):
        assert_allclose(mine, other, rtol=1e-15)


def test_each_stage_is_an_ordinary_mdp():
    P, R = arrays()
    mdp = fr.MDP.from_stages(P, R, start=1)
    assert (mdp.n_stages, mdp.n_states, mdp.gamma) == (H, S, 1)
    assert mdp.reward_range == (R.min(), R.max())
    for h, stage in enumerate(mdp.stages):
        assert stage.fingerprint == fr.MDP(P[h], R[h], 1, start=1).fingerprint
        assert (stage.n_stages, stage.stages) == (None, (stage,))
        assert stage.stacked_outcomes is stage.outcomes


def test_stacked_outcomes_have_a_row_for_each_stage_and_pair():
    P, R = arrays()
    outcomes = fr.MDP.from_stages(P, R).stacked_outcomes
    assert_array_equal(outcomes.first, S * np.arange(H * S * A + 1))
    assert_array_equal(outcomes.next_state, np.tile(range(S), H * S * A))
    assert_array_equal(outcomes.probability, P.ravel())
    assert_array_equal(outcomes.mean_reward, R.reshape(H * S, A))
    for ours, plain in zip(outcomes, fr.envs.fork().outcomes, strict=True):
        assert (ours.dtype, ours.flags.writeable) == (plain.dtype, False)
    with_values = sample().stacked_outcomes
    assert with_values.mean_reward[3, 0] == pytest.approx(0.4 + 0.9 * 2 / 3 * 2.5)
    assert with_values.allowed.tolist() == [[True, True], [False, True], [False, False]] * 2


def test_all_forms_give_one_mdp():
    P, R = arrays()
    mdp = fr.MDP.from_stages(P, R)
    matrices = [[sparse.csr_array(stage[:, a]) for a in range(A)] for stage in P]
    h, s, a, s2 = np.indices(P.shape, sparse=True)
    for other in (
        fr.MDP.from_stages(P.tolist(), R[..., None].repeat(S, 3)),
        fr.MDP.from_stages(matrices, R, action_first=True),
        fr.MDP.from_columns(s, a, s2, P, R[..., None], 1, stage=h),
        fr.MDP.from_columns(**{k: v[::-1] for k, v in mdp.to_columns().items()}, gamma=1),
        pickle.loads(pickle.dumps(mdp)),
    ):
        assert_same(other, mdp)
    assert_same(pickle.loads(pickle.dumps(sample())), sample())


def test_the_fingerprint_covers_stages_and_noise():
    P, R = arrays()
    plain, staged = fr.MDP(P[0], R[0], 1), fr.MDP.from_stages(P, R)
    others = [fr.MDP.from_stages(P[i], R[i]) for i in ([0], [0, 0], [0, 1, 3, 2])]
    others += [mdp.replace(noise=x) for mdp in (plain, staged) for x in (1, 2, [[1, 0]] * S)]
    assert len({mdp.fingerprint for mdp in [plain, staged, *others]}) == 2 + len(others)
    assert plain.replace(noise=1).replace(noise=0).fingerprint == plain.fingerprint
    assert sample().fingerprint == "a0e6dc51db979a054a722245ff751009"


def test_replace_reaches_every_stage():
    allowed = np.array([[True, False], [True, True], [True, True]])
    mdp = fr.MDP.from_stages(*arrays(), noise=2).replace(gamma=0.5, start=2, allowed=allowed)
    for stage in mdp.stages:
        assert (stage.gamma, stage.start[2], stage.rewards[0, 1]) == (0.5, 1, -np.inf)
        assert_array_equal(stage.noise, 2 * allowed)
    assert "stages 4" in repr(mdp)
    assert "noise 2," in repr(mdp)
    assert "0 to 2" in sample()._repr_html_()


@pytest.mark.parametrize(
    "use",
    [
        lambda mdp: mdp.outcomes,
        lambda mdp: mdp.transitions,
        lambda mdp: mdp.rewards,
        lambda mdp: mdp.to_gymnasium(),
        lambda mdp: fr.sample(mdp, seed=0),
        lambda mdp: fr.phased_q_learning(mdp, m=1, phases=1),
        lambda mdp: fr.transfer.induced_mdp(mdp, known=mdp.allowed),
        lambda mdp: fr.multitask.Domain([mdp]),
    ],
)
def test_what_needs_one_stage_refuses_several(use):
    with pytest.raises(ValueError, match=r"has 4 stages.*mdp.stages\[h\]"):
        use(fr.MDP.from_stages(*arrays(), 0.9))


def test_bad_stages_are_named(monkeypatch):
    P, R = arrays()
    short, barred = P.copy(), R.copy()
    short[2, 1, 0] /= 2
    barred[3, 2, 1] = -np.inf
    for given, message in [
        ((short, R), "At stage 2: The probabilities of state 1, action 0 sum to 0.5"),
        ((P, barred), "stages 0 and 3 forbids state 2, action 1"),
        ((P, R[1:]), "4 stages, but rewards 3"),
        ((P[0], R), r"transitions must have shape \(H, S, A, S\)"),
        ((np.ones((2, 2, 2, 2)) / 2, np.eye(2)), r"rewards must have shape \(H, S, A\)"),
        ((P[:0], R[:0]), "transitions must have shape"),
        (([P[0], P[1, :, :1]], [R[0], R[1, :, :1]]), r"At stage 1: \(S, A\) is \(3, 1\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.MDP.from_stages(*given)
    for stage, message in ([0, 2], "Stage 1 has no outcomes"), ([0, -1], "whole numbers"):
        with pytest.raises(ValueError, match=message):
            fr.MDP.from_columns(0, 0, 0, 1, 0, 1, stage=stage)
    monkeypatch.setattr(limits, "MAX_PAIRS", 20)
    with pytest.raises(ValueError, match="4 stages of this size are too many"):
        fr.MDP.from_stages(P, R)


def test_every_constructor_takes_noise():
    steps = {"state": [0, 0], "action": [0, 1], "reward": [1, 2], "next_state": [0, 0]}
    plain = fr.MDP([[[1], [1]]], [[1, 2]], 0)
    for mdp in (
        fr.MDP([[[1], [1]]], [[1, 2]], 0, noise=0.5),
        fr.MDP.from_columns(0, [0, 1], 0, 1, [1, 2], 0, noise=0.5),
        fr.MDP.from_outcomes([[[(1, 0, 1, False)], [(1, 0, 2, False)]]], 0, noise=0.5),
        fr.MDP.estimate(steps, 0, noise=0.5),
        fr.MDP.from_gymnasium(plain.to_gymnasium(), 0, noise=0.5),
        fr.MDP.from_gymnasium(plain.replace(noise=0.5).to_gymnasium(), 0),
        fr.envs.bandit([1, 2], noise=0.5),
        fr.envs.bandit([1, 2], noise=[0.5, 0.5]),
    ):
        assert mdp.fingerprint == plain.replace(noise=[[0.5, 0.5]]).fingerprint
        assert (mdp.reward_range, mdp.noise.flags.writeable) == ((1, 2), False)
    assert plain.noise is None
    assert fr.transfer.induced_mdp(mdp, [[True, False]]).noise.tolist() == [[0.5, 0]]
    assert fr.envs.bandit(bernoulli=True, noise=1).bernoulli


@pytest.mark.parametrize("noise", [-1, np.nan, np.inf, True, "a", [1, 1], np.ones((2, 3))])
def test_bad_noise_is_refused(noise):
    with pytest.raises((TypeError, ValueError), match="noise must"):
        fr.envs.fork().replace(noise=noise)


def test_samples_are_gaussian():
    mdp, n = fr.envs.bandit([1, -2], noise=[3, 0]), 2000
    env = mdp.to_gymnasium()
    env.reset(seed=0)
    stepped = [[env.step(a)[1] for _ in range(n)] for a in (0, 1)]
    sampled = fr.sample(mdp, n=n, seed=0)["reward"].to_numpy().reshape(2, n)
    means = [fr.phased_q_learning(mdp, m=9, phases=1, seed=i).q[0] for i in range(300)]
    for (noisy, exact), sigma in (stepped, 3), (sampled, 3), (np.transpose(means), 1):
        assert set(exact) == {-2}
        assert stats.kstest(noisy, stats.norm(1, sigma).cdf).pvalue > 0.01
        assert stats.kstest(noisy, stats.norm(1, 2 * sigma).cdf).pvalue < 0.01
    with pytest.raises(ValueError, match="rewards without noise"):
        fr.phased_q_learning(mdp, epsilon=0.1, delta=0.1)


@every_format
def test_files_keep_stages_and_noise(suffix, tmp_path):
    P, R = arrays()
    staged = [fr.MDP.from_stages(P[:n], R[:n]) for n in (1, 2, H)]
    for mdp in sample(), *staged, fr.envs.bandit(noise=1), fr.envs.gridworld().replace(noise=0.1):
        mdp.save(path := tmp_path / f"mdp{suffix}")
        assert_same(fr.MDP.load(path), mdp)
    assert fr.MDP.load(path, noise=0).noise is None


@every_format
def test_files_of_format_version_2_load(suffix):
    assert_same(fr.MDP.load(Path(__file__).parent / f"samples/version_2{suffix}"), sample())


def test_only_stages_and_noise_need_version_2(tmp_path):
    mdps = fr.envs.fork(), fr.envs.bandit(noise=1), fr.MDP.from_stages(*arrays())
    for mdp, version in zip(mdps, (1, 2, 2), strict=True):
        mdp.save(tmp_path / "mdp.npz")
        with np.load(tmp_path / "mdp.npz") as archive:
            assert json.loads(archive["fastrl"].item())["format_version"] == version


def test_a_users_own_files_with_stages(tmp_path):
    P, R = arrays()
    np.savez(tmp_path / "mdp.npz", transitions=P, rewards=R, gamma=1, noise=2)
    assert_same(fr.MDP.load(tmp_path / "mdp.npz"), fr.MDP.from_stages(P, R, noise=2))
    text = "Stage,state,action,next_state,probability,reward\n1,a,go,a,{},5\n0,a,go,a,1,3\n"
    (path := tmp_path / "mdp.csv").write_text(text.format(1))
    mdp = fr.envs.make(path, gamma=1, n_stages=2, noise=1)
    assert [(x.rewards.item(), x.noise.item()) for x in mdp.stages] == [(3, 1), (5, 1)]
    with pytest.raises(ValueError, match="give n_stages"):
        fr.MDP.load(path, 1)
    with pytest.raises(ValueError, match="2 stages, but n_stages is 3"):
        fr.MDP.load(path, 1, n_stages=3)
    path.write_text(text.format(0.5))
    with pytest.raises(ValueError, match=r"Row 2.*At stage 1"):
        fr.MDP.load(path, 1, n_stages=2)
