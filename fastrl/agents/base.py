"""The base class of every agent, built in or your own."""

import copy
import dataclasses
import functools
import hashlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from fastrl import checks
from fastrl.agents.compiling import pickling
from fastrl.agents.compiling.fingerprints import CodeFingerprint, is_built_in, state_digest
from fastrl.agents.parameters import cleaned, parameter
from fastrl.agents.task import Task
from fastrl.mdp.arguments import checked_tags

PYTHON_METHODS = ("check", "defaults", "setup", "can_leap")  # The others are compiled.


class Facts(NamedTuple):
    """An agent's row in the manual's table: its `paper`, `guarantee`, `step_cost` and `space`."""

    paper: str
    guarantee: str
    step_cost: str
    space: str


@dataclass_transform(kw_only_default=True)
class _Dataclass:
    """Makes each subclass a frozen dataclass whose fields are given by keyword."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        cls.__init__ = _with_clear_errors(cls.__init__)  # type: ignore[method-assign]


def _with_clear_errors(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def checked(self: Any, *args: Any, **given: Any) -> None:
        if args:
            raise TypeError(f"{type(self).__name__} takes its parameters by name, such as m=5.")
        for name in given:
            checks.choice(f"{self.name} parameter", name, [*self._fields, "label", "tags"])
        init(self, **given)

    return checked


class Agent(_Dataclass):
    """An algorithm, written for one run. An instance is an immutable set of its parameters.

    Annotated class attributes are the parameters. `check`, `defaults` and `setup` are ordinary
    Python. The hooks are compiled by Numba, with the other methods that they call:

        observe(s, a, r, s2, done, rng)   Learn from a step. It may return news, such as HERE.
        action(s)                         The action that it takes in `s`; or else
        chances(s, out)                   the probability of each action.

    An agent with no `action`, `chances` or `act` follows the toolkit's table in `self.q`.
    docs/your-own-agent.md has the other hooks, and docs/generative.md those for a generative model.

    Attributes:
        name: On the command line. By default the class's name in snake case.
        criteria: Those for which it has a form, or () if it runs under any.
        one_state: Whether it is for bandits only.
        metrics: The names of its own numbers, which `record` may ask for.
        settles: False if its `room` is only for leaps, and it never stops learning.
        checked: If false, its methods are inlined, do not check indices and cannot allocate.
        by_stage_default: When it acts by stage under a finite horizon, if `by_stage` is not given:
            "never", "if_needed" (at gamma 1 or with `delta`), "always", or "own" if it keeps its
            stages itself, through `h`.

    Args:
        by_stage: Whether it learns over the states h S + s, and so has one table for each stage.
        label, tags: Its name in results, and a dict of extra columns for them.

    Example:
        >>> from fastrl.agents import toolkit
        >>> class Myopic(Agent):
        ...     start: float = 1.0
        ...
        ...     def setup(self, task):
        ...         self.q = toolkit.greedy_table(task, self.start)
        ...
        ...     def observe(self, s, a, r, s2, done, rng):
        ...         return self.q.write(s, a, r, rng)
        >>> Myopic(start=2).label
        'myopic:start=2.0'
    """

    name: ClassVar[str] = ""
    criteria: ClassVar[tuple[str, ...]] = ()
    one_state: ClassVar[bool] = False
    settles: ClassVar[bool] = True
    checked: ClassVar[bool] = True
    metrics: ClassVar[tuple[str, ...]] = ()
    by_stage_default: ClassVar[str] = "never"
    facts: ClassVar[Facts]
    _fields: ClassVar[dict[str, Any]] = {}  # The parameters: its own, then those that it inherits.
    _alternatives: ClassVar[dict[str, str]] = {}  # For each that another replaces, that one's name.

    by_stage: bool | None = parameter(None, checks.flag)
    label: str = ""
    tags: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            if name not in ("label", "tags", "name", "checked", "one_state", "metrics", "by_stage"):
                _refuse_taken(Agent, name)
        super().__init_subclass__()
        fields = {x.name: x for x in dataclasses.fields(cls)}  # type: ignore[arg-type]
        names = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        cls._fields = {n: fields[n] for n in names if n in fields.keys() - {"label", "tags"}}
        cls._alternatives = {n: u for n, x in fields.items() if (u := x.metadata.get("unless"))}
        cls.__setattr__ = _set_in_setup  # type: ignore[method-assign, assignment]
        if "name" not in vars(cls):
            words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", cls.__name__)
            cls.name = words.lower()
        # New code is checked until its author says otherwise, whatever built-in agent it extends.
        decider = next(base for base in cls.__mro__ if "checked" in vars(base))
        methods = {name for name, x in vars(cls).items() if inspect.isfunction(x)}
        adds_code = any(name[:2] != "__" for name in methods.difference(PYTHON_METHODS))
        if adds_code and not cls.checked and is_built_in(decider) and not is_built_in(cls):
            cls.checked = True

    def __post_init__(self) -> None:
        vars(self).update(
            {n: cleaned(field, getattr(self, n)) for n, field in self._fields.items()}
        )
        for name, other in self._alternatives.items():
            if getattr(self, other) is not None and name in self._given():
                raise ValueError(f"{self.name} takes {other} in place of {name}, not with it.")
        self.check()
        if not isinstance(self.label, str | None):
            raise TypeError(f"label must be text, not {self.label!r}.")
        label = self.label or f"{self.name}:{','.join(self._given().values())}".removesuffix(":")
        vars(self).update(label=label, tags=checked_tags(self.tags), _labelled=bool(self.label))

    def check(self) -> None:
        """Refuse parameters that do not go together, by raising a ValueError."""

    def defaults(self, task: Task) -> dict[str, Any]:
        """The parameters that follow from the task, by name. They replace only those not given."""
        return {}

    def setup(self, task: Task) -> None:
        """Set the attributes with which every run on this task begins."""

    def can_leap(self, task: Task) -> bool:
        """Whether its `absorb`, if it has one, holds on this task with these parameters."""
        return True

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters, the label or the tags changed.

        Example:
            >>> import fastrl as fr
            >>> fr.agents.RMax(m=5).replace(m=9)
            RMax(m=9)
        """
        label = self.label if vars(self)["_labelled"] else ""
        return type(self)(**{**self.parameters, "label": label, "tags": self.tags, **changes})

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter by name; None where it is unused or follows from the task."""
        return {name: getattr(self, name) for name in self._fields}

    def task_for(self, task: Task) -> Task:
        """The task that `defaults` and `setup` are given: this one, or `task.unrolled()`."""
        if task.criterion != "finite_horizon":
            if self.by_stage:
                raise ValueError(
                    f"by_stage needs the finite-horizon criterion, and {self.label} is run under "
                    f"the {task.criterion} one. Give a horizon and no other criterion."
                )
            return task
        from fastrl.agents.compiling.rules import takes_stage

        policy = [getattr(type(self), hook, None) for hook in ("act", "action", "chances")]
        if self.by_stage_default == "own" or any(takes_stage(hook) for hook in policy if hook):
            if self.by_stage is False:
                raise ValueError(
                    f"{self.name} always acts by stage under the finite-horizon criterion. Leave "
                    'by_stage out, or give criterion="discounted".'
                )
            return task
        if self.one_state and self.by_stage:
            raise ValueError(f"{self.name} is for one state, and cannot act by stage.")
        needed = task.gamma == 1 or self.parameters.get("delta") is not None
        default = self.by_stage_default == "always" or (
            self.by_stage_default == "if_needed" and needed
        )
        return task.unrolled() if (default if self.by_stage is None else self.by_stage) else task

    def fitted(self, task: Task) -> Self:
        """A copy with every parameter set for this task."""
        if self.criteria and task.criterion not in self.criteria:
            ways = (
                "horizon=" if x == "finite_horizon" else f'criterion="{x}"' for x in self.criteria
            )
            raise ValueError(
                f"{self.name} has no form for the {task.criterion.replace('_', '-')} criterion. "
                f"Run it with {' or '.join(ways)}."
            )
        alternatives, given = self._alternatives.items(), self._given()
        unused = {name: None for name, other in alternatives if getattr(self, other) is not None}
        found = {n: x for n, x in self.defaults(task).items() if x is None or n not in given}
        if task.states_per_stage:
            found["by_stage"] = True
        fitted = copy.copy(self)
        vars(fitted).update(unused | found, _fingerprint=None)
        return fitted

    def kernel(self, task: Task) -> Any:
        """The state of a new run as the loop takes it. Call it on the result of `fitted`."""
        from fastrl.agents.compiling.building import build_kernel

        return build_kernel(self, task)

    @property
    def samples_per_update(self) -> int:
        """How many samples of a pair it waits for, which tells when leaps may pay. Default: `m`."""
        return int(self.parameters.get("m") or 0)

    @property
    def generative(self) -> bool:
        """Whether it names the pairs to be sampled, and does not act in the MDP."""
        return hasattr(type(self), "request")

    @property
    def states_policy(self) -> bool:
        """Whether it says which policy it follows, as scoring needs."""
        kind = type(self)
        stated = hasattr(kind, "action") or hasattr(kind, "chances") or not hasattr(kind, "act")
        return stated and not self.generative

    @property
    def code(self) -> str:
        """A hash of the agent's code, if that is not part of fastrl.

        It is never kept, since a notebook may change a helper or a global at any time.
        """
        return "" if is_built_in(type(self)) else CodeFingerprint(type(self)).digest

    @property
    def fingerprint(self) -> str:
        """A stable hash of its code and parameters. The label and tags are left out."""
        if known := vars(self).get("_fingerprint"):
            return known
        digest = hashlib.sha256(f"{self.name} {(code := self.code)}".encode())
        for name, value in sorted(self.parameters.items()):
            if isinstance(value, np.ndarray):
                digest.update(f" {name}={value.dtype.str}{value.shape}".encode() + value.tobytes())
            elif value is not None:
                digest.update(f" {name}={value!r}".encode())
        vars(self)["_fingerprint"] = None if code else digest.hexdigest()
        return digest.hexdigest()

    def state_fingerprint(self, kernel: Any) -> str:
        """A hash of the state in which runs begin, if the agent's code is not part of fastrl.

        Such code may read files or import modules that `code` knows nothing of.
        """
        return "" if is_built_in(type(self)) else state_digest(kernel)

    def _given(self) -> dict[str, str]:
        """`name=value` for each parameter that differs from its default."""
        return {
            name: f"{name}={'array' if isinstance(value, np.ndarray) else value}"
            for name, value in self.parameters.items()
            if isinstance(value, np.ndarray) or value != self._fields[name].default
        }

    def __repr__(self) -> str:
        label = [f"label={self.label!r}"] * vars(self)["_labelled"]
        return f"{type(self).__name__}({', '.join([*self._given().values(), *label])})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Agent):
            return NotImplemented
        mine, theirs = ((agent.fingerprint, agent.label, agent.tags) for agent in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __copy__(self) -> Self:
        return pickling.new_instance(type(self), vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self) if is_built_in(type(self)) else pickling.PickledClass(type(self))
        return pickling.new_instance, (kind, vars(self))


def _refuse_taken(kind: type, name: str) -> None:
    if hasattr(Agent, name) or name == "tags" or inspect.isfunction(getattr(kind, name, None)):
        raise AttributeError(f"{kind.__name__} already uses the name {name!r}. Choose another.")


def _set_in_setup(agent: Agent, name: str, value: Any) -> None:
    """Attributes can be set only on the copy that `setup` is given."""
    if not vars(agent).get("_in_setup"):
        raise dataclasses.FrozenInstanceError(f"An agent is immutable: use replace({name}=...).")
    _refuse_taken(type(agent), name)
    vars(agent)[name] = value
