"""From process start to the first answer: a stored predictive against a pickled model and trace."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np

import pymc_predictive as pp
from tests.benchmarks.harness import duration, ratio, seconds, table
from tests.benchmarks.problems import regression

# Both print the predictive mean at the new rows. PyMC's is an average of one outcome per draw.
STORED = """
import numpy as np, pymc_predictive as pp
new = pp.from_netcdf("predictive.nc").at(dict(np.load("new.npz")))
print(*new.mean().values)
"""
PICKLED = """
import cloudpickle, numpy as np, pymc as pm
with open("model.pkl", "rb") as file:
    model, trace = cloudpickle.load(file)
new = dict(np.load("new.npz"))
pm.set_data(new | {"y_data": np.zeros(len(new["X"]), model["y_data"].dtype)}, model=model)
drawn = pm.sample_posterior_predictive(
    trace, model, random_seed=0, progressbar=False, return_inferencedata=False
)
print(*drawn["y"].mean(axis=(0, 1)))
"""
MODELS = ("linear", "hierarchical Poisson")
ROWS, DRAWS = 100, 4000


def answer(script, folder, cache="cache"):
    command = [sys.executable, "-c", script]
    # An installed package has its bytecode, so both sides may keep theirs.
    env = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder.parent / "bytecode"),
        "PYTENSOR_FLAGS": f"base_compiledir={folder / cache}",
    }
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), float)


def kilobytes(path):
    return f"{path.stat().st_size / 1e3:,.0f} kB"


def compare(name, folder):
    folder.mkdir()
    problem = regression(name, rows=ROWS, draws=DRAWS)
    mix = pp.mixture(problem.trace, problem.model)
    mix.to_netcdf(folder / "predictive.nc", data=False)
    (folder / "model.pkl").write_bytes(cloudpickle.dumps((problem.model, problem.trace)))
    np.savez(folder / "new.npz", **problem.new)
    (theirs, simulated), (ours, exact) = (
        seconds(partial(answer, script, folder), budget=0) for script in (PICKLED, STORED)
    )
    # On a new machine or container, PyTensor has yet to compile the model.
    start = time.perf_counter()
    answer(PICKLED, folder, "empty_cache")
    cold = time.perf_counter() - start
    assert (abs(simulated - exact) < 5 * mix.at(problem.new).std().values / DRAWS**0.5).all()
    sizes = (kilobytes(folder / file) for file in ("model.pkl", "predictive.nc"))
    peers = (f"{duration(x)} ({ratio(x / ours)})" for x in (cold, theirs))
    return name, duration(ours), *peers, *sizes


def main():
    with tempfile.TemporaryDirectory() as folder:
        table(
            f"Process start to the mean at {ROWS} new rows, from {DRAWS} draws",
            ["Model", "from_netcdf", "Pickle, first run", "Pickle, cached", "Pickle", "NetCDF"],
            (compare(name, Path(folder, str(k))) for k, name in enumerate(MODELS)),
        )
