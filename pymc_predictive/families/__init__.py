"""Exponential families onto which a predictive can be projected.

Each takes PyMC's parameter names. A parameter that is given is held fixed; the others are free.
"""

from pymc_predictive.families.base import Family
from pymc_predictive.families.bernoulli import Bernoulli
from pymc_predictive.families.beta import Beta
from pymc_predictive.families.binomial import Binomial
from pymc_predictive.families.categorical import Categorical
from pymc_predictive.families.dirichlet import Dirichlet
from pymc_predictive.families.exponential import Exponential
from pymc_predictive.families.gamma import Gamma
from pymc_predictive.families.geometric import Geometric
from pymc_predictive.families.half_normal import HalfNormal
from pymc_predictive.families.inverse_gamma import InverseGamma
from pymc_predictive.families.isotropic_normal import IsotropicNormal
from pymc_predictive.families.log_normal import LogNormal
from pymc_predictive.families.multinomial import Multinomial
from pymc_predictive.families.mv_normal import MvNormal
from pymc_predictive.families.negative_binomial import NegativeBinomial
from pymc_predictive.families.normal import Normal
from pymc_predictive.families.poisson import Poisson
from pymc_predictive.families.polynomial import Polynomial
from pymc_predictive.families.von_mises import VonMises
from pymc_predictive.families.wald import Wald

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "Geometric",
    "HalfNormal",
    "InverseGamma",
    "IsotropicNormal",
    "LogNormal",
    "Multinomial",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Polynomial",
    "VonMises",
    "Wald",
]
