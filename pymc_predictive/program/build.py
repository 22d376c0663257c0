"""Constructors of nodes, which keep programs in a form that is cheap and easy to analyse."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from pymc_predictive.program.node import DATA, DRAW, VALUE, Node, constant, make, variable
from pymc_predictive.program.ops import ELEMENTWISE, LOGICAL
from pymc_predictive.program.simplify import scalar, simplified


def as_node(x: Any) -> Node:
    """Wrap anything that is not yet a node as a constant."""
    return x if isinstance(x, Node) else constant(x)


def as_float(x: Any) -> Node:
    """Turn booleans into numbers."""
    x = as_node(x)
    return elementwise("as_float", x) if x.boolean else x


def shuffle(x: Node, order: Iterable[int]) -> Node:
    """Reorder axes; -1 inserts one of length 1, and those left out must have length 1."""
    order = tuple(order)
    if x.op == "shuffle":
        x, order = x.inputs[0], tuple(x.attrs[0][a] if a >= 0 else -1 for a in order)
    if order == tuple(range(x.ndim)):
        return x
    if x.op == "fill" and set(x.attrs[0]) <= set(order):
        core, rulers = unfill(x)
        return fill(shuffle(core, order), {order.index(a): r for a, r in rulers.items()})
    return make("shuffle", [x], order)


def pad(x: Node, ndim: int) -> Node:
    """Add leading axes of length 1."""
    return shuffle(x, [-1] * (ndim - x.ndim) + list(range(x.ndim)))


def expand(x: Node, axes: Iterable[int]) -> Node:
    """Insert axes of length 1 at these positions of the result."""
    order = list(range(x.ndim))
    for axis in sorted(axes):
        order.insert(axis, -1)
    return shuffle(x, order)


def unpad(x: Node) -> Node:
    """Drop the leading axes that ``pad`` added."""
    if (value := scalar(x)) is not None:
        return constant(bool(value) if x.boolean else value)
    if x.op != "shuffle":
        return x
    lead = next((k for k, axis in enumerate(x.attrs[0]) if axis >= 0), x.ndim)
    return shuffle(x, range(lead, x.ndim))


def fill(x: Node, rulers: Mapping[int, Node]) -> Node:
    """Broadcast axes of length 1 to the lengths of one-dimensional rulers."""
    x, inner = unfill(x)
    needed = {a: r for a, r in sorted({**rulers, **inner}.items()) if x.broadcast[a]}
    needed = {a: r for a, r in needed.items() if not r.broadcast[0]}
    return make("fill", [x, *needed.values()], tuple(needed)) if needed else x


def unfill(x: Node) -> tuple[Node, dict[int, Node]]:
    """Undo ``fill``."""
    if x.op != "fill":
        return x, {}
    return x.inputs[0], dict(zip(x.attrs[0], x.inputs[1:], strict=True))


def zeros(size: Any) -> Node:
    """A ruler: a vector that matters only for its length."""
    size = as_node(size)
    return constant([0.0]) if scalar(size) == 1 else make("zeros", [size])


def arange(size: Any) -> Node:
    """The whole numbers below ``size``."""
    size = as_node(size)
    return constant([0.0]) if scalar(size) == 1 else make("arange", [size])


def eye(size: Any) -> Node:
    """The identity matrix."""
    steps = arange(size)
    return as_float(elementwise("equal", expand(steps, [1]), steps))


def broadcast_to(x: Any, sizes: Sequence[Any]) -> Node:
    """Broadcast to a shape given by scalar nodes."""
    return fill(pad(as_node(x), len(sizes)), dict(enumerate(map(zeros, sizes))))


def common_shape(shapes: Iterable[Sequence[Any]]) -> Node:
    """Zeros of the shape to which all these broadcast."""
    return sum((broadcast_to(0.0, sizes) for sizes in shapes), constant(0.0))


def value_ruler(axis: int) -> Node:
    """Stands for an axis of the outcome until a law supplies it; a tile knows only its own rows."""
    return variable("dim", f"value::{axis}", [False])


def length(x: Node, axis: int) -> Node:
    """The length of an axis, read from as near to the inputs as possible."""
    axis %= x.ndim
    while not x.broadcast[axis]:
        if x.op == "constant":
            return constant(x.array.shape[axis])
        if x.kind == "value":
            return length(value_ruler(axis), 0)
        if x.op in ("zeros", "arange"):
            return x.inputs[0]
        if x.op == "join" and axis == x.attrs[0]:
            first, *others = (length(part, axis) for part in x.inputs)
            return sum(others, first)
        if x.op == "slice" and axis == x.attrs[0] and x.inputs[0].op != "zeros":
            ruler = make("zeros", [length(x.inputs[0], axis)])
            return make("length", [make("slice", [ruler, *x.inputs[1:]], 0, x.attrs[1])], 0)
        if x.op == "reshape" and scalar(x.inputs[axis + 1]) != -1:
            return x.inputs[axis + 1]
        labels, output, mixed = x.signature
        resized = output[axis] in mixed and x.op not in ("scan", "scatter", "matrix", "diagonal")
        if x.op == "input" or resized:
            return make("length", [x], axis)
        sources = [
            (source, a)
            for source, own in zip(x.inputs, labels, strict=True)
            for a, label in enumerate(own)
            if label == output[axis] and not source.broadcast[a]
        ]
        if not sources:
            break
        # Data says the most about new rows, and an outcome's value is only known tile by tile.
        x, axis = min(sources, key=lambda s: (not s[0].varies & DATA, s[0].varies & VALUE))
    return constant(1)


def shape(x: Node) -> list[Node]:
    """The length of every axis."""
    return [length(x, axis) for axis in range(x.ndim)]


def elementwise(op: str, *args: Any) -> Node:
    """Apply a function of ``ELEMENTWISE``, broadcasting as NumPy does."""
    nodes = [as_node(x) for x in args]
    if op not in LOGICAL and op != "as_float":
        condition = 1 if op == "where" else 0
        nodes[condition:] = map(as_float, nodes[condition:])
    ndim = max(x.ndim for x in nodes)
    # Broadcasts move outwards, where they cost nothing and hide no pattern.
    rulers: dict[int, Node] = {}
    cores = []
    for x in nodes:
        core, own = unfill(x)
        rulers |= {axis + ndim - x.ndim: ruler for axis, ruler in own.items()}
        cores.append(unpad(core))
    return fill(pad(_apply(op, cores), ndim), rulers)


def where(condition: Any, yes: Any, no: Any) -> Node:
    """Choose element by element."""
    return elementwise("where", condition, yes, no)


def _apply(op: str, args: list[Node]) -> Node:
    if all(scalar(x) is not None for x in args):
        with np.errstate(all="ignore"):
            return constant(ELEMENTWISE[op](*(x.array for x in args)))
    arrays = [x for x in args if x.ndim]
    if len(arrays) == 1 and not any(x.varies & (DATA | VALUE) for x in args if not x.ndim):
        (x,) = arrays
        # log(sigma[group]) becomes log(sigma)[group], which is work per draw and not per row.
        gathers = x.op == "take" and x.inputs[0].varies == DRAW
        if x.op == "shuffle" or gathers:
            inner = elementwise(op, *(x.inputs[0] if arg is x else arg for arg in args))
            return (
                make("take", [inner, *x.inputs[1:]], *x.attrs)
                if gathers
                else shuffle(inner, *x.attrs)
            )
    better = simplified(op, args)
    if better is None:
        return make(op, args)
    better = pad(as_node(better), max(x.ndim for x in args))
    lost = make(op, args)
    wide = [a for a in range(lost.ndim) if better.broadcast[a] and not lost.broadcast[a]]
    return fill(better, {a: zeros(length(lost, a)) for a in wide})


def reduce(name: str, x: Node, axes: Iterable[int] | None = None, keepdims: bool = False) -> Node:
    """Apply a function of ``REDUCTIONS``."""
    axes = tuple(range(x.ndim)) if axes is None else tuple(sorted(a % x.ndim for a in axes))
    x = x if name in ("all", "any") else as_float(x)
    kept = [a for a in range(x.ndim) if a not in axes]
    core, rulers = unfill(x)
    if name != "argmax" and all(x.broadcast[a] for a in axes):
        out = shuffle(x, kept)
    elif rulers and (name in ("all", "any") or not set(rulers) & set(axes)):
        outer = {kept.index(a): ruler for a, ruler in rulers.items() if a in kept}
        out = fill(reduce(name, core, axes), outer)
    elif (
        name == "sum" and x.op == "subtract" and x.inputs[1].op == "square" and not x.inputs[0].ndim
    ):
        count = prod(length(x, a) for a in axes)
        out = x.inputs[0] * count - reduce(name, x.inputs[1], axes)
    elif name == "sum" and _is_softmax(x, axes):
        out = broadcast_to(1.0, [length(x, a) for a in kept])
    elif name == "sum" and x.op in ("multiply", "square"):
        # A sum of products needs no array of all the products.
        a, b = x.inputs[0], x.inputs[-1]
        out = contract(a, range(x.ndim - a.ndim, x.ndim), b, range(x.ndim - b.ndim, x.ndim), kept)
    else:
        out = make("reduce", [x], name, axes)
    return expand(out, axes) if keepdims else out


def _is_softmax(x: Node, axes: tuple[int, ...]) -> bool:
    if x.op != "exp" or x.inputs[0].op != "subtract":
        return False
    logits, total = x.inputs[0].inputs
    return logits.ndim == x.ndim and total is unpad(
        reduce("logsumexp", logits, axes, keepdims=True)
    )


def contract(
    a: Node, first: Iterable[int], b: Node, second: Iterable[int], output: Iterable[int]
) -> Node:
    """A two-operand einsum with integer labels."""
    first, second, output = tuple(first), tuple(second), tuple(output)
    a, b = as_float(a), as_float(b)
    wide = {
        k
        for x, own in ((a, first), (b, second))
        for k, one in zip(own, x.broadcast, strict=True)
        if not one
    }
    if 0 in (scalar(unfill(a)[0]), scalar(unfill(b)[0])):
        sizes = {
            k: length(x, n)
            for x, own in ((a, first), (b, second))
            for n, k in enumerate(own)
            if not x.broadcast[n]
        }
        return broadcast_to(0.0, [sizes.get(k, 1) for k in output])
    if wide <= set(output):
        a, b = (
            shuffle(x, [own.index(k) if k in own else -1 for k in output])
            for x, own in ((a, first), (b, second))
        )
        return a * b
    # Axes of length 1 stay outside, where neighbouring shuffles cancel them.
    a, b = (
        shuffle(x, [axis for axis, k in enumerate(own) if k in wide])
        for x, own in ((a, first), (b, second))
    )
    labels = [tuple(k for k in own if k in wide) for own in (first, second, output)]
    ones = [axis for axis, k in enumerate(output) if k not in wide]
    return expand(make("contract", [a, b], *labels), ones)


def matmul(a: Node, b: Node) -> Node:
    """The product ``a @ b``."""
    batch = max(a.ndim, b.ndim, 2) - 2
    row, inner, column = batch, batch + 1, batch + 2
    first = [*range(batch), row, inner][-a.ndim :]
    second = [*range(batch), inner, column][-b.ndim :] if b.ndim > 1 else [inner]
    return contract(a, first, b, second, sorted({*first, *second} - {inner}))


def join(parts: Sequence[Any], axis: int) -> Node:
    """Concatenate along an axis, broadcasting the others."""
    ndim = max(as_node(x).ndim for x in parts)
    axis %= ndim
    rulers: dict[int, Node] = {}
    cores = []
    for part in parts:
        core, own = unfill(pad(as_float(part), ndim))
        cores.append(fill(core, {axis: own.pop(axis)} if axis in own else {}))
        rulers |= own
    return fill(cores[0] if len(cores) == 1 else make("join", cores, axis), rulers)


def stack(parts: Sequence[Any], axis: int) -> Node:
    """Join along a new axis, broadcasting the others."""
    ndim = max(as_node(x).ndim for x in parts)
    axis %= ndim + 1
    return join([expand(pad(as_node(x), ndim), [axis]) for x in parts], axis)


def reshape(x: Node, sizes: Sequence[Any]) -> Node:
    """Give a new shape; one size may be -1."""
    nodes = [as_node(n) for n in sizes]
    ones = tuple(scalar(n) == 1 for n in nodes)
    wide = [a for a in range(x.ndim) if not x.broadcast[a]]
    targets = [n for n, one in zip(nodes, ones, strict=True) if not one]
    if len(wide) == len(targets):
        changed = sum(length(x, a) is not n for a, n in zip(wide, targets, strict=True))
        if changed <= 1:
            return shuffle(x, [-1 if one else wide.pop(0) for one in ones])
    return make("reshape", [x, *nodes], ones)


def matrix(name: str, x: Node) -> Node:
    """Apply a function of ``MATRIX_FUNCTIONS`` to the last two axes."""
    return make("matrix", [as_float(x)], name)


def transpose(x: Node) -> Node:
    """Swap the last two axes."""
    return shuffle(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
