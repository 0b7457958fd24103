"""One step of an MDP in constant time and one draw, by Walker's alias method."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.intrinsics import wide_product
from fastrl_kernels.compiler.jit import entry, inline_kernel, records, shared
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.rng import draw

DONE = 2**31  # Added to the next state of an outcome that ends the episode.
ROW = np.dtype([("first", "u4"), ("width", "u4")], align=True)
SLOT = np.dtype([("cut", "u8"), ("target", "u4", 2), ("reward", "f8", 2)], align=True)


def alias_tables(outcomes: Outcomes, row_type: np.dtype = ROW) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the slots. Row s * A + a samples pair (s, a), and the last row the start.

    A row has a slot for each outcome. A slot holds two outcomes, and gives the first with
    probability cut / 2^64. Any fields of `row_type` beyond ROW's are left for the caller to fill.
    """
    mass = np.concatenate([outcomes.probability, outcomes.start_probability])
    first = np.append(outcomes.first, mass.size)
    rows, slots = records(first.size - 1, row_type), records(mass.size, SLOT)
    rows["first"], rows["width"] = first[:-1], np.diff(first)
    targets = outcomes.next_state + outcomes.done * uint32(DONE), outcomes.start_state
    slots["target"][:, 0] = np.concatenate(targets)
    slots["reward"][: outcomes.reward.size, 0] = outcomes.reward
    _pair_up(first, mass, np.empty(rows["width"].max(), np.int64), slots)
    return rows, shared(slots)


@entry
def _pair_up(first: np.ndarray, mass: np.ndarray, stack: np.ndarray, slots: np.ndarray) -> None:
    """Vose's method: top up each light outcome's slot from a heavy outcome."""
    for row in range(first.size - 1):
        width = first[row + 1] - first[row]
        light, heavy = 0, width  # The two stacks grow towards each other.
        for i in range(first[row], first[row + 1]):
            mass[i] *= width
            slots[i].target[1], slots[i].reward[1] = slots[i].target[0], slots[i].reward[0]
            if mass[i] < 1:
                stack[light] = i
                light += 1
            else:
                heavy -= 1
                stack[heavy] = i
        while light > 0 and heavy < width:
            i, j = stack[light - 1], stack[heavy]
            slots[i].cut = uint64(mass[i] * 2.0**64)
            slots[i].target[1], slots[i].reward[1] = slots[j].target[0], slots[j].reward[0]
            mass[j] = (mass[j] - 1) + mass[i]
            if mass[j] < 1:
                stack[light - 1] = j
                heavy += 1
            else:
                light -= 1


@inline_kernel
def sample(slots: np.ndarray, row: Any, rng: np.ndarray) -> tuple[uint32, float, bool]:
    """Draw a row's next state, reward and done flag."""
    slot, fraction = draw_slot(row, row.width, rng)
    return outcome_in(slots, slot, fraction)


@inline_kernel
def draw_slot(row: Any, width: Any, rng: np.ndarray) -> tuple[uint64, uint64]:
    """The first half of `sample`: one of the row's `width` slots, and a place within it."""
    place, fraction = wide_product(draw(rng), uint64(width))
    return uint64(row.first) + place, fraction


@inline_kernel
def outcome_in(slots: np.ndarray, i: Any, fraction: Any) -> tuple[uint32, float, bool]:
    """The second half of `sample`."""
    slot = slots[i]
    side = uint64(fraction >= slot.cut)
    target = slot.target[side]
    return uint32(target & uint32(DONE - 1)), slot.reward[side], bool(target >= uint32(DONE))
