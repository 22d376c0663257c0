"""Bambi's links and families, from linear predictors to the observed variable."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.families import multivariate, univariate
from bambi.utils import get_aliased_name

from pymc_predictive.bridge.bambi import ROWS
from pymc_predictive.errors import PredictiveError

ORDINAL = (univariate.Cumulative, univariate.StoppingRatio)


def _normal_cdf(x: Any) -> Any:
    return pt.erfc(-x / np.sqrt(2)) / 2


# Bambi's own versions cancel, and then clip at machine precision, which loses the tails.
_INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "log": pt.exp,
    "inverse": pt.reciprocal,
    "inverse_squared": lambda x: 1 / pt.sqrt(x),
    "logit": pt.sigmoid,
    "probit": _normal_cdf,
    "cloglog": lambda x: -pt.expm1(-pt.exp(x)),
    "softmax": lambda x: pt.special.softmax(x, axis=-1),
}
_COMPLEMENTS: dict[str, Callable[[Any], Any]] = {
    "logit": lambda x: pt.sigmoid(-x),
    "probit": lambda x: _normal_cdf(-x),
    "cloglog": lambda x: pt.exp(-pt.exp(x)),
}


def check_supported(family: Any, response: Any) -> None:
    """Refuse the responses that do not define one distribution for each new row."""
    if not type(family).__module__.startswith("bambi."):
        cause = f"the family class {type(family).__name__} may build its likelihood in any way"
    elif isinstance(family, multivariate.MultivariateFamily):
        cause = f"the {family.name} family takes its number of trials from the outcome itself"
    elif response.is_weighted:
        cause = "a weighted likelihood is not a probability distribution"
    elif np.squeeze(response.data).ndim > 1 and not (
        isinstance(family, univariate.BinomialBaseFamily)
        or response.is_censored
        or response.is_truncated
        or response.is_constrained
    ):
        cause = "its response has several columns"
    elif isinstance(family, ORDINAL) and family.link["p"].name not in _COMPLEMENTS:
        cause = f"an ordinal family needs one of the links {list(_COMPLEMENTS)}"
    else:
        return
    raise PredictiveError(
        f"The Bambi model of {response.name!r} is not supported: {cause}. Write the model in PyMC."
    )


def observed_values(response: Any) -> np.ndarray:
    """The outcomes, without the trials, bounds or censoring status that Bambi keeps beside them."""
    data = np.asarray(response.data)
    return np.array(data.reshape(len(data), -1)[:, 0])


def observe(
    family: Any, response: Any, predictors: Mapping[str, Any], constants: Mapping[str, Any]
) -> None:
    """Add the distribution that Bambi's ``predict`` draws from to the model in context."""
    if isinstance(family, ORDINAL):
        distribution = pm.Categorical
        params = {"p": _ordinal(family, constants["threshold"] - predictors["p"][:, None])}
    else:
        distribution = family.likelihood.dist or getattr(pm, family.likelihood.name)
        params = _parameters(family, response, predictors, constants)
    name, values = get_aliased_name(response), observed_values(response)
    if response.is_constrained:
        lower, upper = (x if np.isfinite(x) else None for x in response.data[0, 1:])
        pm.Truncated(name, distribution.dist(**params), lower, upper, observed=values, dims=ROWS)
    else:
        distribution(name, **params, observed=values, dims=ROWS)


def _parameters(
    family: Any, response: Any, predictors: Mapping[str, Any], constants: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of the PyMC distribution."""
    params = dict(constants)
    for name, eta in predictors.items():
        if isinstance(family, univariate.Categorical):
            eta = pt.concatenate([pt.zeros_like(eta[:, :1]), eta], axis=1)
        link = family.link[name]
        params[name] = _INVERSE_LINKS.get(link.name, link.linkinv_backend)(eta)
    if not hasattr(family, "transform_backend_kwargs"):
        return params
    converted = family.transform_backend_kwargs(params | {"observed": response.data})
    del converted["observed"]
    # The binomial families have just read n from the training outcomes.
    return converted | ({"n": constants["n"]} if "n" in constants else {})


def _ordinal(family: Any, gaps: Any) -> Any:
    """The probability of each level, from the thresholds less the linear predictor."""
    link = family.link["p"].name
    below, above = _INVERSE_LINKS[link](gaps), _COMPLEMENTS[link](gaps)
    if isinstance(family, univariate.StoppingRatio):
        above = pt.cumprod(above, axis=1)
        inner = below[:, 1:] * above[:, :-1]
    else:
        # Subtract in whichever tail is the smaller.
        inner = pt.switch(
            gaps[:, :-1] > 0, above[:, :-1] - above[:, 1:], below[:, 1:] - below[:, :-1]
        )
    return pt.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)
