"""How each PyTensor operation is written as program operations.

Operations are looked up by class name, since their modules differ between PyTensor versions. A rule
that returns None leaves the operation to PyTensor.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from scipy import special

from pymc_predictive.bridge.compat import axis_and_operands, index_key
from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program import build, indexing
from pymc_predictive.program.node import Node, make
from pymc_predictive.program.ops import ELEMENTWISE
from pymc_predictive.program.simplify import scalar

Rule = Callable[..., Array]
Lower = Callable[[Variable], Node]


def rule_for(op: Any, rules: Mapping[str, Rule]) -> Rule | None:
    """The rule for one of PyTensor's own operations; a user's class of the same name has none."""
    return rules.get(type(op).__name__) if _is_own(op) else None


def _is_own(op: Any) -> bool:
    return type(op).__module__.startswith(("pytensor.", "pymc."))


def _named(name: str) -> Rule:
    return partial(build.elementwise, name)


def _folded(name: str) -> Rule:
    return lambda *args: reduce(_named(name), args)


def _second(like: Node, value: Node) -> Node:
    ndim = max(like.ndim, value.ndim)
    return build.broadcast_to(value, build.shape(build.pad(like, ndim)))


_RENAMED = {
    "Sub": "subtract", "TrueDiv": "divide", "IntDiv": "floor_divide", "Mod": "remainder",
    "Pow": "power", "Neg": "negative", "Abs": "absolute", "Sqr": "square", "Sigmoid": "expit",
    "RoundHalfToEven": "rint", "LT": "less", "LE": "less_equal", "EQ": "equal", "NEQ": "not_equal",
    "Switch": "where", "Owens_t": "owens_t", "GammaIncC": "gammaincc",
}  # fmt: skip
_LOGICAL = {"AND": "logical_and", "OR": "logical_or", "XOR": "logical_xor", "Invert": "logical_not"}
_SCALAR_RULES: dict[str, Rule] = {
    **{name: _named(ours) for name, ours in _RENAMED.items()},
    "Add": _folded("add"),
    "Mul": _folded("multiply"),
    **dict.fromkeys(("Maximum", "ScalarMaximum"), _folded("maximum")),
    **dict.fromkeys(("Minimum", "ScalarMinimum"), _folded("minimum")),
    "GT": np.greater,
    "GE": np.greater_equal,
    "Reciprocal": np.reciprocal,
    "Identity": lambda x: x,
    "Second": _second,
    "Clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "RoundHalfAwayFromZero": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "TriGamma": lambda x: build.elementwise("polygamma", 1, x),
}


def lower_elemwise(node: Apply, args: list[Node]) -> Node | None:
    """An elementwise operation."""
    op, output = node.op.scalar_op, node.outputs[0]
    name = type(op).__name__
    if len(node.outputs) > 1 or "complex" in output.dtype or not _is_own(op):
        return None
    if name in _LOGICAL:
        return build.elementwise(_LOGICAL[name], *args) if output.dtype == "bool" else None
    if name == "Cast":
        whole = "float" not in node.inputs[0].dtype and output.dtype != "bool"
        return build.as_float(args[0]) if whole else args[0].astype(output.dtype)
    rule = _SCALAR_RULES.get(name) or (
        _named(name.lower()) if name.lower() in ELEMENTWISE else None
    )
    lowered = rule(*args) if rule else None
    return lowered.astype(bool) if lowered is not None and output.dtype == "bool" else lowered


def entries(vector: Node, count: int) -> list[Node]:
    """The entries of a shape vector."""
    return [vector[k] for k in range(count)]


def _key(lower: Lower, node: Apply, first: int) -> list[Any] | None:
    def item(x: Any) -> Any:
        if isinstance(x, slice):
            return slice(item(x.start), item(x.stop), item(x.step))
        return lower(x) if isinstance(x, Variable) else x

    key = [item(x) for x in index_key(node, first)]
    for k, x in enumerate(key):
        if isinstance(x, Node) and x.boolean and x.op != "constant":
            if x.ndim != 1:
                return None
            key[k] = make("nonzero", [x])
    return key


def _subtensor(lower: Lower, node: Apply, x: Node, *_: Any) -> Node | None:
    key = _key(lower, node, 1)
    return None if key is None else indexing.index(x, key)


def _inc_subtensor(lower: Lower, node: Apply, x: Node, values: Node, *_: Any) -> Node | None:
    key = _key(lower, node, 2)
    if key is None or getattr(node.op, "ignore_duplicates", False):
        return None
    return indexing.assign(x, key, values, add=not node.op.set_instead_of_inc)


def _join(lower: Lower, node: Apply, *_: Any) -> Node:
    axis, operands = axis_and_operands(node)
    return build.join([lower(x) for x in operands], axis)


def lower_split(lower: Lower, node: Apply, part: int) -> Node:
    """One of the parts of a split."""
    axis, (x, sizes) = axis_and_operands(node)
    *before, size = entries(lower(sizes), part + 1)
    start = sum(before, build.as_node(0))
    return indexing.index(lower(x), [*[slice(None)] * (axis % x.ndim), slice(start, start + size)])


def _sort(name: str, lower: Lower, node: Apply, x: Node, *_: Any) -> Node:
    return make("scan", [x], axis_and_operands(node)[0] % x.ndim, name)


def _cumulative(lower: Lower, node: Apply, x: Node) -> Node:
    axis, name = node.op.axis, "cumsum" if node.op.mode == "add" else "cumprod"
    x = build.reshape(x, [-1]) if axis is None else x
    return make("scan", [build.as_float(x)], (axis or 0) % x.ndim, name)


def _arange(lower: Lower, node: Apply, start: Node, stop: Node, step: Node) -> Node:
    if scalar(start) == 0 and scalar(step) == 1 and "int" in node.outputs[0].dtype:
        return build.arange(stop)
    return start + step * build.arange(np.ceil((stop - start) / step))


def _eye(lower: Lower, node: Apply, rows: Node, columns: Node, offset: Node) -> Node:
    return build.as_float(np.equal(build.arange(rows)[:, None] + offset, build.arange(columns)))


def _join_dims(lower: Lower, node: Apply, x: Node) -> Node:
    sizes, start = build.shape(x), node.op.start_axis
    stop = start + node.op.n_axes
    return build.reshape(x, [*sizes[:start], prod(sizes[start:stop]), *sizes[stop:]])


def _split_dims(lower: Lower, node: Apply, x: Node, shape: Node) -> Node:
    sizes, axis = build.shape(x), node.op.axis
    new = entries(shape, node.outputs[0].ndim - x.ndim + 1)
    return build.reshape(x, [*sizes[:axis], *new, *sizes[axis + 1 :]])


def _extract_diagonal(lower: Lower, node: Apply, x: Node) -> Array:
    op = node.op
    return None if op.offset else np.diagonal(x, axis1=op.axis1, axis2=op.axis2)


def _alloc_diagonal(lower: Lower, node: Apply, x: Node, *_: Any) -> Node | None:
    if node.op.offset or (node.op.axis1, node.op.axis2) != (x.ndim - 1, x.ndim):
        return None
    return build.eye(build.length(x, -1)) * x[..., None, :]


def _softmax_axes(node: Apply) -> Any:
    axis = node.op.axis
    return [axis] if isinstance(axis, int) else axis


def _log_softmax(lower: Lower, node: Apply, x: Node) -> Node:
    return x - build.reduce("logsumexp", x, _softmax_axes(node), keepdims=True)


def _argmax(lower: Lower, node: Apply, x: Node) -> Node | None:
    axes = node.op.axis or range(x.ndim)
    return build.reduce("argmax", x, axes) if len(axes) == 1 else None


def _reduction(name: str) -> Rule:
    return lambda lower, node, x: build.reduce(
        name, x.astype(bool) if name in ("all", "any") else x, node.op.axis
    )


def _first(lower: Lower, node: Apply, x: Node, *_: Any) -> Node:
    return x


RULES: dict[str, Rule] = {
    **{name: _reduction(name.lower()) for name in ("Sum", "Prod", "Max", "Min", "All", "Any")},
    **dict.fromkeys(
        ("ViewOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "DeepCopyOp",
         "ZeroGrad", "DisconnectedGrad", "GradClip", "GradScale", "SpecifyAssumptions", "Print",
         "TensorFromXTensor", "XTensorFromTensor"),
        _first,
    ),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"), _subtensor),
    **dict.fromkeys(
        ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), _inc_subtensor
    ),
    "DimShuffle": lambda lower, node, x: build.shuffle(
        x, [-1 if axis == "x" else axis for axis in node.op.new_order]
    ),
    "Shape": lambda lower, node, x: build.stack(build.shape(x), 0) if x.ndim else build.as_node([]),
    "Shape_i": lambda lower, node, x: build.length(x, node.op.i),
    "MakeVector": lambda lower, node, *xs: build.stack(xs, 0) if xs else build.as_node([]),
    "Alloc": lambda lower, node, x, *sizes: build.broadcast_to(x, sizes),
    "AllocEmpty": lambda lower, node, *sizes: build.broadcast_to(0.0, sizes),
    "Reshape": lambda lower, node, x, shape: build.reshape(x, entries(shape, node.op.ndim)),
    "JoinDims": _join_dims,
    "SplitDims": _split_dims,
    "Join": _join,
    "SortOp": partial(_sort, "sort"),
    "ArgSortOp": partial(_sort, "argsort"),
    "CumOp": _cumulative,
    "ARange": _arange,
    "Eye": _eye,
    "ExtractDiag": _extract_diagonal,
    "AllocDiag": _alloc_diagonal,
    "Nonzero": lambda lower, node, x: make("nonzero", [x]) if x.ndim == 1 else None,
    "Argmax": _argmax,
    "LogSoftmax": _log_softmax,
    "Softmax": lambda *args: np.exp(_log_softmax(*args)),
    "LogSumExp": lambda lower, node, x: build.reduce("logsumexp", x, _softmax_axes(node)),
    "LogAddExp": lambda lower, node, *xs: _folded("logaddexp")(*xs),
    "XLogY": lambda lower, node, x, y: special.xlogy(x, y),
    "XLog1PY": lambda lower, node, x, y: special.xlog1py(x, y),
    "IfElse": lambda lower, node, *xs: np.where(*xs) if len(xs) == 3 else None,
}  # fmt: skip
"""Rules of the form ``rule(lower, node, *lowered inputs)``."""


def _triangle(x: Array, lower: bool) -> Array:
    if x.op == "matrix" and x.attrs[0] == "cholesky" and lower:
        return x
    steps = build.arange(build.length(x, -1))
    return np.where(steps[:, None] >= steps if lower else steps[:, None] <= steps, x, 0.0)


def _solved(op: Any, inverse: Array, b: Array) -> Array:
    return np.einsum("...ij,...j->...i", inverse, b) if op.b_ndim == 1 else inverse @ b


def _solve_triangular(op: Any, a: Array, b: Array) -> Array:
    return None if op.unit_diagonal else _solved(op, np.linalg.inv(_triangle(a, op.lower)), b)


def _cholesky_solve(op: Any, factor: Array, b: Array) -> Array:
    factor = _triangle(factor, op.lower)
    whiten: Array = np.linalg.inv(factor if op.lower else build.transpose(factor))
    return _solved(op, build.transpose(whiten), _solved(op, whiten, b))


def _cholesky(op: Any, x: Array) -> Array:
    if op.lower:
        return np.linalg.cholesky(x)
    return build.transpose(build.matrix("cholesky", build.transpose(x)))


CORE_RULES: dict[str, Rule] = {
    "Dot": lambda op, a, b: build.matmul(a, b),
    "Cholesky": _cholesky,
    "MatrixInverse": lambda op, x: np.linalg.inv(x),
    "Det": lambda op, x: build.matrix("det", x),
    "Solve": lambda op, a, b: _solved(op, np.linalg.inv(a), b),
    "SolveTriangular": _solve_triangular,
    "CholeskySolve": _cholesky_solve,
}
"""Rules of the form ``rule(op, *lowered inputs)`` that hold with leading batch axes too."""
