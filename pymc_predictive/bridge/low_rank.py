"""Recognise a covariance of the form diagonal plus low rank, from the graph alone."""

from collections import Counter
from math import prod

import numpy as np

from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program import build
from pymc_predictive.program.node import Node


def _operands(x: Node, op: str, ndim: int) -> list[Node]:
    """The terms of a sum or the factors of a product, with shuffles moved onto them."""
    x = build.pad(x, ndim)
    inner = x.inputs[0] if x.op == "shuffle" else x
    order = x.attrs[0] if x.op == "shuffle" else range(ndim)
    if inner.op == op:
        parts = list(inner.inputs)
    elif inner.op == "divide" and op == "multiply" and inner.inputs[0].op != "constant":
        parts = [inner.inputs[0], 1 / inner.inputs[1]]
    else:
        return [x]
    shuffled = (build.shuffle(build.pad(part, inner.ndim), order) for part in parts)
    return [found for part in shuffled for found in _operands(part, op, ndim)]


def _diagonal_of(x: Node) -> Node | None:
    """The diagonal of a matrix that the graph shows to have nothing else."""
    core = x.inputs[0] if x.op == "shuffle" and x.inputs[0].ndim == 2 else x
    if core.op == "constant" and core.ndim >= 2:
        diagonal = np.diagonal(core.array, axis1=-2, axis2=-1)
        exact = np.count_nonzero(diagonal) == np.count_nonzero(core.array)
        return build.as_node(diagonal) if exact else None
    if core.op == "as_float" and core.inputs[0].op == "equal":
        column, row = core.inputs[0].inputs
        if row.op == "arange" and column is row[:, None]:
            return build.broadcast_to(1.0, build.shape(row))
    return None


def _matrix_product(x: Node) -> tuple[Node, Node] | None:
    """A and B, where x is A @ B.T."""
    core = build.unpad(x)
    if core.op != "contract" or core.ndim < 2:
        return None
    *labels, output = core.attrs
    summed = set(labels[0]) - set(output)
    if len(summed) != 1:
        return None
    sides = []
    for k, (operand, own) in enumerate(zip(core.inputs, labels, strict=True)):
        wanted = [*output[:-2], output[k - 2], *summed]
        if not set(own) <= set(wanted):
            return None
        sides.append(build.shuffle(operand, [own.index(a) if a in own else -1 for a in wanted]))
    return sides[0], sides[1]


def _term(factors: list[Node], ndim: int) -> tuple[str, Node] | None:
    """One term of the sum: ("diag", d) for diag(d), or ("factor", W) for W @ W.T."""
    full = [x for x in factors if not x.broadcast[-1] and not x.broadcast[-2]]
    left = [x for x in factors if x.broadcast[-1]]
    right = [build.transpose(x) for x in factors if x.broadcast[-2] and not x.broadcast[-1]]
    if len(full) > 1:
        return None
    if full and (diagonal := _diagonal_of(full[0])) is not None:
        return "diag", prod((x[..., 0] for x in left + right), start=diagonal)
    if full:
        if (sides := _matrix_product(full[0])) is None:
            return None
        for found, side in zip((left, right), sides, strict=True):
            found.extend(_column_factors(side, ndim))
    common = Counter(left) & Counter(right)
    scales = list(((Counter(left) - common) + (Counter(right) - common)).elements())
    if not common or not all(x.broadcast[-2] for x in scales):
        return None
    factor: Array = prod(common.elements())
    return "factor", factor * np.sqrt(prod(scales)) if scales else factor


def _column_factors(side: Node, ndim: int) -> list[Node]:
    """The factors of one side of a product, where W @ diag(s) counts as W * s."""
    if (inner := _matrix_product(side)) is not None:
        scaling = _term(_operands(inner[1], "multiply", ndim), ndim)
        if scaling is not None and scaling[0] == "diag":
            return [
                *_operands(inner[0], "multiply", ndim),
                build.pad(scaling[1][..., None, :], ndim),
            ]
    return _operands(side, "multiply", ndim)


def diagonal_plus_low_rank(cov: Node) -> tuple[Node, Node] | None:
    """The d and W for which cov = diag(d) + W @ W.T, or None."""
    found: dict[str, list[Node]] = {"diag": [], "factor": []}
    for summand in _operands(cov, "add", cov.ndim):
        term = _term(_operands(summand, "multiply", cov.ndim), cov.ndim)
        if term is None:
            return None
        found[term[0]].append(term[1])
    if not found["diag"] or not found["factor"]:
        return None
    size = build.zeros(build.length(cov, -1))
    diagonal = build.pad(sum(found["diag"], build.as_node(0)), cov.ndim - 1)
    return build.fill(diagonal, {cov.ndim - 2: size}), build.join(found["factor"], -1)
