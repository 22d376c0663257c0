"""Pictures of predictives and their loss. Each takes and returns matplotlib axes."""

from pymc_predictive.plots.band import plot_band
from pymc_predictive.plots.density import plot_density
from pymc_predictive.plots.risk import plot_risk
from pymc_predictive.plots.tradeoff import plot_tradeoff

__all__ = ["plot_band", "plot_density", "plot_risk", "plot_tradeoff"]
