"""Read a model's mean as an offset plus a design matrix times coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from pymc_predictive.program import build, linearity
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.node import Node, substitute, toposort, variable

_STEP = 2.0**100


def flat(ensemble: Ensemble, parameter: str) -> Node:
    """A parameter of the likelihood as one vector over all rows."""
    law = ensemble.law
    return build.reshape(build.fill(law.params[parameter], dict(enumerate(law.rulers))), [-1])


def reads_latents(node: Node) -> set[Node]:
    """The parts of an expression that depend on the value of a latent variable."""
    return linearity.drawn([node])


@dataclass(frozen=True)
class LinearMean:
    """Every mean is affine in something: the coefficients are its outermost nonlinear parts."""

    training: Ensemble

    @cached_property
    def coefficients(self) -> dict[Node, tuple[int, ...]]:
        """Their shapes."""
        mean = self.training.law.params["mu"]
        drawn = reads_latents(mean)

        def is_coefficient(node: Node) -> bool:
            return not linearity.is_affine_step(node, drawn)

        nodes = toposort([mean], stop=lambda x: x not in drawn or is_coefficient(x))
        return {
            x: tuple(map(int, self.training.evaluator.whole(build.shape(x))))
            for x in nodes
            if x in drawn and is_coefficient(x)
        }

    @property
    def size(self) -> int:
        return sum(map(prod, self.coefficients.values()))

    def at(self, rows: Ensemble) -> tuple[np.ndarray, np.ndarray]:
        """The offset and the design, from the mean at zero and at each unit vector."""
        count, start = self.size + 1, 1
        # The latents themselves are still read for their shapes.
        values = {
            name: np.broadcast_to(x[..., :1], (*x.shape[:-1], count))
            for name, x in rows.draws.values.items()
        }
        new = {}
        for k, (node, shape) in enumerate(self.coefficients.items()):
            new[node] = variable("latent", f"coefficient::{k}", node.broadcast)
            # A long step keeps a large offset from rounding the design.
            values[new[node].name] = _STEP * np.eye(prod(shape), count, start).reshape(
                *shape, count
            )
            start += prod(shape)
        evaluator = replace(rows.evaluator, draws=Draws.independent(values, count))
        (means,) = evaluator.by_draw({0: substitute([flat(rows, "mu")], new)[0]}).values()
        return means[:, 0], (means[:, 1:] - means[:, :1]) / _STEP
