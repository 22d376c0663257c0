"""Write out short axes, such as a mixture's components, so that their work can be fused."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce

import numpy as np

from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program import build, indexing
from pymc_predictive.program.node import DATA, DRAW, SHAPE, VALUE, Node, make, rewrite
from pymc_predictive.program.ops import ELEMENTWISE
from pymc_predictive.program.simplify import scalar

_LONGEST = 8
_DEEPEST = 60
_FOLDS = {
    "sum": "add",
    "max": "maximum",
    "min": "minimum",
    "all": "logical_and",
    "any": "logical_or",
}


def unroll(outputs: Sequence[Node], evaluate: Callable[[Node], int]) -> list[Node]:
    """Replace reductions and picks along a short axis of fixed length by elementwise work."""

    def fixed_length(x: Node, axis: int) -> int | None:
        length = build.length(x, axis)
        return None if length.varies & (DATA | SHAPE | VALUE) else evaluate(length)

    @cache
    def select(x: Node, axis: int, k: int, depth: int = 0) -> Node:
        """Position k along an axis, which stays with length 1."""
        if x.broadcast[axis]:
            return x
        if depth < _DEEPEST and x.varies & DRAW:
            if x.op in ELEMENTWISE:
                shifted = ((y, axis + y.ndim - x.ndim) for y in x.inputs)
                parts = (select(y, a, k, depth + 1) if a >= 0 else y for y, a in shifted)
                return build.elementwise(x.op, *parts)
            if x.op == "shuffle":
                return build.shuffle(select(x.inputs[0], x.attrs[0][axis], k, depth + 1), *x.attrs)
            if x.op == "fill":
                core, rulers = build.unfill(x)
                rulers.pop(axis, None)
                return build.fill(select(core, axis, k, depth + 1), rulers)
            if x.op == "contract" and x.varies & VALUE:
                label = x.attrs[2][axis]
                a, b = (
                    select(y, own.index(label), k, depth + 1) if label in own else y
                    for y, own in zip(x.inputs, x.attrs, strict=False)
                )
                return build.contract(a, x.attrs[0], b, *x.attrs[1:])
            if x.op in ("join", "slice") and x.attrs[0] == axis and (source := origin(x, axis, k)):
                return select(source[0], axis, source[1], depth + 1)
        return build.expand(indexing.take(x, [k], axis), [axis])

    def origin(x: Node, axis: int, k: int) -> tuple[Node, int] | None:
        """Where position k of a join or a slice comes from."""
        lengths = [fixed_length(y, axis) for y in x.inputs[: None if x.op == "join" else 1]]
        limits = [scalar(y) for y in x.inputs[len(lengths) :]]
        if None in lengths or None in limits:
            return None
        positions = [(y, j) for y, n in zip(x.inputs, lengths, strict=False) for j in range(n or 0)]
        if x.op == "slice":
            given = (int(limit or 0) for limit in limits)
            positions = positions[slice(*(next(given) if p else None for p in x.attrs[1]))]
        return positions[k]

    def entries(x: Node, axis: int) -> list[Node] | None:
        count = fixed_length(x, axis) if x.varies & DRAW else None
        if count is None or not 0 < count <= _LONGEST:
            return None
        kept = [a for a in range(x.ndim) if a != axis]
        return [pushed(select(x, axis, k), tuple(kept), 0) for k in range(count)]

    @cache
    def pushed(x: Node, kept: tuple[int, ...], depth: int) -> Node:
        """A shuffle moved to the inputs, where it does not break a run of elementwise work."""
        if depth == _DEEPEST or x.op not in ELEMENTWISE or not x.varies & DRAW:
            inner = build.shuffle(x, kept)
            if (
                inner.op == "shuffle"
                and inner.inputs[0].op in ELEMENTWISE
                and inner.inputs[0] is not x
            ):
                return pushed(inner.inputs[0], inner.attrs[0], depth)
            return inner
        parts = (pushed(build.pad(y, x.ndim), kept, depth + 1) if y.ndim else y for y in x.inputs)
        return build.pad(make(x.op, [build.unpad(y) for y in parts]), len(kept))

    def change(node: Node, inputs: list[Node]) -> Node | None:
        if node.op == "pick":
            (axis,), (x, index) = node.attrs, inputs
            if parts := entries(x, axis) if index.broadcast[axis] else None:
                index = build.shuffle(index, [a for a in range(x.ndim) if a != axis])
                index = index % len(parts)
                chosen = parts[0]
                for k, part in enumerate(parts[1:], 1):
                    chosen = build.where(np.equal(index, k), part, chosen)
                return build.expand(chosen, [axis])
        if node.op == "reduce" and len(node.attrs[1]) == 1:
            name, (axis,) = node.attrs
            if name in (*_FOLDS, "logsumexp") and (parts := entries(inputs[0], axis)):
                return _log_sum_exp(parts) if name == "logsumexp" else _fold(_FOLDS[name], parts)
        if node.op == "contract" and len(summed := set(node.attrs[0]) - set(node.attrs[2])) == 1:
            a, b = inputs
            if a is b and node.attrs[0] == node.attrs[1]:
                labels, output = node.attrs[0], node.attrs[2]
                if parts := entries(a, labels.index(*summed)):
                    kept = [label for label in labels if label in output]
                    total = _fold("add", map(np.square, parts))
                    return build.shuffle(total, map(kept.index, output))
        if node.op == "shuffle" and -1 not in node.attrs[0]:
            return pushed(inputs[0], node.attrs[0], 0)
        if node.op == "take" and inputs[0] is not node.inputs[0]:
            return indexing.take(inputs[0], inputs[1:], *node.attrs)
        return None

    return rewrite(outputs, change)


def _fold(op: str, parts: Iterable[Array]) -> Node:
    return reduce(partial(build.elementwise, op), parts)


def _log_sum_exp(parts: list[Node]) -> Node:
    if len(parts) < 3:
        return _fold("logaddexp", parts)
    peak = _fold("maximum", parts)
    peak = build.where(abs(peak) < np.inf, peak, 0.0)
    return peak + build.elementwise("log", _fold("add", (np.exp(x - peak) for x in parts)))
