"""Share tiles between threads, within the user's limits, and show progress on long calls."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_PATIENCE_SECONDS = 2.0
# Held by the one call that uses every core. Calls from the user's other threads stay serial.
_CORES = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _keep_freed_memory() -> None:
    """Once it has freed one large block, glibc stops faulting the tiles' memory in afresh."""
    np.empty(30 * 2**20, np.uint8)


def progress_bar(*extra_columns: Any, shown: bool = True, transient: bool = False) -> Any:
    """A rich ``Progress`` that appears only where it can be drawn."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    drawable = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    columns = (*Progress.get_default_columns(), *extra_columns)
    return Progress(
        *columns, console=console, transient=transient, disable=not (shown and drawable)
    )


class Workers:
    """Runs the tiles of one call."""

    def __init__(self, pool: ThreadPoolExecutor | None, helpers: int, stack: ExitStack) -> None:
        self._pool, self._helpers, self._stack = pool, helpers, stack
        self._started = time.monotonic()
        self._progress: Any = None
        self._done = 0.0

    def each(self, work: Callable[[T], None], items: Sequence[T], share: float) -> None:
        """Do every item; together they are this share of the whole call."""
        queue = iter(enumerate(items))
        stop = threading.Event()

        def drain(report: bool) -> None:
            with np.errstate(all="ignore"):
                try:
                    for k, item in queue:
                        if stop.is_set():
                            break
                        work(item)
                        if report and time.monotonic() > self._started + _PATIENCE_SECONDS:
                            self._report(self._done + share * k / len(items))
                finally:
                    # An error or Ctrl-C in one thread ends the others after their current tile.
                    stop.set()

        helpers = min(self._helpers, len(items) - 1)
        futures = [self._pool.submit(drain, False) for _ in range(helpers) if self._pool]
        drain(True)
        for future in futures:
            future.result()
        self._done += share

    def _report(self, done: float) -> None:
        if self._progress is None:
            bar = progress_bar(transient=True)
            self._progress = self._stack.enter_context(bar), bar.add_task("Evaluating", total=1)
        bar, task = self._progress
        bar.update(task, completed=done)


@contextmanager
def workers(parallel: bool) -> Iterator[Workers]:
    """Take over BLAS's threads, which the usual variables and threadpoolctl limit."""
    with ExitStack() as stack:
        pool, helpers = None, 0
        _keep_freed_memory()
        if parallel and _CORES.acquire(blocking=False):
            stack.callback(_CORES.release)
            helpers = min((library["num_threads"] for library in _blas().info()), default=2) - 1
            if helpers:
                stack.enter_context(_blas().limit(limits=1))
                pool = stack.enter_context(ThreadPoolExecutor(helpers))
        yield Workers(pool, helpers, stack)
