"""How large an MDP may be. Sizes are checked before anything of that size is allocated."""

MAX_PAIRS = 10**8
MAX_OUTCOMES = 2 * 10**8
MAX_DENSE_ENTRIES = 10**9
MAX_FILE_BYTES = 10**10
MAX_FOUND_STATES = 500_000  # The default of `max_states`.
MAX_STATE_LENGTH = 10_000  # Characters in the text of a state that the search finds.
MAX_YIELDED = 10**6  # Outcomes of one pair, from a generator.


def check_size(n_states: int, n_actions: int, n_outcomes: int = 0) -> None:
    """Refuse an MDP whose pairs or outcomes are too many to hold."""
    if n_states * n_actions > MAX_PAIRS:
        raise ValueError(
            f"{n_states * n_actions:,} state-action pairs are too many: the limit is "
            f"{MAX_PAIRS:,}. Use fewer states or actions, and number them from 0 without gaps."
        )
    check_outcomes(n_outcomes)


def check_outcomes(n_outcomes: int) -> None:
    """Refuse more outcomes than can be held."""
    if n_outcomes > MAX_OUTCOMES:
        raise ValueError(
            f"{n_outcomes:,} outcomes are too many: the limit is {MAX_OUTCOMES:,}. "
            "Use fewer states, or fewer next states for each pair."
        )


def check_stages(n_stages: int, n_pairs: int, n_entries: int) -> None:
    """Refuse stages, each of so many pairs and stored probabilities, that are too many to hold."""
    if n_stages * n_pairs > MAX_PAIRS or n_stages * n_entries > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"{n_stages:,} stages of this size are too many: the limits are {MAX_PAIRS:,} pairs "
            f"and {MAX_DENSE_ENTRIES:,} probabilities in all. If all are alike, use horizon=."
        )


def check_dense_size(n_states: int, n_actions: int, instead: str) -> None:
    """Refuse a dense (S, A, S) array that is too large, saying what to do `instead`."""
    entries = n_states * n_actions * n_states
    if entries > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"Dense transitions for {n_states:,} states and {n_actions:,} actions take "
            f"{entries * 8 / 1e9:,.1f} GB; the limit is {MAX_DENSE_ENTRIES * 8 / 1e9:g} GB. "
            f"{instead}"
        )


def check_file_size(n_bytes: int) -> None:
    """Refuse a file whose content is too large to read into memory."""
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"It holds {n_bytes / 1e9:,.1f} GB; the limit is {MAX_FILE_BYTES / 1e9:g} GB. "
            "Store only the outcomes that can happen, as a .parquet table."
        )
