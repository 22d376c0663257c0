"""Workers and checkpoints change nothing in the numbers."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_predictive as pp
from pymc_predictive.bridge.simulation import Simulator


@pytest.fixture
def study(normal_mean, conjugate):
    return partial(
        pp.risk,
        model=normal_mean,
        truth={"fixed": {"mu": 1.0}, "Bayes": "prior"},
        predictives={"ext": lambda idata, model: pp.extended_plugin(idata)},
        trials=6,
        sampler=conjugate,
        random_seed=3,
        cores=1,
    )


def test_threads_give_the_serial_numbers_and_another_seed_does_not(study):
    with ThreadPoolExecutor(3) as pool:
        xr.testing.assert_identical(study(executor=pool, cores=None), study())
    assert (study(random_seed=4)["loss"] != study()["loss"]).all()


def test_a_dask_client_gives_the_serial_numbers(study):
    distributed = pytest.importorskip("distributed")
    options = dict(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None)
    with distributed.Client(protocol="tcp", host="127.0.0.1", **options) as client:
        xr.testing.assert_identical(study(executor=client, cores=None), study())


SCRIPT = """
import os
import numpy as np, pymc as pm, xarray as xr, pymc_predictive as pp

with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), 1, observed=np.zeros(4))
parent = os.getpid()

def sampler(observed, model, rng):
    assert (os.getpid() == parent) == (cores == 1)
    return {"mu": rng.normal(observed["y"].mean(), size=20)}

results = []
for cores in (1, 2):
    mix = {"mix": lambda idata, model: pp.mixture(idata)}
    options = dict(trials=9, sampler=sampler, cores=cores, random_seed=1)
    results.append(pp.risk(model, "prior", mix, **options))
xr.testing.assert_identical(*results)
print("same")
"""


def test_processes_give_the_serial_numbers_in_a_script_without_a_main_guard(tmp_path):
    (script := tmp_path / "study.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout == "same\n", done.stderr


@pytest.mark.parametrize("shown", [True, False])
def test_progress_is_shown_in_a_terminal(study, monkeypatch, capsys, shown):
    monkeypatch.setenv("FORCE_COLOR", "1")
    study(trials=2, progressbar=shown)
    assert ("4/4" in capsys.readouterr().err) == shown


def test_a_function_that_cannot_reach_workers_is_refused(study):
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as pool, pytest.raises(pp.PredictiveError, match="cores=1"):
        study(executor=pool, sampler=lambda *_: lock)


def test_the_model_is_read_once(study, monkeypatch):
    made = []
    monkeypatch.setattr(Simulator, "_container", _counted(Simulator._container, made))
    monkeypatch.setattr(pm, "compile", _counted(pm.compile, made))
    monkeypatch.setattr(pp.bridge.model, "_read_map", _counted(pp.bridge.model._read_map, made))
    study(trials=2, predictives=None)
    few = len(made)
    study(trials=5, predictives=None)
    assert len(made) == 2 * few > 0


def _counted(function, calls):
    return lambda *args, **kwargs: (calls.append(function), function(*args, **kwargs))[1]


def test_a_killed_study_resumes_without_losing_trials(study, conjugate, tmp_path):
    path, calls = tmp_path / "study.jsonl", []

    def interrupted(*args):
        if len(calls) == 9:
            raise KeyboardInterrupt
        return conjugate(*args)

    with pytest.raises(KeyboardInterrupt):
        study(checkpoint=path, sampler=_counted(interrupted, calls))
    path.write_bytes(path.read_bytes()[:-7])
    calls.clear()
    resumed = study(checkpoint=path, random_seed=None, sampler=_counted(conjugate, calls))
    xr.testing.assert_identical(resumed, study())
    # Seven of the twelve were whole, and three are repeated to recognise the study.
    assert len(calls) == 5 + 3
    for trials in (4, 8):
        xr.testing.assert_identical(study(checkpoint=path, trials=trials), study(trials=trials))


def other_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), 1, observed=np.zeros(4))
    return model


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (lambda: dict(model=other_prior()), "model"),
        (lambda: dict(truth={"fixed": {"mu": 1.5}, "Bayes": "prior"}), "truth"),
        (lambda: dict(random_seed=4), "random_seed"),
        (lambda: dict(predictives=["mixture"]), "predictives"),
        (lambda: dict(predictives={"ext": pp.plugin}), "the losses that"),
        (lambda: dict(sampler=lambda *_: {"mu": np.zeros(3)}), "the losses that"),
    ],
)
def test_a_checkpoint_of_another_study_is_refused_and_kept(study, tmp_path, change, part):
    path = tmp_path / "study.jsonl"
    study(checkpoint=path, trials=2)
    saved = path.read_bytes()
    with pytest.raises(pp.PredictiveError, match=f"different study: it differs in {part}"):
        study(checkpoint=path, **change())
    assert path.read_bytes() == saved


def test_a_function_with_randomness_of_its_own_can_resume(study, tmp_path):
    rng = np.random.default_rng(0)
    noisy = dict(checkpoint=tmp_path / "study.jsonl", sampler=lambda *_: {"mu": rng.random(3)})
    xr.testing.assert_identical(study(**noisy), study(**noisy))


@pytest.mark.parametrize("content", [b"my notes", b"a,b\n1,2\n", b"[1]\n", b"\x80\x04\xff\n"])
def test_another_kind_of_file_is_refused_and_kept(study, tmp_path, content):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(pp.PredictiveError, match="not a checkpoint"):
        study(checkpoint=path)
    assert path.read_bytes() == content
