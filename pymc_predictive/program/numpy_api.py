"""NumPy's functions and ``Generator`` for nodes, so that a family's formulas trace as written."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from pymc_predictive.program import build
from pymc_predictive.program.indexing import index, pick
from pymc_predictive.program.node import Node, make
from pymc_predictive.program.ops import ELEMENTWISE, SAMPLERS

__all__ = ["FUNCTIONS", "SymbolicGenerator", "apply_ufunc", "astype", "call", "index"]

_REWRITTEN: dict[str, Callable[..., Any]] = {
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "invert": np.logical_not,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "reciprocal": lambda x: 1 / x,
    "positive": lambda x: x,
    "logit": lambda x: x.inputs[0] if x.op == "expit" else np.log(x) - np.log1p(-x),
    "matmul": lambda a, b: build.matmul(build.as_node(a), build.as_node(b)),
}


def apply_ufunc(ufunc: np.ufunc, args: Sequence[Any]) -> Node:
    """Record a NumPy or SciPy ufunc."""
    name = ufunc.__name__
    if name in _REWRITTEN:
        return _REWRITTEN[name](*args)
    return build.elementwise(name, *args) if name in ELEMENTWISE else call(ufunc, args)


def call(function: Callable[..., Any], args: Sequence[Any]) -> Node:
    """Record an elementwise function that is not on the allow-list."""
    return make("call", [build.as_float(x) for x in args], function)


def astype(x: Node, dtype: Any) -> Node:
    """Convert to booleans, whole numbers or floats."""
    if np.dtype(dtype).kind == "b":
        return x if x.boolean else build.elementwise("not_equal", x, 0)
    return (
        build.as_float(x)
        if x.boolean or np.dtype(dtype).kind == "f"
        else build.elementwise("trunc", x)
    )


def _reduction(name: str, x: Node, axis: Any = None, keepdims: bool = False) -> Node:
    return build.reduce(name, x, [axis] if isinstance(axis, int) else axis, keepdims)


def _einsum(subscripts: str, a: Any, b: Any) -> Node:
    operands = [build.as_node(a), build.as_node(b)]
    *terms, result = subscripts.replace("...", "").replace("->", ",").split(",")
    letters = sorted(set("".join(terms)))
    leads = [x.ndim - len(term) for x, term in zip(operands, terms, strict=True)]
    batch = range(len(letters), len(letters) + max(leads))
    first, second, output = (
        [*batch[len(batch) - lead :], *map(letters.index, term)]
        for lead, term in zip([*leads, len(batch)], [*terms, result], strict=True)
    )
    return build.contract(operands[0], first, operands[1], second, output)


def _swapaxes(x: Node, axis1: int, axis2: int) -> Node:
    order = list(range(x.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return build.shuffle(x, order)


def _diagonal(x: Node, axis1: int, axis2: int) -> Node:
    pair = [axis1 % x.ndim, axis2 % x.ndim]
    return make("diagonal", [build.shuffle(x, [a for a in range(x.ndim) if a not in pair] + pair)])


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np, n): partial(_reduction, n) for n in ("sum", "all", "any", "max", "min")},
    np.where: build.where,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.cumsum: lambda x, axis: make("scan", [build.as_float(x)], axis % x.ndim, "cumsum"),
    np.zeros_like: lambda x, dtype=None: build.broadcast_to(0.0, build.shape(x)),
    np.ones_like: lambda x, dtype=None: build.broadcast_to(1.0, build.shape(x)),
    np.size: build.length,
    np.ndim: lambda x: x.ndim,
    np.stack: build.stack,
    np.concatenate: build.join,
    np.swapaxes: _swapaxes,
    np.einsum: _einsum,
    np.diagonal: _diagonal,
    np.take_along_axis: lambda x, i, axis: pick(build.as_node(x), build.as_node(i), axis),
    np.arange: build.arange,
    np.linalg.cholesky: partial(build.matrix, "cholesky"),
    np.linalg.inv: partial(build.matrix, "inv"),
}


class SymbolicGenerator:
    """Stands in for a NumPy ``Generator``: one variate per element of the parameters."""

    def __init__(self) -> None:
        self._keys = count()

    def variate(self, method: str, *params: Any, like: Sequence[Any] = ()) -> Node:
        """One call of a method in ``SAMPLERS``; ``like`` lends further shapes."""
        nodes = [build.as_float(p) for p in params]
        if method == "multinomial":
            nodes[0] = nodes[0][..., None]
        template = build.common_shape(build.shape(build.as_node(x)) for x in (*nodes, *like))
        cores = [build.unfill(x)[0] for x in nodes] if method != "multinomial" else nodes
        return make("random", [template, *cores], method, next(self._keys))

    def normal(self, loc: Any, scale: Any) -> Node:
        return loc + scale * self.variate("standard_normal", like=(loc, scale))

    def uniform(self, low: Any, high: Any) -> Node:
        return low + (high - low) * self.variate("random", like=(low, high))

    def exponential(self, scale: Any) -> Node:
        return -scale * np.log1p(-self.variate("random", like=(scale,)))

    def __getattr__(self, method: str) -> Callable[..., Node]:
        if method not in SAMPLERS:
            raise AttributeError(method)
        return partial(self.variate, method)
