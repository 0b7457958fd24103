"""Differences between cells, one or several at a time."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from fastrl import checks
from fastrl.results import Results
from fastrl.results.report.text import (
    TextTable,
    format_interval,
    format_number,
    printable,
    render,
    with_headings,
)
from fastrl.results.stats import intervals, metrics

MAX_COMPARISONS = 10_000


@dataclass(frozen=True, repr=False)
class Comparison:
    """The mean of a metric in cell `a`, minus that in cell `b`.

    Attributes:
        difference, low, high: The estimate, and its interval at the level `confidence`.
        p_value: Two-sided, for the hypothesis that the means are equal.
        paired: Whether the runs were compared seed by seed.
    """

    a: str
    b: str
    metric: str
    difference: float
    low: float
    high: float
    p_value: float
    paired: bool
    confidence: float

    @property
    def test(self) -> str:
        """The name of the test that was used."""
        return "paired t-test" if self.paired else "Welch's t-test"

    def __repr__(self) -> str:
        return printable(
            f"{self.metric} of {self.a} minus that of {self.b}:\n{format_number(self.difference)}, "
            f"{100 * self.confidence:g}% interval {format_interval(self.low, self.high, 4)}, "
            f"p = {format_number(self.p_value, 2)} ({self.test})"
        )


class Comparisons(Sequence[Comparison]):
    """Several `Comparison`s, corrected for their number.

    The p-values are adjusted by Holm's method, and the intervals by Bonferroni's, so that all of
    them hold together with the confidence asked for.

    Attributes:
        table: A row for each, with its fields, its `test` and its `uncorrected_p_value`.
    """

    def __init__(
        self, pairs: Sequence[tuple[Results, Results]], metric: str, confidence: float
    ) -> None:
        each = 1 - (1 - confidence) / len(pairs)
        alone = [_compare(*pair, metric, each) for pair in pairs]
        adjusted = intervals.holm([found.p_value for found in alone]).tolist()
        self._labels = [tuple(map(metrics.labels, pair)) for pair in pairs]
        self._found = [
            replace(found, p_value=p_value, confidence=confidence)
            for found, p_value in zip(alone, adjusted, strict=True)
        ]
        self.table = pa.Table.from_pylist(
            [
                asdict(found) | {"test": found.test, "uncorrected_p_value": single.p_value}
                for found, single in zip(self._found, alone, strict=True)
            ]
        )

    def __getitem__(self, index: Any) -> Any:
        return self._found[index]

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        rows = []
        for found, (first, second) in zip(self._found, self._labels, strict=True):
            shared = 0 if first[0] == second[0] else 1
            rows.append(
                [
                    f"{('On', 'For')[shared]} {first[shared]}:",
                    *(labels[1 - shared] for labels in (first, second)),
                    format_number(found.difference),
                    format_interval(found.low, found.high),
                    format_number(found.p_value, 2),
                ]
            )
        title = f"Mean {self[0].metric.replace('_', ' ')} of a minus that of b"
        note = (
            f"By {' or '.join(dict.fromkeys(found.test for found in self))}, corrected for "
            f"{len(self):,} comparisons: Holm's p-values, and {100 * self[0].confidence:g}% "
            "intervals that hold together."
        )
        header = ["", "a", "b", "difference", "interval", "p"]
        return render(with_headings(TextTable(header, rows, title, [note], 3)))


def compare(
    results: Results, a: Any, b: Any, metric: str, confidence: float
) -> Comparison | Comparisons:
    """See `Results.compare`."""
    intervals.tail_probability(confidence)
    if a is None or b is None:
        cells, agents = metrics.by_labels(results), agent_pairs(results, a, b)
        envs = dict.fromkeys(env for env, _ in cells)
        both = (((env, x), (env, y)) for env in envs for x, y in agents)
        found = ((cells[x], cells[y]) for x, y in both if x in cells and y in cells)
        if not (pairs := list(itertools.islice(found, MAX_COMPARISONS + 1))):
            raise ValueError("These agents have no environment in common. Name two cells.")
    else:
        pairs = _matched(_pick(results, a), _pick(results, b))
    if len(pairs) > MAX_COMPARISONS:
        raise ValueError(
            f"One call makes at most {MAX_COMPARISONS:,} comparisons. Name an agent, or select()."
        )
    if len(pairs) == 1:
        return _compare(*pairs[0], metric, confidence)
    return Comparisons(pairs, metric, confidence)


def agent_pairs(results: Results, a: Any, b: Any) -> list[tuple[str, str]]:
    """The labels of pairs of agents. None stands for each of the others."""
    metrics.cells_of(results)
    agents = results.runs["agent"].unique().to_pylist()
    if len(agents) < 2:
        raise ValueError(f"A comparison of agents needs two, and there is only {agents[0]}.")
    if a is None and b is None:
        return list(itertools.combinations(agents, 2))
    firsts, seconds = (
        agents if x is None else [checks.choice("agent", getattr(x, "label", x), agents)]
        for x in (a, b)
    )
    if not (pairs := [(x, y) for x in firsts for y in seconds if x != y]):
        raise ValueError(f"Name two different agents, not {firsts[0]} twice.")
    return pairs


def _compare(a: Results, b: Results, metric: str, confidence: float) -> Comparison:
    paired = a.runs["seed"].equals(b.runs["seed"])
    first, second = (metrics.final_values(cell, metric) for cell in (a, b))
    found = intervals.difference(first, second, confidence, paired=paired)
    return Comparison(metrics.name_of(a), metrics.name_of(b), metric, *found, paired, confidence)


def _pick(results: Results, wanted: Any) -> list[Results]:
    if isinstance(wanted, Results):
        return metrics.cells_of(wanted)
    if isinstance(wanted, Mapping):
        return results.select(**wanted).cells
    label = getattr(wanted, "label", wanted)
    if not isinstance(label, str):
        raise TypeError(f"Name a cell by a label or by a dict of columns, not {wanted!r}.")
    named = (c for c in ("agent", "env", "cell") if label in results.runs[c].unique().tolist())
    return results.select(**{next(named, "agent"): label}).cells


def _matched(first: list[Results], second: list[Results]) -> list[tuple[Results, Results]]:
    """The two cells, or the pairs that share an environment, or else those that share an agent."""
    if len(first) == len(second) == 1:
        return [(first[0], second[0])]
    for column in (0, 1):
        left, right = ({metrics.labels(c)[column]: c for c in side} for side in (first, second))
        if left.keys() == right.keys() and len(left) == len(first) == len(second):
            return [(cell, right[label]) for label, cell in left.items()]
    env, agent = metrics.labels(max(first, second, key=len)[0])
    raise ValueError(
        f"{len(first):,} cells match on one side and {len(second):,} on the other, and they do not "
        "pair up by environment or by agent. Take the shared ones with select(), or pick one "
        f"with a dict, such as {{'env': {env!r}, 'agent': {agent!r}}}."
    )
