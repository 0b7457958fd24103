"""MDPs as tables with one row for each outcome: Arrow, Parquet and CSV."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.mdp import limits, names
from fastrl.mdp.columns import Columns
from fastrl.mdp.files import csvs, settings
from fastrl.mdp.files.headings import REQUIRED
from fastrl.mdp.files.raw_table import RawTable
from fastrl.mdp.space import Space, numbers_to_names
from fastrl.mdp.validation import PairError

if TYPE_CHECKING:
    from fastrl.mdp.model import MDP

# Other columns are notes, but leaving out one of these would change the MDP.
_NOT_COLUMNS = {"gamma", "discount", "start", "terminal", "allowed", "bernoulli"}
_NOT_COLUMNS |= {"terminalvalue", "terminalvalues", "noise"}


def write(mdp: "MDP", file: BinaryIO, suffix: str) -> None:
    """Write the outcomes, by name where there are names. A forbidden pair has no rows."""
    columns: dict[str, Any] = mdp.to_columns()
    named = {"state": mdp.state_names, "action": mdp.action_names, "next_state": mdp.state_names}
    for column, known in named.items():
        if known:
            columns[column] = pa.array(_written(known, suffix)).take(columns[column])
    text = settings.encode(
        mdp,
        gamma=mdp.gamma,
        start=_nonzero(mdp.start) if mdp.has_start else {},
        terminal=np.flatnonzero(mdp.terminal).tolist(),
        terminal_values=_nonzero(mdp.terminal_values) or None,
        bernoulli=mdp.bernoulli,
        noise=_compact_noise(mdp),
        n_states=mdp.n_states,
        n_actions=mdp.n_actions,
    )
    table = pa.table(columns, metadata={"fastrl": text})
    if suffix == ".csv":
        csvs.write(table, text, file)
    elif suffix == ".parquet":
        from pyarrow import parquet

        parquet.write_table(table, file)
    else:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)


@contextmanager
def reading(path: Path, suffix: str, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments of `MDP.from_columns`. A `PairError` in the block is given its row."""
    raw, text = csvs.read(path) if suffix == ".csv" else _read_typed(path, suffix)
    raw.require(REQUIRED)
    for name in raw.columns.keys() & _NOT_COLUMNS:
        raise ValueError(
            f"A column {name} would not be read. Remove it. Mark outcomes that end an episode "
            "in a column done, and give gamma, start, terminal, bernoulli or noise when loading."
        )
    stored, stages = settings.decode(text), {}
    if "n_stages" in stored | options:  # Otherwise a column stage is a note, like any other.
        raw.require(["stage"])
        stages["stage"] = raw.whole_numbers("stage")
    raw.refuse_misnamed_done(name for name in raw.columns if name not in ("", "stage", *REQUIRED))
    (state, next_state), state_names, S = _indices(
        raw, stored, options, suffix, "state", "next_state"
    )
    (action,), action_names, A = _indices(raw, stored, options, suffix, "action")
    if not stored and state_names is None:
        used, positions = _distinct_numbers(S, state, next_state)
        if not names.are_positions(used, options.get("terminal")):
            (state, next_state), state_names, S = positions, list(map(str, used)), len(used)
            if action_names is None and len((found := _distinct_numbers(A, action))[0]) < A:
                (action,), action_names, A = found[1], list(map(str, found[0])), len(found[0])
    space = Space.checked(S, A, state_names, action_names)
    probability, reward = raw.numbers("probability", "reward")
    columns = Columns(state, action, next_state, probability, reward, raw.flags("done"))

    for name in stored.keys() & {"start", "terminal_values"}:
        stored[name] = stored[name] and _by_state(space, name, stored[name])
    if "terminal" in stored:  # By position, even where names are numbers.
        stored["terminal"] = Space(*space.shape).terminal(stored["terminal"])
    if space.shape != (stored.get("n_states"), stored.get("n_actions")):
        stored.pop("layout", None)
    if not stored:
        options = numbers_to_names(state_names, options)
    arguments = settings.combine(path, stored | stages, options)
    arguments |= space._asdict() | columns._asdict()
    listed = np.zeros(space.shape, dtype=bool)
    listed[state, action] = True
    terminal = space.terminal(arguments.get("terminal"))
    without_rows = ~listed.any(axis=1) & ~terminal
    _check_implied_terminal(raw, space, columns, without_rows)
    terminal |= without_rows
    if "start" not in arguments and state_names:
        zero = numbers_to_names(state_names, {"start": 0})["start"]
        if zero in state_names:
            arguments["start"] = {} if terminal[state_names.index(zero)] else zero
    try:
        yield arguments | {"allowed": listed, "terminal": terminal}
    except PairError as error:
        first = np.argmax(state * space.n_actions + action == error.pair)
        if "stage" in raw.columns and not stages:
            error.args = (f"{error} If the column stage numbers the steps, give n_stages.",)
        raw.fail(first if error.outcome is None else error.outcome, str(error))


