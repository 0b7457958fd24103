"""MDP files. Each format is read into the arguments of a constructor, which checks them."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from fastrl import checks
from fastrl.atomic import replacing
from fastrl.mdp import limits
from fastrl.mdp.files import npz

if TYPE_CHECKING:
    from fastrl.mdp.model import MDP

SUFFIXES = (".npz", ".arrow", ".parquet", ".csv")
_OTHER_FORMATS = {
    (".mat",): "A MATLAB file is not read. Open it with scipy.io.loadmat, and give its arrays to "
    "fr.MDP, with np.transpose(P, (0, 2, 1)) for the order (S, S, A).",
    (".xlsx", ".xlsm", ".xls", ".ods"): "A workbook is not read. Save the sheet as CSV UTF-8.",
    (".mdp", ".pomdp"): "Cassandra's format is not read. Write its T and R entries as a table.",
    (".tsv", ".tab"): "Rename it to .csv, which may have tabs between its cells.",
    (".npy",): "Save the arrays transitions and rewards together, with np.savez.",
}
ACCEPTED = (
    "The name of an MDP file must end in .csv, .parquet or .arrow, for a table with the columns "
    "state, action, next_state, probability and reward, or in .npz, for arrays."
)


class LoadKeywords(TypedDict, total=False):
    """The keywords of `MDP.load`."""

    start: Any
    terminal: Any
    terminal_values: Any
    bernoulli: bool | None
    normalize: bool | None
    noise: Any
    n_stages: int | None
    label: str | None
    tags: Mapping[str, Any] | None
    state_names: Sequence[Hashable] | None
    action_names: Sequence[Hashable] | None


@contextmanager
def reading(path: str | os.PathLike[str], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments of `MDP` or `MDP.from_columns`. An error in the block names the file."""
    path, suffix = _checked(path)
    for name in options:
        checks.choice("option for an MDP file", name, ["gamma", *LoadKeywords.__annotations__])
    options = {name: value for name, value in options.items() if value is not None}
    try:
        limits.check_file_size(path.stat().st_size)
        if suffix == ".npz":
            yield npz.read(path, options)
        else:
            from fastrl.mdp.files import tables

            with tables.reading(path, suffix, options) as arguments:
                yield arguments
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{path}: {error}") from None


def save(mdp: "MDP", path: str | os.PathLike[str]) -> None:
    """See `MDP.save`."""
    path, suffix = _checked(path)
    with replacing(path) as file:
        if suffix == ".npz":
            npz.write(mdp, file)
        else:
            from fastrl.mdp.files import tables

            tables.write(mdp, file, suffix)


def _checked(given: str | os.PathLike[str]) -> tuple[Path, str]:
    path = Path(given).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        cure = [text for known, text in _OTHER_FORMATS.items() if path.suffix.lower() in known]
        raise ValueError(" ".join([f"{path}:", *cure, ACCEPTED]))
    return path, path.suffix.lower()
