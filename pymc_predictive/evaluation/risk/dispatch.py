"""Share trials between this process, a pool of processes, or the user's executor."""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

import cloudpickle
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.risk.trial import Job, Result, Runner, Study

# Long enough to hide the cost of a task, and all that a worker can lose when it is killed.
_BATCH_SECONDS = 0.25
# About what it costs a new process to import PyMC and load a compiled model.
_STARTUP_SECONDS = 5.0
_ASSUMED_WORKERS = 64
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}

_worker = threading.local()


def run(
    runner: Runner, jobs: list[Job], cores: int | None, executor: Any
) -> Generator[Result, None, None]:
    """The result of every job, in the order in which they finish."""
    queue = deque(jobs)
    if executor is not None:
        if not isinstance(executor, Executor):
            executor = executor.get_executor(pure=False)
        yield from _on_executor(runner.study, queue, executor, cores or _ASSUMED_WORKERS)
        return
    workers = cores or loky.cpu_count()
    if workers == 1 or cores is None:
        yield from _here(runner, queue, until_slow=workers > 1)
    if queue:
        workers = min(workers, len(queue))
        # Unlike multiprocessing's, these workers neither fork nor run the user's script again.
        pool = loky.ProcessPoolExecutor(workers, initializer=_end_with_parent, env=_ONE_THREAD)
        try:
            yield from _on_executor(runner.study, queue, pool, workers)
        finally:
            pool.shutdown(kill_workers=True)


def _end_with_parent() -> None:
    """In a worker, which would otherwise wait for ever if its study were killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _here(runner: Runner, queue: deque[Job], until_slow: bool) -> Iterator[Result]:
    """Run jobs in this process, if asked only until the rest would repay starting others."""
    fastest, done = float("inf"), 0
    while queue:
        start = time.perf_counter()
        result = runner(queue.popleft())
        fastest, done = min(fastest, time.perf_counter() - start), done + 1
        yield result
        # The first trial includes compilation, so it says little about the others.
        if until_slow and done > 1 and fastest * len(queue) > 2 * _STARTUP_SECONDS:
            return


def _on_executor(
    study: Study, queue: deque[Job], executor: Executor, workers: int
) -> Iterator[Result]:
    try:
        payload = cloudpickle.dumps(study)
    except Exception as error:
        raise PredictiveError(
            f"The study cannot be sent to workers: {error}. Create that object inside the function "
            "that uses it, or pass cores=1."
        ) from error
    token, size = uuid.uuid4().hex, 1
    pending: set[Future[tuple[list[Result], float]]] = set()
    try:
        while queue or pending:
            while queue and len(pending) < 2 * workers:
                batch = [queue.popleft() for _ in range(min(size, len(queue)))]
                pending.add(executor.submit(_run_batch, token, payload, batch))
            finished, pending = wait(pending, return_when=FIRST_COMPLETED)
            for future in finished:
                results, seconds = future.result()
                size = max(1, int(_BATCH_SECONDS * len(results) / seconds))
                yield from results
    finally:
        for future in pending:
            future.cancel()


def _run_batch(token: str, payload: bytes, jobs: list[Job]) -> tuple[list[Result], float]:
    """In a worker, which keeps its runner between batches so that it compiles once."""
    if getattr(_worker, "token", None) != token:
        _worker.runner, _worker.token = Runner(cloudpickle.loads(payload)), token
    with threadpool_limits(1):
        start = time.perf_counter()
        return [_worker.runner(job) for job in jobs], time.perf_counter() - start
