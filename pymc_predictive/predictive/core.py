"""The ``Predictive`` that every constructor returns."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive import answers, checks, monte_carlo, queries, summary
from pymc_predictive.predictive.chunked import Answer, Chunks, is_lazy
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import query

Seed = int | Sequence[int] | np.random.Generator | np.random.SeedSequence | None


class Predictive:
    """The distribution of one new observation at each row.

    It is an immutable snapshot: later changes to the model or the trace do not reach it, and
    threads may share it. Build one with `mixture`, `extended_plugin`, `plugin` or `truth`.

    Results carry the model's dims and coords. Arrays, lists and pandas objects broadcast against
    them as in NumPy, and a ``DataArray`` aligns by name and label.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     x = pm.Data("x", [0.0, 1.0, 2.0])
    ...     _ = pm.Normal("y", pm.Normal("b") * x, 1.0, observed=[0.1, 0.9, 2.2])
    >>> posterior = xr.Dataset({"b": ("draw", [0.9, 1.0, 1.1])})
    >>> new = pp.mixture(posterior, model).at({"x": [3.0, 10.0]})
    >>> new.mean().values.round(3), new.logp([3.0, 10.0]).values.round(3)
    (array([ 3., 10.]), array([-0.949, -1.223]))
    """

    def __init__(self, state: State | Chunks) -> None:
        self._held = state

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictive, (self._held,)

    @cached_property
    def _state(self) -> State:
        return self._held.computed() if isinstance(self._held, Chunks) else self._held

    @property
    def _rowless(self) -> State:
        """The state, for questions that need no Dask-backed data to be read."""
        return self._held.base if isinstance(self._held, Chunks) else self._held

    def _of_value(self, answer: Answer, value: Any) -> xr.DataArray:
        if isinstance(self._held, Chunks):
            return self._held.density(answer, value)
        return (
            Chunks(self._held).density(answer, value)
            if is_lazy(value)
            else answer(self._held, value)
        )

    def _of_outcome(self, answer: Answer, levels: np.ndarray | None = None) -> xr.DataArray:
        if isinstance(self._held, Chunks):
            return self._held.summary(answer, levels)
        return answer(self._held, levels)

    def __repr__(self) -> str:
        return summary.as_text(self._held)

    def _repr_html_(self) -> str:
        return summary.as_html(self._held)

    @property
    def kind(self) -> str:
        """Which predictive this is, such as "mixture", "extended_plugin", "plugin" or "truth".

        See `weights` for an example.
        """
        return self._rowless.kind

    @property
    def attrs(self) -> dict[str, float]:
        """Figures about how it was made, such as the KL achieved. See `compress`."""
        return dict(self._rowless.notes)

    def at(
        self,
        data: Any = None,
        *,
        coords: Mapping[str, Any] | None = None,
        random_seed: Seed = None,
    ) -> "Predictive":
        """Move the predictive to new values of the model's ``pm.Data``.

        Unlike ``pm.set_data``, this needs no dummy outcomes, and statistics of the training rows
        inside the graph, such as ``x.mean()``, keep their training values.

        Parameters
        ----------
        data : mapping
            New values by container name. Every container on a changed row axis must be given.
            Labelled columns are matched by name. With Dask-backed values, densities, tails,
            quantiles and moments are lazy too.
        coords : mapping, optional
            New labels by dim. Groups are matched by label, and indexes in ``data`` refer to these
            labels. An unseen group's effect is integrated over its population.
        random_seed : optional
            Chooses the nodes of that integration. The default is a fixed choice.

        Examples
        --------
        >>> with pm.Model(coords={"group": ["a", "b"]}):
        ...     effect = pm.Normal("effect", 0, 2, dims="group")
        ...     _ = pm.Normal("y", effect[pm.Data("g", [0, 1])], 1, observed=[0, 0])
        ...     truth = pp.truth({"effect": [-1, 1]})
        >>> new = truth.at({"g": [0, 1]}, coords={"group": ["b", "unseen"]})
        >>> new.var().values.round(2)
        array([1., 5.])
        """
        seed = (
            None if random_seed is None else int(np.random.default_rng(random_seed).integers(2**63))
        )
        with naming(self._rowless.pmap.var_name):
            if isinstance(data, Mapping) and any(map(is_lazy, data.values())):
                return Predictive(
                    Chunks(self._state, dict(data), dict(coords or {}), seed).checked()
                )
            return Predictive(self._state.at(data, coords, seed))

    def logp(self, value: ArrayLike) -> xr.DataArray:
        """The log density, or log mass, reduced over the event dims.

        It is minus infinity outside the support, and NaN where the value is missing.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     truth = pp.truth({"rate": 2.0})
        >>> truth.logp([0, -1, np.nan]).values
        array([ -2., -inf,  nan])
        """
        return self._of_value(answers.logp, value)

    def logcdf(self, value: ArrayLike) -> xr.DataArray:
        """Log P(Y <= value), accurate far into both tails. See `cdf`."""
        return self._of_value(partial(answers.tail, upper=False, log=True), value)

    def logccdf(self, value: ArrayLike) -> xr.DataArray:
        """Log P(Y > value), accurate far into both tails. See `cdf`."""
        return self._of_value(partial(answers.tail, upper=True, log=True), value)

    def cdf(self, value: ArrayLike) -> xr.DataArray:
        """P(Y <= value) for a scalar outcome, from the densities and not from counted draws.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     truth = pp.truth({"mu": 0.0})
        >>> float(truth.cdf(0)), f"{float(truth.sf(10)):.3g}", float(truth.logcdf(-100).round())
        (0.5, '7.62e-24', -5006.0)
        """
        return self._of_value(partial(answers.tail, upper=False, log=False), value)

    def sf(self, value: ArrayLike) -> xr.DataArray:
        """P(Y > value). See `cdf`."""
        return self._of_value(partial(answers.tail, upper=True, log=False), value)

    def quantile(self, q: ArrayLike) -> xr.DataArray:
        """The least value whose `cdf` reaches ``q``; over event dims, that of each coordinate.

        Parameters
        ----------
        q : float or sequence of float
            Probabilities. A sequence adds a leading ``quantile`` dim.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     truth = pp.truth({"rate": 2.0})
        >>> truth.quantile([0.5, 0.999]).values, truth.interval(0.9).values
        (array([2., 8.]), array([0., 5.]))
        """
        return self._of_outcome(answers.quantile, _probabilities(q))

    def interval(self, ci_prob: float | None = None) -> xr.DataArray:
        """The equal-tailed interval, as its two quantiles. See `quantile`.

        Parameters
        ----------
        ci_prob : float, optional
            The probability inside; by default ArviZ's ``rcParams["stats.ci_prob"]``.
        """
        if ci_prob is None:
            from arviz import rcParams

            ci_prob = rcParams["stats.ci_prob"]
        if not 0 < ci_prob <= 1:
            raise PredictiveError(f"ci_prob must be above 0 and at most 1, but is {ci_prob!r}.")
        return self.quantile([round((1 - ci_prob) / 2, 16), (1 + ci_prob) / 2])

    def mean(self) -> xr.DataArray:
        """The mean of each coordinate; infinite or NaN where there is none.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 4, observed=[0.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [-2.0, 4.0])}))
        >>> float(mix.mean()), float(mix.var()), float(mix.std())
        (1.0, 25.0, 5.0)
        """
        return self._of_outcome(partial(answers.moment, which=0))

    def var(self) -> xr.DataArray:
        """The variance of each coordinate, within and between draws. See `mean`."""
        return self._of_outcome(partial(answers.moment, which=1))

    def std(self) -> xr.DataArray:
        """The standard deviation of each coordinate. See `mean`."""
        return self.var() ** 0.5

    def draw(self, draws: int, random_seed: Seed = None) -> xr.DataArray:
        """Independent draws of the outcome, along a leading ``draw`` dim.

        In a mixture, the rows of one draw share their posterior draw and their groups' effects.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0, 1])
        ...     truth = pp.truth({"p": 1.0})
        >>> truth.draw(3, random_seed=1).values
        array([1, 1, 1])
        """
        _check_count(draws, least=0)
        ensemble, rng = self._state.ensemble, np.random.default_rng(random_seed)
        with naming(self._state.pmap.var_name):
            found = queries.draws(ensemble, ensemble.choose(int(draws), rng), rng)
        return answers.by_coordinate(self._state, found, "draw")

    def integration_error(self, value: ArrayLike) -> xr.DataArray:
        """The standard error that integrating over unseen groups leaves in `logp`.

        It is the spread of `logp` over independent sets of nodes, and zero without unseen groups.

        Examples
        --------
        >>> with pm.Model(coords={"group": ["a", "b"]}):
        ...     effect = pm.Normal("effect", 0, 2, dims="group")
        ...     _ = pm.Normal("y", effect[pm.Data("g", [0, 1])], 1, observed=[0, 0])
        ...     new = pp.truth({"effect": [-1, 1]}).at({"g": [0]}, coords={"group": ["c"]})
        >>> bool(new.integration_error([0.5]) < 1e-3)
        True
        """
        found = [Predictive(state).logp(value) for state in monte_carlo.reseeded(self._state)]
        return found[0].copy(data=monte_carlo.spread([x.values for x in found]))

    def tail_error(self, value: ArrayLike) -> xr.Dataset:
        """The error that a finite number of posterior draws leaves in a mixture's `cdf` and `sf`.

        A compressed mixture is refused, because its draws are not a sample. Ask the full one.

        Returns
        -------
        Dataset
            ``cdf`` and ``sf``; ``mcse``, the standard error of either, allowing for
            autocorrelation; and ``effective_draws``, how many independent draws carry the smaller
            of the two. Below about 100 of those, trust neither the tail nor its ``mcse``.

        Examples
        --------
        >>> mu = np.random.default_rng(1).normal(size=1000)
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", mu)}))
        >>> (mix.tail_error([1.0, 8.0])["effective_draws"] > 100).values
        array([ True, False])
        """
        with naming(self._state.pmap.var_name):
            ensemble, asked = monte_carlo.sampled(self._state), query(self._state, value)
            found = monte_carlo.tail_errors(ensemble, asked.value, asked.rows)
        return xr.Dataset({name: asked.label(x, name) for name, x in found.items()})

    def quantile_error(self, q: ArrayLike) -> xr.Dataset:
        """The same as `tail_error` for a `quantile`, whose ``value`` comes with it.

        Examples
        --------
        >>> mu = np.random.default_rng(1).normal(size=1000)
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     found = pp.mixture(xr.Dataset({"mu": ("draw", mu)})).quantile_error(0.5)
        >>> list(found), float(found["mcse"].round(2))
        (['value', 'mcse', 'effective_draws'], 0.03)
        """
        levels = _probabilities(q)
        with naming(self._state.pmap.var_name):
            found = monte_carlo.quantile_errors(monte_carlo.sampled(self._state), levels.ravel())
        return xr.Dataset(
            {name: answers.by_level(self._state, x, levels) for name, x in found.items()}
        )

    def pit(self, observed: Any, random_seed: Seed = None) -> xr.DataArray:
        """The probability integral transform of each outcome: uniform, if it is well predicted.

        It is the `cdf`. At a count, a censoring point or a hurdle, it is drawn uniformly from
        within the jump. Use held-out outcomes, since training outcomes fit too well.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0, 1])
        ...     truth = pp.truth({"p": 0.1})
        >>> (truth.pit([0, 1], random_seed=1) > 0.9).values
        array([False,  True])
        """
        with naming(self._state.pmap.var_name):
            return checks.pit(self._state, observed, np.random.default_rng(random_seed))

    def to_arviz(
        self,
        observed: Any = None,
        *,
        draws: int | None = None,
        predictions: bool | None = None,
        random_seed: Seed = None,
    ) -> Any:
        """Replicated data for ArviZ's checks: a ``DataTree``, or on ArviZ 0.23 ``InferenceData``.

        Parameters
        ----------
        observed : array_like, DataArray or trace, optional
            The outcomes, which become ``observed_data``. The draws take their shape, replicate
            axes included. Give the trace or a DataArray to name those axes as the model does.
        draws : int, optional
            Resample this many posterior draws by weight, as one chain. By default an unweighted
            mixture gives one draw from each of the trace's, under its chain and draw labels, as
            LOO-PIT needs; any other predictive gives 1000. The group's attribute
            ``paired_with_posterior`` tells which.
        predictions : bool, optional
            Whether the group is ``predictions`` and not ``posterior_predictive``; by default, it
            is after `at`.
        random_seed : optional
            The seed of the draws.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0, 1.0, 2.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": (("chain", "draw"), np.ones((2, 5)))}))
        >>> dict(mix.to_arviz([0.0, 1.0, 2.0]).posterior_predictive["y"].sizes)
        {'chain': 2, 'draw': 5, 'y_dim_0': 3}
        """
        from pymc_predictive.bridge.arviz_compat import as_trace

        state, rng = self._state, np.random.default_rng(random_seed)
        if draws is not None:
            _check_count(draws, least=1)
        if predictions is None:
            predictions = bool(state.placement.data or state.placement.coords)
        group = "predictions" if predictions else "posterior_predictive"
        with naming(state.pmap.var_name):
            return as_trace(checks.arviz_groups(state, observed, group, draws, rng))

    @property
    def params(self) -> xr.Dataset:
        """The likelihood's parameters at each row, under PyMC's names. A mixture has none.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Exponential("y", pm.HalfFlat("lam"), observed=[1.0])
        ...     ext = pp.extended_plugin(xr.Dataset({"lam": ("draw", [1.0, 3.0])}))
        >>> float(ext.params["lam"])
        1.5
        """
        return answers.params(self._state)

    @property
    def point(self) -> xr.Dataset:
        """The latent values at which a `plugin` or `truth` sits.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.math.exp(pm.Flat("a")), observed=[1])
        ...     plug = pp.plugin(xr.Dataset({"a": ("draw", np.log([1.0, 3.0]))}))
        >>> float(np.exp(plug.point["a"]).round(6))
        2.0
        """
        return answers.point(self._rowless)

    @property
    def weights(self) -> xr.DataArray:
        """The weights of the draws held, along ``sample``, with each one's chain and draw.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [0.0, 1.0])}), weights=[1, 3])
        >>> mix.kind, mix.weights.values, mix.nbytes
        ('mixture', array([0.25, 0.75]), 16)
        """
        draws = self._rowless.draws
        coords = {
            "chain": ("sample", draws.chain.copy()),
            "draw": ("sample", draws.position.copy()),
        }
        return xr.DataArray(draws.weights.copy(), coords, "sample", name="weights")

    @property
    def nbytes(self) -> int:
        """The bytes of the draws or parameters, not of labels, data or constants. See `weights`."""
        return self._rowless.draws.nbytes

    def dist(self) -> Any:
        """An unnamed PyMC distribution, to use inside another model.

        Its axes are the batch dims and then the event dims, and its rows are independent. A
        product of scalars keeps one log density per coordinate, as in PyMC. It is
        PyMC's own distribution or ``Mixture`` where one fits, and otherwise a ``CustomDist`` that
        calls this predictive.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     dist = pp.truth({"rate": 2.0}).dist()
        >>> with pm.Model() as other:
        ...     demand = other.register_rv(dist, "demand")
        """
        from pymc_predictive.bridge.export import distribution

        with naming(self._state.pmap.var_name):
            return distribution(self._state.ensemble)

    def to_netcdf(
        self,
        path: str | PathLike[str],
        *,
        data: bool = True,
        mode: Literal["portable", "rows", "model"] = "portable",
    ) -> None:
        """Write a NetCDF file that `from_netcdf` opens. It never holds the observed outcomes.

        The write is atomic: a failure leaves any earlier file at ``path`` whole.

        Parameters
        ----------
        path : str or path
            Where to write.
        data : bool
            Whether to include the covariates of the present rows. Without them the file is small
            and can be shared, and answers only after `at`.
        mode : {"portable", "rows", "model"}
            A ``"portable"`` file answers at new data with no model code. Where the model has an
            operation that cannot be stored, ``"rows"`` saves the predictive bound to its present
            rows, and ``"model"`` saves it for ``from_netcdf(path, model=...)``.

        Examples
        --------
        >>> import tempfile
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("b") * pm.Data("x", [1.0]), 1, observed=[0.0])
        ...     truth = pp.truth({"b": 2.0})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     truth.to_netcdf(f"{folder}/y.nc")
        ...     pp.from_netcdf(f"{folder}/y.nc").at({"x": [3.0]}).mean().values
        array([6.])
        """
        from pymc_predictive.predictive.storage.writing import write

        write(self._state, path, data=data, mode=mode)


def _probabilities(q: ArrayLike) -> np.ndarray:
    levels = as_floats(q, "q")
    if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise PredictiveError(f"q must be a probability or a list of them, but is {q!r}.")
    return levels


def _check_count(draws: int, least: int) -> None:
    if not isinstance(draws, Integral) or draws < least:
        raise PredictiveError(
            f"draws must be a whole number of at least {least}, but is {draws!r}."
        )


def state_of(predictive: Any) -> State:
    """The inside of a predictive, for the layers above."""
    if not isinstance(predictive, Predictive):
        raise PredictiveError(f"Expected a Predictive, but got a {type(predictive).__name__}.")
    return predictive._state
