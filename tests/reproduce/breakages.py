"""For each study, a fault put into its algorithm on purpose, and a check that it must fail.

A breakage gets pytest's `monkeypatch` and the study's module. To save time it may leave out cells
that the check does not read. It never lowers the number of runs, which alone could fail a check.
"""

import numpy as np

import fastrl as fr
from fastrl.agents import priors, toolkit
from fastrl.multitask import evolution, learners

BREAKAGES = {}


def breaks(name, check):
    """Register a breakage of the reproduction `name`. `check` is the start of that check's text."""

    def register(breakage):
        BREAKAGES[breakage.__name__] = name, check, breakage
        return breakage

    return register


def override(monkeypatch, owner, name, **wrong):
    """Make a function or a class ignore what it is given for some keywords."""
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **given: sound(*args, **given | wrong))


def start_low(monkeypatch, kind):
    """Give the agents of a kind the least possible values in place of optimistic ones."""
    sound = toolkit.optimistic_values

    def values(agent, task):
        start = sound(agent, task)
        return np.minimum(start, task.value_range[0]) if isinstance(agent, kind) else start

    monkeypatch.setattr(toolkit, "optimistic_values", values)


def ignore_initial_q(monkeypatch):
    sound = toolkit.optimistic_values
    monkeypatch.setattr(
        toolkit, "optimistic_values", lambda agent, task: sound(agent.replace(initial_q=None), task)
    )


@breaks("4.1", "It does at each larger size")
def star_max_ignores_its_envelope(monkeypatch, study):
    sound = priors._envelope
    monkeypatch.setattr(
        priors,
        "_envelope",
        lambda agent, task: sound(agent, task) if agent.name != "star_max" else None,
    )
    monkeypatch.setattr(study, "SIZES", study.SIZES[:2])
    monkeypatch.setattr(study, "READINGS", {})


@breaks("4.4", "R-MAX comes to prefer the goal")
def r_max_is_pessimistic(monkeypatch, study):
    start_low(monkeypatch, fr.agents.RMax)
    main = study.drop(fr.envs.red_herring(), study.RUNS, [0])[0]
    monkeypatch.setattr(study, "drop", lambda *_, **__: dict.fromkeys(study.SHARES, main))


@breaks("4.5", "STAR-MAX learns sooner than R-MAX")
def the_envelope_holds_the_least_visited_states(monkeypatch, study):
    sound = fr.transfer.envelope_from_visits
    monkeypatch.setattr(fr.transfer, "envelope_from_visits", lambda *args: ~sound(*args))


@breaks("6.8", "DQL typically tries all six arms")
def delayed_q_does_not_redraw_ties(monkeypatch, study):
    override(monkeypatch, fr.agents, "DelayedQ", ties="keep")


@breaks("6.10", "(b) beta = .05 earns more than 0")
def transfer_adds_no_bias(monkeypatch, study):
    sound = fr.transfer.biased_value_transfer
    monkeypatch.setattr(fr.transfer, "biased_value_transfer", lambda *args: sound(*args[:3]))


@breaks("6.11", "(a) With a good mapping, TL(RMAX)")
def r_max_ignores_transferred_values(monkeypatch, study):
    ignore_initial_q(monkeypatch)
    monkeypatch.setattr(study, "READINGS", {})


@breaks("6.12", "The conservative mapping helps DQL")
def delayed_q_ignores_transferred_values(monkeypatch, study):
    ignore_initial_q(monkeypatch)
    monkeypatch.setattr(study, "READINGS", {})


@breaks("7.6", "D1 and D2: most genomes keep")
def evolution_selects_the_least_fit(monkeypatch, study):
    sound = evolution.offspring
    monkeypatch.setattr(
        evolution, "offspring", lambda genomes, fit, *rest: sound(genomes, -fit, *rest)
    )
    monkeypatch.setattr(study, "OTHER_STEPS", [])


@breaks("7.7", "With 4 actions, LET keeps just those needed")
def let_keeps_actions_that_are_not_good(monkeypatch, study):
    sound = learners.good_sets
    monkeypatch.setattr(learners, "good_sets", lambda *args: sound(*args[:-1], args[-1] + 0.2))


@breaks("7.11", "R1: LET earns more than R-MAX")
def r_max_ignores_its_exploration_table(monkeypatch, study):
    monkeypatch.setattr(priors, "_unpruned", lambda agent, task: task.allowed)
    monkeypatch.setattr(study, "LEARNERS", {})


@breaks("lock", "Those of Delayed Q-learning do not")
def delayed_q_does_not_explore(monkeypatch, study):
    start_low(monkeypatch, fr.agents.DelayedQ)
    monkeypatch.setattr(study, "AGENTS", study.AGENTS[1:2])


@breaks("strehl-littman", "RiverSwim: MBIE-EB earns more than R-MAX")
def mbie_is_pessimistic(monkeypatch, study):
    start_low(monkeypatch, fr.agents.MBIEEB)


