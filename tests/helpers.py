"""Small tools that many tests share."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace
from scipy.special import logsumexp


def posterior(model=None, chains=1, **values):
    """A posterior Dataset from arrays whose first axis runs over all draws."""
    variables = {}
    for name, x in values.items():
        x = np.asarray(x)
        dims = model.named_vars_to_dims.get(name) if model else None
        dims = dims or [f"{name}_dim_{k}" for k in range(x.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), x.reshape(chains, -1, *x.shape[1:]))
    dataset = xr.Dataset(variables)
    coords = {dim: np.arange(n) for dim, n in dataset.sizes.items()}
    for dim, labels in (model.coords if model else {}).items():
        if labels is not None and dim in coords:
            coords[dim] = list(labels)
    return dataset.assign_coords(coords)


def as_trace(**groups):
    """An InferenceData on PyMC 5, and a DataTree on PyMC 6."""
    if pm.__version__.startswith("5"):
        import arviz as az

        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def evaluate(outputs, inputs=(), values=((),)):
    """A PyTensor graph at each tuple of values, with no compilation."""
    function = pytensor.function(inputs, outputs, mode=Mode("py", None), on_unused_input="ignore")
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.array(function(*point)) for point in values]


def pymc_by_draw(model, draws, graph, then=lambda graph: graph):
    """A graph of the model's latents at each draw, evaluated by PyTensor alone."""
    latents = [rv for rv in model.free_RVs if rv.name in draws]
    inputs = [rv.type() for rv in latents]
    graph = then(clone_replace(graph, dict(zip(latents, inputs, strict=True))))
    flat = draws.stack(sample=("chain", "draw")).transpose("sample", ...)
    points = zip(*(flat[rv.name].values.astype(rv.dtype) for rv in latents), strict=True)
    return np.array(evaluate(graph, inputs, points))


def pymc_mixture_logp(model, draws, y=None, name="y"):
    """The mixture's log density from ``pm.logp``, by default at the observed values."""
    y = model.rvs_to_values[model[name]] if y is None else y
    terms = pymc_by_draw(model, draws, model[name], lambda rv: pm.logp(rv, y))
    return log_mean_exp(terms)


def log_mean_exp(terms):
    return logsumexp(terms, axis=0) - np.log(len(terms))
