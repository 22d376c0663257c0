"""Algebraic identities that keep densities finite in the tails and drop needless work.

Models are written as ``Bernoulli(p=sigmoid(x))`` or ``Poisson(exp(x))``, and densities take the
logarithm again. Evaluated literally, that is slow, and infinite once x is large.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pymc_predictive.program.node import DRAW, VALUE, Node


def scalar(x: Node) -> float | None:
    """The value of a constant scalar, however padded; None for anything else."""
    if x.op == "shuffle":
        x = x.inputs[0]
    return float(x.array.flat[0]) if x.op == "constant" and x.array.size == 1 else None


def _apply(op: str, *args: Any) -> Node:
    from pymc_predictive.program.build import elementwise  # It calls this module's rules.

    return elementwise(op, *args)


def _other(x: Node, op: str, value: float) -> Node | None:
    """The second operand of a commutative operation with this constant."""
    if x.op == op:
        for a, b in (x.inputs, x.inputs[::-1]):
            if scalar(a) == value:
                return b
    return None


def _positive(x: Node, depth: int = 8) -> bool:
    if x.op in ("exp", "expit", "softplus", "ndtr"):
        return True
    if depth and x.op in ("add", "multiply", "divide", "square", "sqrt", "shuffle"):
        return all(_positive(y, depth - 1) for y in x.inputs)
    return (scalar(x) or 0) > 0


def _is_probability(x: Node) -> bool:
    return x.op in ("expit", "ndtr")


def _log(x: Node) -> Any:
    match x.op, x.inputs:
        case "exp", (a,):
            return a
        case "expit", (a,):
            return -_apply("softplus", -a)
        case "ndtr", (a,):
            return special.log_ndtr(a)
        case "reduce", (a,) if x.attrs[0] == "sum" and a.op == "exp":
            from pymc_predictive.program.build import reduce

            return reduce("logsumexp", a.inputs[0], x.attrs[1])
        case "add", (a, b) if a.op == b.op == "exp":
            return np.logaddexp(a.inputs[0], b.inputs[0])
        case "subtract", (a, b) if scalar(a) == 1:
            return np.log1p(-b)
        # Where the other factor is negative both sides are NaN, and where it is zero both -inf.
        case "multiply", (a, b) if "exp" in (a.op, b.op):
            return np.log(a) + np.log(b)
        case "divide", (a, b) if "exp" in (a.op, b.op):
            return np.log(a) - np.log(b)
    rest = _other(x, "add", 1)
    return None if rest is None else np.log1p(rest)


def _log1p(x: Node) -> Any:
    if x.op == "exp":
        return _apply("softplus", *x.inputs)
    if x.op == "negative":
        (a,) = x.inputs
        if _is_probability(a):
            return np.log(1 - a)
        if a.op == "exp":
            return _apply("log1mexp", *a.inputs)
    return None


def _add(a: Node, b: Node) -> Any:
    if scalar(a) == 0 or scalar(b) == 0:
        return b if scalar(a) == 0 else a
    return a - b.inputs[0] if b.op == "negative" else None


def _subtract(a: Node, b: Node) -> Any:
    if a is b and a.op == "input":
        return 0.0
    if scalar(a) == 1 and _is_probability(b):
        return _apply(b.op, -b.inputs[0])
    return a if scalar(b) == 0 else -b if scalar(a) == 0 else None


def _multiply(a: Node, b: Node) -> Any:
    if a is b:
        return np.square(a)
    for c, x in ((scalar(a), b), (scalar(b), a)):
        if c in (1, -1):
            return x if c == 1 else -x
        if c == 0.5 and x.op == "erfc":
            return special.ndtr(x.inputs[0] * -np.sqrt(2))
        if c == 0.5 and (rest := _other(x, "add", 1)) is not None and rest.op == "erf":
            return special.ndtr(rest.inputs[0] * np.sqrt(2))
    return None


def _divide(a: Node, b: Node) -> Any:
    rest = _other(b, "add", 1)
    if rest is not None and rest.op == "exp":
        return special.expit(rest.inputs[0]) if a is rest else a * special.expit(-rest.inputs[0])
    if a.op == b.op == "expit" and a.inputs[0] is -b.inputs[0]:
        return np.exp(a.inputs[0])
    if scalar(a) == 1 and b.op == "divide":
        return b.inputs[1] / b.inputs[0]
    return a if scalar(b) == 1 else None


def _power(a: Node, b: Node) -> Any:
    match scalar(b):
        case 1:
            return a
        case 2:
            return np.square(a)
        case 0.5:
            return np.sqrt(a)
        case -1:
            return 1 / a
        case -2:
            return 1 / np.square(a)
    return np.exp(a.inputs[0] * b) if a.op == "exp" else None


def _xlogy(a: Node, b: Node) -> Any:
    return np.where(np.equal(a, 0), 0.0, a * np.log(b))


def _xlog1py(a: Node, b: Node) -> Any:
    return np.where(np.equal(a, 0), 0.0, a * np.log1p(b))


def _where(condition: Node, a: Node, b: Node) -> Any:
    if (c := scalar(condition)) is not None:
        return a if c else b
    if a is b:
        return a
    if _is_probability(a) and b.op == a.op and b.inputs[0] is -a.inputs[0]:
        # The two outcomes of a binary regression: flip the sign, and evaluate the link once.
        return _apply(a.op, a.inputs[0] * np.where(condition, 1.0, -1.0))
    return None


def _less(op: str, a: Node, b: Node) -> Any:
    """Decide a comparison with 0 or 1 from a link's range; rounding onto the end is harmless."""
    if (scalar(a) == 0 and _positive(b)) or (scalar(b) == 1 and _is_probability(a)):
        return True
    if (scalar(b) == 0 and _positive(a)) or (scalar(a) == 1 and _is_probability(b)):
        return False
    if scalar(a) == 0 and b.op in ("multiply", "divide"):
        unknown = [x for x in b.inputs if not _positive(x)]
        return _apply(op, 0, *unknown) if len(unknown) == 1 else None
    return None


def _equal(a: Node, b: Node) -> Any:
    return False if scalar(b) == 0 and _positive(a) and a.varies & (DRAW | VALUE) == DRAW else None


def _logical(neutral: bool) -> Callable[[Node, Node], Any]:
    def rule(a: Node, b: Node) -> Any:
        for c, x in ((scalar(a), b), (scalar(b), a)):
            if c is not None and x.boolean:
                return x if bool(c) == neutral else not neutral
        return None

    return rule


_RULES: dict[str, Callable[..., Any]] = {
    "log": _log,
    "log1p": _log1p,
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda x: x.inputs[0] if x.op == "negative" else None,
    "xlogy": _xlogy,
    "xlog1py": _xlog1py,
    "where": _where,
    "less": partial(_less, "less"),
    "less_equal": partial(_less, "less_equal"),
    "equal": _equal,
    "logical_and": _logical(True),
    "logical_or": _logical(False),
}


def simplified(op: str, args: Sequence[Node]) -> Any:
    """A better expression for an elementwise operation, or None."""
    return _RULES[op](*args) if op in _RULES else None
