"""Every registered agent keeps the contract."""

import pickle

import pytest

import fastrl as fr

# At their papers' constants these learn too late for the check.
SCALES = {"ucbvi": 0.003, "ucbq": 0.01, "mvp": 0.001, "rlsvi": 0.03, "bpi_ucrl": 0.1}
SCALES |= {"mbie_eb": 0.1, "rtdp_ie": 0.1}
SCALES |= dict.fromkeys(["ucrl2", "ucrl2b", "kl_ucrl", "optimistic_q"], 0.03)
KINDS = pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, id=name, marks=[pytest.mark.slow] * kind().generative)
        for name, kind in fr.agents.AGENTS.items()
    ],
)


@KINDS
def test_keeps_the_contract_on_its_defaults(kind):
    if kind.name in SCALES:
        fr.check_agent(kind(scale=SCALES[kind.name]))
    if kind.name == "certainty_equivalence":  # As published, it does not explore.
        fr.check_agent(kind(explore=0.1))
    fr.check_agent(kind, learns=kind.name not in (*SCALES, "fixed_policy", "certainty_equivalence"))


@pytest.mark.parametrize(
    ("agent", "given"),
    [
        (fr.agents.UCBVI(scale=0.001), {"criterion": "discounted"}),
        (fr.agents.UCBQ(scale=0.0001), {"criterion": "discounted"}),
        (fr.agents.PSRL(), {"horizon": 4}),
        (fr.agents.RMax(), {"horizon": 4}),
        (fr.agents.E3(), {"horizon": 4}),
        (fr.agents.MoRMax(), {"horizon": 4}),
        (fr.agents.RTDPRMax(), {"horizon": 4}),
        (fr.agents.DynaQ(), {"horizon": 4}),
        (fr.agents.PlugIn(), {"horizon": 4}),
        (fr.agents.PlugIn(), {"criterion": "average"}),
        (fr.agents.PSRL(), {"criterion": "average"}),
        (fr.agents.UCRL2(scale=0.03), {"horizon": 4}),
        (fr.agents.UCRL2(scale=0.03), {"criterion": "discounted"}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_keeps_the_contract_in_its_other_forms(agent, given):
    fr.check_agent(agent, **given)


@KINDS
def test_is_an_immutable_value(kind):
    agent = kind()
    assert pickle.loads(pickle.dumps(agent)) == agent == fr.agents.make(kind.name)
    assert agent.replace(label="other").fingerprint == agent.fingerprint
    with pytest.raises(AttributeError):
        agent.label = "other"
