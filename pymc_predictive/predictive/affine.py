"""A Gaussian extended plugin that needs no posterior draws.

Where the mean is affine in some coefficients, the projection at any row depends only on their mean
and covariance, and on the mean of the noise variance. These are held as the d + 1 vertices of a
simplex with the same two moments, so that the one evaluator serves here too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
import pandas as pd
from scipy import linalg

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.independent import Independent
from pymc_predictive.predictive.groups import Relabelling
from pymc_predictive.predictive.state import State
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.linearity import drawn, is_affine
from pymc_predictive.program.node import (
    DATA,
    SHAPE,
    Node,
    constant,
    make,
    rewrite,
    substitute,
    toposort,
    variable,
    variables,
)
from pymc_predictive.program.ops import TRANSIENT_OPS
from pymc_predictive.program.parameter_map import Dims, ParameterMap

_TARGETS: dict[type, tuple[type, ...]] = {
    families.Normal: (families.Normal, families.IsotropicNormal, families.MvNormal),
    families.LogNormal: (families.LogNormal,),
    families.MvNormal: (families.IsotropicNormal, families.MvNormal),
}


class _NeedsDraws(Exception):
    """The first two moments do not determine the projection, or would save nothing."""


def _coefficients(output: Node, sums: bool) -> list[Node]:
    """The largest parts of an expression that read latents and no data."""
    varying = drawn([output])

    def is_coefficient(x: Node) -> bool:
        return x in varying and not x.varies & (DATA | SHAPE) and x.op not in ("shuffle", "fill")

    nodes = toposort([output], stop=lambda x: is_coefficient(x) or x not in varying)
    found = list(filter(is_coefficient, nodes))
    if not is_affine([output], found, sums):
        raise _NeedsDraws
    return found


@dataclass
class _Summary:
    """The new latents, as they are collected."""

    state: State
    values: dict[str, np.ndarray] = field(default_factory=dict)
    dims: dict[str, Dims] = field(default_factory=dict)
    populations: dict[str, Node | str] = field(default_factory=dict)

    @property
    def pmap(self) -> ParameterMap:
        return self.state.pmap

    @property
    def weights(self) -> np.ndarray:
        return self.state.draws.weights[self.state.draws.weights > 0]

    def dims_of(self, node: Node) -> Dims:
        origins = (self.pmap.law.axis_map[node, axis] for axis in range(node.ndim))
        return tuple(min(filter(None, map(self.pmap.dim_of, own)), default=None) for own in origins)

    def add(self, like: Node, values: np.ndarray, dims: Dims) -> Node:
        """A latent for these draws, named after the latents that they are computed from."""
        name = like.name if like.op == "input" else f"f({', '.join(variables([like], 'latent'))})"
        while name in self.values:
            name += "'"
        self.values[name], self.dims[name] = values, dims
        return self.latent(name)

    def latent(self, name: str) -> Node:
        sizes = zip(self.values[name].shape, self.dims[name], strict=False)
        return variable("latent", name, [n == 1 and not dim for n, dim in sizes])

    def length(self, node: Node) -> Node:
        """A length that was read from the old latents, which follows its dim if it has one."""
        source, axis = node.inputs[0], node.attrs[0]
        dim = self.pmap.dim_of((source, axis))
        for name, dims in self.dims.items():
            if dim and dim in dims:
                return build.length(self.latent(name), dims.index(dim))
        return constant(self.state.source.evaluator.whole([node])[0])

    def evaluate(self, nodes: Sequence[Node], **lengths: int) -> list[np.ndarray]:
        evaluator = self.state.source.evaluator
        evaluator = replace(evaluator, dims={**evaluator.dims, **lengths})
        return list(evaluator.by_draw(dict(enumerate(nodes))).values())

    def add_population(self, dim: str, new: dict[Node, Node]) -> None:
        """An unseen group's coefficients: their mean given the draw, plus Gaussian noise."""
        own = {old: x for old, x in new.items() if dim in self.dims[x.name]}
        unseen = Relabelling(self.pmap, self.pmap.law, dim, pd.Index([object()]), self.pmap.data)
        try:
            priors = unseen.priors
            unseen.check_separable()
        except PredictiveError as error:
            self.populations |= {
                x.name: str(error).partition(": ")[2].rstrip(".") for x in own.values()
            }
            return
        parents = variables(priors.values(), "latent").values()
        if (
            any(x.name in self.populations for x in own.values())
            or any(x not in priors and x.kind not in ("dim", "data") for x, _ in unseen.members)
            or any(x.name in self.pmap.populations and x not in priors for x in parents)
            or variables(priors.values(), "data")
        ):
            raise _NeedsDraws
        effects = list(own)
        while not priors.keys().isdisjoint(toposort(effects, stop=lambda x: x.op == "length")):
            effects = _with_priors(effects, priors)
        noises = [x for x in toposort(effects) if x.op == "noise"]
        if any(x.attrs[0] != "standard_normal" for x in noises) or not is_affine(effects, noises):
            raise _NeedsDraws

        shapes = [x.shape[:-1] for x in self.evaluate([x.inputs[0] for x in noises], **{dim: 1})]
        sizes = [prod(shape) for shape in shapes]

        def at(noise: np.ndarray) -> list[np.ndarray]:
            parts = zip(noises, np.split(noise, np.cumsum(sizes)[:-1]), shapes, strict=True)
            given = {x: constant(part.reshape(shape)) for x, part, shape in parts}
            return self.evaluate(substitute(effects, given), **{dim: 1})

        means = at(np.zeros(sum(sizes)))
        columns = [_flat(at(unit)) - _flat(means) for unit in np.eye(sum(sizes))]
        loadings = np.linalg.qr(
            (np.hstack(columns) * np.sqrt(np.tile(self.weights, len(columns)))).T, "r"
        ).T
        ruler = build.length(variable("dim", dim, [False]), 0)
        template = build.broadcast_to(0.0, [ruler, loadings.shape[1]])
        noise = make("noise", [template], "standard_normal", noises[0].attrs[1])
        blocks = np.split(loadings, np.cumsum([prod(x.shape[:-1]) for x in means])[:-1])
        for (old, latent), mean, block in zip(own.items(), means, blocks, strict=True):
            dims = self.dims[latent.name]
            axis, rank = dims.index(dim), latent.ndim
            centre = self.add(old, mean, tuple(None if other == dim else other for other in dims))
            loading = constant(block.reshape(*mean.shape[:-1], -1))
            spread = build.contract(loading, range(rank + 1), noise, [axis, rank], range(rank))
            self.populations[latent.name] = centre + spread


