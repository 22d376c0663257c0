"""Linear algebra on arrays whose last two axes run over outcome values and draws."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod

import numpy as np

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
    arrays: Sequence[np.ndarray],
    first: tuple[int, ...],
    second: tuple[int, ...],
    output: tuple[int, ...],
) -> np.ndarray:
    """Compute a two-operand einsum, as one matrix product wherever the shapes allow."""
    output = (*output, _VALUE, _DRAW)
    operands = []
    for x, labels in zip(arrays, (first, second), strict=True):
        sizes = {k: n for k, n in zip((*labels, _VALUE, _DRAW), x.shape, strict=True) if n != 1}
        operands.append((x.squeeze(), sizes))
    # The operand that varies over draws goes on the right, so that draws stay contiguous.
    (a, in_a), (b, in_b) = sorted(operands, key=lambda operand: _DRAW in operand[1])
    size = in_a | in_b
    kept = [k for k in output if k in size]
    summed = [k for k in size if k not in output]
    left = [k for k in kept if k not in in_b]
    right = [k for k in kept if k not in in_a]

    def count(labels: list[int]) -> int:
        return prod(size[k] for k in labels)

    narrow = not left or not right or count(left + summed + right) < _SMALL_PRODUCT
    if (
        not summed
        or any(k not in in_a or k not in in_b for k in summed)
        or (_DRAW in in_a and narrow)
    ):
        out = np.einsum(a, list(in_a), b, list(in_b), kept)
    else:
        if _DRAW in right:
            right = [_DRAW]
        batch = [k for k in kept if k not in left + right]

        def stacked(x: np.ndarray, has: dict[int, int], *groups: list[int]) -> np.ndarray:
            order = [list(has).index(k) for k in batch + groups[0] + groups[1] if k in has]
            x = x.transpose(order).reshape(*(has.get(k, 1) for k in batch), *map(count, groups))
            return np.ascontiguousarray(x) if _DRAW in batch else x

        order = batch + left + right
        out = stacked(a, in_a, left, summed) @ stacked(b, in_b, summed, right)
        out = out.reshape([size[k] for k in order]).transpose([order.index(k) for k in kept])
    return out.reshape([size.get(k, 1) for k in output])
