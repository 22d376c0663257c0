"""The differential geometry of a curved exponential family at one point.

Everything is held in orthonormal frames: of the model, in which the Fisher information is the
identity, and of the family around it, in which theta and eta change alike. Sums over an index then
need no metric. The family's arrays are (factors, m, ...), so that nothing grows as rows squared.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.bridge import calculus
from pymc_predictive.errors import PredictiveError
from pymc_predictive.information.chart import Chart, continuous
from pymc_predictive.information.derivatives import Derivatives
from pymc_predictive.information.embedding import Embedding
from pymc_predictive.predictive.constructors import EventDims, read
from pymc_predictive.program import build
from pymc_predictive.program.ensemble import restricted
from pymc_predictive.program.node import variables

_ROUNDING = 1e-10
# Beyond this condition number of the family's own information, few digits would be left.
_WORST_CONDITION = 1e10


class Bend(NamedTuple):
    """The second derivatives along one frame vector c and each frame vector a."""

    e_connection: np.ndarray
    """The inner products of theta_ca with each frame vector b, as [a, b]."""
    m_connection: np.ndarray
    theta: np.ndarray
    eta: np.ndarray


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner products of vectors of the family, which may run along a last axis of each."""
    return np.tensordot(a, b, ((0, 1), (0, 1)))


def finite(x: np.ndarray, what: str) -> np.ndarray:
    """Derivatives, if they exist."""
    if not np.isfinite(x).all():
        raise PredictiveError(
            f"{what} is not smooth at this point: it has a kink or a pole there, or a parameter is "
            "on the edge of its range. Choose another point."
        )
    return x


