"""How far the build is, and how long it may still take."""

import logging
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from wheelbuild.compiler.context import Context
from wheelbuild.compiler.runner import Job

log = logging.getLogger(__name__)


@contextmanager
def showing_progress(context: Context, jobs: Collection[Job]) -> Iterator[None]:
    """One line that updates on a terminal, and a line every 15 seconds in a log."""
    stopped, started, on_terminal = threading.Event(), time.monotonic(), sys.stderr.isatty()

    def show() -> None:
        while not stopped.wait(0.5 if on_terminal else 15):
            line = describe(context, list(jobs), time.monotonic() - started)
            if on_terminal:
                print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
            else:
                log.info("%s", line)
        if on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    if log.isEnabledFor(logging.INFO):
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        if thread.is_alive():
            thread.join()


def describe(context: Context, jobs: list[Job], elapsed: float) -> str:
    runner = context.runner
    pending = [(job, kind, n) for job in jobs for kind, n in list(job.pending.items())]
    left = sum(count for _, _, count in pending)
    head = f"  {context.plan.name} {_duration(elapsed)}:"
    if not left:
        return f"{head} the project's build is running"
    done = sum(job.ran.total() for job in jobs)
    estimate = runner.costs.estimate
    work = sum(estimate(job.source, kind, job.text_size).seconds * n for job, kind, n in pending)
    # A first build has only guesses. A step that has run for long may well take as long again.
    now = time.monotonic()
    running = [now - start for job in jobs for start in list(job.processes.values())]
    remaining = max([work / min(context.cores, left), *running])
    return f"{head} {done} of {done + left} steps, about {_duration(remaining)} left"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
