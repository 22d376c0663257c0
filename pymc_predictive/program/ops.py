"""The operations of a program: how each one runs, and how it relates the axes of its arrays.

A program describes one posterior draw and one outcome. At run time every array has two more
trailing axes, for outcome values and for draws, of length 1 where it does not vary along them.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.special import log1mexp
from pymc_predictive.program.linalg import MATRIX_FUNCTIONS, Labels, contract, matrix_function

Arrays = Sequence[np.ndarray]


class Signature(NamedTuple):
    """Einsum-style labels. Axes that share one line up position by position, unless mixed.

    A negative label is a new axis of length 1.
    """

    inputs: tuple[Labels, ...]
    output: Labels
    mixed: frozenset[int] = frozenset()


class Op(NamedTuple):
    """``run(arrays, *attrs)`` computes; ``signature(ndims, *attrs)`` labels the axes."""

    run: Callable[..., np.ndarray]
    signature: Callable[..., Signature]


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def _logsumexp(x: np.ndarray, axis: Labels) -> np.ndarray:
    peak = np.max(x, axis=axis, keepdims=True)
    peak[~np.isfinite(peak)] = 0.0
    return np.log(np.sum(np.exp(x - peak), axis=axis)) + np.squeeze(peak, axis)


def _named(module: Any, names: str) -> dict[str, Callable[..., np.ndarray]]:
    return {name: getattr(module, name) for name in names.split()}


LOGICAL = _named(np, "logical_and logical_or logical_xor logical_not")
PREDICATES = LOGICAL | _named(np, "less less_equal equal not_equal isnan isinf isfinite")
ELEMENTWISE = (
    PREDICATES
    | _named(
        np,
        "add subtract multiply divide floor_divide remainder power negative absolute sign square "
        "sqrt exp exp2 expm1 log log2 log10 log1p logaddexp maximum minimum floor ceil trunc rint "
        "sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot "
        "deg2rad rad2deg where",
    )
    | _named(
        special,
        "erf erfc erfcx erfinv erfcinv ndtr ndtri ndtri_exp log_ndtr gamma gammaln psi "
        "polygamma betaln "
        "gammainc gammaincc gammaincinv gammainccinv betainc betaincinv i0 i1 i0e i1e iv ive kve "
        "j0 j1 jv owens_t xlogy xlog1py",
    )
    | {
        "expit": lambda x: 1.0 / (1.0 + np.exp(-x)),
        "softplus": _softplus,
        "log1mexp": log1mexp,
        "as_float": lambda x: x.astype(float),
    }
)
REDUCTIONS = _named(np, "sum prod max min all any") | {
    "logsumexp": _logsumexp,
    "argmax": lambda x, axis: np.argmax(x, *axis).astype(float),
}
SCANS = _named(np, "cumsum cumprod sort") | {
    "argsort": lambda x, axis: np.argsort(x, axis).astype(float)
}
SAMPLERS = (
    "standard_normal", "random", "standard_gamma", "beta", "poisson", "binomial", "geometric",
    "negative_binomial", "hypergeometric", "vonmises", "wald", "multinomial",
)  # fmt: skip


def _axes(n: int, start: int = 0) -> Labels:
    return tuple(range(start, start + n))


def _aligned(ndims: Labels, *_: Any) -> Signature:
    most = max(ndims)
    return Signature(tuple(_axes(n, most - n) for n in ndims), _axes(most))


def _along(ndims: Labels, axis: int, *_: Any) -> Signature:
    return Signature(tuple(map(_axes, ndims)), _axes(ndims[0]), frozenset([axis]))


def _generated(ndims: Labels) -> Signature:
    return Signature(((),), (0,), frozenset([0]))


def _integer(x: np.ndarray) -> int:
    if x.size > 1 and np.ptp(x):
        raise PredictiveError(
            "A shape or slice in the model depends on the draw, so the outcome has no fixed "
            "shape. Rewrite it with a mask or pt.switch."
        )
    return int(x.flat[0])


def positions(index: np.ndarray, size: int) -> np.ndarray:
    """An index as integers, checked against the length of its axis."""
    if index.size and not -size <= index.min() <= index.max() < size:
        raise PredictiveError(f"An index in the model is out of range for an axis of {size}.")
    return index.astype(np.intp)


def _shuffle(arrays: Arrays, order: Labels) -> np.ndarray:
    (x,) = arrays
    kept = [axis for axis in order if axis >= 0]
    dropped = [axis for axis in range(x.ndim - 2) if axis not in kept]
    shape = [x.shape[axis] if axis >= 0 else 1 for axis in order]
    return x.transpose(*dropped, *kept, -2, -1).reshape(*shape, *x.shape[-2:])


def _fill(arrays: Arrays, axes: Labels) -> np.ndarray:
    x, *rulers = arrays
    shape = list(x.shape)
    for axis, ruler in zip(axes, rulers, strict=True):
        shape[axis] = len(ruler)
    return np.broadcast_to(x, shape)


def _take(arrays: Arrays, axis: int) -> np.ndarray:
    x, *indices = arrays
    indices = [positions(index, x.shape[axis + k]) for k, index in enumerate(indices)]
    if all(index.shape[-2:] == (1, 1) for index in indices):
        return x[(slice(None),) * axis + tuple(index[..., 0, 0][()] for index in indices)]
    # The index varies with the draw or the outcome, so those axes are indexed alongside it.
    ndim, after = indices[0].ndim - 2, axis + len(indices)
    x = np.moveaxis(x, (-2, -1), (after, after + 1))
    trailing = np.indices(x.shape[after : after + 2], sparse=True)
    taken = x[(slice(None),) * axis + (*indices, *trailing)]
    return np.moveaxis(taken, (axis + ndim, axis + ndim + 1), (-2, -1))


def _take_signature(ndims: Labels, axis: int) -> Signature:
    x, index = _axes(ndims[0]), _axes(ndims[1], ndims[0])
    count = len(ndims) - 1
    return Signature((x, *[index] * count), x[:axis] + index + x[axis + count :])


def _pick(arrays: Arrays, axis: int) -> np.ndarray:
    x, index = arrays
    index = positions(index, x.shape[axis])
    if index.shape[-1] > 1:
        return np.take_along_axis(x, index, axis)
    # Leaving the draw axis out of the index copies whole runs of draws at once.
    grid: list[np.ndarray] = list(np.indices(x.shape[:-1], sparse=True))
    grid[axis] = index[..., 0]
    return x[tuple(grid)]


def _pick_signature(ndims: Labels, axis: int) -> Signature:
    x = _axes(ndims[0])
    index = (*x[:axis], len(x), *x[axis + 1 :])
    return Signature((x, index), index)


def _slice(arrays: Arrays, axis: int, present: tuple[bool, ...]) -> np.ndarray:
    x, *limits = arrays
    given = map(_integer, limits)
    return x[(slice(None),) * axis + (slice(*(next(given) if p else None for p in present)),)]


def _scatter(arrays: Arrays, lead: int, add: bool) -> np.ndarray:
    x, y, targets = arrays
    if targets.shape[-2:] != (1, 1):
        raise PredictiveError("The model assigns to positions that depend on the draw.")
    outer = np.broadcast_shapes(x.shape[:lead], y.shape[:lead])
    trailing = np.broadcast_shapes(x.shape[-2:], y.shape[-2:])
    out = np.empty((*outer, *x.shape[lead:-2], *trailing))
    out[...] = x
    flat = out.reshape(*outer, prod(x.shape[lead:-2]), *trailing)
    where: Any = (slice(None),) * lead + (targets[..., 0, 0].astype(np.intp),)
    if add:
        np.add.at(flat, where, y)
    else:
        flat[where] = y
    return out


def _scatter_signature(ndims: Labels, lead: int, add: bool) -> Signature:
    x, targets = _axes(ndims[0]), _axes(ndims[2], ndims[0])
    return Signature((x, x[:lead] + targets, targets), x, frozenset(x[lead:]))


def _nonzero(arrays: Arrays) -> np.ndarray:
    if arrays[0].shape[-2:] != (1, 1):
        raise PredictiveError("A mask in the model depends on the draw. Use pt.switch instead.")
    return np.flatnonzero(arrays[0]).astype(float)[:, None, None]


def _join(arrays: Arrays, axis: int) -> np.ndarray:
    shape = np.broadcast_shapes(*((*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in arrays))
    parts = [np.broadcast_to(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in arrays]
    return np.concatenate(parts, axis)


def _reshape_signature(ndims: Labels, ones: tuple[bool, ...]) -> Signature:
    output = tuple(-1 if one else 0 for one in ones)
    return Signature(((0,) * ndims[0], *[()] * len(ones)), output, frozenset([0]))


def _matrix_signature(ndims: Labels, name: str) -> Signature:
    lead = _axes(ndims[0] - 2)
    square = (*lead, len(lead), len(lead))
    return Signature(
        (square,), square if MATRIX_FUNCTIONS[name][1] else lead, frozenset(square[-1:])
    )


def _diagonal(arrays: Arrays) -> np.ndarray:
    return np.moveaxis(np.diagonal(arrays[0], axis1=-4, axis2=-3), -1, -3)


def _diagonal_signature(ndims: Labels) -> Signature:
    output = _axes(ndims[0] - 1)
    return Signature(((*output, output[-1]),), output, frozenset(output[-1:]))


def sample(rng: np.random.Generator, arrays: Arrays, method: str, count: int) -> np.ndarray:
    """Call a ``Generator`` method once per element of a template, for ``count`` draws."""
    template, *params = arrays
    shape = (*np.broadcast_shapes(template.shape, *(p.shape for p in params))[:-1], count)
    if method in ("binomial", "hypergeometric", "multinomial"):
        counts = 3 if method == "hypergeometric" else 1
        params[:counts] = [p.astype(np.int64) for p in params[:counts]]
    if method == "multinomial":
        n, p = (np.moveaxis(x, -3, -1) for x in params)
        drawn = rng.multinomial(n[..., 0], p, size=(*shape[:-3], *shape[-2:]))
        return np.moveaxis(drawn, -1, -3).astype(float)
    try:
        return getattr(rng, method)(*params, size=shape).astype(float, copy=False)
    except ValueError as error:
        raise PredictiveError(
            f"A parameter is undefined or too large to draw from: {error}."
        ) from error


def _sample_signature(ndims: Labels, method: str, key: int) -> Signature:
    inputs, output, _ = _aligned(ndims)
    return Signature(inputs, output, frozenset(output[-1:] if method == "multinomial" else ()))


def _supplied(arrays: Arrays, *attrs: Any) -> np.ndarray:
    raise AssertionError("The evaluator supplies this value.")


def _elementwise(function: Callable[..., np.ndarray]) -> Op:
    return Op(lambda arrays: function(*arrays), _aligned)


OPS: dict[str, Op] = {name: _elementwise(function) for name, function in ELEMENTWISE.items()} | {
    "shuffle": Op(_shuffle, lambda ndims, order: Signature((_axes(ndims[0]),), order)),
    "fill": Op(
        _fill,
        lambda ndims, axes: Signature((_axes(ndims[0]), *((a,) for a in axes)), _axes(ndims[0])),
    ),
    "reduce": Op(
        lambda arrays, name, axes: REDUCTIONS[name](arrays[0], axis=axes),
        lambda ndims, name, axes: Signature(
            (_axes(ndims[0]),), tuple(a for a in range(ndims[0]) if a not in axes)
        ),
    ),
    "scan": Op(lambda arrays, axis, name: SCANS[name](arrays[0], axis=axis), _along),
    "contract": Op(contract, lambda ndims, a, b, output: Signature((a, b), output)),
    "take": Op(_take, _take_signature),
    "pick": Op(_pick, _pick_signature),
    "slice": Op(_slice, _along),
    "scatter": Op(_scatter, _scatter_signature),
    "join": Op(_join, _along),
    "reshape": Op(
        lambda arrays, ones: arrays[0].reshape(*map(_integer, arrays[1:]), *arrays[0].shape[-2:]),
        _reshape_signature,
    ),
    "matrix": Op(matrix_function, _matrix_signature),
    "diagonal": Op(_diagonal, _diagonal_signature),
    "length": Op(
        lambda arrays, axis: np.full((1, 1), float(arrays[0].shape[axis])),
        lambda ndims, axis: Signature((_axes(ndims[0]),), ()),
    ),
    "zeros": Op(lambda arrays: np.broadcast_to(0.0, (_integer(arrays[0]), 1, 1)), _generated),
    "arange": Op(lambda arrays: np.arange(float(_integer(arrays[0])))[:, None, None], _generated),
    "nonzero": Op(_nonzero, lambda ndims: _along(ndims, 0)),
    "anchor": Op(lambda arrays: arrays[0][..., :1], _aligned),
    # Fresh randomness for an outcome, and the fixed integration nodes of an unseen group.
    "random": Op(_supplied, _sample_signature),
    "noise": Op(_supplied, _sample_signature),
}
"""The allow-list: with inputs and constants, all that a stored program may hold."""

TRANSIENT_OPS: dict[str, Op] = {
    "call": Op(lambda arrays, function: function(*arrays), _aligned),
    "opaque": Op(lambda arrays, op: op.run(arrays), lambda ndims, op: op.signature(ndims)),
    "opaque_random": Op(_supplied, lambda ndims, op: op.signature(ndims)),
    "tile": Op(_supplied, _aligned),
    "average": Op(_supplied, _aligned),
    "kernel": Op(_supplied, lambda ndims, kernel: kernel.signature(ndims)),
}
"""Operations that hold Python objects, or that exist only while a program runs."""

ALL_OPS = OPS | TRANSIENT_OPS
