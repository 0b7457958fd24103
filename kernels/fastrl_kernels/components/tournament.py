"""The maximum of a long row of values, and a uniform choice among its ties, in O(log A).

Each state has a complete tree with four children a node: those of node i are 4i + 1 to 4i + 4.
Its last level stands over the row, four actions to a node. A node holds the largest value below it
and how many actions tie for that. Nodes above the best action may be out of date, so that writing
to an action that stays best costs nothing here.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel, records

NODE = np.dtype([("value", "f8"), ("ties", "i8")])


def new_tournament(q: np.ndarray) -> np.ndarray:
    """The trees over `q`, (S, nodes)."""
    width = 4 ** (((q.shape[1] - 1).bit_length() + 1) // 2)
    values = np.pad(q, [(0, 0), (0, width - q.shape[1])], constant_values=-np.inf)
    ties = np.ones(values.shape, np.int64)
    tree = records((len(q), (width - 1) // 3), NODE)
    while width > 1:
        width //= 4
        children = values.reshape(len(q), width, 4)
        values = children.max(axis=2)
        ties = (ties.reshape(children.shape) * (children == values[..., None])).sum(axis=2)
        level = slice((width - 1) // 3, (4 * width - 1) // 3)
        tree["value"][:, level], tree["ties"][:, level] = values, ties
    return tree


@inline_kernel
def _node(q: np.ndarray, tree: np.ndarray, s: Any, i: int) -> tuple[float, int]:
    """The value and ties of node i. Numbers past the last node stand for the actions."""
    a = i - tree.shape[1]
    if a < 0:
        return tree[s, uint64(i)].value, tree[s, uint64(i)].ties
    return (q[s, uint64(a)] if a < q.shape[1] else -np.inf), 1


@inline_kernel
def _update_node(q: np.ndarray, tree: np.ndarray, s: Any, i: int) -> bool:
    """Set node i from its children, and say whether it changed."""
    v0, t0 = _node(q, tree, s, 4 * i + 1)
    v1, t1 = _node(q, tree, s, 4 * i + 2)
    v2, t2 = _node(q, tree, s, 4 * i + 3)
    v3, t3 = _node(q, tree, s, 4 * i + 4)
    top = max(max(v0, v1), max(v2, v3))
    ties = t0 * (v0 == top) + t1 * (v1 == top) + t2 * (v2 == top) + t3 * (v3 == top)
    node = tree[s, uint64(i)]
    changed = (node.value != top) | (node.ties != ties)
    node.value, node.ties = top, ties
    return changed


@noalloc_kernel
def update_path(q: np.ndarray, tree: np.ndarray, s: Any, a: Any, stop_early: bool) -> None:
    """Bring the nodes above action a up to date."""
    i = tree.shape[1] + np.int64(a)
    while i > 0:
        i = (i - 1) >> 2
        if not _update_node(q, tree, s, i) and stop_early:
            return


@inline_kernel
def rebuild(q: np.ndarray, tree: np.ndarray, s: Any) -> None:
    """Bring every node of a state up to date."""
    for i in range(tree.shape[1] - 1, -1, -1):
        _update_node(q, tree, s, i)


@inline_kernel
def root(q: np.ndarray, tree: np.ndarray, s: Any, best: Any) -> tuple[float, int]:
    """Bring the nodes above the best action up to date. Gives the maximum, and how many tie."""
    update_path(q, tree, s, best, False)
    return tree[s, 0].value, tree[s, 0].ties


@noalloc_kernel
def descend(q: np.ndarray, tree: np.ndarray, s: Any, skip: Any) -> tuple[float, uint32]:
    """After `root`: the largest other value, and the maximiser that has `skip` others before it."""
    top, ties = tree[s, 0].value, tree[s, 0].ties
    i, runner_up = 0, (top if ties > 1 else -np.inf)
    while i < tree.shape[1]:
        first, passed, behind = 4 * i + 1, 0, 0
        i = first
        for child in range(4):
            x, count = _node(q, tree, s, first + child)
            runner_up = max(runner_up, -np.inf if x == top else x)
            passed += count * (x == top)
            behind = passed if passed <= skip else behind
            i += passed <= skip
        skip -= behind
    return runner_up, uint32(i - tree.shape[1])
