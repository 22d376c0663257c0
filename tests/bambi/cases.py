"""Bambi models, draws for them without a sampler, and Bambi's own answers."""

import numpy as np
import pandas as pd
import xarray as xr

from tests.helpers import as_trace, log_mean_exp


def frame(rows=60, seed=0):
    rng = np.random.default_rng(seed)

    def levels(values):
        return rng.permutation(np.resize(values, rows))

    count = rng.poisson(2, rows)
    return pd.DataFrame(
        dict(
            x=rng.uniform(1, 3, rows),
            z=rng.normal(size=rows),
            exposure=rng.uniform(1, 2, rows),
            colour=levels(["red", "green", "blue"]),
            size=pd.Categorical(levels(["S", "M", "L", "XL"]), ["S", "M", "L", "XL"], ordered=True),
            g=levels(list("abcde")),
            h=levels([2, 10, 30]),
            y=rng.normal(size=rows),
            positive=rng.gamma(3, 0.5, rows),
            share=rng.beta(2, 3, rows),
            count=count,
            amount=count * rng.gamma(3, 0.5, rows),
            n=count + rng.integers(1, 5, rows),
            answer=levels(["yes", "no"]),
            status=levels(["none", "right"]),
        )
    )


def draws_for(model, draws=6, seed=0):
    """A trace with the variables of a fit, at values that every link and family accepts."""
    model.build()
    inner, rng = model.backend.model, np.random.default_rng(seed)
    names = [x.name.removesuffix("_offset").removesuffix("_raw") for x in inner.free_RVs]
    variables = {}
    for name in names:
        dims = inner.named_vars_to_dims.get(name, ())
        # Bambi's traces have the groups last.
        dims = sorted(dims, key=lambda dim: dim.endswith("__factor_dim"))
        values = rng.uniform(0.05, 0.4, (1, draws, *(len(inner.coords[dim]) for dim in dims)))
        values = values.cumsum(-1) * 3 if name == "threshold" else values
        variables[name] = ("chain", "draw", *dims), values
    posterior = xr.Dataset(variables, attrs={"modeling_interface": "bambi"})
    coords = {dim: list(inner.coords.get(dim, range(n))) for dim, n in posterior.sizes.items()}
    return as_trace(posterior=posterior.assign_coords(coords))


def bambi_logp(model, idata, data):
    """The mixture's log density from Bambi's ``compute_log_likelihood``."""
    found = model.compute_log_likelihood(idata, data, inplace=False)["log_likelihood"]
    (terms,) = found.data_vars.values()
    return log_mean_exp(terms.values.reshape(-1, len(data)))


def bambi_parameter(model, idata, data, name):
    """A parameter from Bambi's ``predict``, with one leading axis for all draws."""
    values = model.predict(idata, data=data, inplace=False)["posterior"][name].values
    return values.reshape(-1, *values.shape[2:])


def flat(idata, name):
    """A variable's draws, with one leading axis for them all."""
    return idata["posterior"][name].stack(sample=("chain", "draw")).transpose("sample", ...)
