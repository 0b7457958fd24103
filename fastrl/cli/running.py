"""`fastrl run`, `fastrl demo`, and `fastrl compile`, which prepares their kernels."""

import inspect
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import fastrl as fr
from fastrl.cli import common, parsing
from fastrl.cli.common import ENV_HELP, SPEC, Gamma, Jobs, Json, option

SEEDS = 100

_OUT = "A folder that keeps the runs. Those already there are reused."
_CRITERION = "discounted, finite_horizon or average.  [default: the second if there is a horizon]"


class Call(NamedTuple):
    """What the options that `run` and the studies share have asked for."""

    experiment: Path | None
    envs: list[str]
    gamma: str | None
    given: dict[str, Any]
    scheduler: str | None
    json: bool

    def keywords(self, function: str, **own: Any) -> dict[str, Any]:
        """Those of a function of `fastrl`: the file's, then the options, then its own options."""
        from fastrl.running.experiment import read_experiment

        keywords: dict[str, Any] = {"seeds": SEEDS}
        keywords |= read_experiment(self.experiment, function) if self.experiment else {}
        keywords |= self.given | {name: x for name, x in own.items() if x not in (None, [])}
        names = {"env": "envs", "agent": "agents"}
        if function == "worst_case":
            names = {"env": "family", "agent": "agent"}
            keywords |= {"agent": keywords.pop("agents")} if "agents" in keywords else {}
        if self.envs:
            make = common.family if function == "worst_case" else common.environments
            keywords[names["env"]] = make(self.envs, self.gamma)
        for kind in (kind for kind, name in names.items() if name not in keywords):
            file = self.experiment
            where = f"an [[{kind}]] table in {file}" if file else f"--{kind} NAME"
            raise ValueError(f"Nothing to run: add {where}. `fastrl list` shows the names.")
        return keywords

    def make(self, function: Callable[..., "fr.Results"], keywords: dict[str, Any]) -> None:
        """Call the function, and print its results."""
        from fastrl.running.experiment import scheduler

        with scheduler(self.scheduler):
            results = function(**keywords)
        _show(results, keywords.get("out"), self.json)


def _call(
    experiment: Annotated[
        Path | None, Argument(help="A TOML file of settings. Options override it.")
    ] = None,
    env: Annotated[list[str] | None, option(SPEC, f"{ENV_HELP} May be repeated.")] = None,
    agent: Annotated[
        list[str] | None, option(SPEC, "A built-in name or FILE.py:Class. May be repeated.")
    ] = None,
    gamma: Gamma = None,
    seeds: Annotated[
        str | None, option("N|A:B|A,B", f"A count, a range or a list.  [default: {SEEDS}]")
    ] = None,
    steps: Annotated[str | None, option("N", "The most steps a run, such as 1e6.")] = None,
    episodes: Annotated[str | None, option("N", "The most episodes a run.")] = None,
    until: Annotated[str | None, option("settled|stopped", "When else a run ends.")] = None,
    horizon: Annotated[str | None, option("N|A,B", "The most steps an episode.")] = None,
    criterion: Annotated[str | None, option("NAME", _CRITERION)] = None,
    epsilon: Annotated[
        list[str] | None, option("NUMBER", "Count mistakes at this accuracy, or at several: .1,.2")
    ] = None,
    checkpoints: Annotated[
        str | None, option("N|A,B|log|episode", "Where curves are recorded.  [default: 100]")
    ] = None,
    keep: Annotated[list[str] | None, option("q,policy,visits", "Arrays to store.")] = None,
    record: Annotated[
        list[str] | None,
        option("NAME,NAME", "loss, policy_loss, q_error, policy_regret or an agent's metrics."),
    ] = None,
    leap: Annotated[
        bool | None, Option(help="Let agents that wait for m samples skip ahead.  [default: leap]")
    ] = None,
    n_jobs: Jobs = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask scheduler.")] = None,
    out: Annotated[Path | None, option("FOLDER", _OUT)] = None,
    progress: Annotated[bool | None, Option(help="Show a bar. By default on a terminal.")] = None,
    json: Json = False,
) -> Call:
    """The options of `run`, which the studies have too."""
    if experiment and (env or gamma is not None):
        raise ValueError(
            f"Set the environments and gamma in {experiment}, not by --env or --gamma."
        )
    counts = {"steps": steps, "episodes": episodes, "horizon": horizon, "checkpoints": checkpoints}
    given = {
        "agents": agent and common.agents(agent),
        "seeds": seeds,
        "until": until,
        "criterion": criterion,
        "epsilon": epsilon and list(map(_epsilons, epsilon)),
        "keep": keep and [name.strip() for names in keep for name in names.split(",")],
        "record": record and [name.strip() for names in record for name in names.split(",")],
        "leap": leap,
        "n_jobs": n_jobs,
        "out": out,
        "progress": progress,
    }
    given = {name: value for name, value in given.items() if value not in (None, [])}
    given |= {name: _value(name, text) for name, text in counts.items() if text is not None}
    return Call(experiment, env or [], gamma, given, scheduler, json)


