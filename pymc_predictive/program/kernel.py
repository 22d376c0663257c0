"""A small vector machine that runs fused instructions while the numbers stay in L1 cache.

It is compiled once and cached on disk. No model needs code of its own, so there is no pause to
compile a new one, and nothing in a stored program is ever executed as code.
"""

import math
from collections.abc import Iterator, Sequence
from inspect import getsource
from typing import Any
from zlib import crc32

import numpy as np
from numba import carray, njit

from pymc_predictive.program import instructions
from pymc_predictive.program import vector_math as vm
from pymc_predictive.program.fusion import INSTRUCTIONS, LOOKUP, PRODUCT, STORE, SUM
from pymc_predictive.program.instructions import execute, loop, pointer
from pymc_predictive.program.ops import positions

_WIDTH = 512
_STRIP = 8
# Beyond this, the right matrix of a product no longer stays in cache, and BLAS does better.
_LONGEST_INNER = 128
# Columns of the operand table; the strides of the outer axes follow.
_ADDRESS, _VARIES, _INDEX, _ROW_STRIDE, _LEFT, _ROWS, _INNER, _STRIDES = range(8)

_reduction = njit(fastmath={"contract", "reassoc"}, error_model="numpy")


@_reduction
def _weighted_sum(source: int, weights: int, n: int) -> float:
    x, w = pointer(source), pointer(weights)
    total = 0.0
    for i in range(n):
        total += w[i] * x[i]
    return total


@_reduction
def _weighted_exp(source: int, weights: int, shift: float, n: int) -> float:
    x, w = pointer(source), pointer(weights)
    total = 0.0
    for i in range(n):
        total += w[i] * vm.shifted_exp(x[i], shift)
    return total


@vm.inlined
def _four(left: Any, operand: np.ndarray, line: int, j: int) -> tuple[float, float, float, float]:
    """Four entries of a row of the left matrix, with zeros past its edge."""
    inner = operand[_INNER]
    at = min(line, operand[_ROWS] - 1) * inner + j
    return (
        left[at],
        left[at + 1] if j + 1 < inner else 0.0,
        left[at + 2] if j + 2 < inner else 0.0,
        left[at + 3] if j + 3 < inner else 0.0,
    )


@loop
def _multiply_strip(operand: np.ndarray, first: int, strip: int, count: int) -> None:
    """Fill the strip with the product's rows from ``first`` on, in blocks of four by four.

    BLAS would copy the whole right matrix for each of these few rows.
    """
    left, last = pointer(operand[_LEFT]), operand[_INNER] - 1
    for start in range(0, count, _WIDTH):
        n = min(_WIDTH, count - start)
        for line in range(0, min(_STRIP, operand[_ROWS] - first), 4):
            at, right = strip + 8 * (line * count + start), operand[_ADDRESS] + 8 * start
            p, q = pointer(at), pointer(at + 8 * count)
            r, s = pointer(at + 16 * count), pointer(at + 24 * count)
            for j in range(0, last + 1, 4):
                a, b = (
                    pointer(right + 8 * count * j),
                    pointer(right + 8 * count * min(j + 1, last)),
                )
                c = pointer(right + 8 * count * min(j + 2, last))
                d = pointer(right + 8 * count * min(j + 3, last))
                u, v = (
                    _four(left, operand, first + line, j),
                    _four(left, operand, first + line + 1, j),
                )
                w, x = (
                    _four(left, operand, first + line + 2, j),
                    _four(left, operand, first + line + 3, j),
                )
                for i in range(n):
                    e, f, g, h = a[i], b[i], c[i], d[i]
                    sums = (p[i], q[i], r[i], s[i]) if j else (0.0, 0.0, 0.0, 0.0)
                    p[i] = sums[0] + u[0] * e + u[1] * f + u[2] * g + u[3] * h
                    q[i] = sums[1] + v[0] * e + v[1] * f + v[2] * g + v[3] * h
                    r[i] = sums[2] + w[0] * e + w[1] * f + w[2] * g + w[3] * h
                    s[i] = sums[3] + x[0] * e + x[1] * f + x[2] * g + x[3] * h


@loop
def _aligned(storage: np.ndarray) -> Any:
    return (np.int64(storage.ctypes.data) + 63) // 64 * 64


