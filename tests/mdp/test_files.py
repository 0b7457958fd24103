import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastrl as fr
from fastrl.mdp import Layout, limits
from fastrl.mdp.files import SUFFIXES, csvs
from fastrl.mdp.files import settings as file_settings
from tests.random_mdps import random_mdp

every_format = pytest.mark.parametrize("suffix", SUFFIXES)


def sample():
    """What the files in samples/ hold: a little of everything that a file must keep."""
    return fr.MDP.from_outcomes(
        [
            {0: [(1 / 3, 0, 0.25, False), (2 / 3, 1, 1, True)], 1: [(1, 2, 0.5, False)]},
            {1: [(1, 0, 0.1, False)]},
            {},
        ],
        0.9,
        [0.75, 0.25, 0],
        terminal=[2],
        bernoulli=True,
        label="sample",
        tags={"size": 3},
        state_names=["café", "=1+1", "007"],
        action_names=["wait", "go on"],
        layout=Layout((2, 2), [[0, 0], [0, 1], [1, 1]], [[0, 0], [0, 1]]),
    )


def assert_same(ours, theirs):
    for name in "fingerprint", "label", "tags", "state_names", "action_names", "layout":
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.rewards, theirs.rewards)


def reloaded(mdp, path):
    mdp.save(path)
    return fr.MDP.load(path)


def cycle(names):
    state = np.arange(len(names))
    return fr.MDP.from_columns(state, 0, np.roll(state, 1), 1, state, 0.9, state_names=names)


@every_format
def test_files_of_format_version_1_still_load(suffix):
    assert_same(fr.MDP.load(Path(__file__).parent / f"samples/version_1{suffix}"), sample())


@every_format
def test_stored_files_with_terminal_values_load(suffix):
    stored = fr.MDP.load(Path(__file__).parent / f"samples/terminal_values{suffix}")
    assert_same(stored, sample().replace(terminal_values=2.5))


def test_the_fingerprint_is_stable_so_that_stored_runs_are_reused():
    assert sample().fingerprint == "bb9984f652de388421c7662080cf0a81"


@every_format
def test_nothing_is_lost(suffix, tmp_path):
    rng = np.random.default_rng(0)
    by_transition = fr.MDP(rng.dirichlet([1] * 3, (3, 2)), rng.normal(size=(3, 2, 3)), 1)
    unused_action = fr.MDP([[[1], [1]]], [[1e-300, -np.inf]], 0)
    others = [sample(), by_transition, unused_action, fr.envs.taxi(), fr.envs.deep_sea(3)]
    for mdp in [*map(random_mdp, range(60)), *others]:
        assert_same(reloaded(mdp, tmp_path / f"mdp{suffix}"), mdp)
    assert [path.name for path in tmp_path.iterdir()] == [f"mdp{suffix}"]


