"""Special functions in the log domain, accurate where SciPy's underflow or cancel."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pymc_predictive.numerics.tracing import Array, elementwise

LOG_SQRT_2PI = 0.5 * float(np.log(2 * np.pi))
_FAR = 1e-100  # Below this tail probability the continued fractions need only a few terms.


@elementwise
@np.errstate(all="ignore")
def log1mexp(x: Array) -> Array:
    """Return log(1 - exp(x)) for x <= 0 (Maechler, 2012)."""
    return np.where(x > -np.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


@elementwise
def log_gammainc(a: Array, x: Array) -> Array:
    """Return the log of the regularised lower incomplete gamma function."""
    return _log_gamma_tails(a, x)[0]


@elementwise
def log_gammaincc(a: Array, x: Array) -> Array:
    """Return the log of the regularised upper incomplete gamma function."""
    return _log_gamma_tails(a, x)[1]


@elementwise
def log_betainc(a: Array, b: Array, x: Array) -> Array:
    """Return the log of the regularised incomplete beta function I_x(a, b)."""
    return log_beta_tail(a, b, x, 1 - x)


@elementwise
@np.errstate(all="ignore")
def log_beta_tail(a: Array, b: Array, x: Array, rest: Array) -> Array:
    """Return log I_x(a, b), given also ``rest`` = 1 - x, which keeps its digits near x = 1."""
    shape, (a, b, x, rest) = _flatten(a, b, x, rest)
    mirrored = x > rest
    a, b, x = np.where(mirrored, b, a), np.where(mirrored, a, b), np.minimum(x, rest)
    lower = special.betainc(a, b, x)
    upper = 1 - lower
    thin = upper < 0.01
    upper[thin] = special.betaincc(a[thin], b[thin], x[thin])
    in_lower = lower < upper
    tail = np.minimum(lower, upper)
    log_tail = np.log(tail)

    far = (tail < _FAR) & (x > 0) & (a + b < np.inf)
    a, b, x, low = a[far], b[far], x[far], in_lower[far]
    kernel = a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b)
    a, b, x = np.where(low, a, b), np.where(low, b, a), np.where(low, x, 1 - x)

    def term(n: int) -> tuple[Array, Array]:  # DLMF 8.17.22
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)), 1.0

    log_tail[far] = kernel - np.log(a * _continued_fraction(np.ones_like(x), term))
    return np.where(in_lower ^ mirrored, log_tail, log1mexp(log_tail)).reshape(shape)


@elementwise
@np.errstate(all="ignore")
def log_erfcx_drop(x: Array, width: Array) -> Array:
    """Return log(erfcx(x) - erfcx(x + width)) for x > -1, however narrow the interval."""
    middle = x + width / 2
    log_slope = np.where(
        middle > 1e3,
        np.log1p(-1.5 / middle**2) - 2 * np.log(middle) - 0.5 * np.log(np.pi),
        np.log(2 / np.sqrt(np.pi) - 2 * middle * special.erfcx(middle)),
    )
    return np.where(
        width < 1e-5 * np.maximum(middle, 1),
        np.log(width) + log_slope,
        np.log(special.erfcx(x) - special.erfcx(x + width)),
    )


@np.errstate(all="ignore")
def ratio_gap(a: Array, b: Array, difference: Array = None) -> Array:
    """Return r - 1 - log r at r = a / b; ``difference`` is a - b, if it is known better."""
    x = np.asarray((a - b if difference is None else difference) / b)
    gap = np.asarray(x - np.log1p(x))
    close = np.abs(x) < 1e-3
    small = x[close]
    gap[close] = small**2 * np.polyval([1 / 6, -1 / 5, 1 / 4, -1 / 3, 1 / 2], small)
    extreme = (x < -0.99) | (x == np.inf)
    if extreme.any():
        gap = np.where(extreme, x - (np.log(a) - np.log(b)), gap)
    return gap


@np.errstate(all="ignore")
def log_gamma_excess(a: Array) -> Array:
    """Return gammaln(a) - (a log a - a), which grows only as log a."""
    series = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / (a * a)) / a
    log_a = np.log(a)
    return np.where(a > 15, LOG_SQRT_2PI - 0.5 * log_a + series, special.gammaln(a) - a * log_a + a)


@np.errstate(all="ignore")
def _log_gamma_tails(a: Array, x: Array) -> tuple[Array, Array]:
    shape, (a, x) = _flatten(a, x)
    tail = special.gammainc(a, x)
    in_upper = tail > 0.9
    tail[in_upper] = special.gammaincc(a[in_upper], x[in_upper])
    log_tail = np.log(tail)

    # At large shapes, SciPy cuts its series short from 4.5 standard deviations outwards.
    far = (tail < np.where(a > 1e4, 1e-5, _FAR)) & (x > 0) & (a + x < np.inf)
    for side, fraction in ((far & ~in_upper, _lower_fraction), (far & in_upper, _upper_fraction)):
        a_far, x_far = a[side], x[side]
        kernel = -a_far * ratio_gap(x_far, a_far) - log_gamma_excess(a_far)
        log_tail[side] = kernel - np.log(fraction(a_far, x_far))
    log_rest = log1mexp(log_tail)
    return (
        np.where(in_upper, log_rest, log_tail).reshape(shape),
        np.where(in_upper, log_tail, log_rest).reshape(shape),
    )


def _lower_fraction(a: Array, x: Array) -> Array:
    """x^a exp(-x) over the lower incomplete gamma function, for x < a."""
    return _continued_fraction(a - x, lambda n: (n * x, a - x + n))


def _upper_fraction(a: Array, x: Array) -> Array:
    """x^a exp(-x) over the upper incomplete gamma function, for x > a."""
    return _continued_fraction(x - a + 1, lambda n: (n * (a - n), x - a + 2 * n + 1))


def _continued_fraction(first: Array, term: Callable[[int], tuple[Array, Array]]) -> Array:
    """Evaluate first + a_1 / (b_1 + a_2 / (b_2 + ...)) by Lentz's method; NaN if it stalls."""
    value, forward, backward = first, first, np.zeros_like(first)
    moving = np.ones(first.shape, dtype=bool)
    previous = np.inf
    for n in range(1, 1000):
        if not moving.any():
            break
        top, bottom = term(n)
        forward, backward = bottom + top / forward, 1 / (bottom + top * backward)
        value = np.where(moving, value * (forward * backward), value)
        # Even and odd terms can differ greatly in size, so both must have died out.
        change = np.abs(forward * backward - 1)
        moving &= change + previous > 1e-14
        previous = change
    return np.where(moving, np.nan, value)


def _flatten(*args: Array) -> tuple[tuple[int, ...], list[Array]]:
    arrays = np.broadcast_arrays(*(np.asarray(arg, dtype=float) for arg in args))
    return arrays[0].shape, [array.ravel() for array in arrays]
