"""A small vector machine that runs fused instructions while the numbers stay in L1 cache.

It is compiled once and cached on disk. No model needs code of its own, so there is no pause to
compile a new one, and nothing in a stored program is ever executed as code.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import carray, njit, types
from numba.extending import intrinsic

from pymc_predictive.program import vector_math as vm
from pymc_predictive.program.fusion import INSTRUCTIONS, STORE, SUM
from pymc_predictive.program.ops import positions

_WIDTH = 512
(
    _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _NEGATIVE, _SQUARE, _SQRT, _ABSOLUTE, _SIGN, _MAXIMUM,
    _MINIMUM, _LESS, _LESS_EQUAL, _EQUAL, _NOT_EQUAL, _AND, _OR, _NOT, _WHERE, _EXP, _LOG, _LOG1P,
    _EXPIT, _SOFTPLUS, _LOGADDEXP, _POWER, _GAMMALN, _NDTR, _ERFCX, _MULTIPLY_ADD, _SUBTRACT_SQUARE,
) = range(len(INSTRUCTIONS))  # fmt: skip
# Columns of the operand table; the strides of the outer axes follow.
_ADDRESS, _VARIES, _INDEX, _ROW_STRIDE, _STRIDES = range(5)

_loop = njit(fastmath={"contract"}, error_model="numpy")
_reduction = njit(fastmath={"contract", "reassoc"}, error_model="numpy")


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    # Operands are passed by address, so that one compiled signature serves any number of them.
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.int64), generate


@_loop
def _execute(op: int, target: int, first: int, second: int, third: int, n: int) -> None:
    out, a, b, c = _pointer(target), _pointer(first), _pointer(second), _pointer(third)
    if op == _ADD:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif op == _SUBTRACT:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif op == _MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif op == _MULTIPLY_ADD:
        for i in range(n):
            out[i] = a[i] * b[i] + c[i]
    elif op == _SUBTRACT_SQUARE:
        for i in range(n):
            out[i] = a[i] - b[i] * b[i]
    elif op == _DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif op == _NEGATIVE:
        for i in range(n):
            out[i] = -a[i]
    elif op == _SQUARE:
        for i in range(n):
            out[i] = a[i] * a[i]
    elif op == _SQRT:
        for i in range(n):
            out[i] = math.sqrt(a[i])
    elif op == _ABSOLUTE:
        for i in range(n):
            out[i] = abs(a[i])
    elif op == _SIGN:
        for i in range(n):
            out[i] = 1.0 if a[i] > 0 else -1.0 if a[i] < 0 else a[i]
    elif op == _MAXIMUM:
        for i in range(n):
            out[i] = a[i] if (a[i] > b[i]) | math.isnan(a[i]) else b[i]
    elif op == _MINIMUM:
        for i in range(n):
            out[i] = a[i] if (a[i] < b[i]) | math.isnan(a[i]) else b[i]
    elif op == _LESS:
        for i in range(n):
            out[i] = a[i] < b[i]
    elif op == _LESS_EQUAL:
        for i in range(n):
            out[i] = a[i] <= b[i]
    elif op == _EQUAL:
        for i in range(n):
            out[i] = a[i] == b[i]
    elif op == _NOT_EQUAL:
        for i in range(n):
            out[i] = a[i] != b[i]
    elif op == _AND:
        for i in range(n):
            out[i] = (a[i] != 0) & (b[i] != 0)
    elif op == _OR:
        for i in range(n):
            out[i] = (a[i] != 0) | (b[i] != 0)
    elif op == _NOT:
        for i in range(n):
            out[i] = a[i] == 0
    elif op == _WHERE:
        for i in range(n):
            yes, no = b[i], c[i]
            out[i] = yes if a[i] != 0 else no
    elif op == _EXP:
        for i in range(n):
            out[i] = vm.exp(a[i])
    elif op == _LOG:
        for i in range(n):
            out[i] = vm.log(a[i])
    elif op == _LOG1P:
        for i in range(n):
            out[i] = vm.log1p(a[i])
    elif op == _EXPIT:
        for i in range(n):
            out[i] = 1 / (1 + vm.exp(-a[i]))
    elif op == _SOFTPLUS:
        for i in range(n):
            out[i] = vm.exp(-abs(a[i]))
        # Long formulas run faster in two loops, which overlap more iterations.
        for i in range(n):
            out[i] = (a[i] if a[i] > 0 else 0.0) + vm.log1p(out[i])
    elif op == _LOGADDEXP:
        for i in range(n):
            out[i] = vm.exp(0.0 if a[i] == b[i] else -abs(a[i] - b[i]))
        for i in range(n):
            out[i] = (a[i] if a[i] > b[i] else b[i]) + vm.log1p(out[i])
    elif op == _NDTR:
        for i in range(n):
            out[i] = vm.exp(-0.5 * a[i] * a[i])
        for i in range(n):
            tail = 0.5 * out[i] * vm.erfcx(abs(a[i]) * math.sqrt(0.5))
            out[i] = tail if a[i] < 0 else 1 - tail
    elif op == _ERFCX:
        for i in range(n):
            value = vm.erfcx(abs(a[i]))
            out[i] = 2 * vm.exp(a[i] * a[i]) - value if a[i] < 0 else value
    else:
        # The vector forms need a positive argument. The others are rare, and patched one by one.
        if op == _POWER:
            for i in range(n):
                out[i] = b[i] * vm.log(a[i])
            for i in range(n):
                out[i] = vm.exp(out[i])
        else:
            for i in range(n):
                out[i] = vm.gammaln(a[i])
        unusual = 0
        for i in range(n):
            unusual += (a[i] <= 0) | math.isnan(out[i])
        for i in range(n if unusual else 0):
            if a[i] <= 0 or math.isnan(out[i]):
                out[i] = a[i] ** b[i] if op == _POWER else math.lgamma(a[i])


@_reduction
def _weighted_sum(source: int, weights: int, n: int) -> float:
    x, w = _pointer(source), _pointer(weights)
    total = 0.0
    for i in range(n):
        total += w[i] * x[i]
    return total


@_loop
def _shifted_exp(target: int, source: int, shift: float, n: int) -> None:
    out, x = _pointer(target), _pointer(source)
    for i in range(n):
        out[i] = vm.exp(x[i] - shift)


@njit(nogil=True, cache=True, error_model="numpy")
def _run(
    code: np.ndarray,
    table: np.ndarray,
    shape: np.ndarray,
    weights: np.ndarray,
    mode: int,
    out: np.ndarray,
) -> None:
    operands = len(table)
    count = operands + len(code) + 1
    storage = np.empty(count * _WIDTH + 8)
    home = np.empty(count, np.int64)
    for k in range(count):
        home[k] = (np.int64(storage.ctypes.data) + 63) // 64 * 64 + 8 * _WIDTH * k
    register = home.copy()
    row = np.zeros(operands, np.int64)
    width = min(_WIDTH, len(weights))
    for position in range(len(out)):
        for k in range(operands):
            offset, rest = 0, position
            for axis in range(len(shape) - 1, -1, -1):
                offset += rest % shape[axis] * table[k, _STRIDES + axis]
                rest //= shape[axis]
            if table[k, _INDEX]:
                offset = np.int64(_pointer(table[k, _INDEX] + offset)[0]) * table[k, _ROW_STRIDE]
            address = table[k, _ADDRESS] + offset
            if not table[k, _VARIES] and address != row[k]:
                value, filled = _pointer(address)[0], _pointer(home[k])
                for i in range(width):
                    filled[i] = value
            row[k] = address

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
                _execute(code[step, 0], result, a, b, c, n)
            w = np.int64(weights.ctypes.data) + 8 * start
            if mode == SUM:
                total += _weighted_sum(result, w, n)
            elif mode != STORE:
                # Any shift near the peak will do, so look for the peak only when one fails.
                if start == 0 and math.isfinite(_pointer(result)[0]):
                    shift = _pointer(result)[0]
                _shifted_exp(home[-1], result, shift, n)
                part = _weighted_sum(home[-1], w, n)
                if not part < 1e200:
                    peak = max(np.max(carray(_pointer(result), n)), shift)
                    if math.isfinite(peak):
                        total *= math.exp(shift - peak)
                        shift = peak
                    _shifted_exp(home[-1], result, peak if math.isfinite(peak) else 0.0, n)
                    part = _weighted_sum(home[-1], w, n)
                total += part
        if mode != STORE:
            out[position, 0] = (
                total if mode == SUM else np.log(total) + (shift if shift > -np.inf else 0.0)
            )
    # The last use of the array, which keeps it alive while only its address is held.
    storage[0] = 0.0


def launch(
    code: np.ndarray,
    gathered: Sequence[bool],
    arrays: Sequence[np.ndarray],
    weights: np.ndarray,
    mode: int,
) -> np.ndarray:
    """Run instructions over the broadcast of their operands."""
    remaining = iter(arrays)
    operands = []
    for lookup in gathered:
        x = next(remaining)
        if x.dtype != np.float64 or (x.shape[-1] > 1 and x.strides[-1] != 8):
            x = np.ascontiguousarray(x, np.float64)
        if x.shape[-1] not in (1, len(weights)):
            raise ValueError("An operand does not match the block of draws.")
        # The kernel checks no bounds, so they are checked here.
        index = (positions(next(remaining), len(x)) % len(x)).astype(float) if lookup else None
        operands.append((x, index))
    walked = [x if index is None else index for x, index in operands]
    shape = np.broadcast_shapes(*{x.shape[:-1] for x in walked})
    table = [
        [
            x.ctypes.data,
            x.shape[-1] > 1,
            0 if index is None else index.ctypes.data,
            x.strides[0],
            *[0] * (len(shape) + 1 - steps.ndim),
            *(
                stride if n > 1 else 0
                for n, stride in zip(steps.shape[:-1], steps.strides, strict=False)
            ),
        ]
        for (x, index), steps in zip(operands, walked, strict=True)
    ]
    out = np.empty((math.prod(shape), len(weights) if mode == STORE else 1))
    _run(code, np.array(table, np.int64), np.array(shape), np.array(weights), mode, out)
    return out.reshape(*shape, -1)