@njit(error_model="numpy")
def _run(
    code: np.ndarray,
    table: np.ndarray,
    shape: np.ndarray,
    weights: np.ndarray,
    mode: int,
    out: np.ndarray,
) -> None:
    operands = len(table)
    count = operands + len(code)
    storage = np.empty(count * _WIDTH + 8)
    home = np.empty(count, np.int64)
    for k in range(count):
        home[k] = _aligned(storage) + 8 * _WIDTH * k
    register = home.copy()
    row = np.zeros(operands, np.int64)
    strips = np.empty(operands * _STRIP * len(weights) + 8)
    held = np.full(operands, -_STRIP)
    counter = np.zeros(len(shape), np.int64)
    width = min(_WIDTH, len(weights))
    for position in range(len(out)):
        for k in range(operands):
            offset = 0
            for axis in range(len(shape)):
                offset += counter[axis] * table[k, _STRIDES + axis]
            if table[k, _INDEX]:
                offset = np.int64(pointer(table[k, _INDEX] + offset)[0]) * table[k, _ROW_STRIDE]
            address = table[k, _ADDRESS] + offset
            if table[k, _LEFT]:
                line = offset // (8 * table[k, _INNER])
                strip = _aligned(strips) + 8 * len(weights) * k * _STRIP
                if not held[k] <= line < held[k] + _STRIP:
                    held[k] = line
                    _multiply_strip(table[k], line, strip, len(weights))
                address = strip + 8 * len(weights) * (line - held[k])
            if not table[k, _VARIES] and address != row[k]:
                value, filled = pointer(address)[0], pointer(home[k])
                for i in range(width):
                    filled[i] = value
            row[k] = address
        for axis in range(len(shape) - 1, -1, -1):
            counter[axis] += 1
            if counter[axis] < shape[axis]:
                break
            counter[axis] = 0

        total, shift = 0.0, -np.inf
        for start in range(0, len(weights), _WIDTH):
            n = min(_WIDTH, len(weights) - start)
            for k in range(operands):
                if table[k, _VARIES]:
                    register[k] = row[k] + 8 * start
            result = register[0]
            for step in range(len(code)):
                result = register[code[step, 1]]
                if mode == STORE and step == len(code) - 1:
                    result = np.int64(out.ctypes.data) + 8 * (position * len(weights) + start)
                a, b, c = register[code[step, 2]], register[code[step, 3]], register[code[step, 4]]
                execute(code[step, 0], result, a, b, c, n)
            w = np.int64(weights.ctypes.data) + 8 * start
            if mode == SUM:
                total += _weighted_sum(result, w, n)
            elif mode != STORE:
                # Any shift near the peak will do, so look for the peak only when one fails.
                if start == 0 and math.isfinite(pointer(result)[0]):
                    shift = pointer(result)[0]
                part = _weighted_exp(result, w, shift, n)
                if not part < 1e200:
                    peak = np.max(carray(pointer(result), n))
                    if math.isfinite(peak):
                        total, shift = total * math.exp(shift - peak), peak
                        part = _weighted_exp(result, w, shift, n)
                    else:
                        part = math.exp(peak)
                total += part
        if mode != STORE:
            out[position, 0] = (
                total if mode == SUM else np.log(total) + (shift if shift > -np.inf else 0.0)
            )
    # The last use of the arrays, which keeps them alive while only their addresses are held.
    storage[0] = strips[0] = 0.0


def _cached_entry(sources: int) -> Any:
    """Numba's cache watches only this file and the closure, so the other sources go in there."""

    @njit(nogil=True, cache=True)
    def entry(*arguments: Any) -> int:
        _run(*arguments)
        return sources

    return entry


_entry = _cached_entry(
    crc32(f"{getsource(vm)}{getsource(instructions)}{INSTRUCTIONS}{STORE, SUM}".encode())
)


def _describe(
    kind: int, arrays: Iterator[np.ndarray], count: int
) -> tuple[list[int], np.ndarray, Any]:
    """An operand's row of the table, the array whose axes it walks, and what must stay alive."""
    x = next(arrays)
    if kind == PRODUCT:
        left, right = np.ascontiguousarray(x[..., 0].mT), next(arrays)[:, 0]
        right = np.ascontiguousarray(np.broadcast_to(right, (len(right), count)))
        if 0 < len(right) == left.shape[-1] <= _LONGEST_INNER:
            row = [
                right.ctypes.data,
                1,
                0,
                0,
                left.ctypes.data,
                left.size // len(right),
                len(right),
            ]
            return row, left, right
        x = (left.reshape(-1, len(right)) @ right).reshape(*left.shape[:-1], count)
    if x.dtype != np.float64 or (x.shape[-1] > 1 and x.strides[-1] != 8):
        x = np.ascontiguousarray(x, np.float64)
    if x.shape[-1] not in (1, count):
        raise ValueError("An operand does not match the block of draws.")
    if kind != LOOKUP:
        return [x.ctypes.data, x.shape[-1] > 1, 0, 0, 0, 0, 0], x, None
    # The kernel checks no bounds, so they are checked here.
    index = (positions(next(arrays), len(x)) % len(x)).astype(float)
    return [x.ctypes.data, x.shape[-1] > 1, index.ctypes.data, x.strides[0], 0, 0, 0], index, x


def launch(
    code: np.ndarray,
    kinds: Sequence[int],
    arrays: Sequence[np.ndarray],
    weights: np.ndarray,
    mode: int,
) -> np.ndarray:
    """Run instructions over the broadcast of their operands."""
    remaining = iter(arrays)
    operands = [_describe(kind, remaining, len(weights)) for kind in kinds]
    shape = np.broadcast_shapes(*{walked.shape[:-1] for _, walked, _ in operands})
    for row, walked, _ in operands:
        row += [0] * (len(shape) + 1 - walked.ndim)
        row += [step * (n > 1) for n, step in zip(walked.shape[:-1], walked.strides, strict=False)]
    table = np.array([row for row, _, _ in operands], np.int64)
    out = np.empty((math.prod(shape), len(weights) if mode == STORE else 1))
    _entry(code, table, np.array(shape), np.array(weights), mode, out)
    return out.reshape(*shape, out.shape[1])
