"""Forward-mode differentiation of programs.

A derivative is itself a program, so applying ``tangents`` again gives any order, exactly and with
no compilation.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.special import LOG_SQRT_2PI
from pymc_predictive.numerics.tracing import Array
from pymc_predictive.program import build
from pymc_predictive.program.indexing import pick
from pymc_predictive.program.node import Node, make, toposort

Rule = Callable[..., Array]
"""``rule(node, *tangents of its inputs)``, where None stands for zero."""

_STEPS = {"floor", "ceil", "trunc", "rint", "sign", "floor_divide", "length"}
_ROOT_PI = np.sqrt(np.pi)


def _polygamma(order: Any, x: Node) -> Node:
    return build.elementwise("polygamma", order, x)


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


# From a function's value and arguments to its partial derivatives; None where none is known.
_PARTIALS: dict[str, Callable[..., Sequence[Array]]] = {
    "add": lambda f, a, b: (1, 1),
    "subtract": lambda f, a, b: (1, -1),
    "multiply": lambda f, a, b: (b, a),
    "divide": lambda f, a, b: (1 / b, -f / b),
    "remainder": lambda f, a, b: (1, -(a // b)),
    "power": lambda f, a, b: (np.where(np.equal(b, 0), 0.0, b * a ** (b - 1)), special.xlogy(f, a)),
    "negative": lambda f, x: (-1,),
    "square": lambda f, x: (2 * x,),
    "sqrt": lambda f, x: (0.5 / f,),
    "exp": lambda f, x: (f,),
    "exp2": lambda f, x: (f * np.log(2),),
    "expm1": lambda f, x: (np.exp(x),),
    "log": lambda f, x: (1 / x,),
    "log2": lambda f, x: (1 / (x * np.log(2)),),
    "log10": lambda f, x: (1 / (x * np.log(10)),),
    "log1p": lambda f, x: (1 / (1 + x),),
    "logaddexp": lambda f, a, b: (special.expit(a - b), special.expit(b - a)),
    "expit": lambda f, x: (f * special.expit(-x),),
    "softplus": lambda f, x: (special.expit(x),),
    "log1mexp": lambda f, x: (-np.exp(x - f),),
    "sin": lambda f, x: (np.cos(x),),
    "cos": lambda f, x: (-np.sin(x),),
    "tan": lambda f, x: (1 + f * f,),
    "arcsin": lambda f, x: (1 / np.sqrt(1 - x * x),),
    "arccos": lambda f, x: (-1 / np.sqrt(1 - x * x),),
    "arctan": lambda f, x: (1 / (1 + x * x),),
    "arctan2": lambda f, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "sinh": lambda f, x: (np.cosh(x),),
    "cosh": lambda f, x: (np.sinh(x),),
    "tanh": lambda f, x: (4 * special.expit(2 * x) * special.expit(-2 * x),),
    "arcsinh": lambda f, x: (1 / np.sqrt(x * x + 1),),
    "arccosh": lambda f, x: (1 / np.sqrt(x * x - 1),),
    "arctanh": lambda f, x: (1 / (1 - x * x),),
    "hypot": lambda f, a, b: (a / f, b / f),
    "deg2rad": lambda f, x: (np.pi / 180,),
    "rad2deg": lambda f, x: (180 / np.pi,),
    "erf": lambda f, x: (2 / _ROOT_PI * np.exp(-x * x),),
    "erfc": lambda f, x: (-2 / _ROOT_PI * np.exp(-x * x),),
    "erfcx": lambda f, x: (2 * x * f - 2 / _ROOT_PI,),
    "erfinv": lambda f, x: (_ROOT_PI / 2 * np.exp(f * f),),
    "erfcinv": lambda f, x: (-_ROOT_PI / 2 * np.exp(f * f),),
    "ndtr": lambda f, x: (np.exp(-0.5 * x * x - LOG_SQRT_2PI),),
    "ndtri": lambda f, x: (np.exp(0.5 * f * f + LOG_SQRT_2PI),),
    "log_ndtr": lambda f, x: (np.exp(-0.5 * x * x - LOG_SQRT_2PI - f),),
    "gamma": lambda f, x: (f * special.psi(x),),
    "gammaln": lambda f, x: (special.psi(x),),
    "psi": lambda f, x: (_polygamma(1, x),),
    "polygamma": lambda f, n, x: (None, _polygamma(n + 1, x)),
    "betaln": lambda f, a, b: [special.psi(x) - special.psi(a + b) for x in (a, b)],
    "gammainc": lambda f, a, x: (None, _gamma_density(a, x)),
    "gammaincc": lambda f, a, x: (None, -_gamma_density(a, x)),
    "betainc": lambda f, a, b, x: (None, None, _beta_density(a, b, x)),
    "i0": lambda f, x: (special.i1(x),),
    "i1": lambda f, x: ((special.i0(x) + special.iv(2, x)) / 2,),
    "i0e": lambda f, x: (special.i1e(x) - np.sign(x) * f,),
    "i1e": lambda f, x: (special.i0e(x) - (np.sign(x) + 1 / x) * f,),
    "iv": lambda f, v, x: (None, (special.iv(v - 1, x) + special.iv(v + 1, x)) / 2),
    "ive": lambda f, v, x: (
        None,
        (special.ive(v - 1, x) + special.ive(v + 1, x)) / 2 - np.sign(x) * f,
    ),
}


def _undefined(node: Node, *_: Any) -> Node:
    name = getattr(node.attrs[0], "name", node.op) if node.attrs else node.op
    raise PredictiveError(
        f"The operation {name} has no derivative here with respect to the latent variables. "
        "Write the model without it, or use a predictive that is built from draws."
    )


def _chain(node: Node, *changes: Node | None) -> Array:
    partials = _PARTIALS[node.op](node, *node.inputs)
    pairs = [(p, t) for p, t in zip(partials, changes, strict=True) if t is not None]
    return _undefined(node) if any(p is None for p, _ in pairs) else sum(p * t for p, t in pairs)


def _or_zeros(change: Node | None, like: Node) -> Node:
    return build.broadcast_to(0.0, build.shape(like)) if change is None else change


def _kink(gap: Array, below: Node | None, above: Node | None) -> Array:
    """One slope on each side of zero. At the kink itself there is none, unless they agree."""
    left, right = (build.as_node(0.0 if x is None else x) for x in (below, above))
    return np.where(gap < 0, left, np.where((gap > 0) | np.equal(left, right), right, np.nan))


def _linear(node: Node, change: Node, *_: Any) -> Node:
    return make(node.op, [change, *node.inputs[1:]], *node.attrs)


def _assembled(node: Node, *changes: Node | None) -> Node:
    """A join or a scatter, which is linear in its arrays together."""
    count = len(changes) if node.op == "join" else 2
    parts = map(_or_zeros, changes[:count], node.inputs)
    return make(node.op, [*parts, *node.inputs[count:]], *node.attrs)


def _contract(node: Node, left: Node | None, right: Node | None) -> Array:
    (a, b), (first, second, output) = node.inputs, node.attrs
    pairs = [(x, y) for x, y in ((left, b), (a, right)) if x is not None and y is not None]
    return sum(build.contract(x, first, y, second, output) for x, y in pairs)


def _reduce(node: Node, change: Array) -> Array:
    (name, axes), (x,) = node.attrs, node.inputs
    total, result = partial(build.reduce, "sum", axes=axes), build.expand(node, axes)
    if name in ("max", "min"):
        reached = build.elementwise("equal", x, result)
        return total(build.where(reached, change, 0.0)) / total(reached)
    weight = {"sum": 1, "prod": result / x, "logsumexp": np.exp(x - result)}[name]
    return total(weight * change)


def _scan(node: Node, change: Node) -> Array:
    (axis, name), (x,) = node.attrs, node.inputs
    if name == "sort":
        return pick(change, make("scan", [x], axis, "argsort"), axis)
    if name == "cumprod":
        return node * make("scan", [change / x], axis, "cumsum")
    return _linear(node, change)


def _matrix(node: Node, change: Array) -> Array:
    (name,), (x,) = node.attrs, node.inputs
    if name == "inv":
        return -(node @ change @ node)
    if name == "cholesky":  # Murray (2016), "Differentiation of the Cholesky decomposition".
        whiten, steps = build.matrix("inv", node), build.arange(build.length(node, -1))
        lower_half = (np.sign(steps[:, None] - steps) + 1) / 2
        return node @ (lower_half * (whiten @ change @ build.transpose(whiten)))
    trace = build.reduce("sum", build.transpose(build.matrix("inv", x)) * change, (-2, -1))
    return node * trace if name == "det" else trace


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_PARTIALS, _chain),
    **dict.fromkeys(("take", "pick", "slice", "reshape", "diagonal"), _linear),
    **dict.fromkeys(("join", "scatter"), _assembled),
    "shuffle": lambda node, t: build.shuffle(t, *node.attrs),
    "fill": lambda node, t, *_: build.fill(t, build.unfill(node)[1]),
    "where": lambda node, _, *ts: build.where(node.inputs[0], *(0 if t is None else t for t in ts)),
    "absolute": lambda node, t: _kink(node.inputs[0], -t, t),
    "maximum": lambda node, a, b: _kink(np.subtract(*node.inputs), b, a),
    "minimum": lambda node, a, b: _kink(np.subtract(*node.inputs), a, b),
    "contract": _contract,
    "reduce": _reduce,
    "scan": _scan,
    "matrix": _matrix,
}


def _is_piecewise_constant(node: Node) -> bool:
    ranks = node.op in ("reduce", "scan") and not {"argmax", "argsort"}.isdisjoint(node.attrs)
    return node.boolean or node.op in _STEPS or ranks


def tangents(
    outputs: Sequence[Node], seeds: Mapping[Node, Node], opaque: Rule = _undefined
) -> list[Node]:
    """The outputs' derivatives along a direction, which ``seeds`` gives for some inputs.

    They are NaN where they do not exist. ``opaque`` is the rule for operations left to PyTensor.
    """
    rules, known = _RULES | {"opaque": opaque}, dict(seeds)
    for node in toposort(outputs, stop=_is_piecewise_constant):
        changes = [known.get(x) for x in node.inputs]
        if _is_piecewise_constant(node) or all(t is None for t in changes):
            continue
        if node.op == "square" and node.inputs[0].op == "absolute":
            # PyTensor writes a norm with |x|^2, which is smooth although |x| is not.
            (x,) = node.inputs[0].inputs
            change = 2 * x * known[x]
        else:
            change = rules.get(node.op, _undefined)(node, *changes)
        # A term that was broadcast into the result has a tangent of the result's whole shape.
        known[node] = build.broadcast_to(change, build.shape(node))
    return [_or_zeros(known.get(x), x) for x in outputs]
