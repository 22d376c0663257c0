"""Finished trials in a file of JSON lines, from which a killed study resumes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.structure import structure
from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.risk.trial import Job, Result, Runner, Study

_FORMAT = "pymc_predictive.risk 1"
_REPLAYED = 3


class Checkpoint:
    """A header that describes the study, then one line for each trial without a failure."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.header: dict[str, Any] = {}
        self.results: dict[Job, Result] = {}
        content = self.path.read_bytes() if self.path.exists() else b""
        # A kill can leave the last line unfinished.
        self._intact = content.rfind(b"\n") + 1
        if content:
            try:
                self._parse(content[: self._intact].splitlines())
            except (ValueError, TypeError, KeyError) as error:
                raise PredictiveError(
                    f"{str(self.path)!r} is not a checkpoint of risk, or is damaged ({error}). "
                    "Give another path."
                ) from None

    def _parse(self, lines: list[bytes]) -> None:
        self.header, *rows = map(json.loads, lines)
        if self.header["format"] != _FORMAT or not isinstance(self.header["random_seed"], int):
            raise ValueError("its header is unknown")
        for row in rows:
            job = Job(int(row["trial"]), int(row["point"]))
            losses = [float(x) for x in row["losses"]]
            if len(losses) != len(self.header["predictives"]):
                raise ValueError(f"trial {job.trial} has {len(losses)} losses")
            self.results[job] = Result(job, losses, [""] * len(losses), int(row["divergences"]))

    def check(self, header: Mapping[str, Any], runner: Runner) -> None:
        """Refuse to resume another study."""
        if not self.header:
            return
        differing = [key for key, value in header.items() if self.header.get(key) != value]
        if differing := differing or self._unrepeatable(runner):
            raise PredictiveError(
                f"The checkpoint {str(self.path)!r} is from a different study: it differs in "
                f"{', '.join(differing)}. Give another path, or delete the file to start again."
            )

    def _unrepeatable(self, runner: Runner) -> list[str]:
        """Functions cannot be compared, so repeat some trials and compare what they give."""
        for job in sorted(self.results)[:_REPLAYED]:
            again = runner(job).losses
            changed = ~np.isclose(again, self.results[job].losses, rtol=1e-6, atol=1e-12)
            # A function with unseeded randomness of its own differs every time.
            if changed.any():
                changed &= np.isclose(again, runner(job).losses, 1e-9, 0, equal_nan=True)
            if changed.any():
                names = np.array(list(runner.study.predictives), object)[changed].tolist()
                return [f"the losses that {names} give in trial {job.trial}"]
        return []

    @contextmanager
    def appending(self, header: Mapping[str, Any]) -> Iterator[Callable[[Result], None]]:
        """A function that records a result at once."""
        if self.header:
            os.truncate(self.path, self._intact)
        else:
            partial = self.path.with_name(self.path.name + ".partial")
            partial.write_text(json.dumps(header) + "\n")
            partial.replace(self.path)
        with self.path.open("a") as file:

            def record(result: Result) -> None:
                if not any(result.errors):
                    row = {"losses": result.losses, "divergences": result.divergences}
                    print(json.dumps(result.job._asdict() | row), file=file, flush=True)

            yield record


def describe(study: Study, graph: ModelGraph, family: Any) -> dict[str, Any]:
    """The header. It leaves out the number of trials, so that a study can be extended."""
    built_in = isinstance(study.sampler, str)
    return {
        "format": _FORMAT,
        "model": _digest(structure(graph)),
        "truth": _digest(study.grid.points),
        "predictives": list(map(str, study.predictives)),
        "var_name": study.var_name,
        "event_dims": str(study.event_dims),
        "family": repr(family),
        "future": _digest([study.future, study.future_coords]),
        "sampler": study.sampler if built_in else "function" if study.sampler else None,
        **(vars(study.settings) if built_in else {}),
        "kl_draws": study.kl_draws,
        "random_seed": study.seed,
    }


def _digest(value: Any) -> str:
    def plain(x: Any) -> Any:
        array = np.asarray(x)
        if array.dtype.kind in "biuf":
            return [array.shape, hashlib.sha256(array.astype(float).tobytes()).hexdigest()]
        return array.astype(str).tolist()

    return hashlib.sha256(json.dumps(value, default=plain, sort_keys=True).encode()).hexdigest()
