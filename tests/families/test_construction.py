import pickle

import numpy as np
import pytest

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import registry
from pymc_predictive.families.independent import Independent
from tests.families.oracle import each
from tests.families.records import RECORDS


def test_every_registered_family_has_a_record():
    # SciPy has no counterpart of Polynomial, which is tested with the ladder.
    recorded = {record.name: record.family for record in RECORDS}
    assert recorded | {"Polynomial": families.Polynomial} == registry.BY_NAME


@each(RECORDS)
def test_families_are_immutable_snapshots_that_pickle(record):
    given = record.member(0)
    family = record.family(**given)
    for value in given.values():
        value[...] = -1
    copy = pickle.loads(pickle.dumps(Independent(family, 1))).base
    assert repr(copy) == repr(record.family(**record.member(0)))
    name = next(iter(given))
    for instance in (family, copy):
        with pytest.raises(AttributeError, match="immutable"):
            instance.fixed = {}
        with pytest.raises(TypeError):
            instance.fixed[name] = 1
        with pytest.raises(ValueError, match="read-only"):
            instance.fixed[name][...] = 1


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("Normal", {"sigma": 0}, "sigma > 0"),
        ("Normal", {"mu": np.nan}, "finite numbers"),
        ("Normal", {"mu": "1"}, "finite numbers"),
        ("Normal", {"mu": [1, [2]]}, "finite numbers"),
        ("Normal", {"mu": [1, 2], "sigma": [1, 2, 3]}, "broadcast"),
        ("Binomial", {"n": 2.5}, "n in 0, 1, 2"),
        ("Bernoulli", {"p": 1.5}, "0 <= p <= 1"),
        ("Geometric", {"p": 0}, "0 < p <= 1"),
        ("Categorical", {"p": [0.5, 0.6]}, "sum"),
        ("Dirichlet", {"a": 1}, "a vector"),
        ("VonMises", {"kappa": 1}, "curved"),
        ("MvNormal", {"cov": [1, 2]}, "square matrix"),
        ("MvNormal", {"cov": [[1, 2], [2, 1]]}, "positive definite"),
        ("MvNormal", {"cov": [[1, 0.5], [0, 1]]}, "symmetric"),
        ("MvNormal", {"mu": [0, 0, 0], "cov": np.eye(2)}, "broadcast"),
    ],
)
def test_bad_parameters_are_refused(name, given, message):
    with pytest.raises(PredictiveError, match=message):
        getattr(families, name)(**given)


def test_conditions_single_out_the_bad_draw():
    cov = np.array([np.eye(2), [[1, 2], [2, 1]]])
    (holds,) = families.MvNormal().conditions(mu=np.zeros(2), cov=cov).values()
    assert holds.tolist() == [True, False]
