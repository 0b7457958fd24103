"""The settings of one cell: when its runs stop, and what they record."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from fastrl import checks
from fastrl.criteria import CRITERIA
from fastrl.mdp import MDP
from fastrl.results.schema import KEPT, RECORDED, is_reserved

UNTIL = "settled", "stopped"
MOST_STEPS = 2**62
DEFAULT_CHECKPOINTS = 100
MOST_CHECKPOINTS = 10**7  # In the curve of one run.

Epsilon = float | Callable[[MDP], float] | None


@dataclass(frozen=True)
class Settings:
    """The keywords of `fastrl.run` that a run depends on."""

    steps: int | None
    episodes: int | None
    until: str | None
    horizon: int | None
    epsilon: float | None
    checkpoints: int | tuple[int, ...] | str
    keep: tuple[str, ...]
    leap: bool
    criterion: str | None  # None until `for_mdp` has chosen the default.
    record: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        *,
        steps: Any = None,
        episodes: Any = None,
        until: Any = None,
        horizon: Any = None,
        epsilon: Any = None,
        checkpoints: Any = DEFAULT_CHECKPOINTS,
        keep: Any = (),
        leap: Any = True,
        criterion: Any = None,
        record: Any = (),
    ) -> Self:
        """Clean a user's values."""
        if steps is None and episodes is None and until is None:
            raise ValueError("A run needs a budget: give steps, episodes or until.")
        steps = None if steps is None else checks.count("steps", steps)
        episodes = None if episodes is None else checks.count("episodes", episodes)
        for name, value in ("keep", keep), ("record", record), ("checkpoints", checkpoints):
            if isinstance(value, Iterator):  # Only the first cell would see its items.
                raise TypeError(f"{name} must be a list, not an iterator.")
        recorded = _names("value to record", record, RECORDED)
        for name in filter(is_reserved, recorded):
            raise ValueError(
                f"record cannot hold {name!r}, since results already use that name. Leave it out, "
                "or rename the agent's metric."
            )
        return cls(
            steps,
            episodes,
            None if until is None else checks.choice("value of until", until, UNTIL),
            None if horizon is None else checks.count("horizon", horizon, 1, MOST_STEPS - 1),
            None if epsilon is None else checks.number("epsilon", epsilon, 0, above=True),
            _checkpoints(checkpoints, episodes or steps or MOST_STEPS),
            _names("array to keep", keep, KEPT),
            checks.flag("leap", leap),
            None if criterion is None else checks.choice("criterion", criterion, CRITERIA),
            recorded,
        )

    def for_mdp(self, mdp: MDP) -> Self:
        """With the criterion, and the horizon of an MDP that has stages, filled in."""
        horizon = self.horizon or mdp.n_stages
        criterion = self.criterion or ("finite_horizon" if horizon else "discounted")
        if mdp.n_stages and (criterion, horizon) != ("finite_horizon", mdp.n_stages):
            raise ValueError(
                f'This MDP has {mdp.n_stages} stages, so it needs criterion="finite_horizon" and '
                "that horizon. Leave both out."
            )
        if criterion == "finite_horizon" and not horizon:
            raise ValueError('criterion="finite_horizon" needs a horizon.')
        if criterion == "average" and horizon:
            raise ValueError('criterion="average" is for runs that no horizon cuts. Leave one out.')
        return _replaced(self, horizon, criterion)

    @cached_property
    def text(self) -> str:
        """The settings as JSON, which is part of each run's key."""
        names = [field.name for field in fields(self) if field.name != "record" or self.record]
        return json.dumps({name: getattr(self, name) for name in names})

    @cached_property
    def plain(self) -> dict[str, Any]:
        """The settings as they are stored."""
        return json.loads(self.text)

    def schedule(self) -> np.ndarray:
        """The steps or episodes at which a curve gets a row; none under "episode"."""
        given, last = self.checkpoints, self.episodes or self.steps or MOST_STEPS
        if geometric := given == "log":
            given = DEFAULT_CHECKPOINTS
        if not isinstance(given, int) or given == 0:
            return np.array(given if isinstance(given, tuple) else (), np.int64)
        if geometric or self.until:
            spaced = np.geomspace(1, last, given)[:-1].round().astype(np.int64)
            return np.unique(np.append(np.minimum(spaced, last), last))
        count = min(given, last)
        k = np.arange(1, count + 1)
        return k * (last // count) + k * (last % count) // count


@lru_cache(maxsize=64)  # So that the cells of a call share the settings' text.
def _replaced(settings: Any, horizon: int | None, criterion: str) -> Any:
    return replace(settings, horizon=horizon, criterion=criterion)


def _names(kind: str, given: Any, built_in: Collection[str]) -> tuple[str, ...]:
    """One name or several: the built-in ones in their order, then any that an agent may have."""
    several = np.iterable(given) and not isinstance(given, str)
    names = {
        str(name) if isinstance(name, str) else checks.choice(kind, name, built_in)
        for name in (given if several else () if given is None else [given])
    }
    return *(name for name in built_in if name in names), *sorted(names.difference(built_in))


def _checkpoints(given: Any, last: int) -> int | tuple[int, ...] | str:
    if isinstance(given, str):
        return checks.choice("value of checkpoints", given, ["episode", "log"])
    if not np.iterable(given):
        return checks.count("checkpoints", given, 0, MOST_CHECKPOINTS)
    if len(given) > MOST_CHECKPOINTS:  # type: ignore[arg-type]
        raise ValueError(f"checkpoints may list at most {MOST_CHECKPOINTS:,} points.")
    points = sorted({checks.count("a checkpoint", point, 0) for point in given})
    if points and points[-1] > last:
        raise ValueError(
            f"The checkpoint {points[-1]:,} lies past the budget of {last:,}. Checkpoints count "
            "episodes if episodes is given, and steps otherwise."
        )
    return tuple(points)


def epsilon_for(mdp: MDP, epsilon: Epsilon) -> float | None:
    """The accuracy on this MDP, if it is given as a function."""
    if not callable(epsilon):
        return epsilon
    return checks.number("epsilon(mdp)", epsilon(mdp), 0, above=True)


def criterion_for(agent: Any) -> dict[str, Any]:
    """Settings under which an agent or its class has a form. They are empty if it can discount."""
    if not agent.criteria or "discounted" in agent.criteria:
        return {}
    return {"horizon": 3} if "finite_horizon" in agent.criteria else {"criterion": "average"}
