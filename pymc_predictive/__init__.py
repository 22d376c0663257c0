"""Predictive distributions from a PyMC model and its trace, with their KL loss."""

from importlib import import_module
from types import ModuleType

from pymc_predictive import families, gaussian
from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.kl import kl
from pymc_predictive.evaluation.projection import projection
from pymc_predictive.evaluation.risk import risk
from pymc_predictive.evaluation.scoring import elpd
from pymc_predictive.information import (
    asymptotic_plugin,
    density_expansion,
    geometry,
    ladder,
    risk_expansion,
)
from pymc_predictive.plots import plot_band, plot_density, plot_risk, plot_tradeoff
from pymc_predictive.predictive.compression import compress
from pymc_predictive.predictive.constructors import extended_plugin, mixture, plugin, truth
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.predictive.storage import from_netcdf

__all__ = [
    "Predictive",
    "PredictiveError",
    "asymptotic_plugin",
    "compress",
    "density_expansion",
    "elpd",
    "extended_plugin",
    "families",
    "from_netcdf",
    "gaussian",
    "geometry",
    "kl",
    "ladder",
    "mixture",
    "models",
    "plot_band",
    "plot_density",
    "plot_risk",
    "plot_tradeoff",
    "plugin",
    "projection",
    "risk",
    "risk_expansion",
    "truth",
]


def __getattr__(name: str) -> ModuleType:
    # The models import PyMC, which a stored predictive does without.
    if name == "models":
        return import_module(f"{__name__}.models")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