def _with_priors(nodes: list[Node], priors: dict[Node, Node]) -> list[Node]:
    def replaced(node: Node, inputs: list[Node]) -> Node | None:
        return node if node.op == "length" else priors.get(node)

    return rewrite(nodes, replaced)


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.vstack([x.reshape(-1, x.shape[-1]) for x in arrays])


def _simplex(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """D + 1 equally weighted points with the mean and covariance of d-dimensional draws."""
    mean = draws @ weights
    factor = np.linalg.qr(((draws - mean[:, None]) * np.sqrt(weights)).T, "r").T
    count = factor.shape[1] + 1
    return mean[:, None] + np.sqrt(count) * factor @ linalg.helmert(count)


def _summarise(state: State) -> State:
    pmap, law, target = state.pmap, state.pmap.law, state.target
    target = target.base if isinstance(target, Independent) else target
    if type(target) not in _TARGETS.get(type(law.family), ()):
        raise _NeedsDraws
    # A predictive that cannot be stored whole is stored against its model, by the draws' names.
    if pmap.front_end or any(x.op in TRANSIENT_OPS for x in toposort(pmap.nodes)):
        raise _NeedsDraws
    checks = [x for x in law.conditions if variables([x], "latent")]
    if any(x.varies & DATA for x in checks):
        raise _NeedsDraws
    state.source.validate()
    spread = "cov" if "cov" in law.params else "sigma"
    coefficients = _coefficients(law.params["mu"], sums=True)
    scales = _coefficients(law.params[spread], sums=spread == "cov")
    if pmap.populations and any(x.op == "reshape" for x in toposort(coefficients)):
        raise _NeedsDraws
    evaluator = state.source.evaluator
    size = sum(prod(map(int, evaluator.whole(build.shape(x)))) for x in coefficients)
    if not 0 < 2 * size <= len(state.draws):
        raise _NeedsDraws

    summary = _Summary(state)
    means, noise = (
        {
            x: summary.add(x, values, summary.dims_of(x))
            for x, values in zip(nodes, summary.evaluate(nodes), strict=True)
        }
        for nodes in (coefficients, scales)
    )
    averaged = {x.name: summary.values[x.name] for x in noise.values()}
    if spread == "sigma" and any((x <= 0).any() for x in averaged.values()):
        raise _NeedsDraws
    groups = (dim for name in pmap.populations for dim in pmap.variable_dims[name])
    for dim in dict.fromkeys(dim for dim in groups if dim and dim in _indexed_dims(pmap)):
        if any(dim in summary.dims[x.name] for x in noise.values()):
            raise _NeedsDraws
        summary.add_population(dim, means)

    joint = {name: x for name, x in summary.values.items() if name not in averaged}
    points = _simplex(_flat(list(joint.values())), summary.weights)
    count = points.shape[1]
    parts = np.split(points, np.cumsum([prod(x.shape[:-1]) for x in joint.values()])[:-1])
    values = {
        name: part.reshape(*x.shape[:-1], count)
        for (name, x), part in zip(joint.items(), parts, strict=True)
    }
    for name, x in averaged.items():
        mean = x @ summary.weights if spread == "cov" else np.sqrt(x**2 @ summary.weights)
        values[name] = np.repeat(np.asarray(mean)[..., None], count, -1)

    def restated(new: dict[Node, Node]) -> Callable[[Node, list[Node]], Node | None]:
        def change(node: Node, inputs: list[Node]) -> Node | None:
            if node.op == "length" and not node.varies & (DATA | SHAPE):
                return summary.length(node)
            return new.get(node)

        return change

    params = {
        name: rewrite([law.params[name]], restated(new))[0]
        for name, new in (("mu", means), (spread, noise))
    }
    rulers = tuple(rewrite(law.rulers, restated(noise | means)))
    conditions = {x: text for x, text in law.conditions.items() if x not in checks}
    law = replace(law, params=params, rulers=rulers, conditions=conditions)
    containers = {name: dims for name, dims in pmap.variable_dims.items() if name in pmap.data}
    pmap = replace(
        pmap, law=law, populations=summary.populations, variable_dims=summary.dims | containers
    )
    draws = Draws.independent({name: values[name] for name in pmap.latents}, count)
    return replace(state, pmap=pmap, draws=draws, notes={**state.notes, "moments_only": 1.0})


def _indexed_dims(pmap: ParameterMap) -> set[str | None]:
    """The dims that an index or the outcome runs along."""
    axes, outcome = pmap.law.axis_map, pmap.law.anchored
    along = [axis for axis, _ in axes.gathers] + [(outcome, a) for a in range(outcome.ndim)]
    return {pmap.dim_of(origin) for axis in along for origin in axes[axis]}


def without_draws(state: State) -> State:
    """An extended plugin in terms of two moments, where those are enough."""
    try:
        return _summarise(state)
    except _NeedsDraws:
        return state
