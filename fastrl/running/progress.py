"""The progress bar."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 0.2
REFRESH_SECONDS = 0.25


@contextmanager
def progress_bar(
    show: bool | None, total: int, done: int, title: str = "Runs"
) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts finished runs. A call that ends at once shows no bar."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (watched if show is None else show):
        yield lambda runs: None
        return
    closed = threading.Event()

    def advance(runs: int) -> None:
        nonlocal done
        done += runs

    def draw(stored: int) -> None:
        if show or not closed.wait(QUIET_SECONDS):
            _draw(title, total, stored, lambda: done, closed)

    thread = threading.Thread(target=draw, args=(done,), daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        closed.set()
        thread.join()


def _draw(
    title: str, total: int, stored: int, done: Callable[[], int], closed: threading.Event
) -> None:
    bar = _bar()
    task = bar.add_task(title, total=total, completed=stored)
    if bar.console.is_jupyter:  # Rich's live display needs ipywidgets there, and this does not.
        from IPython.display import display

        shown = display(bar.make_tasks_table(bar.tasks), display_id=True)
    else:
        bar.start()
    try:
        last = False
        while not last:
            last = closed.wait(REFRESH_SECONDS)
            bar.update(task, completed=done(), refresh=bar.live.is_started)
            if not bar.live.is_started:
                shown.update(bar.make_tasks_table(bar.tasks))
    finally:
        bar.live.stop()


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        speed_estimate_period=600,
        redirect_stdout=False,
    )
