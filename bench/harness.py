"""What every benchmark uses: a row of the report, and a way to time rivals side by side."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock


class Row(NamedTuple):
    """One measured figure. Without a target it is only reported."""

    work: str
    against: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)


def seconds(*rivals: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each rival's best wall time. One untimed call compiles it; then the rivals take turns."""
    for rival in rivals:
        rival()
    best = [float("inf")] * len(rivals)
    for _ in range(repeats):
        for i, rival in enumerate(rivals):
            began = time.perf_counter()
            rival()
            best[i] = min(best[i], time.perf_counter() - began)
    return best


@contextmanager
def loop_for(job: str) -> Iterator[None]:
    """Have a short call use the loop that a "short" or a "long" job would."""
    from fastrl.simulation import loops

    after = {"ASK_AFTER": 2**62} if job == "short" else {"ASK_AFTER": 0, "COMPILE_AFTER": 0}
    with mock.patch.multiple(loops, **after):
        yield
