"""Exact directional derivatives of a program with respect to one array."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pymc_predictive.bridge.calculus import opaque_tangent
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import Node, variable
from pymc_predictive.program.tangents import tangents


class Derivatives:
    """The outputs of ``function(x)``, and their derivatives of any order.

    A point or a direction has the shape of x, or one more axis at the end for many at once. That
    axis takes the place of the draws, and the results end in it too.
    """

    def __init__(
        self,
        function: Callable[[Node], Sequence[Node]],
        shape: tuple[int, ...],
        evaluator: Evaluator | None = None,
    ) -> None:
        self._function, self._shape = function, shape
        self._evaluator = replace(evaluator or Evaluator(Draws.single({}), {}, {}), plans={})
        self._programs: dict[tuple[Node, ...], Sequence[Node]] = {}

    def _program(self, inputs: tuple[Node, ...]) -> Sequence[Node]:
        if inputs not in self._programs:
            self._programs[inputs] = (
                self._function(inputs[0])
                if len(inputs) == 1
                else tangents(self._program(inputs[:-1]), {inputs[0]: inputs[-1]}, opaque_tangent)
            )
        return self._programs[inputs]

    def __call__(self, point: np.ndarray, *directions: np.ndarray) -> list[np.ndarray]:
        """The outputs at the point, differentiated once along each direction."""
        arrays = (point, *directions)
        given: dict[str, dict[str, np.ndarray]] = {"data": {}, "latent": {}}
        inputs = []
        for x in arrays:
            # A direction given twice is one input, so that the terms it shares are computed once.
            name = f"derivative::{[x is other for other in arrays].index(True)}"
            kind = "latent" if x.ndim > len(self._shape) else "data"
            given[kind][name] = x
            inputs.append(variable(kind, name, [n == 1 for n in self._shape]))
        count = max((x.shape[-1] for x in given["latent"].values()), default=1)
        evaluator = replace(
            self._evaluator,
            draws=Draws.independent(given["latent"], count),
            data={**self._evaluator.data, **given["data"]},
        )
        found = evaluator.by_draw(dict(enumerate(self._program(tuple(inputs)))))
        return [x if given["latent"] else x[..., 0] for x in found.values()]

    def hessian(self, point: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The second derivatives of a single scalar output along the columns of ``basis``."""
        found = np.empty((basis.shape[1],) * 2)
        for k, column in enumerate(basis.T):
            found[k, k:] = found[k:, k] = self(point, column, basis[:, k:])[0]
        return found
