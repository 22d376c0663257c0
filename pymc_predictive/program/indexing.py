"""NumPy's indexing, spelled out in the program's few indexing operations."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pymc_predictive.program import build
from pymc_predictive.program.node import Node, constant, make
from pymc_predictive.program.simplify import scalar

_ALL = slice(None)


def take(x: Node, indices: Sequence[Any], axis: int) -> Node:
    """Gather from consecutive axes, starting at ``axis``."""
    nodes = [build.as_node(i) for i in indices]
    ndim = max(i.ndim for i in nodes)
    if ndim == 0 and len(nodes) == 1 and (position := scalar(nodes[0])) is not None:
        if x.broadcast[axis] and position in (0, -1):
            return build.shuffle(x, [a for a in range(x.ndim) if a != axis])
        if x.op == "join" and x.attrs[0] == axis and all(p.broadcast[axis] for p in x.inputs):
            part = x.inputs[int(position)]
            sizes = [n for a, n in enumerate(build.shape(x)) if a != axis]
            return build.broadcast_to(take(part, [0], axis), sizes)
        if x.op == "constant" and x.ndim == 1:
            return constant(x.array[int(position)])
    nodes = [build.pad(i, ndim) for i in nodes]
    if len(nodes) == ndim == x.ndim > 1:
        # x[arange(n)[:, None], i] is how take_along_axis arrives, and it keeps rows apart.
        picked = [a for a, i in enumerate(nodes) if not _counts_along(i, x, a)]
        if len(picked) == 1:
            return pick(x, nodes[picked[0]], picked[0])
    return make("take", [x, *nodes], axis)


def single(x: Node, axis: int) -> Node:
    """Declare that an axis has length 1, so that it broadcasts."""
    return x if x.broadcast[axis] else build.expand(take(x, [0], axis), [axis])


def _counts_along(index: Node, x: Node, axis: int) -> bool:
    if x.broadcast[axis]:
        return scalar(index) == 0
    steps = build.arange(build.length(x, axis))
    return index is build.shuffle(steps, [0 if a == axis else -1 for a in range(x.ndim)])


def pick(x: Node, positions: Node, axis: int) -> Node:
    """NumPy's ``take_along_axis``, broadcasting the other axes."""
    ndim = max(x.ndim, positions.ndim)
    if x.op == "log":
        return build.elementwise("log", pick(x.inputs[0], positions, axis))
    return make("pick", [build.pad(x, ndim), build.pad(positions, ndim)], axis % ndim)


def _sliced(x: Node, axis: int, key: slice) -> Node:
    limits = (key.start, key.stop, key.step)
    present = tuple(limit is not None for limit in limits)
    if not any(present):
        return x
    # Traced formulas write these with plain integers, and expect them to broadcast.
    if limits in ((None, 1, None), (-1, None, None)):
        return build.expand(take(x, [key.start or 0], axis), [axis])
    nodes = [build.as_node(limit) for limit in limits if limit is not None]
    if x.op == "join" and x.attrs[0] == axis and x.ndim == 1:
        # Shapes are vectors of scalars, and their slices must stay so.
        values = [None if limit is None else scalar(build.as_node(limit)) for limit in limits]
        if all(part.broadcast[0] for part in x.inputs) and sum(
            v is not None for v in values
        ) == len(nodes):
            parts = x.inputs[slice(*(None if v is None else int(v) for v in values))]
            return build.join(parts, 0) if parts else constant([])
    return make("slice", [x, *nodes], axis, present)


def _spelled_out(key: Sequence[Any], ndim: int) -> list[Any]:
    """Replace the ellipsis by slices, and constant masks by their positions."""
    out: list[Any] = []
    for item in key:
        mask = isinstance(item, Node) and item.boolean
        out.extend(map(constant, np.nonzero(item.array)) if mask else [item])
    free = ndim - sum(item is not None and item is not Ellipsis for item in out)
    at = next((k for k, item in enumerate(out) if item is Ellipsis), len(out))
    return out[:at] + [_ALL] * free + out[at + 1 :]


def index(x: Node, key: Sequence[Any]) -> Node:
    """``x[key]``, for integers, slices, None, an ellipsis, index arrays and constant masks."""
    key = _spelled_out(key, x.ndim)
    x = build.expand(x, [a for a, item in enumerate(key) if item is None])
    indices = {}
    for axis, item in enumerate(key):
        if isinstance(item, slice):
            x = _sliced(x, axis, item)
        elif item is not None:
            indices[axis] = build.as_node(item)
    if not indices:
        return x
    first = min(indices)
    if max(indices) - first >= len(indices):
        x = build.shuffle(x, [*indices, *(a for a in range(x.ndim) if a not in indices)])
        first = 0
    return take(x, list(indices.values()), first)


def assign(x: Node, key: Sequence[Any], values: Node, add: bool) -> Node:
    """A copy of x with ``x[key]`` set to, or increased by, the values."""
    key = _spelled_out(key, x.ndim)
    gathered = [k for k, item in enumerate(key) if item is not None and not isinstance(item, slice)]
    apart = bool(gathered) and gathered[-1] - gathered[0] >= len(gathered)
    whole = [isinstance(i, slice) and i.start is i.stop is i.step is None for i in key]
    lead = 0 if apart else [*whole, False].index(False)
    sizes = build.shape(x)[lead:]
    positions = index(build.reshape(build.arange(prod(sizes)), sizes), key[lead:])
    values = build.pad(build.as_float(values), lead + positions.ndim)
    return make("scatter", [x, values, positions], lead, add)
