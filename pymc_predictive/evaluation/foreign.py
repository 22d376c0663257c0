"""A SciPy or PyMC distribution as the truth, for models that are misspecified."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.state import State
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.law import Law, outcome
from pymc_predictive.program.node import Node, make
from pymc_predictive.program.numpy_api import SymbolicGenerator, call
from pymc_predictive.program.ops import Labels, Signature
from pymc_predictive.program.parameter_map import ParameterMap


def as_state(distribution: Any, like: State) -> State:
    """The distribution with the dims of another predictive, broadcast from the right."""
    pmap = like.pmap
    sizes = dict(zip(pmap.dims, like.source.lengths, strict=True))
    if hasattr(distribution, "owner"):
        from pymc_predictive.bridge.standalone import read_distribution

        shape = [sizes[dim] for dim in pmap.order]
        joint = [pmap.order.index(dim) for dim in like.event_dims]
        law, axes = read_distribution(distribution, shape, joint)
        dims = tuple(pmap.order[a] for a in axes)
        return State(
            "truth", ParameterMap(pmap.var_name, law, dims, dims), Draws.single({})
        ).checked()
    if type(distribution).__name__ == "multivariate_normal_frozen":
        params = {"mu": distribution.mean, "cov": distribution.cov}
        dims = like.event_dims or ("multivariate_normal",)
        return State.of_member(
            "truth", pmap.var_name, families.MvNormal(), params, dims[:1], [distribution.dim], {}
        )
    if hasattr(distribution, "dist") and hasattr(distribution, "ppf"):
        law = _frozen(distribution, like, sizes)
    elif hasattr(distribution, "icdf") and not np.ndim(distribution.support()[0]):
        law = _of_methods(distribution, like)
    elif hasattr(distribution, "rvs") and len(like.event_dims) == 1:
        law = _multivariate(distribution, like)
    else:
        raise PredictiveError(
            "The truth must be a Predictive, a frozen SciPy distribution with the same event dims "
            "(such as stats.norm(mu); the newer stats.Normal needs scalar parameters), or a PyMC "
            f".dist(), but is a {type(distribution).__name__}."
        )
    dims = pmap.dims[len(pmap.dims) - len(law.rulers) :]
    return State("truth", ParameterMap(pmap.var_name, law, dims, dims), Draws.single({}))


def _scalar_law(
    name: str,
    like: State,
    batch: bool,
    discrete: bool,
    method: Callable[..., Node],
    ends: Sequence[Any],
) -> Law:
    """A law from its elementwise "logp", "logcdf" and "ppf"; event dims make it a product."""
    lengths = like.source.lengths if batch else like.source.event_shape
    y, rulers = outcome(len(lengths)), tuple(map(build.zeros, lengths))
    uniform = SymbolicGenerator().uniform(build.broadcast_to(0.0, lengths), 1.0)
    formulas = {
        "logp": method("logp", y),
        "logcdf": method("logcdf", y),
        "draw": method("ppf", uniform),
    }
    formulas |= {
        key: build.pad(build.as_node(x), y.ndim)
        for key, x in zip(("lower", "upper"), ends, strict=True)
    }
    joint = len(like.event_dims)
    return Law(name, None, {}, rulers, y.ndim - joint, joint, formulas, discrete=discrete)


def _frozen(frozen: Any, like: State, sizes: dict[str, int]) -> Law:
    order, discrete = like.pmap.order, hasattr(frozen, "logpmf")
    values = [
        np.asarray(x, float) for x in (*frozen.args, *frozen.kwds.values(), *frozen.support())
    ]
    if np.isnan(values[-1]).any():
        raise PredictiveError(f"The parameters of scipy.stats.{frozen.dist.name} are invalid.")
    batch = any(x.ndim for x in values)
    if batch:
        try:
            values = [np.broadcast_to(x, [sizes[dim] for dim in order]) for x in values]
        except ValueError:
            raise PredictiveError(
                f"The truth's parameters do not broadcast to the predictive's {sizes}."
            ) from None
        values = [x.transpose([order.index(dim) for dim in sizes]) for x in values]
    count, keys = len(frozen.args), list(frozen.kwds)

    def method(name: str, x: Node) -> Node:
        function = getattr(
            frozen.dist, {"logp": "logpmf" if discrete else "logpdf"}.get(name, name)
        )
        return call(
            lambda y, *ps: function(y, *ps[:count], **dict(zip(keys, ps[count:], strict=True))),
            [x, *values[:-2]],
        )

    return _scalar_law(frozen.dist.name, like, batch, discrete, method, values[-2:])


def _of_methods(distribution: Any, like: State) -> Law:
    """One of SciPy's newer distribution objects, with scalar parameters."""
    discrete = bool(distribution.pmf(distribution.median()) > 0)
    names = {"logp": "logpmf" if discrete else "logpdf", "logcdf": "logcdf", "ppf": "icdf"}

    def method(name: str, x: Node) -> Node:
        return call(getattr(distribution, names[name]), [x])

    return _scalar_law(
        type(distribution).__name__, like, False, discrete, method, distribution.support()
    )


@dataclass(frozen=True, eq=False)
class _Vectors:
    """A SciPy distribution of vectors as an opaque density, or as an opaque sampler."""

    frozen: Any
    output: Labels

    def signature(self, ndims: Labels) -> Signature:
        return Signature(((0,),), self.output, frozenset([0]))

    def run(self, arrays: Sequence[np.ndarray], rng: Any = None, count: int = 0) -> np.ndarray:
        if rng is not None:
            return self.frozen.rvs(size=count, random_state=rng).reshape(count, -1).T[:, None] * 1.0
        y = arrays[0][..., 0]
        density = getattr(self.frozen, "logpdf", None) or self.frozen.logpmf
        # SciPy's Dirichlet alone takes the components first.
        return np.reshape(
            density(y if "dirichlet_frozen" in type(self.frozen).__name__ else y.T), (-1, 1)
        )


def _multivariate(frozen: Any, like: State) -> Law:
    ruler = build.zeros(np.size(frozen.rvs(random_state=0)))
    formulas = {
        "logp": make("opaque", [outcome(1)], _Vectors(frozen, ())),
        "draw": make("opaque_random", [ruler], _Vectors(frozen, (0,))),
    }
    return Law(
        type(frozen).__name__,
        None,
        {},
        (ruler,),
        0,
        0,
        formulas,
        discrete=hasattr(frozen, "logpmf"),
    )
