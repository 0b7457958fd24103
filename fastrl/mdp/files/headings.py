"""The headings under which people and programs write the columns of a table."""

import re
from collections.abc import Sequence

REQUIRED = ("state", "action", "next_state", "probability", "reward")

_OWN = {"nextstate": "next_state", "prob": "probability", "terminated": "done"}
_SPELLINGS = {
    "state": "s st s0 states from statefrom fromstate idstatefrom stateid currentstate source "
    "sourcestate src origin obs observation observations",
    "action": "a at act actions idaction actionid",
    "next_state": "sprime sp s2 st1 ns snext nexts next nextstates statenext stateprime newstate "
    "to stateto tostate idstateto nextstateid successor successorstate target targetstate dst "
    "dest destination nextobs nextobservation nextobservations",
    "probability": "p pr probs proba probabilities transitionprob transitionprobability "
    "psprimesa psasprime tsasprime",
    "reward": "r rt rt1 rew rewards immediatereward expectedreward rsa rsasprime",
    "done": "dones isdone",
}
_MEANINGS = {word: name for name, words in _SPELLINGS.items() for word in words.split()}


def column_names(headings: Sequence[str]) -> list[str]:
    """Each heading, such as `Next State` or `s'`, as a column's name.

    A column's own name comes first: beside `state`, a column `source` is a note.
    """
    own = [_OWN.get(word, word) for word in map(_squeezed, headings)]
    others = {word: name for word, name in _MEANINGS.items() if name not in own}
    others["s1"] = "state" if "s2" in own else "next_state" if {"s", "s0"} & {*own} else "s1"
    return [others.get(word, word) for word in own]


def _squeezed(heading: str) -> str:
    """Its letters and digits in lower case, with a prime spelled out."""
    unquoted = re.sub(r"^'(.*)'$", r"\1", heading.strip().lower())
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)['\u2019\u2032]", "prime", unquoted))