def _epsilons(text: str) -> Any:
    from fastrl.running.experiment import make_epsilons

    return make_epsilons(text) if ".py:" in text else parsing.values(text)


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `run`, which reach it as its first argument, a `Call`."""
    shared = inspect.signature(_call).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    def with_options(**given: Any) -> None:
        command(_call(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*own, *shared.values()]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {x.name: x.annotation for x in parameters}
    with_options.__name__, with_options.__doc__ = command.__name__, command.__doc__
    return with_options


@with_run_options
def run(call: Call) -> None:
    """Run agents on environments, and print a summary.

    A list where one value belongs makes a grid. For example:

    \b
    fastrl run --env reset_chain:n_states=8 --agent 'r_max:m=[5,20]' \\
               --agent q_learning --steps 1e5 --out results/chain
    """
    call.make(fr.run, call.keywords("run"))


def demo(
    out: Annotated[Path, option("FOLDER", _OUT)] = Path("fastrl-demo"),
    n_jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Compare R-MAX, Delayed Q and Q-learning on a small task."""
    results = fr.run(
        fr.envs.reset_chain(n_states=5, gamma=0.9),
        [
            fr.agents.RMax(m=50, label="R-MAX"),
            fr.agents.DelayedQ(m=50, epsilon1=0.01, label="Delayed Q"),
            fr.agents.QLearning(label="Q-learning"),
        ],
        seeds=1000,
        steps=50_000,
        epsilon=0.5,
        leap=False,  # Runs this short take less time than compiling the leap.
        n_jobs=n_jobs,
        out=out,
    )
    _show(results, out, json)


def compile_kernels(
    agent: Annotated[
        list[str] | None, option(SPEC, "May be repeated. By default all built-in agents.")
    ] = None,
    n_jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Compile the kernels now, for an image or a cluster's shared folder."""
    from fastrl.running.workers import checked_n_jobs, local_cores
    from fastrl.simulation.compiling import compile_agents

    agents = common.agents(agent or fr.agents.AGENTS)
    folder = compile_agents(agents, local_cores(checked_n_jobs(n_jobs)))
    facts = {"folder": str(folder), "agents": [agent.label for agent in agents]}
    print(common.to_json(facts) if json else f"Compiled kernels are in {folder}.")


def _value(name: str, text: str) -> Any:
    if name in ("steps", "episodes"):
        return parsing.scalar(text)
    value = parsing.values(text)
    return 0 if name == "checkpoints" and value in (None, []) else value


def _show(results: "fr.Results", out: Path | None, json: bool) -> None:
    study: Any = results if hasattr(results, "chosen") else None
    if json:
        facts = {"out": out and str(out), "settings": results.settings}
        if study:
            facts |= {"chosen": study.chosen.to_pylist(), "search": study.search.to_pylist()}
        print(common.to_json(facts | {"summary": results.summary().to_pylist()}))
        return
    from fastrl.results.report.display import text

    if study:
        print(study.choices(), end="\n\n")
    print(text(results, most=None))
    if out:
        print(f"\nSaved runs.arrow and curves.arrow in {out}.")
        print(f"For plots: fastrl report {shlex.quote(str(out))}")
