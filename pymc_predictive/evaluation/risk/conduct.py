"""Run the unfinished trials of a study, recording them and showing progress."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from pymc_predictive.evaluation.risk import dispatch
from pymc_predictive.evaluation.risk.summary import refuse_hopeless
from pymc_predictive.evaluation.risk.trial import Job, Result, Runner
from pymc_predictive.program.workers import progress_bar

# A predictive that fails this often in a row from the start has a bug, and not bad luck.
_OPENING_TRIALS = 10


def conduct(
    runner: Runner,
    trials: int,
    finished: Mapping[Job, Result],
    record: Callable[[Result], None] | None,
    cores: int | None,
    executor: Any,
    progressbar: bool,
) -> dict[Job, Result]:
    """The results of all trials, those already finished included."""
    from rich.progress import MofNCompleteColumn

    study = runner.study
    jobs = [Job(t, p) for t in range(trials) for p in range(len(study.grid.points))]
    done = {job: finished[job] for job in jobs if job in finished}
    opening = jobs[: max(_OPENING_TRIALS, len(study.grid.points))]
    results = dispatch.run(runner, [job for job in jobs if job not in done], cores, executor)
    with progress_bar(MofNCompleteColumn(), shown=progressbar) as bar, closing(results):
        task = bar.add_task("Trials", total=len(jobs), completed=len(done))
        for result in results:
            done[result.job] = result
            if record:
                record(result)
            bar.advance(task)
            if result.job <= opening[-1] and all(job in done for job in opening):
                refuse_hopeless(study, [done[job] for job in opening])
    return done
