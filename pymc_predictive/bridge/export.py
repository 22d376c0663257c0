"""A predictive as an unnamed PyMC distribution."""

from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from pymc_predictive.bridge.compat import GRADIENT_METHOD
from pymc_predictive.bridge.likelihoods import distribution_of
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.isotropic_normal import IsotropicNormal
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.numerics.tails import log_tail
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.scalar_view import ScalarView, sample

# PyMC's own Mixture holds every draw's parameters at every row.
_MOST_NATIVE_PARAMETERS = 2**23
_TYPICAL_DRAWS = 65


def distribution(ensemble: Ensemble) -> Variable:
    """PyMC's own distribution or mixture where one fits, and else a ``CustomDist``."""
    law, draws = ensemble.law, ensemble.draws
    if law.family is None or ensemble.integrates or not _is_native(law.family):
        return _custom(ensemble)
    if len(draws) == 1:
        params = ensemble.parameters()
        return _member(
            law.family, {k: x.reshape(ensemble.shape + x.shape[1:]) for k, x in params.items()}
        )
    if (
        law.joint_ndim
        or ensemble.size * len(draws) * prod(ensemble.event_shape) ** 2 > _MOST_NATIVE_PARAMETERS
    ):
        return _custom(ensemble)
    params = ensemble.evaluator.by_draw(law.params)
    batch = law.batch_ndim
    components = _member(law.family, {k: np.moveaxis(x, -1, batch) for k, x in params.items()})
    return pm.Mixture.dist(draws.weights[draws.weights > 0], components)


def _is_native(family: Family) -> bool:
    return (
        isinstance(family, IsotropicNormal | LowRankNormal) or distribution_of(family) is not None
    )


def _member(family: Family, params: Params) -> Variable:
    if isinstance(family, IsotropicNormal):
        return pm.Normal.dist(params["mu"], params["sigma"][..., None])
    if isinstance(family, LowRankNormal):
        return pm.MvNormal.dist(params["mu"], family.covariance(**params).matrix())
    return distribution_of(family).dist(**params)


def _queries(
    ensemble: Ensemble, value: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Values as one (1-value) query each, their rows, and the shape of the result."""
    event = ensemble.event_shape
    shape = np.broadcast_shapes(value.shape[: value.ndim - len(event)], ensemble.shape)
    rows = np.broadcast_to(np.arange(ensemble.size).reshape(ensemble.shape), shape).ravel()
    return np.broadcast_to(value, shape + event).reshape(-1, *event, 1).astype(float), rows, shape


class _Density(Op):
    """The ensemble's "logp" or "logcdf" or, with ``slope``, its gradient by central differences."""

    def __init__(
        self, ensemble: Ensemble, name: str, step: np.ndarray, slope: bool = False
    ) -> None:
        self.ensemble, self.name, self.step, self.slope = ensemble, name, step, slope

    def make_node(self, value: Any) -> Apply:
        value = pt.as_tensor_variable(value)
        value = pt.broadcast_arrays(value, pt.zeros(self.ensemble.lengths))[0]
        ndim = value.ndim - (0 if self.slope else self.ensemble.law.event_ndim)
        return Apply(self, [value], [pt.tensor(dtype="float64", shape=value.type.shape[:ndim])])

    def _evaluate(self, value: np.ndarray) -> np.ndarray:
        y, rows, shape = _queries(self.ensemble, value)
        if self.name == "logp":
            return self.ensemble.log_mean("logp", y, rows).reshape(shape)
        return log_tail(ScalarView(self.ensemble), rows, y, upper=False).reshape(shape)

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        (value,) = inputs
        if not self.slope:
            outputs[0][0] = self._evaluate(value)
            return
        event, slope = self.ensemble.event_shape, np.empty(value.shape)
        for index in np.ndindex(event):
            shift = np.zeros(value.shape)
            shift[..., *index] = self.step[..., *index]
            with np.errstate(invalid="ignore"):
                rise = self._evaluate(value + shift) - self._evaluate(value - shift)
            slope[..., *index] = rise / (2 * shift[..., *index])
        outputs[0][0] = slope


def _gradient(
    op: _Density, inputs: list[Variable], _: Any, cotangents: list[Variable]
) -> list[Variable]:
    slope = _Density(op.ensemble, op.name, op.step, slope=True)(*inputs)
    return [slope * pt.shape_padright(cotangents[0], op.ensemble.law.event_ndim)]


setattr(_Density, GRADIENT_METHOD, _gradient)


def _custom(ensemble: Ensemble) -> Variable:
    law, lengths = ensemble.law, ensemble.lengths

    def draws(count: int, rng: np.random.Generator) -> np.ndarray:
        found = sample(ensemble, ensemble.choose(count, rng), rng)
        return np.moveaxis(found, -1, 0).reshape(count, *lengths)

    def random(template: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        shape = (*(ensemble.shape if size is None else size), *ensemble.event_shape)
        return draws(prod(shape) // prod(lengths), rng).reshape(shape)

    typical = draws(_TYPICAL_DRAWS, np.random.default_rng(0))
    spread = np.median(np.abs(typical - np.median(typical, axis=0)), axis=0)
    step = np.array(1e-6 * np.where(spread > 0, spread, 1.0))
    centre = typical[0] if law.event_ndim else np.median(typical, axis=0)
    event = ",".join(f"e{k}" for k in range(law.event_ndim))
    return pm.CustomDist.dist(
        np.zeros(lengths),
        logp=lambda value, _: _Density(ensemble, "logp", step)(value),
        logcdf=None
        if law.event_ndim
        else lambda value, _: _Density(ensemble, "logcdf", step)(value),
        random=random,
        support_point=lambda rv, *_: pt.broadcast_to(centre, rv.shape).astype(rv.dtype),
        signature=f"({event})->({event})",
        dtype="int64" if law.discrete else "float64",
        class_name="Predictive",
    )
