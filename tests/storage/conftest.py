import pytest

import pymc_predictive as pp


@pytest.fixture
def path(tmp_path):
    return tmp_path / "predictive.nc"


@pytest.fixture
def reload(path):
    """Save a predictive at ``path``, and load it again."""

    def round_trip(predictive, model=None, **options):
        predictive.to_netcdf(path, **options)
        return pp.from_netcdf(path, model)

    return round_trip