@every_format
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(names=st.lists(st.text(max_size=4) | st.text("'\",;\n\r =1a"), min_size=1, unique=True))
def test_any_names_come_back(suffix, names, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"names{suffix}"
    assert_same(reloaded(cycle(names), path), cycle(names))


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+A1", "-2", "@x", "\t=1", "007", "1e5", "3/4", "TRUE", "MAR1", "'quoted"]
    cycle([*risky, "home 1"]).save(tmp_path / "names.csv")
    with (tmp_path / "names.csv").open(encoding="utf-8-sig") as file:
        written = [row["state"] for row in csv.DictReader(file)]
    assert written == [*(f"'{name}" for name in risky), "home 1"]


def test_a_saved_csv_survives_being_sorted_and_saved_in_another_locale(tmp_path):
    mdp, path = cycle([f"state number {i}" for i in range(4000)]), tmp_path / "mdp.csv"
    mdp.save(path)
    frame = pd.read_csv(path)
    assert frame["fastrl"].count() > 1 and frame["fastrl"].str.len().max() < 32_767
    frame[::-1].to_csv(path, sep=";", decimal=",", index=False)
    assert_same(fr.MDP.load(path), mdp)
    frame[:-1].to_csv(path, index=False)
    with pytest.raises(ValueError, match="settings in its column fastrl are not all there"):
        fr.MDP.load(path)


def test_a_saved_csv_may_gain_states(tmp_path):
    path = tmp_path / "mdp.csv"
    sample().save(path)
    with path.open("a") as file:
        file.write("new,wait,new,1,0.5\n")
    assert fr.MDP.load(path).state_names == (*sample().state_names, "new")


@every_format
def test_options_override_the_file(suffix, tmp_path):
    sample().save(path := tmp_path / f"mdp{suffix}")
    mdp = fr.MDP.load(path, 0, start="=1+1", bernoulli=False, label="other")
    assert (mdp.gamma, mdp.start[1], mdp.bernoulli, mdp.label) == (0, 1, False, "other")
    with pytest.raises(ValueError, match="Did you mean 'start'"):
        fr.MDP.load(path, strat=0)


def test_a_users_own_archive(tmp_path):
    mdp, path = fr.envs.forest(), tmp_path / "trees.npz"
    arrays = {"transitions": mdp.transitions.swapaxes(0, 1), "rewards": mdp.rewards}
    np.savez_compressed(path, **arrays, action_first=True)
    loaded = fr.MDP.load(path, 0.95)
    assert (loaded.fingerprint, loaded.label) == (mdp.fingerprint, "trees")
    with pytest.raises(ValueError, match=r"trees.npz: .*Give gamma"):
        fr.MDP.load(path)
    np.savez(path, **arrays, terminals=[2])
    with pytest.raises(ValueError, match="Did you mean 'terminal'"):
        fr.MDP.load(path, 0.95)


def test_a_users_own_data_frame(tmp_path):
    mdp = fr.envs.chain()
    frame = pd.DataFrame(mdp.to_columns()).drop(columns="done")
    frame["action"] = pd.Categorical.from_codes(frame["action"], ["on", "back"])
    frame["state"] = frame["state"].astype(float)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.arrow")
    frame.to_csv(tmp_path / "a.csv")
    for path in tmp_path.iterdir():
        loaded = fr.MDP.load(path, 0.95)
        assert (loaded.fingerprint, loaded.action_names) == (mdp.fingerprint, ("on", "back"))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", transitions=np.array([{}]), rewards=[0])
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        fr.MDP.load(tmp_path / "a.npz", 0.9)


@every_format
def test_a_newer_format_is_refused(suffix, tmp_path, monkeypatch):
    sample().replace(noise=1).save(tmp_path / f"a{suffix}")
    monkeypatch.setattr(file_settings, "FORMAT_VERSION", 1)
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        fr.MDP.load(tmp_path / f"a{suffix}")


@every_format
@pytest.mark.parametrize("mdp", [sample().replace(terminal_values=2.5), fr.envs.forest(2)])
def test_a_file_cut_at_any_byte_is_refused_or_whole(mdp, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(csvs, "_CELL_LENGTH", 100)  # So that the settings take several rows.
    mdp.save(path := tmp_path / f"a{suffix}")
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        try:
            assert_same(fr.MDP.load(path, mdp.gamma), mdp)
        except ValueError as error:
            assert path.name in str(error)


def test_a_csv_with_its_settings_on_top_is_refused_if_cut_within_a_row(tmp_path):
    whole = (Path(__file__).parent / "samples/version_1.csv").read_bytes()
    for lost in range(2, 12):
        (tmp_path / "a.csv").write_bytes(whole[:-lost])
        with pytest.raises(ValueError, match="cut short"):
            fr.MDP.load(tmp_path / "a.csv")


@every_format
def test_a_failed_save_keeps_the_old_file(suffix, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    sample().save(path := tmp_path / f"a{suffix}")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fr.envs.fork().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(fr.MDP.load(path), sample())


def test_bad_paths(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        sample().save(tmp_path / "a.json")
    with pytest.raises(FileNotFoundError, match="no folder"):
        sample().save(tmp_path / "missing/a.csv")
    with pytest.raises(FileNotFoundError):
        fr.MDP.load(tmp_path / "a.csv")
    np.savez_compressed(tmp_path / "a.npz", transitions=np.zeros(10_000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(ValueError, match="the limit is"):
        fr.MDP.load(tmp_path / "a.npz")
