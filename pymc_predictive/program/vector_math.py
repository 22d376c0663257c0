"""Branch-free special functions that LLVM turns into vector instructions.

The C library's are scalar, and several times slower in a loop. These agree with them to a few
units in the last place.
"""

import math

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

inlined = njit(fastmath={"contract"}, error_model="numpy", forceinline=True)

_ERFCX_CENTRE = 3.75


def _flat_erfcx(t: np.ndarray) -> np.ndarray:
    # Shepherd and Laframboise's substitution makes erfcx nearly constant on [-1, 1].
    x = _ERFCX_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * x) * special.erfcx(x)


_EXP = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_SHORT_EXP2 = tuple(
    Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1].tolist()
)
_ARTANH = tuple(2 / (2 * k + 1) for k in range(10, 0, -1))
_ERFCX = Chebyshev.interpolate(_flat_erfcx, 21).convert(kind=Polynomial).coef[::-1].tolist()
_ERFCX_ODD, _ERFCX_EVEN = tuple(_ERFCX[::2]), tuple(_ERFCX[1::2])
_STIRLING = tuple(float(special.bernoulli(14)[k] / (k * (k - 1))) for k in range(14, 0, -2))
_LOG2_HIGH = 0.693145751953125
_LOG2_LOW = 1.4286068203094173e-06
# Adding this leaves a small whole number in a float's low bits.
_SHIFTER = 1.5 * 2.0**52
_SHIFTER_BITS = int(np.float64(_SHIFTER).view(np.int64))
_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@inlined
def _horner(x: float, coefficients: tuple[float, ...]) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def _power_of_two(k: float) -> float:
    return np.int64(np.float64(k + (_SHIFTER + 1023)).view(np.int64) << 52).view(np.float64)


@inlined
def exp(x: float) -> float:
    """The exponential; results below 1e-307 are zero, since subnormal arithmetic is slow."""
    y = -707.0 if x < -707.0 else x
    y = 710.0 if y > 710.0 else y
    k = np.rint(y * (1 / math.log(2)))
    r = y - k * _LOG2_HIGH - k * _LOG2_LOW
    result = 2 * _horner(r, _EXP) * _power_of_two(k - 1)
    return 0.0 if x < -707.0 else result


@inlined
def shifted_exp(x: float, shift: float) -> float:
    """exp(x - shift) to 1e-13, at least 1e-301 and infinite past 1e301: enough for a sum near 1."""
    y = (x - shift) * (1 / math.log(2))
    y = -1000.0 if y < -1000.0 else y
    k = np.rint(y)
    return np.inf if y > 1000.0 else _horner(y - k, _SHORT_EXP2) * _power_of_two(k)


@inlined
def log(x: float) -> float:
    """The natural logarithm."""
    tiny = x < 2.0**-1000
    bits = np.float64(x * 2.0**100 if tiny else x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    m = np.int64(bits - (exponent << 52)).view(np.float64)
    k = np.int64(exponent + _SHIFTER_BITS).view(np.float64) - (_SHIFTER + (100 if tiny else 0))
    s = (m - 1) / (m + 1)
    result = k * math.log(2) + (2 * s + s * s * s * _horner(s * s, _ARTANH))
    result = result if x < np.inf else x
    return result if x > 0 else (-np.inf if x == 0 else np.nan)


@inlined
def log1p(x: float) -> float:
    """The logarithm of 1 + x."""
    u = 1 + x
    correction = (x - (u - 1)) / u
    return log(u) + (correction if abs(x) < 1 else 0.0)


@inlined
def gammaln(x: float) -> float:
    """The log gamma function of a positive number, by recurrence and Stirling's series."""
    small = x < 8
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    z = x + 8 if small else x
    w = 1 / z
    series = (z - 0.5) * (log(z) - 1) + (0.5 * math.log(2 * math.pi) - 0.5)
    return series + w * _horner(w * w, _STIRLING) - log(rising if small else 1.0)


@inlined
def erfcx(x: float) -> float:
    """The scaled complementary error function of a non-negative number."""
    t = 1 - 2 * _ERFCX_CENTRE / (x + _ERFCX_CENTRE)
    # Two short polynomials unroll, where one long one would stay a scalar loop.
    return (_horner(t * t, _ERFCX_EVEN) + t * _horner(t * t, _ERFCX_ODD)) / (1 + 2 * x)
