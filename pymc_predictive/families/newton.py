"""Newton's method on many equations at once."""

from collections.abc import Callable

import numpy as np

from pymc_predictive.numerics.tracing import Array


def newton(step: Callable[[Array], Array], start: Array) -> Array:
    """Add ``step(x)`` to x until it settles; NaN where it does not.

    On a convex, decreasing function it cannot overshoot, if it starts below the root.
    """
    x = start
    for _ in range(200):
        change = step(x)
        x = x + change
        # Convergence is quadratic, so the error left is the square of this.
        moving = np.abs(change) > 1e-7 * np.abs(x)
        if not moving.any():
            break
    return np.where(moving, np.nan, x)
