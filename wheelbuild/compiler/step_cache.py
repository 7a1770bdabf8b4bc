"""Run one step of an nvcc plan among its own files, unless the cache has its result."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from wheelbuild.common.files import digest, sha256_bytes
from wheelbuild.compiler.arguments import KEEPS_MORE_THAN_CODE
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.dryrun import MODULE_ID, Step
from wheelbuild.compiler.host_code import without_device_bodies
from wheelbuild.compiler.remote import RemoteStep
from wheelbuild.compiler.runner import Job

# Under -lineinfo, cicc makes relative paths absolute. This stands for their folder in the cache.
_CALLERS_FOLDER = b"/wheelbuild/callers-folder"
OWN_STEPS = ("outline", "trim", "extract")
_FOLLOWED_BY = {
    "preprocess": ("trim", "cicc", "ptxas", "host"),
    "outline": ("cicc", "ptxas", "host"),
    "trim": ("cicc", "ptxas", "host"),
    "cicc": ("ptxas", "host"),
    "trimmed cicc": ("ptxas",),
    "extract": ("cicc", "ptxas", "host"),
    "extracted cicc": ("ptxas",),
    "cudafe++": ("host",),
}


@dataclass(frozen=True, kw_only=True)
class StepResult:
    files: dict[str, bytes]
    messages: bytes = b""


@dataclass(frozen=True, kw_only=True)
class StepFolder:
    """The files that the steps of one call hand to each other."""

    context: Context
    job: Job
    path: Path
    cwd: Path
    """The caller's folder."""
    env: Mapping[str, str]
    identities: Mapping[str, str]
    """Of each kind of step's program."""
    hashes: dict[str, str] = field(default_factory=dict)
    unless: Future[bool] | None = None
    """Steps are given up if this comes true."""

    def write(self, name: str, data: bytes) -> None:
        (self.path / name).write_bytes(data)
        self.hashes[name] = sha256_bytes(
            without_device_bodies(data) if name == "host.cpp" else data
        )

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def cached(self, step: Step) -> StepResult | None:
        return self.context.store.get(self.key(step), StepResult)

    def result(self, step: Step, time_limit: float | None = None) -> StepResult:
        key = self.key(step)
        with self.context.runner.only_one(key):
            if not (result := self.cached(step)):
                result = self._execute(step, time_limit)
                self.context.store.put(key, result)
        callers = os.fsencode(self.context.paths.fix(str(self.cwd)))
        return replace(result, files=_with_folder_renamed(result.files, _CALLERS_FOLDER, callers))

    def spawn(
        self, kind: str, command: list[str], cwd: Path, time_limit: float | None = None
    ) -> bytes:
        program = shutil.which(command[0], path=self.env["PATH"]) or command[0]
        return self.context.runner.run(
            self.job,
            kind,
            [program, *command[1:]],
            cwd=cwd,
            env={**self.env, "PWD": str(cwd)},
            followed_by=_FOLLOWED_BY.get(kind, ()),
            time_limit=time_limit,
            unless=self.unless,
        )

    def key(self, step: Step) -> str:
        fix = self.context.paths.fix
        return digest(
            step.kind,
            self.identities.get(step.kind, self.identities["cicc"]),
            [fix(word) for word in step.command[1:] if step.kind not in OWN_STEPS],
            fix(str(self.cwd)) if _names_the_callers_folder(step) else "",
            {name: self.hashes[name] for name in step.inputs},
        )

    def _execute(self, step: Step, time_limit: float | None) -> StepResult:
        context, command = self.context, list(step.command)
        here, callers = str(self.path), context.paths.fix(str(self.cwd))
        if step.kind == "host":
            command[1:1] = [*context.paths.compiler_flags(), f"-ffile-prefix-map={here}={callers}"]
            command.append(f"-frandom-seed={self.hashes[MODULE_ID]}")
        messages = None
        if context.remote and step.kind.endswith(("cicc", "ptxas")) and not time_limit:
            remote = RemoteStep.of(step, self.path)
            messages = context.runner.run_remotely(
                self.job, step.kind, remote, context.remote, self.unless
            )
        if messages is None:
            messages = self.spawn(step.kind, command, self.path, time_limit)
        files = {name: (self.path / name).read_bytes() for name in step.outputs}
        return StepResult(
            files=_with_folder_renamed(files, os.fsencode(here), _CALLERS_FOLDER),
            messages=context.paths.fix_bytes(messages),
        )


def _names_the_callers_folder(step: Step) -> bool:
    return step.kind == "host" and any(map(KEEPS_MORE_THAN_CODE.match, step.command))


def _with_folder_renamed(files: dict[str, bytes], old: bytes, new: bytes) -> dict[str, bytes]:
    return {n: data.replace(old, new) if n.endswith(".ptx") else data for n, data in files.items()}
