"""Linear algebra on arrays whose last two axes run over outcome values and draws."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod

import numpy as np

Labels = tuple[int, ...]

_VALUE, _DRAW = 50, 51
# Below this many multiplications per draw, BLAS loses more to transposing than it gains.
_SMALL_PRODUCT = 512

MATRIX_FUNCTIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], bool]] = {
    "cholesky": (np.linalg.cholesky, True),
    "inv": (np.linalg.inv, True),
    "det": (np.linalg.det, False),
    "logabsdet": (lambda x: np.linalg.slogdet(x).logabsdet, False),
}
"""Functions of square matrices, and whether each returns a matrix."""


def matrix_function(arrays: Sequence[np.ndarray], name: str) -> np.ndarray:
    """Apply a function of square matrices, giving NaN for those on which it fails."""
    function, square = MATRIX_FUNCTIONS[name]
    (x,) = arrays
    if square and x.shape[-3] == 1:
        return 1 / x if name == "inv" else np.sqrt(np.where(x > 0, x, np.nan))
    matrices = np.moveaxis(x, (-4, -3), (-2, -1))
    try:
        out = function(matrices)
    except np.linalg.LinAlgError:
        out = np.full(matrices.shape, np.nan)
        for index in np.ndindex(matrices.shape[:-2]):
            with suppress(np.linalg.LinAlgError):
                out[index] = function(matrices[index])
    return np.ascontiguousarray(np.moveaxis(out, (-2, -1), (-4, -3))) if square else out


def contract(
    arrays: Sequence[np.ndarray], first: Labels, second: Labels, output: Labels
) -> np.ndarray:
    """Compute a two-operand einsum, as one matrix product wherever the shapes allow."""
    a, b = arrays
    return _contraction(a.shape, b.shape, first, second, output)(a.squeeze(), b.squeeze())


@lru_cache(maxsize=1024)
def _contraction(
    a_shape: Labels, b_shape: Labels, first: Labels, second: Labels, output: Labels
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """How to contract operands of these shapes, once their axes of length 1 are dropped."""
    in_a, in_b = (
        {k: n for k, n in zip((*labels, _VALUE, _DRAW), shape, strict=True) if n != 1}
        for labels, shape in ((first, a_shape), (second, b_shape))
    )
    if _DRAW in in_a and _DRAW not in in_b:
        # The operand that varies over draws goes on the right, so that draws stay contiguous.
        swapped = _contraction(b_shape, a_shape, second, first, output)
        return lambda a, b: swapped(b, a)
    size, output = in_a | in_b, (*output, _VALUE, _DRAW)
    shape = [size.get(k, 1) for k in output]
    kept = [k for k in output if k in size]
    summed = [k for k in size if k not in output]
    left = [k for k in kept if k not in in_b]
    right = [k for k in kept if k not in in_a]

    def count(labels: list[int]) -> int:
        return prod(size[k] for k in labels)

    paired = summed and all(k in in_a and k in in_b for k in summed)
    small = not left or not right or count(left + summed + right) < _SMALL_PRODUCT
    if not paired or (small and _DRAW in in_a) or not left + right:
        return lambda a, b: np.einsum(a, list(in_a), b, list(in_b), kept).reshape(shape)

    right = [_DRAW] if _DRAW in right else right
    batch = [k for k in kept if k not in left + right]

    def stacking(has: dict[int, int], *groups: list[int]) -> Callable[[np.ndarray], np.ndarray]:
        order = [list(has).index(k) for k in batch + groups[0] + groups[1] if k in has]
        stacked = [*(has.get(k, 1) for k in batch), *map(count, groups)]
        finish = np.ascontiguousarray if _DRAW in batch else np.asarray
        return lambda x: finish(x.transpose(order).reshape(stacked))

    on_left, on_right = stacking(in_a, left, summed), stacking(in_b, summed, right)
    labels = batch + left + right
    found, order = [size[k] for k in labels], [labels.index(k) for k in kept]
    return lambda a, b: (on_left(a) @ on_right(b)).reshape(found).transpose(order).reshape(shape)
