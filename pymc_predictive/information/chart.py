"""A model's latent variables as functions of one labelled vector of coordinates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pymc_predictive.bridge import calculus
from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.posterior import transforms
from pymc_predictive.errors import PredictiveError
from pymc_predictive.information.derivatives import Derivatives
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import Node, substitute, variables

Point = Mapping[str, np.ndarray]


def values_at(
    evaluator: Evaluator, nodes: Mapping[str, Node], point: Point
) -> dict[str, np.ndarray]:
    """The nodes at one value of each latent."""
    at_point = replace(evaluator, draws=Draws.single(point))
    return dict(zip(nodes, at_point.whole(list(nodes.values())), strict=True))


def continuous(graph: ModelGraph, needed: Collection[str]) -> list[str]:
    """These latents in the model's order, if derivatives with respect to them make sense."""
    names = [name for name in graph.latents if name in needed]
    if not names:
        raise PredictiveError("The likelihood reads no latent variable, so it is a single point.")
    if discrete := [name for name in names if "float" not in graph.latents[name].dtype]:
        raise PredictiveError(
            f"The model is not a curved exponential family, since {discrete} is discrete. Use a "
            "predictive that is built from draws."
        )
    return names


@dataclass(frozen=True)
class Chart:
    """Coordinates for some latents: their own entries, or else PyMC's unconstrained ones."""

    point: np.ndarray
    labels: list[str]
    shapes: dict[str, tuple[int, ...]]
    """The blocks of the vector, under the names by which programs read them."""
    backward: dict[str, Node]
    """The latents that are not blocks themselves."""

    @classmethod
    def of(cls, graph: ModelGraph, point: Point, unconstrained: Collection[str]) -> "Chart":
        """The chart in which the latents named are unconstrained."""
        forward, backward = transforms(graph, unconstrained)
        blocks = {**point, **values_at(graph.evaluator, forward, point)}
        labels = []
        for name, block in blocks.items():
            axes = [range(n) for n in block.shape]
            if name in backward:
                labels += entry_labels(calculus.unconstrained_name(graph, name), axes)
            else:
                coords = map(graph.coords.get, (dim or "" for dim in graph.dims[name]), axes)
                labels += entry_labels(name, list(coords))
        shapes = {f"{k}::free" if k in backward else k: x.shape for k, x in blocks.items()}
        return cls(np.concatenate([x.ravel() for x in blocks.values()]), labels, shapes, backward)

    @classmethod
    def own(cls, graph: ModelGraph, point: Point, what: str) -> "Chart":
        """The user's own coordinates, except for latents with tied entries, as on a simplex."""
        forward = transforms(graph, point)[0]
        # A transform whose bounds are hyperparameters has no value here, and ties no entries.
        known = {k: x for k, x in forward.items() if variables([x], "latent").keys() <= set(point)}
        free = values_at(graph.evaluator, known, point)
        if edge := [name for name, x in free.items() if not np.isfinite(x).all()]:
            raise PredictiveError(
                f"{what}{edge} is on the boundary of its support or beyond it, where the "
                "expansions do not hold. Use a point inside, or a predictive built from draws."
            )
        chart = cls.of(graph, point, [k for k, x in free.items() if x.size < point[k].size])
        for name, x in chart.latents(graph, chart.point).items():
            if not np.allclose(x, point[name], rtol=1e-5, atol=1e-5 * np.abs(x).max()):
                raise PredictiveError(
                    f"The value of {name!r} breaks its constraint, such as a sum of one or zero. "
                    "Give a value that its prior allows."
                )
        return chart

    def derivatives(self, nodes: Sequence[Node], evaluator: Evaluator) -> Derivatives:
        """Programs of the latents, as functions of the coordinates."""
        tied = {x: self.backward.get(k, x) for k, x in variables(nodes, "latent").items()}
        nodes = substitute(nodes, tied)

        def function(vector: Node) -> list[Node]:
            blocks, start = {}, 0
            for name, shape in self.shapes.items():
                stop = start + prod(shape)
                blocks[name], start = build.reshape(vector[start:stop], shape), stop
            return substitute(nodes, {x: blocks[k] for k, x in variables(nodes, "latent").items()})

        return Derivatives(function, self.point.shape, evaluator)

    @property
    def names(self) -> list[str]:
        """The latents, one for each block."""
        return [name.removesuffix("::free") for name in self.shapes]

    def latents(self, graph: ModelGraph, vector: np.ndarray) -> dict[str, np.ndarray]:
        """The latents at these coordinates."""
        nodes = [graph.lower(graph.latents[name]) for name in self.names]
        return dict(zip(self.names, self.derivatives(nodes, graph.evaluator)(vector), strict=True))

    def vector_field(self, graph: ModelGraph, blocks: Mapping[str, Any]) -> Derivatives:
        """One vector from expressions for some blocks, which are named as the labels are."""
        known = [
            calculus.unconstrained_name(graph, k) if k in self.backward else k for k in self.names
        ]
        if unknown := [name for name in blocks if name not in known]:
            raise PredictiveError(
                f"A shift is given for {unknown}, but the parameters are {known}."
            )
        parts = []
        for name, shape in zip(known, self.shapes.values(), strict=True):
            node = calculus.expression(graph, blocks.get(name, 0.0))
            if not variables([node], "latent").keys() <= set(self.names):
                raise PredictiveError(f"The shift of {name!r} may depend only on {self.names}.")
            given = self.derivatives([node], graph.evaluator)(self.point)[0].shape
            if given not in ((), shape):
                raise PredictiveError(f"The shift of {name!r} has shape {given}, not {shape}.")
            parts.append(build.reshape(build.broadcast_to(node, shape), [prod(shape)]))
        return self.derivatives([build.join(parts, 0)], graph.evaluator)

    def log_prior(self, graph: ModelGraph) -> Derivatives:
        """The log density of the prior in these coordinates."""
        node = calculus.log_prior(graph, self.names)
        if above := [name for name in variables([node], "latent") if name not in self.names]:
            raise PredictiveError(
                f"The prior depends on {above}, which the likelihood does not identify. Fix them "
                "at constants, or use a predictive that is built from draws."
            )
        for name, back in self.backward.items():
            node = node + calculus.log_jacobian(
                graph, name, variables([back], "latent")[f"{name}::free"]
            )
        return self.derivatives([node], graph.evaluator)

    def involved(self, direction: np.ndarray) -> list[str]:
        """The labels of the few coordinates that weigh most in a direction."""
        size = np.abs(direction)
        return [self.labels[k] for k in np.flatnonzero(size >= 0.1 * size.max())[:8]]


def entry_labels(name: str, axes: Sequence[Collection[object]]) -> list[str]:
    """A label for each entry of an array, as ArviZ writes them."""
    if not axes:
        return [name]
    return [f"{name}[{', '.join(map(str, index))}]" for index in product(*axes)]
