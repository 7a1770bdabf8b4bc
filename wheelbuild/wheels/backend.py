"""Run a project's own PEP 517 backend, in an environment that holds only what we put there."""

import logging
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import build
from pyproject_hooks import BuildBackendWarning

from wheelbuild.common.folders import home
from wheelbuild.common.process import kill_tree
from wheelbuild.errors import InputError

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class BackendFailedError(Exception):
    """The reason is in the backend's log."""


@dataclass(frozen=True, kw_only=True)
class OutsidePaths:
    """Files and folders beyond the source, the toolchain and the environment."""

    read: set[str]
    asked_for: set[str]


class Backend:
    def __init__(
        self,
        project: Path,
        python: Path,
        env: Mapping[str, str],
        settings: Mapping[str, str | Sequence[str]],
        workspace: Path,
    ) -> None:
        self.log_path, self._reads = workspace / "build.log", workspace / "reads"
        self._settings, self._workspace = settings, workspace
        hooks = workspace / "hooks"
        hooks.mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("backend_hook.py"), hooks / "sitecustomize.py")
        self._env = {
            **env,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(hooks), env.get("PYTHONPATH")])),
            "WHEELBUILD_READS_LOG": str(self._reads),
            "WHEELBUILD_KNOWN_FOLDERS": os.pathsep.join(map(str, [workspace, home(), sys.prefix])),
        }
        try:
            self._builder = build.ProjectBuilder(project, str(python), runner=self._run)
        except (build.BuildException, build.BuildSystemTableValidationError) as problem:
            raise InputError(str(problem), "Correct the project's pyproject.toml.") from None

    def further_requirements(self) -> list[str]:
        return sorted(
            self._hook(lambda: self._builder.get_requires_for_build("wheel", self._settings))
        )

    def build_wheel(self) -> Path:
        folder = self._workspace / "built"
        return Path(self._hook(lambda: self._builder.build("wheel", folder, self._settings)))

    def outside_paths(self) -> OutsidePaths:
        listed = os.fsdecode(self._reads.read_bytes()) if self._reads.exists() else ""
        entries = set(listed.split("\0"))
        read, asked_for = ({e[1:] for e in entries if e.startswith(kind)} for kind in "r?")
        return OutsidePaths(read=read, asked_for=asked_for)

    def _hook(self, call: Callable[[], Result]) -> Result:
        try:
            with warnings.catch_warnings():  # The project's own; they are in the log.
                warnings.simplefilter("ignore", BuildBackendWarning)
                return call()
        except build.BuildBackendException as problem:
            with self.log_path.open("a", encoding="utf-8") as stream:
                if not isinstance(problem.exception, subprocess.CalledProcessError):
                    print(problem, file=stream)
            raise BackendFailedError from None

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        process = subprocess.Popen(
            cmd,
            cwd=cwd,
            env={**self._env, **(extra_environ or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with process, self.log_path.open("ab") as stream:
            try:
                for line in process.stdout or ():
                    stream.write(line)
                    log.debug("%s", line.decode(errors="replace").rstrip())
            except BaseException:
                kill_tree(process.pid)
                raise
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, cmd)
