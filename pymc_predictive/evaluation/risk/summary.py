"""From the results of trials to risks and their standard errors."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.risk.trial import Job, Result, Study


def refuse_hopeless(study: Study, results: list[Result]) -> None:
    """Stop if a predictive failed in every one of these trials."""
    for k, name in enumerate(study.predictives):
        if all(result.errors[k] for result in results):
            raise PredictiveError(
                f"{name!r} failed in all the first {len(results)} trials. {results[0].errors[k]}"
            )


@np.errstate(all="ignore")
def _mean_and_error(x: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the first axis; NaN where too few are used."""
    count = used.sum(axis=0)
    mean = np.where(used, x, 0.0).sum(axis=0) / count
    squares = np.where(used, (x - mean) ** 2, 0.0).sum(axis=0)
    return mean, np.sqrt(squares / (count * (count - 1)))


def summarise(study: Study, results: Mapping[Job, Result], trials: int) -> xr.Dataset:
    """The Dataset that `risk` returns."""
    grid, names = study.grid.labels, pd.Index(list(study.predictives), tupleize_cols=False)
    shape = (trials, *map(len, grid.values()))
    ordered = [results[Job(*x)] for x in np.ndindex(trials, len(study.grid.points))]
    loss = np.moveaxis(np.reshape([x.losses for x in ordered], (*shape, -1)), -1, 1)
    errors = np.moveaxis(np.array([x.errors for x in ordered], object).reshape(*shape, -1), -1, 1)
    used = errors == ""
    risk, mcse = _mean_and_error(loss, used)
    with np.errstate(invalid="ignore"):
        paired = _mean_and_error(loss[:, :, None] - loss[:, None], used[:, :, None] & used[:, None])
    single, pair = ("predictive", *grid), ("predictive", "baseline", *grid)
    return xr.Dataset(
        {
            "risk": (single, risk),
            "mcse": (single, mcse),
            "difference": (pair, paired[0]),
            "difference_mcse": (pair, paired[1]),
            "failures": (single, (~used).sum(axis=0)),
            "loss": (("trial", *single), loss),
            "error": (("trial", *single), errors),
            "divergences": (("trial", *grid), np.reshape([x.divergences for x in ordered], shape)),
        },
        {"trial": np.arange(trials), "predictive": names, "baseline": names, **grid},
        {"random_seed": study.seed},
    )


def report_trouble(result: xr.Dataset) -> None:
    """Warn of the divergences and failures that the result counts."""
    diverged, errors = result["divergences"].values, result["error"].values
    if diverged.any():
        warnings.warn(
            f"{np.count_nonzero(diverged)} of {diverged.size} fits had divergences, "
            f"{diverged.sum()} in all. They are included in the risk; see `divergences`, and raise "
            "target_accept or reparameterise.",
            stacklevel=3,
        )
    if (failed := errors != "").any():
        warnings.warn(
            f"{failed.any(axis=1).sum()} of {diverged.size} trials failed for some predictive, "
            "whose risk is then the mean over its other trials; see `failures` and `error`. The "
            f"first: {errors[failed][0]}",
            stacklevel=3,
        )
