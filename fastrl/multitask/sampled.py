"""Domains that are given by a sampler, and so may be infinite (Mann 2012, Section 7.1)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.multitask.domain import Domain, usable_pairs
from fastrl.results.limits import check_memory
from fastrl.transfer.arguments import checked_mdp, generator

_BATCH_BYTES = 2**26  # Of the tasks that are held at a time.


class SampledDomain:
    """The distribution of `sampler(seed)` over random seeds.

    Its tasks must have the same states, actions, forbidden pairs and discount, as in a `Domain`.

    Args:
        sampler: Returns an MDP, given a whole number from 0 to 2^63 - 1. It must take all its
            randomness from that number.

    Attributes:
        usable: The mask (S, A) of the pairs that the task of seed 0 does not forbid.

    >>> fr.multitask.SampledDomain(lambda seed: fr.envs.garnet(5, 2, seed=seed), label="garnets")
    SampledDomain('garnets', n_states=5, n_actions=2)
    """

    def __init__(self, sampler: Callable[[int], MDP], *, label: str = "domain") -> None:
        if not callable(sampler):
            raise TypeError(
                f"sampler must be a function of a seed, not {type(sampler).__name__}. "
                "For a list of tasks use Domain."
            )
        self.sampler, self.label = sampler, str(label)
        self._first = checked_mdp("sampler(0)", sampler(0))
        if self._task(0).fingerprint != self._first.fingerprint:
            raise ValueError(
                "sampler(0) gave another task when it was called again. It must take all its "
                "randomness from the seed, as numpy.random.default_rng(seed) does."
            )
        self.usable = self._first.allowed
        self.n_states, self.n_actions = self.usable.shape

    def sample(self, seed: int) -> MDP:
        """Return a new task, independent of those that a learner draws with the same seed.

        >>> fr.multitask.SampledDomain(lambda seed: fr.envs.garnet(5, seed=seed)).sample(0).n_states
        5
        """
        return self._task(int(generator(seed, "task").integers(2**63)))

    def finite(self, tau: int, *, seed: int = 0) -> Domain:
        """Return the `Domain` of the `tau` tasks that a learner draws with this seed.

        >>> fr.multitask.SampledDomain(lambda seed: fr.envs.garnet(5, seed=seed)).finite(3)
        Domain('domain', tasks=3, n_states=5, n_actions=4)
        """
        return self.draw(checks.count("tau", tau), generator(seed, "training tasks"))

    def batches(self, tau: int, seed: int) -> Iterator[Domain]:
        """The tasks of `finite`, in domains of bounded size."""
        rng, size = generator(seed, "training tasks"), max(_BATCH_BYTES // self._task_bytes, 1)
        for begin in range(0, tau, size):
            yield self.draw(min(size, tau - begin), rng)

    def draw(self, count: int, rng: np.random.Generator) -> Domain:
        """The domain of so many new tasks."""
        check_memory(f"{count:,} tasks", count * self._task_bytes, "Use fewer.")
        return Domain(map(self._task, rng.integers(2**63, size=count).tolist()), label=self.label)

    @property
    def _task_bytes(self) -> int:
        return 2**14 + 4 * sum(array.nbytes for array in self._first.outcomes)

    def _task(self, seed: int) -> MDP:
        task = checked_mdp(name := f"sampler({seed})", self.sampler(seed))
        usable_pairs((self._first, task), ("sampler(0)", name))
        return task

    def __repr__(self) -> str:
        sizes = f"n_states={self.n_states}, n_actions={self.n_actions}"
        return f"SampledDomain({self.label!r}, {sizes})"


AnyDomain = Domain | SampledDomain


def checked_domain(domain: Any) -> AnyDomain:
    if not isinstance(domain, AnyDomain):
        raise TypeError(
            "domain must be a fastrl.multitask.Domain or SampledDomain, not "
            f"{type(domain).__name__}."
        )
    return domain
