"""What a file holds beside its outcomes, as one JSON object."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl import checks
from fastrl.mdp import names
from fastrl.mdp.layout import Layout
from fastrl.mdp.space import refuse_ambiguous

if TYPE_CHECKING:
    from fastrl.mdp.model import MDP

FORMAT_VERSION = 3
"""Files take the least that fits: 2 adds stages and noise, and 3 names that are not text."""

_KEYS = (
    *("gamma", "start", "terminal", "terminal_values", "bernoulli", "n_states", "n_actions"),
    *("label", "tags", "state_names", "action_names", "layout", "n_stages", "noise"),
)


def encode(mdp: "MDP", **more: Any) -> str:
    """The version, the MDP's descriptions and `more`."""
    states, actions = names.storable(mdp.state_names), names.storable(mdp.action_names)
    version = 2 if mdp.n_stages or mdp.noise is not None else 1
    if not all(isinstance(name, str) for name in (states or []) + (actions or [])):
        version = 3
    settings = {
        "format_version": version,
        "n_stages": mdp.n_stages,
        **more,
        "label": mdp.label,
        "tags": dict(mdp.tags),
        "state_names": states,
        "action_names": actions,
        "layout": mdp.layout and mdp.layout.to_dict(),
    }
    return json.dumps({k: v for k, v in settings.items() if v is not None}, separators=(",", ":"))


def decode(text: str | bytes | None) -> dict[str, Any]:
    """The inverse of `encode`, less the version. A file that fastrl did not write has none."""
    if text is None:
        return {}
    try:
        settings = json.loads(text)
        version = settings.pop("format_version")
        known = version in range(1, FORMAT_VERSION + 1)
        if known and "layout" in settings:
            settings["layout"] = Layout(**settings["layout"])
        for key in settings.keys() & {"state_names", "action_names"}:
            settings[key] = list(map(names.from_json, settings[key]))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"Its fastrl settings are damaged: {error!r}.") from None
    if not known:
        raise ValueError(
            f"It has format version {version}, and this fastrl reads up to version "
            f"{FORMAT_VERSION}. Upgrade fastrl."
        )
    for key in settings:
        checks.choice("setting", key, _KEYS)
    return settings


def combine(path: Path, stored: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The caller's options, else what the file holds, else the file's name as the label."""
    if "state_names" in stored:
        refuse_ambiguous(list(stored["state_names"]), options)
    arguments = {"label": path.stem} | stored | options
    if "gamma" not in arguments:
        raise ValueError(
            "It holds no discount or other settings. Give gamma, and start, terminal, "
            "terminal_values and bernoulli where they apply."
        )
    if (n_stages := arguments.pop("n_stages", None)) is not None:
        if "stage" not in arguments:
            raise ValueError("n_stages is only for outcomes that have a column stage.")
        if (found := np.unique(arguments["stage"]).size) != checks.count("n_stages", n_stages):
            raise ValueError(f"It has outcomes for {found} stages, but n_stages is {n_stages}.")
    return arguments
