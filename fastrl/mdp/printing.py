"""An MDP's summary, as text and for a notebook."""

from html import escape

import numpy as np

from fastrl.mdp.attributes import Attributes
from fastrl.mdp.names import shown


def as_text(mdp: Attributes) -> str:
    facts = ", ".join(f"{name} {value}" for name, value in _facts(mdp).items())
    return f"<MDP {mdp.label!r}: {facts}>"


def as_html(mdp: Attributes) -> str:
    """A small table, for a notebook."""
    rows = "".join(
        f'<tr><th style="text-align: left">{escape(name)}</th><td>{escape(str(fact))}</td></tr>'
        for name, fact in [*_facts(mdp).items(), *mdp.tags.items()]
    )
    # The two classes keep MathJax from typesetting a label that holds dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>MDP <b>{escape(mdp.label)}</b></caption>{rows}</table>"
    )


def _facts(mdp: Attributes) -> dict[str, str]:
    """What an MDP prints. It builds neither its dense arrays nor its outcomes to do so."""
    terminal, forbidden = mdp.terminal.sum(), (~mdp.allowed).sum()
    S, A = mdp.allowed.shape
    low, high = mdp.reward_range
    return {
        "states": f"{S} ({terminal} terminal)" if terminal else f"{S}",
        "actions": f"{A} (pairs forbidden: {forbidden})" if forbidden else f"{A}",
        **({"stages": f"{mdp.n_stages}"} if mdp.n_stages else {}),
        "gamma": f"{mdp.gamma:.15g}",
        "rewards": "Bernoulli" if mdp.dynamics.bernoulli else f"{low:g} to {high:g}",
        **({} if mdp.noise is None else {"noise": _noise_range(mdp, mdp.noise)}),
        "start": _start(mdp),
        "task": "episodic" if mdp.episodic or mdp.n_stages else "continuing",
    }


def _start(mdp: Attributes) -> str:
    if not mdp.has_start:
        return "not given"
    first, *others = np.flatnonzero(mdp.start)
    if others:
        return f"in {len(others) + 1} states"
    return shown(mdp.state_names[first]) if mdp.state_names else str(first)


def _noise_range(mdp: Attributes, noise: np.ndarray) -> str:
    low, high = noise[mdp.dynamics.usable].min(), noise.max()
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"
