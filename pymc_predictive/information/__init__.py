"""Information geometry of a model, after Okudo and Komaki, and the ladder of growing families."""

from pymc_predictive.information.asymptotic import asymptotic_plugin
from pymc_predictive.information.expansions import density_expansion, risk_expansion
from pymc_predictive.information.growth import ladder
from pymc_predictive.information.summary import geometry

__all__ = ["asymptotic_plugin", "density_expansion", "geometry", "ladder", "risk_expansion"]