class Manifold:
    """A model at a point, inside a family."""

    def __init__(
        self, point: Any, model: Any, var_name: str | None, event_dims: EventDims, family: Any
    ) -> None:
        reading = read(None, model, var_name, event_dims)
        self.graph, self.state = reading.graph, reading.at_point("truth", point)
        source, self.name = self.state.source, self.state.pmap.var_name
        names = continuous(self.graph, variables(source.law.nodes, "latent"))
        self.embedding = embedding = Embedding.of(source, self.name, family)
        observed = calculus.readers(self.graph, self.graph.model.observed_RVs, names)
        if len(observed) > 1:
            raise PredictiveError(
                f"{[x.name for x in observed]} all inform the latents of {self.name!r}, so one of "
                "them alone is not a replicate of the data. Pass a model with just that one."
            )
        values = {name: source.draws.values[name][..., 0] for name in names}
        self.chart = Chart.own(self.graph, values, "The value of ")
        nodes = embedding.coordinates(embedding.centred(embedding.params))
        self._coordinates = self.chart.derivatives(nodes, source.evaluator)
        self._factor_information()
        self._orthonormalise()

    def _flat(self, x: np.ndarray) -> np.ndarray:
        """An array of the family, with one axis for all the factors."""
        found = x.reshape(-1, *x.shape[len(self.embedding.shape) :])
        return finite(found, f"The likelihood of {self.name!r}")

    def _imprecise(self) -> PredictiveError:
        return PredictiveError(
            f"At this point, the statistics of {self.embedding.family!r} are constant or so nearly "
            f"collinear that rounding swamps the geometry of {self.name!r}. Choose a point further "
            "from the edge of the family, or fix the parameters that the model holds fixed."
        )

    def _factor_information(self) -> None:
        """Factor G = d eta / d theta of the whole family as root root', for each factor."""
        embedding = self.embedding
        theta, self._eta_moves = map(
            self._flat, embedding.jacobians(embedding.centred(embedding.values))
        )
        try:
            information = np.linalg.solve(theta.mT, self._eta_moves.mT)
            self._root = np.linalg.cholesky((information + information.mT) / 2)
        except np.linalg.LinAlgError:
            raise self._imprecise() from None
        self._whiten = np.linalg.inv(self._root)
        # The diagonal of the inverse correlation matrix, which is within m^2 of its condition.
        inflation = (self._root**2).sum(axis=2) * (self._whiten**2).sum(axis=1)
        if inflation.max() > _WORST_CONDITION:
            raise self._imprecise()

    def _orthonormalise(self) -> None:
        size = len(self.chart.point)
        slopes = self.derivatives(np.eye(size))[0]
        columns = slopes.reshape(-1, size)
        scale = np.linalg.norm(columns, axis=0)
        # A slope that is rounding error must not be scaled up into a direction of its own.
        scale[scale * np.maximum(np.abs(self.chart.point), 1) < 1e-14] = np.inf
        triangle = np.linalg.qr(columns / scale, "r")
        _, spread, axes = np.linalg.svd(triangle)
        if len(spread) < size or spread[-1] < 1e-7:
            raise PredictiveError(
                f"The model of {self.name!r} is not identified at this point: its Fisher "
                f"information is singular along {self.chart.involved(axes[-1])}. Remove the "
                "redundant parameters, or choose another point."
            )
        self.coframe = triangle * scale
        """From coordinates to the frame, so that the Fisher information is coframe' coframe."""
        self.frame = np.linalg.inv(triangle) / scale[:, None]
        self.tangents = slopes @ self.frame

    def derivatives(self, *directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of theta and of eta, along directions of which the last are several."""
        theta, eta = map(self._flat, self._coordinates(self.chart.point, *directions))
        return self._root.mT @ theta, self._whiten @ eta

    @cached_property
    def from_frame(self) -> np.ndarray:
        """The matrices that take vectors of the family to changes of its usual eta."""
        eta_moves = self._flat(self.embedding.jacobians(self.embedding.values)[1])
        return eta_moves @ np.linalg.solve(self._eta_moves, self._root)

    @np.errstate(all="ignore")
    def scores(self, value: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """T(y) - eta in the frame, (rows, values, entries), of (rows, *event, values) outcomes."""
        embedding, count = self.embedding, len(self.tangents)
        factors = np.arange(count).reshape(self.state.source.size, -1)[rows].ravel()
        family = restricted(embedding.family, embedding.shape, factors)
        params = {name: self._flat(x)[factors] for name, x in embedding.values.items()}
        own = value.shape[value.ndim - 1 - family.event_ndim :]
        y = np.moveaxis(value.reshape(len(factors), *own), -1, 0)
        gap = family.statistic(y, **params) - family.expectation(**params)
        found = np.linalg.inv(self.from_frame)[factors] @ np.moveaxis(gap, 0, -1)
        return found.reshape(len(rows), -1, value.shape[-1]).mT

    @cached_property
    def laplacians(self) -> tuple[np.ndarray, np.ndarray]:
        """The second derivatives of theta and of eta, summed along the frame."""
        theta, eta = self.derivatives(self.frame, self.frame)
        return theta.sum(axis=-1), eta.sum(axis=-1)

    def normal_part(self, x: np.ndarray) -> np.ndarray:
        """Vectors of the family, less their part along the model."""
        return x - self.tangents @ inner(self.tangents, x)

    @cached_property
    def orthogonal_shift(self) -> np.ndarray:
        """Beta*, which is half the mean of the mixture embedding curvature."""
        laplacian = self.laplacians[1]
        normal = self.normal_part(laplacian)
        flat = np.linalg.norm(normal) <= _ROUNDING * np.linalg.norm(laplacian)
        return np.zeros_like(normal) if flat else normal / 2

    def bends(self) -> Iterator[Bend]:
        """All second derivatives, a slice at a time."""
        for column in self.frame.T:
            theta, eta = self.derivatives(column, self.frame)
            yield Bend(inner(theta, self.tangents), inner(eta, self.tangents), theta, eta)

    @cached_property
    def log_volume_slope(self) -> np.ndarray:
        """The trace of the e-connection, which is the slope of log Jeffreys less skewness / 2."""
        return np.array([np.trace(bend.e_connection) for bend in self.bends()])

    @cached_property
    def log_prior(self) -> Derivatives:
        """The prior, if it is a smooth and positive density at the point."""
        prior = self.chart.log_prior(self.graph)
        if not np.isfinite(prior(self.chart.point)[0]):
            raise PredictiveError("The prior is zero at this point. Choose one that it allows.")
        return prior

    @cached_property
    def parallel_shift(self) -> np.ndarray:
        """Alpha*, in the frame."""
        (slope,) = self.log_prior(self.chart.point, self.frame)
        return finite(slope, "The prior") - self.log_volume_slope

    @cached_property
    def parallel_spread(self) -> float:
        """The sum of the derivatives d alpha*^a / d w^a."""
        (curvature,) = self.log_prior(self.chart.point, self.frame, self.frame)
        total = finite(curvature, "The prior").sum()
        metric_slope = inner(self.laplacians[0], self.tangents)
        for c, (e, m, theta, eta) in enumerate(self.bends()):
            column = self.frame[:, c]
            third = self.derivatives(column, column, self.frame)[0]
            total += np.sum((e + m.T) * e) - np.vdot(third, self.tangents) - np.vdot(theta, eta)
            metric_slope += m[:, c]
        return float(total - metric_slope @ self.parallel_shift)

    def _kurtosis(self) -> tuple[float, float]:
        """Psi's fourth derivative contracted twice with the frame, and its rounding error."""
        embedding, shape = self.embedding, (*self.embedding.shape, len(self.embedding.labels))
        theta = self._coordinates(self.chart.point)[0]
        family, known = embedding.family, embedding.structural
        psi = Derivatives(lambda x: [build.reduce("sum", family.log_normalizer(x, **known))], shape)
        # Within one factor, at most m directions carry the same contraction as all d of them.
        few = self._whiten.mT @ np.linalg.qr(self.tangents.mT, "r").mT
        few = few.reshape(*shape, -1)
        terms = [psi(theta, one, one, few, few)[0] for one in np.moveaxis(few, -1, 0)]
        # Along so short a line a smooth function is straight, so any wobble is rounding.
        probe = few @ np.random.default_rng(0).choice([-1.0, 1.0], few.shape[-1])
        line = theta[..., None] + 1e-7 * probe[..., None] * np.arange(8)
        wobble = np.diff(psi(line, *[probe] * 4)[0], 2)
        return float(np.sum(terms)), float(np.abs(wobble).max())

    @cached_property
    def projection_loss(self) -> float:
        """The limit of n^2 KL(mixture || extended plugin), summed over the events."""
        events = self.tangents.reshape(self.state.source.size, -1, len(self.frame))
        gram = events.mT @ events if events.shape[1] > events.shape[2] else events @ events.mT
        skewness = self.laplacians[1] - self.laplacians[0]
        kurtosis, noise = self._kurtosis()
        terms = np.array([kurtosis, 2 * np.sum(gram**2), -np.sum(skewness**2)])
        size = np.abs(terms).sum()
        if not noise <= 1e-5 * size:
            raise self._imprecise()
        return float(terms.sum()) / 8 if terms.sum() > _ROUNDING * size else 0.0
