"""Predictives in NetCDF files; ``docs/file-format.md`` describes them."""

from pymc_predictive.predictive.storage.loading import from_netcdf

__all__ = ["from_netcdf"]
