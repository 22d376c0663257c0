"""Write the files that this version of PyMC lacks: ``python -m tests.storage.format_1``."""

import pymc as pm

import pymc_predictive as pp
from tests.storage import cases
from tests.storage.format_1 import FOLDER

SINE = dict(likelihood=cases.student, slope=cases.python_sine)
FILES = {
    "normal": (pp.mixture, {}, {}),
    "student": (pp.mixture, dict(likelihood=cases.student), {}),
    "extended": (pp.extended_plugin, {}, dict(data=False)),
    "rows": (pp.mixture, SINE, dict(mode="rows")),
    "model": (pp.mixture, SINE, dict(mode="model")),
}

if __name__ == "__main__":
    for name, (make, variant, options) in FILES.items():
        path, model = FOLDER / f"pymc{pm.__version__[0]}_{name}.nc", cases.regression(**variant)
        if not path.exists():
            make(cases.trace(model), model, weights=cases.WEIGHTS).to_netcdf(path, **options)
