"""Runs compiler processes within the budget, and stops those that are no longer wanted."""

import logging
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from wheelbuild.common.process import kill_tree
from wheelbuild.compiler.budget import Budget
from wheelbuild.compiler.costs import Cost, Costs
from wheelbuild.compiler.remote import Remote, RemoteStep

log = logging.getLogger(__name__)
_OUT_OF_MEMORY = re.compile(
    rb"Killed signal terminated|died due to signal 9|std::bad_alloc|out of memory"
    rb"|Memory allocation failure|virtual memory exhausted"
)
_BEFORE_ALL_ELSE = 1e6
_IN_FLIGHT: dict[str, threading.Lock] = {}


class StoppedError(Exception):
    """The job was cancelled."""


class RedundantError(Exception):
    """The step's result turned out to be known."""


class TooSlowError(Exception):
    """The step ran past its time limit."""


class StepFailedError(Exception):
    def __init__(self, status: int, output: bytes) -> None:
        self.status, self.output = status, output


@dataclass(eq=False, kw_only=True)
class Job:
    """The work for one compiler call."""

    source: str
    pending: Counter[str] = field(default_factory=Counter)
    ran: Counter[str] = field(default_factory=Counter)
    ran_remotely: int = 0
    seconds: float = 0
    text_size: int = 0
    """Of the preprocessed source, from which a first build's steps are estimated."""
    cancelled: bool = False
    processes: dict[int, float] = field(default_factory=dict)
    """When each started, by its id."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def cancel(self) -> None:
        with self.lock:
            self.cancelled = True
            for pid in self.processes:
                kill_tree(pid)

    @contextmanager
    def expecting(self, kind: str, *, instead_of: str, count: int = 1) -> Iterator[None]:
        swap = {kind: count, instead_of: -count}
        with self.lock:
            self.pending.update(swap)
        try:
            yield
        finally:
            with self.lock:
                self.pending.subtract(swap)

    def resume(self) -> None:
        """Start afresh after the job's own steps were given up."""
        self.cancelled = False
        self.pending.clear()


class Runner:
    def __init__(self, budget: Budget, costs: Costs) -> None:
        self.budget, self.costs = budget, costs

    @staticmethod
    def only_one(key: str) -> threading.Lock:
        """Held while a step is made, so that its twin in another call waits and finds it cached."""
        return _IN_FLIGHT.setdefault(key, threading.Lock())

    def run(
        self,
        job: Job,
        kind: str,
        command: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        followed_by: Sequence[str] = (),
        time_limit: float | None = None,
        unless: Future[bool] | None = None,
    ) -> bytes:
        """Return the process's messages. Those with the longest chain of work ahead start first.

        If `unless` comes true, the step is given up with a RedundantError.
        """
        expected = self.costs.estimate(job.source, kind, job.text_size)
        later = (self.costs.estimate(job.source, step, job.text_size) for step in followed_by)
        chain = expected.seconds + sum(cost.seconds for cost in later)
        if kind == "preprocess":  # It is quick, and tells how long the rest will take.
            chain += _BEFORE_ALL_ELSE
        _require_needed(unless)
        is_in_doubt = unless and not unless.done()
        with self.budget.slot(expected.memory, chain / 2 if is_in_doubt else chain):
            status, output, cost = _spawn(job, command, cwd, env, time_limit, unless)
        if status in (-9, 137) or (status and _OUT_OF_MEMORY.search(output)):
            log.warning("%s: %s ran out of memory or was killed; retrying alone", job.source, kind)
            with self.budget.slot(self.budget.memory + 1, math.inf):
                status, output, cost = _spawn(job, command, cwd, env, time_limit, unless)
        if status < 0:
            output += f"{Path(command[0]).name} was ended by signal {-status}\n".encode()
        if status:
            raise StepFailedError(status if status > 0 else 1, output)
        self._note(job, kind, cost)
        return output

    def run_remotely(
        self, job: Job, kind: str, step: RemoteStep, remote: Remote, unless: Future[bool] | None
    ) -> bytes | None:
        """Return the step's messages, or None if it is still to be run."""
        expected = self.costs.estimate(job.source, kind, job.text_size)
        result = remote.run(
            step,
            memory=expected.memory,
            priority=expected.seconds,
            is_wanted=lambda: not (job.cancelled or _has_come_true(unless)),
        )
        if not result:
            return None
        for name in step.outputs:
            (step.folder / name).write_bytes(result.files[name])
        self._note(job, kind, Cost(result.seconds, expected.memory))
        with job.lock:
            job.ran_remotely += 1
        return result.messages

    def _note(self, job: Job, kind: str, cost: Cost) -> None:
        self.costs.learn(job.source, kind, cost)
        with job.lock:
            job.ran[kind] += 1
            job.seconds += cost.seconds


def _has_come_true(condition: Future[bool] | None) -> bool:
    return bool(condition and condition.done() and condition.result())


def _require_needed(unless: Future[bool] | None) -> None:
    if _has_come_true(unless):
        raise RedundantError


def _spawn(
    job: Job,
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    time_limit: float | None,
    unless: Future[bool] | None,
) -> tuple[int, bytes, Cost]:
    def end_if_redundant(redundant: Future[bool]) -> None:
        with job.lock:
            if redundant.result() and process.returncode is None:
                kill_tree(process.pid)

    _require_needed(unless)
    started = time.monotonic()
    with tempfile.TemporaryFile() as messages:
        with job.lock:
            if job.cancelled:
                raise StoppedError
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=messages,
                stderr=messages,
            )
            job.processes[process.pid] = started
        alarm = threading.Timer(time_limit or 0, kill_tree, [process.pid])
        if time_limit:
            alarm.start()
        if unless:
            unless.add_done_callback(end_if_redundant)
        peak_memory = _wait(process)
        alarm.cancel()
        with job.lock:
            del job.processes[process.pid]
        if job.cancelled:
            raise StoppedError
        _require_needed(unless)
        if process.returncode and time_limit and time.monotonic() - started >= time_limit:
            raise TooSlowError
        messages.seek(0)
        return process.returncode, messages.read(), Cost(time.monotonic() - started, peak_memory)


def _wait(process: "subprocess.Popen[bytes]") -> int:
    """Wait for the process, and return the most memory that it or a child of it held."""
    if sys.platform == "win32":
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error, OSError, subprocess.TimeoutExpired):
                root = psutil.Process(process.pid)
                family = [root, *root.children(recursive=True)]
                peak = max(peak, *(member.memory_info().peak_wset for member in family))
                process.wait(0.25)
        return peak
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024
