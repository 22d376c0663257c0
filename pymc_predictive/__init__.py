"""Predictive distributions from a PyMC model and its trace, with their KL loss."""

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.kl import kl
from pymc_predictive.evaluation.projection import projection
from pymc_predictive.predictive.constructors import extended_plugin, mixture, plugin, truth
from pymc_predictive.predictive.core import Predictive

__all__ = [
    "Predictive",
    "PredictiveError",
    "extended_plugin",
    "families",
    "kl",
    "mixture",
    "plugin",
    "projection",
    "truth",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in ("models", "gaussian"):
        return import_module(f"{__name__}.{name}")
    for package in (
        "predictive.storage", "predictive.compression", "evaluation.risk", "evaluation.scoring",
        "information", "plots",
    ):  # fmt: skip
        try:
            return getattr(import_module(f"{__name__}.{package}"), name)
        except (ImportError, AttributeError):
            continue
    raise AttributeError(name)
