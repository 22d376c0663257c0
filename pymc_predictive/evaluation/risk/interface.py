"""The public ``risk``."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.predictive.constructors import EventDims, extended_plugin, mixture, plugin
from pymc_predictive.predictive.core import Predictive, Seed

Builder = Callable[[Any, Any], Predictive]


def risk(
    model: Any,
    truth: Mapping[Any, Any] | Sequence[Any] | str,
    predictives: Mapping[str, Builder] | Sequence[str] | None = None,
    *,
    trials: int,
    var_name: str | None = None,
    event_dims: EventDims = None,
    family: Family | None = None,
    future: Mapping[str, Any] | None = None,
    future_coords: Mapping[str, Any] | None = None,
    sampler: str | Callable[[dict[str, np.ndarray], Any, np.random.Generator], Any] | None = "auto",
    draws: int = 1000,
    tune: int = 500,
    chains: int = 1,
    target_accept: float = 0.8,
    kl_draws: int = 200,
    random_seed: Seed = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """The KL risk of predictives: their mean loss over data sets simulated from a truth.

    Each trial simulates every observed variable, fits the model, builds each predictive and takes
    KL(truth || predictive), averaged over the rows. All predictives see the same data and draws.

    Parameters
    ----------
    model : pymc.Model
        Its observations give only the shape of the simulated ones. It is not changed.
    truth : dict, "prior", or a grid of them
        Values of the latent variables; ``"prior"`` draws them anew in each trial, for the Bayes
        risk. A list adds a dim named after the one number that varies along it, or else ``truth``.
        A dict of truths adds ``truth``, labelled by its keys. ``DataArray`` values add the dims
        that their latents do not have.
    predictives : dict of callable or list of str, optional
        Functions of ``(idata, model)`` that return a `Predictive`; both hold the trial's
        observations. By default ``"plugin"``, ``"extended_plugin"`` and ``"mixture"``; a list
        picks among those.
    trials : int
        The number of data sets for each truth.
    var_name, event_dims
        What is predicted, as for `mixture`. Your own functions must pass the same.
    family : Family, optional
        The family of the default extended plugin.
    future, future_coords : mapping, optional
        Where to predict, as for `Predictive.at`, which moves the truth and every predictive that
        reads data. By default, at the model's own data.
    sampler : {"auto", "nutpie", "pymc"}, callable or None
        ``"auto"`` is nutpie if it is installed and NUTS suits the model, and otherwise PyMC's step
        methods. A function gets ``(observed, model, rng)``: the simulated arrays by name, the
        model holding them, and a NumPy generator. It returns a trace, a posterior Dataset, or a
        dict of arrays with a leading draw axis. With None, ``idata`` has no posterior.
    draws, tune, chains, target_accept
        As for ``pm.sample``; only the named samplers use them.
    kl_draws : int
        The ``draws`` of `kl`, where a loss needs simulation. Its noise is part of ``mcse``.
    random_seed : optional
        The same seed gives the same numbers for any number of workers.
    cores : int, optional
        The number of processes. By default all cores are used, unless the study would be over
        before they had started. With ``executor``, the number of its workers, if above 64.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the trials instead. It is left open.
    checkpoint : str or path, optional
        A file to which finished trials are added. The same call resumes from it, also with more
        ``trials``. A file from another study is refused.
    progressbar : bool
        Whether to show progress in a terminal or notebook.

    Returns
    -------
    Dataset
        ``risk`` and its ``mcse`` along ``predictive``; ``difference``, the risk of ``predictive``
        minus that of ``baseline``, with the paired ``difference_mcse``; and the ``loss`` and the
        ``divergences`` of each ``trial``. Where a fit or a predictive raises, the loss is NaN and
        left out of the means, ``error`` holds the message, and ``failures`` counts it.

    Warns
    -----
    UserWarning
        If any fit diverged or any trial failed.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=np.zeros(5))
    >>> def exact(observed, model, rng):
    ...     return {"rate": rng.gamma(2 + observed["y"].sum(), 1 / 6, size=200)}
    >>> result = pp.risk(
    ...     model, [{"rate": 1.0}, {"rate": 4.0}], ["mixture"], trials=5, sampler=exact, cores=1
    ... )
    >>> dict(result["loss"].sizes)
    {'trial': 5, 'predictive': 1, 'rate': 2}
    """
    from pymc_predictive.bridge import refitting
    from pymc_predictive.bridge.simulation import Simulator
    from pymc_predictive.evaluation.risk.checkpoint import Checkpoint, describe
    from pymc_predictive.evaluation.risk.conduct import conduct
    from pymc_predictive.evaluation.risk.summary import report_trouble, summarise
    from pymc_predictive.evaluation.risk.trial import Runner, Study
    from pymc_predictive.evaluation.risk.truths import read_truths

    _check_counts(2, trials=trials, kl_draws=kl_draws)
    _check_counts(1, draws=draws, chains=chains, cores=1 if cores is None else cores)
    _check_counts(0, tune=tune)
    _check_arguments(model, sampler, executor, target_accept)
    builders = _builders(predictives, family, sampler, var_name=var_name, event_dims=event_dims)
    saved = None if checkpoint is None else Checkpoint(checkpoint)
    if random_seed is None and saved and saved.header:
        seed = saved.header["random_seed"]
    elif isinstance(random_seed, Integral) and 0 <= int(random_seed) < 2**63:
        seed = int(random_seed)
    else:
        seed = int(np.random.default_rng(random_seed).integers(2**63))

    simulator = Simulator(model.root)
    study = Study(
        model=model.root,
        grid=read_truths(truth, simulator),
        predictives=builders,
        var_name=var_name,
        event_dims=event_dims,
        future={} if future is None else dict(future),
        future_coords={} if future_coords is None else dict(future_coords),
        sampler=refitting.choose(simulator.model, sampler) if isinstance(sampler, str) else sampler,
        settings=refitting.Settings(int(draws), int(tune), int(chains), float(target_accept)),
        kl_draws=int(kl_draws),
        seed=seed,
    )
    runner = Runner(study, simulator)
    with ExitStack() as stack:
        # Threads would compete with the other workers, and could change the last digits.
        stack.enter_context(threadpool_limits(1))
        runner.rehearse()
        done, record = {}, None
        if saved:
            header = describe(study, simulator.graph, family)
            saved.check(header, runner)
            done, record = saved.results, stack.enter_context(saved.appending(header))
        done = conduct(runner, trials, done, record, cores, executor, progressbar)
    result = summarise(study, done, trials)
    report_trouble(result)
    return result


def _check_counts(least: int, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < least:
            raise PredictiveError(
                f"{name} must be a whole number of at least {least}, but is {count!r}."
            )


def _check_arguments(model: Any, sampler: Any, executor: Any, target_accept: float) -> None:
    if not hasattr(model, "observed_RVs"):
        raise PredictiveError(f"model must be a PyMC model, not a {type(model).__name__}.")
    if not (sampler in ("auto", "nutpie", "pymc", None) or callable(sampler)):
        raise PredictiveError(
            f'sampler must be "auto", "nutpie", "pymc", a function or None, not {sampler!r}.'
        )
    if executor is not None and not hasattr(executor, "submit"):
        raise PredictiveError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}."
        )
    if not 0 < target_accept < 1:
        raise PredictiveError(f"target_accept must be between 0 and 1, but is {target_accept!r}.")


def _builders(predictives: Any, family: Any, sampler: Any, **outcome: Any) -> dict[str, Builder]:
    defaults: dict[str, Builder] = {
        "plugin": partial(plugin, **outcome),
        "extended_plugin": partial(extended_plugin, family=family, **outcome),
        "mixture": partial(mixture, **outcome),
    }
    if isinstance(predictives, Mapping):
        found = dict(predictives)
    elif sampler is None:
        raise PredictiveError("The default predictives need draws. Give a sampler, or your own.")
    else:
        names = defaults if predictives is None else np.atleast_1d(predictives).tolist()
        found = {name: defaults.get(name) for name in names}
    if not found or not all(map(callable, found.values())):
        raise PredictiveError(
            "predictives must map names to functions of (idata, model), or list some of "
            f"{list(defaults)}, but is {predictives!r}."
        )
    if family is not None and defaults["extended_plugin"] not in found.values():
        raise PredictiveError(
            "family applies only to the default extended plugin. Pass it in your own function."
        )
    return found
