"""Exploration tables from some tasks' good actions, and their sizes (Mann 2012, Section 7.3)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.mdp.arguments import numeric, shaped
from fastrl.multitask.domain import Domain
from fastrl.multitask.hitting import elements, hitting_bits
from fastrl.multitask.sampled import AnyDomain, checked_domain
from fastrl.transfer.pruning import near_best


class Complexity(NamedTuple):
    """Equations 7.1 to 7.6. c3 is at most c1 and c2, but c2 can exceed c1 (correction E19)."""

    c1: int
    """States times the lesser of tasks and actions."""
    c2: int
    """Pairs that are alpha-good in some task."""
    c3: int
    """The fewest pairs that leave each task an alpha-good action in each state."""
    c4: int
    """c1 over the likeliest tasks, which together have probability 1 - omega."""
    c5: int
    """c2 over those tasks."""
    c6: int
    """c3 over those tasks."""


def complexity(domain: Domain, alpha: float = 0.0, omega: float = 0.05) -> Complexity:
    """Return C1 to C6, from exact values. Terminal states and forbidden pairs are not counted.

    Args:
        alpha: An action is good if its value is within alpha of the best.
        omega: The probability of the tasks that C4 to C6 leave out.

    >>> fr.multitask.complexity(fr.multitask.bandit_domain(2))
    Complexity(c1=4, c2=2, c3=2, c4=4, c5=2, c6=2)
    """
    if not isinstance(checked_domain(domain), Domain):
        raise TypeError(
            "Complexity needs every task of a domain. That of a sample, domain.finite(tau), has "
            "lower bounds on C1 to C3."
        )
    likeliest = domain.likeliest(omega)
    alpha = checks.number("alpha", alpha, 0)
    good = good_sets(domain, range(len(domain)), domain.optimal_q(), alpha)
    every = _counts(domain, good)
    likely = every if len(likeliest) == len(domain) else _counts(domain, good[likeliest])
    return Complexity(*every, *likely)


def _counts(domain: Domain, good: np.ndarray) -> tuple[int, int, int]:
    by_tasks = np.minimum(good.any(axis=2).sum(axis=0), domain.usable.sum(axis=1))
    hitting = hitting_table([good], np.arange(domain.n_states), domain.n_actions)
    return int(by_tasks.sum()), int(good.any(axis=0).sum()), int(hitting.sum())


def good_sets(domain: Domain, indices: Iterable[int], q: np.ndarray, alpha: float) -> np.ndarray:
    """The alpha-good pairs (tasks, S, A) by these tasks' values. A terminal state has none."""
    return near_best(q, alpha) & ~np.array([domain.tasks[i].terminal for i in indices])[..., None]


def checked_groups(groups: Any, domain: AnyDomain) -> np.ndarray:
    """The group of each state, numbered from 0. By default each state is alone."""
    if groups is None:
        return np.arange(domain.n_states)
    names = shaped("groups", numeric("groups", groups), (domain.n_states,))
    return np.unique(names, return_inverse=True)[1]


def union_table(batches: Iterable[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """In each group of states, every action that is ever good. A batch is (tasks, S, A)."""
    seen: Any = False
    for good in batches:
        seen = seen | good.any(axis=0)
    rows = np.zeros_like(seen)
    np.logical_or.at(rows, groups, seen)
    return rows[groups]


def hitting_table(batches: Iterable[np.ndarray], groups: np.ndarray, n_actions: int) -> np.ndarray:
    """In each group of states, a minimum hitting set of the good sets."""
    families = defaultdict(set)
    for good in batches:
        for group, bits in _distinct(good, groups):
            families[group].add(bits)
    rows, answers = np.zeros((len(groups), n_actions), bool), {}
    for group, family in families.items():
        if (key := frozenset(family)) not in answers:
            answers[key] = elements(hitting_bits(family - {0}))
        rows[group, answers[key]] = True
    return rows[groups]


def _distinct(good: np.ndarray, groups: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each group with each of its good sets, as bits."""
    packed = np.ascontiguousarray(np.packbits(good, axis=2, bitorder="little"))
    rows = packed.view(f"V{packed.shape[2]}")[..., 0]
    for group, sets in zip(groups.tolist(), rows.T.tolist(), strict=True):
        yield from ((group, int.from_bytes(row, "little")) for row in set(sets))
