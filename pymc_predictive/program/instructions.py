"""The vector machine's instructions: one loop each, over registers given by their addresses."""

import math
from typing import Any

from numba import njit, types
from numba.extending import intrinsic

from pymc_predictive.program import vector_math as vm
from pymc_predictive.program.fusion import INSTRUCTIONS

(
    _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _NEGATIVE, _SQUARE, _SQRT, _ABSOLUTE, _SIGN, _MAXIMUM,
    _MINIMUM, _LESS, _LESS_EQUAL, _EQUAL, _NOT_EQUAL, _AND, _OR, _NOT, _WHERE, _EXP, _LOG, _LOG1P,
    _EXPIT, _SOFTPLUS, _LOGADDEXP, _POWER, _GAMMALN, _NDTR, _ERFCX, _MULTIPLY_ADD, _SUBTRACT_SQUARE,
    _AS_FLOAT,
) = range(len(INSTRUCTIONS))  # fmt: skip

loop = njit(fastmath={"contract"}, error_model="numpy")


@intrinsic
def pointer(typing_context: Any, address: Any) -> Any:
    """Operands go by address, so that one compiled signature serves any number of them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.int64), generate


@loop
def execute(op: int, target: int, first: int, second: int, third: int, n: int) -> None:
    """Apply one instruction to n elements."""
    out, a, b, c = pointer(target), pointer(first), pointer(second), pointer(third)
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
    elif op == _AS_FLOAT:
        for i in range(n):
            out[i] = a[i]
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