@breaks("osband", "RiverSwim, episodes: the regret of UCRL2")
def ucrl2_has_half_its_radius(monkeypatch, study):
    override(monkeypatch, study, "EpisodicUCRL2AsRun", radius=14**0.5 / 2)
    monkeypatch.setattr(study, "COLUMNS", dict(list(study.COLUMNS.items())[:2]))


@breaks("cliff", "Sarsa earns more")
def sarsa_backs_up_the_greedy_action(monkeypatch, study):
    monkeypatch.setattr(fr.agents, "Sarsa", fr.agents.QLearning)


@breaks("windy-gridworld", "Sarsa speeds up")
def sarsa_always_explores(monkeypatch, study):
    override(monkeypatch, fr.agents, "Sarsa", explore=1)


@breaks("maximization-bias", "Double Q-learning does not")
def double_q_has_one_table(monkeypatch, study):
    monkeypatch.setattr(fr.agents, "DoubleQ", fr.agents.QLearning)


@breaks("dyna-maze", "From 0 planning steps to 5 and 50")
def dyna_q_does_not_plan(monkeypatch, study):
    override(monkeypatch, fr.agents, "DynaQ", backups=0)


@breaks("7.4", "They prune no action in the other tasks")
def lmv_takes_the_mean(monkeypatch, study):
    monkeypatch.setattr(fr.multitask, "lmv", lambda domain: domain.optimal_q().mean(axis=0))


def at_the_theorems_m_only(monkeypatch, study):
    monkeypatch.setattr(study.shared, "CHOICES_OF_M", (study.THEOREM,))


@breaks("pruned-pairs", "A sparser table lowers")
def agents_ignore_their_exploration_table(monkeypatch, study):
    at_the_theorems_m_only(monkeypatch, study)
    monkeypatch.setattr(
        "fastrl.agents.toolkit.optimistic_values", lambda agent, task: agent.v_max * task.allowed
    )


@breaks("weak-heuristics", "Theorems 5.20 and 5.21")
def delayed_q_gives_up_on_small_errors(monkeypatch, study):
    at_the_theorems_m_only(monkeypatch, study)
    sound = fr.theory.delayed_q_parameters
    monkeypatch.setattr(
        fr.theory, "delayed_q_parameters", lambda *given: sound(*given)._replace(epsilon1=0.1)
    )


@breaks("transfer-bounds", "They hold once β")
def value_transfer_ignores_its_bias(monkeypatch, study):
    at_the_theorems_m_only(monkeypatch, study)
    sound = fr.transfer.biased_value_transfer
    monkeypatch.setattr(fr.transfer, "biased_value_transfer", lambda *given: sound(*given[:3]))


@breaks("domain-complexity", "With the table of C2 or C3")
def let2_learns_from_one_task(monkeypatch, study):
    monkeypatch.setattr(study, "BANDITS", [4])
    monkeypatch.setattr(study, "CHAINS", study.CHAINS[:2])
    sound = fr.multitask.let2
    monkeypatch.setattr(fr.multitask, "let2", lambda domain: sound(domain, tau=1))


@breaks("costs", "A step of Q-learning")
def tables_scan_every_action(monkeypatch, study):
    monkeypatch.setattr(study, "SIZES", study.SIZES[:2])
    monkeypatch.setattr(study, "ACTIONS", study.ACTIONS[:3])
    monkeypatch.setattr("fastrl_kernels.components.q_table._MOST_SCANNED", 2**32)


@breaks("generative", "Variance-reduced Q-learning: that exponent")
def recentering_batches_do_not_grow(monkeypatch, study):
    kind, name = fr.agents.VarianceReducedQ, "Variance-reduced Q-learning"
    schedule = kind.schedule

    def flat(self, task, epochs):
        length, sizes = schedule(self, task, epochs)
        return length, sizes[:1] * epochs

    monkeypatch.setattr(kind, "schedule", flat)
    monkeypatch.setattr(study, "LEARNERS", {name: study.LEARNERS[name]})
    monkeypatch.setattr(study, "HORIZONS", study.HORIZONS[:3])


@breaks("regret-bound", "UCRL2's regret is below its bound")
def ucrl2_has_no_confidence_sets(monkeypatch, study):
    monkeypatch.setattr(fr.agents.UCRL2, "defaults", lambda *_: {"bonus": 0.0, "radius": 0.0})
    monkeypatch.setattr(study, "AGENTS", study.AGENTS[:1])


@breaks("scaling", "At the theorem's m, both agents keep the promise")
def r_maxs_m_is_too_small(monkeypatch, study):
    """About a fifth of its runs then fail. With most, there would be no median to fit."""
    rule = fr.theory.r_max_parameters

    def too_small(**target):
        return rule(**target)._replace(m=rule(**target).m // 4000)

    monkeypatch.setattr(fr.theory, "r_max_parameters", too_small)
    monkeypatch.setattr(study, "AXES", study.AXES[2:3])
    monkeypatch.setattr(study, "DOUBLINGS", 1)
