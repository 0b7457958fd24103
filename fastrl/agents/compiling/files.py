"""Loading a user's agent from `file.py:Class`."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from fastrl import checks
from fastrl.agents.base import Agent


def load_class(source: str) -> type[Agent]:
    """Run a Python file, and give the agent class that `source` names."""
    if source.endswith(".py"):
        raise ValueError(f"Name the agent's class as well: {source}:MyAgent.")
    file, _, name = source.rpartition(":")
    found = run_file(file)
    kinds = {k: x for k, x in found.items() if isinstance(x, type) and issubclass(x, Agent)}
    return kinds[checks.choice(f"agent class of {file}", name, kinds)]


def run_file(file: str) -> dict[str, Any]:
    """The names that a file defines. As a script can, it may import the files beside it."""
    path = Path(file).expanduser().resolve(strict=True)
    sys.path.insert(0, str(path.parent))
    try:
        return runpy.run_path(str(path), run_name="_fastrl_agent_file")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame for frame in frames if frame.filename == str(path)][-1:]
        text = "".join(traceback.format_list(lines) + traceback.format_exception_only(error))
        raise ValueError(f"{file} cannot be loaded.\n{text.rstrip()}") from None
    finally:
        sys.path.remove(str(path.parent))
