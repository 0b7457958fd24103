"""CSV files as people save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrl as fr
from tests.random_mdps import random_mdp

HEADER = "state,action,next_state,probability,reward,done\n"
CLEAN = HEADER + (
    "home,walk,café,0.75,-1.5,false\n"
    "home,walk,home,0.25,-1.5,false\n"
    "home,take bus,goal,1,2500.25,true\n"
    "café,walk,goal,1,10,true\n"
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
fuzz = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("csvs") / "task.csv"

    def load(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return fr.MDP.load(path, **{"gamma": 0.9} | options)

    return load


def test_a_clean_file(load):
    mdp = load(CLEAN)
    assert (mdp.state_names, mdp.action_names) == (("home", "café", "goal"), ("walk", "take bus"))
    assert mdp.terminal.tolist() == [False, False, True] and mdp.start[0] == 1
    assert mdp.rewards[:2].tolist() == [[-1.5, 2500.25], [10, float("-inf")]]
    assert mdp.transitions[0, 0].tolist() == [0.25, 0.75, 0]
    undone = CLEAN.replace("true", "false")
    assert load(undone, terminal="goal").fingerprint == mdp.fingerprint


def test_listed_names_are_taken_exactly_and_in_order(load):
    mdp = load(HEADER + "aa,go,Aa,1,0,0\nAa,go,aa,1,1,0\n", state_names=["Aa", "aa"])
    assert mdp.state_names == ("Aa", "aa") and mdp.rewards.tolist() == [[1], [0]]


def test_a_number_means_the_state_that_the_table_calls_so(load, tmp_path):
    text = HEADER + "-1,go,0,1,1,0\n0,go,1,1,2,0\n1,go,1,1,0,0\n"
    mdp = load(text, start=0, terminal=[1], terminal_values={1: 10})
    assert mdp.state_names == ("-1", "0", "1") and mdp.start.tolist() == [0, 1, 0]
    assert fr.solve(mdp).v == pytest.approx([10.9, 11, 10])
    assert load(text).start.tolist() == [0, 1, 0] and load(text, start=-1).start[0] == 1
    with pytest.raises(ValueError, match="Unknown start state '2'"):
        load(text, start=2)
    assert mdp.replace(start="-1").start[0] == 1
    with pytest.raises(ValueError, match="position or the state named '0'"):
        mdp.replace(start=0)
    for name in "saved.csv", "saved.npz":
        mdp.save(tmp_path / name)
        assert fr.MDP.load(tmp_path / name).fingerprint == mdp.fingerprint
        with pytest.raises(ValueError, match="position or the state named '0'"):
            fr.MDP.load(tmp_path / name, start=0)


VARIANTS = {
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("true", "TRUE"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("2500", "2.500"),
    "thousands spaces": EUROPEAN.replace("2500", "2\u00a0500"),
    "thousands commas": CLEAN.replace("2500.25", '"2,500.25"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": 'The "state, action" table\n\n' + CLEAN,
    "headings": CLEAN.replace(HEADER, "STATE, Action ,Next State,Prob,Reward,Terminated\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "short rows": CLEAN.replace(",false", ""),
    "spare cells": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",,\n"),
    "notes": CLEAN.replace("done", "done,note").replace("true", 'true,"two\nlines"'),
    "percentages and fractions": CLEAN.replace("0.75", "75%").replace(",0.25", ",1/4"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "split accent": CLEAN.replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_same_mdp(load, name):
    ours, clean = load(VARIANTS[name]), load(CLEAN)
    assert (ours.fingerprint, ours.state_names) == (clean.fingerprint, clean.state_names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "most"), "Row 2: probability is 'most', which is not a number"),
        ("Title\n\n" + CLEAN.replace("\ncafé", "\n\ncafé").replace("10", ""), "Row 8: reward is e"),
        (CLEAN.replace("0.75", "0.7"), "Row 2: .*state 'home', action 'walk' sum to 0.95"),
        (CLEAN.replace(",0.25", ",-0.25"), "Row 3: .* is -0.25"),
        (CLEAN.replace("10", "nan"), "Row 5: The reward of state 'café', action 'walk' is nan"),
        (CLEAN.replace("walk,café", "walk,cafe"), "Row 2: state 'cafe' has no rows"),
        (CLEAN.replace("true", "maybe"), "Row 4: done is 'maybe'"),
        (CLEAN.replace("0.75", "0,75"), "Row 2 has 7 cells"),
        (CLEAN.replace("take bus", '"take bus'), "Row 4 has a stray quotation mark"),
        (CLEAN + "Total,,,3,2507.25,\n", "Row 6: next_state is empty"),
        (CLEAN.encode("cp1252"), "Row 2 is not UTF-8"),
        (CLEAN.replace("reward", "payoff"), "no column reward"),
        (CLEAN.replace("done", "Reward"), "two columns for reward"),
        (CLEAN.replace("done", "ends"), "Column ends holds true and false"),
        (CLEAN.replace("done", "start"), "column start would not be read"),
        (EUROPEAN.replace("2500,25", "2500.25"), "Row 4: .* other numbers have a decimal comma"),
        (HEADER + '0,0,0,1,"1,500",0\n', "Row 2: .*decimals or thousands"),
        (HEADER.replace(",", ";") + "0;0;0;1;1.500;0\n", "Row 2: .*decimals or thousands"),
        (HEADER + "0,0,99999999999,1,0,0\n", "'99999999999' has no rows"),
        (CLEAN.replace("café,walk", "café,WALK"), "Row 5: action 'WALK' is also written 'walk'"),
        (CLEAN + "café,take_bus,goal,1,0,1\n", "Row 6: action 'take_bus' is also written"),
        (CLEAN.replace("goal", "Goal", 1), "Row 5: next_state 'goal' is also written 'Goal'"),
        (HEADER + "0,-1,0,1,0,0\n0,-1.0,0,1,0,0\n", "Row 3: action '-1.0' is also written '-1'"),
        (HEADER, "no rows"),
        (HEADER + "\n,,,,,\n", "no rows"),
        ("", "header"),
    ],
)
def test_faults_are_named_with_their_row(load, text, message):
    with pytest.raises(ValueError, match=f"task.csv: .*{message}"):
        load(text)


@fuzz
@given(
    seed=st.integers(0, 200),
    order=st.permutations(range(6)),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    above=st.lists(st.lists(st.text("abc ,;", max_size=5), max_size=3), max_size=3),
    blanks=st.sets(st.integers(0, 9)),
)
def test_any_dialect(load, seed, order, delimiter, mark, ending, quoting, case, above, blanks):
    mdp = random_mdp(seed)
    columns = mdp.to_columns()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows(above)
    for number, row in enumerate([list(columns), *zip(*columns.values(), strict=True)]):
        writer.writerow([case(str(row[i]).replace(".", mark)) for i in order])
        writer.writerows([[]] * (number in blanks))
    ends = [
        s for s in mdp.terminal.nonzero()[0] if s <= max(*columns["state"], *columns["next_state"])
    ]
    loaded = load(text.getvalue(), terminal=ends, terminal_values=0).to_columns()
    assert all(loaded[name].tolist() == columns[name].tolist() for name in columns)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "saved.csv"
    fr.envs.maze("SG").save(path)
    return [CLEAN, EUROPEAN, path.read_text()]


@fuzz
@given(
    which=st.integers(0, 2),
    edits=st.lists(
        st.tuples(
            st.integers(0, 450), st.integers(0, 6), st.text('019,;."\n\r\0 -e%/[{', max_size=3)
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_a_damaged_file_gives_an_mdp_or_a_message(load, originals, which, edits):
    text = originals[which]
    for at, length, inserted in edits:
        at %= len(text)
        text = text[:at] + inserted + text[at + length :]
    try:
        mdp = load(text)
    except (ValueError, TypeError) as error:
        assert "task.csv: " in str(error) and str(error).endswith((".", "?"))
    else:
        assert mdp.transitions.sum(axis=2) == pytest.approx(1)
