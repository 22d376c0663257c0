"""Families by name, for reading stored predictives."""

from pymc_predictive import families
from pymc_predictive.families.base import Family
from pymc_predictive.families.low_rank_normal import LowRankNormal

BY_NAME: dict[str, type[Family]] = {
    name: getattr(families, name) for name in families.__all__ if name != "Family"
} | {"LowRankNormal": LowRankNormal}
