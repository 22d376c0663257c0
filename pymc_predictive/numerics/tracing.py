"""Hooks that let one piece of NumPy code run on arrays and be traced into a program."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A NumPy array, or a program node standing in for one."""


def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make a broadcasting function of float arrays traceable as a single operation.

    Its body only ever sees arrays, so it may branch, mask and iterate.
    """

    @wraps(function)
    def dispatch(*args: Array) -> Array:
        for arg in args:
            if hasattr(arg, "trace_elementwise"):
                return arg.trace_elementwise(dispatch, args)
        return function(*args)

    return dispatch


def anchor(x: Array) -> Array:
    """Return a value near ``x`` that, in a program, is the same for all posterior draws.

    Expanding a square around it turns work per (point, draw) pair into a matrix product
    without losing digits.
    """
    return x.trace_anchor() if hasattr(x, "trace_anchor") else x
