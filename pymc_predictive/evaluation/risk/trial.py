"""One trial of a study: simulate, fit, predict and score."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.bridge.assembly import Assembler
from pymc_predictive.bridge.graph import ModelGraph, reusing
from pymc_predictive.bridge.refitting import REFITS, Settings
from pymc_predictive.bridge.simulation import Arrays, Simulator
from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.kl import estimates
from pymc_predictive.evaluation.risk.truths import Grid
from pymc_predictive.predictive import constructors
from pymc_predictive.predictive.core import Predictive, state_of

# PyTensor changes global settings while it compiles, which it may do at a function's first call.
_COMPILING = threading.Lock()


@dataclass(frozen=True)
class Study:
    """Everything that decides a trial's result. Workers receive it whole."""

    model: Any
    grid: Grid
    predictives: Mapping[str, Callable[[Any, Any], Predictive]]
    var_name: str | None
    event_dims: constructors.EventDims
    future: Mapping[str, Any]
    future_coords: Mapping[str, Any]
    sampler: str | Callable[..., Any] | None
    settings: Settings
    kl_draws: int
    seed: int


class Job(NamedTuple):
    """Which trial, at which point of the grid."""

    trial: int
    point: int


class Result(NamedTuple):
    """A loss for each predictive; where it is NaN, the error says why."""

    job: Job
    losses: list[float]
    errors: list[str]
    divergences: int


class Runner:
    """Runs the trials of one study in one thread, on its own copy of the model."""

    def __init__(self, study: Study, simulator: Simulator | None = None) -> None:
        self.study = study
        with _COMPILING:
            self._simulator = simulator or Simulator(study.model)
        self._assembler = Assembler(self._simulator.graph)
        self._truths: dict[int, Predictive] = {}

    @cached_property
    def _fit(self) -> Callable[[Arrays, np.random.Generator], Any]:
        sampler, model = self.study.sampler, self._simulator.model
        if sampler is None:
            return lambda observed, rng: None
        if not isinstance(sampler, str):
            return lambda observed, rng: sampler(observed, model, rng)
        with _COMPILING:
            refit = REFITS[sampler](self._simulator, self.study.settings)
        return lambda observed, rng: refit(rng)

    def _streams(self, job: Job) -> list[np.random.Generator]:
        """Generators for the data, the fit and the loss, which depend on the job alone."""
        return np.random.default_rng(np.random.SeedSequence(self.study.seed, spawn_key=job)).spawn(
            3
        )

    def _truth(self, job: Job, values: Mapping[str, np.ndarray]) -> Predictive:
        study, simulator = self.study, self._simulator
        if job.point in self._truths:
            return self._truths[job.point]
        truth = constructors.truth(
            values, simulator.model, var_name=study.var_name, event_dims=study.event_dims
        )
        if study.future or study.future_coords:
            truth = truth.at(study.future, coords=study.future_coords)
        if not state_of(truth).source.size:
            raise PredictiveError("There are no rows to predict. Give some in the model or future.")
        fixed = state_of(truth).pmap.data.keys().isdisjoint(simulator.graph.aliases.values())
        if fixed and study.grid.points[job.point] is not None:
            self._truths[job.point] = truth
        return truth

    def _in_future(self, predictive: Predictive) -> Predictive:
        """A predictive that reads no data was made for the future by the user's function."""
        study, pmap = self.study, state_of(predictive).pmap
        movable = pmap.data or pmap.populations or type(predictive).at is not Predictive.at
        if (study.future or study.future_coords) and movable:
            return predictive.at(study.future, coords=study.future_coords)
        return predictive

    def rehearse(self) -> None:
        """Simulate once from each truth, to find refusals before anything is compiled."""
        for point in range(len(self.study.grid.points)):
            self._simulate(Job(0, point), self._streams(Job(0, point))[0])

    def _simulate(
        self, job: Job, rng: np.random.Generator
    ) -> tuple[Arrays, ModelGraph, Predictive]:
        with _COMPILING:
            values, observed = self._simulator.draw(self.study.grid.points[job.point], rng)
        graph = self._simulator.observe(observed)
        with reusing(graph):
            return observed, graph, self._truth(job, values)

    def __call__(self, job: Job) -> Result:
        """Errors in a fit or a predictive are recorded. Any other error ends the study."""
        study, model, fit = self.study, self._simulator.model, self._fit
        for_data, for_fit, for_loss = self._streams(job)
        observed, graph, truth = self._simulate(job, for_data)
        count = len(study.predictives)
        losses, errors = [np.nan] * count, [""] * count
        with model, reusing(graph):
            try:
                idata, divergences = self._assembler.trace(fit(observed, for_fit), observed)
            except Exception as error:
                return Result(job, losses, [f"The fit raised {_described(error)}"] * count, 0)
            seed = int(for_loss.integers(2**63))
            for k, build in enumerate(study.predictives.values()):
                try:
                    state = state_of(self._in_future(build(idata, model)))
                    (found,), *_ = estimates(state_of(truth), [state], study.kl_draws, seed)
                    losses[k] = float(found.kl.mean())
                except Exception as error:
                    errors[k] = _described(error)
        return Result(job, losses, errors, divergences)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