def _read_typed(path: Path, suffix: str) -> tuple[RawTable, bytes | None]:
    with pa.OSFile(str(path)) as file:
        try:
            if suffix == ".parquet":
                from pyarrow import parquet

                reader = parquet.ParquetFile(file)
                limits.check_outcomes(reader.metadata.num_rows)
                table = reader.read()
            else:
                table = pa.ipc.open_file(file).read_all()
                table.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"It is damaged, or not a {suffix} file: {error}") from None
    return RawTable.of(table), (table.schema.metadata or {}).get(b"fastrl")


def _written(known: Sequence[Any], suffix: str) -> list[str]:
    texts = names.texts(known)
    return list(map(csvs.as_text, texts)) if suffix == ".csv" else texts


def _indices(
    raw: RawTable, stored: dict[str, Any], options: dict[str, Any], suffix: str, *headings: str
) -> tuple[list[np.ndarray], list[str] | None, int]:
    """`raw.indices`, in which the states or actions that the settings store come first."""
    key, size_key = f"{headings[0]}_names", f"n_{headings[0]}s"
    if not stored:
        return raw.indices(*headings, known=options.get(key))
    if key in options:
        raise ValueError(f"{key} is only for a table that fastrl did not save.")
    known = stored.get(key) or None
    columns, found, size = raw.indices(
        *headings, known=known and _written(known, suffix), numbered=True
    )
    extended = known + found[len(known) :] if known and found else None
    return columns, extended, max(size, checks.count(size_key, stored.get(size_key, 1)))


def _distinct_numbers(size: int, *columns: np.ndarray) -> tuple[Sequence[int], list[np.ndarray]]:
    """The numbers in these columns, which are below `size`, and the columns as their ranks."""
    if size <= columns[0].size and np.bincount(columns[0], minlength=size).all():
        return range(size), list(columns)
    used = np.unique(np.concatenate(columns))
    return used.tolist(), [used.searchsorted(column) for column in columns]


def _compact_noise(mdp: "MDP") -> float | list[list[float]] | None:
    if mdp.noise is None:
        return None
    used = mdp.noise[mdp.dynamics.usable]
    return float(used[0]) if (used == used[0]).all() else mdp.noise.tolist()


def _nonzero(array: np.ndarray) -> dict[int, float]:
    return dict(zip(array.nonzero()[0].tolist(), array[array != 0].tolist(), strict=True))


def _by_state(space: Space, name: str, nonzero: Any) -> np.ndarray:
    if not isinstance(nonzero, dict):
        raise ValueError(f"Its stored {name} must map states to numbers.")
    array = np.zeros(space.n_states)
    array[Space(*space.shape).positions(name, map(int, nonzero))] = list(nonzero.values())
    return array


def _check_implied_terminal(
    raw: RawTable, space: Space, columns: Columns, without_rows: np.ndarray
) -> None:
    """A state without rows is terminal, provided that outcomes enter it and all are `done`."""
    for at in np.flatnonzero(without_rows[columns.next_state] & ~columns.done):
        raw.fail(
            at,
            f"{space.state(columns.next_state[at])} has no rows of its own. Check its spelling, "
            "add them, or set done to true if reaching it ends the episode.",
        )
    entered = np.bincount(columns.next_state, minlength=space.n_states) > 0
    for s in np.flatnonzero(without_rows & ~entered):
        raise ValueError(
            f"No row has {space.state(s)}. Number the states from 0 without gaps, or name them."
        )
