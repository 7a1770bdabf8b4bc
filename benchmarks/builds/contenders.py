"""wheelbuild and its peers, each with its own copy of the source and an empty cache."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

import psutil
import tomli_w
from projects import Project

from wheelbuild.common.process import kill_tree
from wheelbuild.matrix.load import load_matrix
from wheelbuild.matrix.lock import Lock
from wheelbuild.toolchain.conda import pin_conda
from wheelbuild.toolchain.fetch import fetch_source
from wheelbuild.toolchain.needs import read_needs
from wheelbuild.toolchain.provide import provide_toolchain
from wheelbuild.toolchain.torch import read_torch_build


@dataclass(frozen=True)
class Timing:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0
    timeline: tuple[str, ...] = field(default=(), repr=False)

    def __add__(self, other: "Timing") -> "Timing":
        peak = max(self.peak_bytes, other.peak_bytes)
        return Timing(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, peak)

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.1f} GB"


def timed(command: list[object], cwd: Path, env: dict[str, str]) -> Timing:
    """Memory is that of all our processes together, sccache's server among them."""
    samples, ended = [0], threading.Event()
    spans: dict[psutil.Process, tuple[float, float, str]] = {}

    def sample() -> None:
        while not ended.wait(0.2):
            now, memory = time.monotonic() - started, 0
            for member in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    memory += member.memory_info().rss
                    first, _, label = spans.get(member) or (now, now, _label(member))
                    spans[member] = first, now, label
            samples.append(memory)

    with open(cwd.parent / "log", "w+") as log:
        started, before = time.monotonic(), psutil.cpu_times()
        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        process = subprocess.run([*map(str, command)], cwd=cwd, env=env, stdout=log, stderr=log)
        seconds, after, peak = time.monotonic() - started, psutil.cpu_times(), max(samples)
        ended.set()
        sampler.join()
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read()[-5000:])
    timeline = tuple(
        f"{first:6.1f} to {last:6.1f}  {label}"
        for first, last, label in spans.values()
        if label and last - first > 1
    )
    return Timing(seconds, after.user + after.system - before.user - before.system, peak, timeline)


def _label(process: psutil.Process) -> str:
    """Empty for all but the compilers themselves."""
    if process.name() not in ("cicc", "ptxas", "cudafe++", "cc1plus", "as", "fatbinary"):
        return ""
    command = " ".join(process.cmdline())
    subjects = re.findall(r"\w+\.(?:cu|cpp)\b|\btrimmed\b|\bcompute_\d+|\B-E\b", command)
    return " ".join([process.name(), *dict.fromkeys(subjects)])


class Stack:
    """One project's source and toolchains, fetched before anything is timed."""

    def __init__(
        self, project: Project, sass: object, pythons: list[str], folder: Path, offline: Path | None
    ) -> None:
        """`offline` is a folder of sdists, to be built with the installed torch and toolkit."""
        self.project, self.lock, source = project, folder / "matrix.lock", project.requirement
        self.pythons = pythons
        self.keys = {"torch": "2.7.1", "torch-index": "pypi", "cuda": "12.8", "sass": sass}
        if offline:
            torch = read_torch_build(Path(distribution("torch").locate_file("torch")))
            release = torch.version.partition("+")[0]
            self.keys |= {"torch": release, "cuda": torch.cuda, "toolkit": "system"}
            name = source.replace("-", "_").replace("==", "-")
            source = str(offline.resolve() / f"{name}.tar.gz")
        self.write_matrix(folder, source, pythons)
        matrix, lock = load_matrix(folder / "matrix.toml"), Lock(self.lock)
        self.source, self.targets = fetch_source(matrix, lock), matrix.wheels[0].cuda_targets
        needs = read_needs(self.source, [])
        self.toolchains = {p.python: provide_toolchain(p, lock, needs, []) for p in matrix.wheels}

    def write_matrix(self, folder: Path, source: str, pythons: list[str], **keys: object) -> None:
        stacks = {"cu128": {"python": pythons, **self.keys, **keys}}
        document = {"project": {"source": source, "env": self.project.env}, "stacks": stacks}
        (folder / "matrix.toml").write_text(tomli_w.dumps(document), encoding="utf-8")


class Contender:
    def __init__(self, stack: Stack, folder: Path) -> None:
        self.stack, self.folder, self.source = stack, folder, folder / "source"
        folder.mkdir()
        self.check_out()

    def check_out(self) -> None:
        """At the same path as before, which is the peers' best case."""
        shutil.rmtree(self.source, ignore_errors=True)
        shutil.copytree(self.stack.source, self.source, copy_function=shutil.copy)

    def build(self, pythons: list[str]) -> Timing:
        raise NotImplementedError

    def wheel(self, python: str) -> Path:
        return next(self.source.glob(f"dist/*-cp{python.replace('.', '')}-*.whl"))

    def close(self) -> None:
        pass


class Wheelbuild(Contender):
    def __init__(self, stack: Stack, folder: Path, **keys: object) -> None:
        super().__init__(stack, folder)
        self.keys = keys

    def build(self, pythons: list[str]) -> Timing:
        self.stack.write_matrix(self.source, ".", pythons, **self.keys)
        if self.stack.lock.exists():
            shutil.copy(self.stack.lock, self.source)
        env = {**os.environ, "WHEELBUILD_CACHE": str(self.folder / "cache")}
        return timed([sys.executable, "-m", "wheelbuild", "build"], self.source, env)


class Peer(Contender):
    """The project's own ninja build, in its own tree, bare or under `sccache` or `ccache`."""

    def __init__(self, stack: Stack, folder: Path, cacher: str, jobs: int, threads: int) -> None:
        super().__init__(stack, folder)
        compilers = next(iter(stack.toolchains.values())).compilers
        assert compilers.cuda
        nvcc, root, cuda = compilers.cuda.nvcc.path, compilers.cuda.root, folder / "cuda"
        wrapper = pin_conda(None, cacher, [cacher]).install() / "bin" / cacher if cacher else ""
        (cuda / "bin").mkdir(parents=True)
        (cuda / "include").symlink_to(root / "include")
        (cuda / "lib64").symlink_to(root / "lib")
        for name, command in {"nvcc": nvcc, "g++": f"{wrapper} {compilers.cxx.path}"}.items():
            (cuda / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (cuda / "bin" / name).chmod(0o755)
        archs = (arch.dotted + "+PTX" * (arch in stack.targets.ptx) for arch in stack.targets.archs)
        self.env = {
            **stack.project.env,
            "HOME": str(folder),
            "PATH": f"{cuda}/bin:/usr/bin:/bin",
            "CUDA_HOME": str(cuda),
            "CC": str(compilers.cc.path),
            "CXX": str(cuda / "bin/g++"),
            "PYTORCH_NVCC": f"{wrapper} {nvcc} --threads {threads}".strip(),
            "TORCH_CUDA_ARCH_LIST": ";".join(archs),
            "MAX_JOBS": str(jobs),
            "SCCACHE_SERVER_UDS": str(folder / "socket"),
            "SCCACHE_IDLE_TIMEOUT": "0",
        }
        self.server = None
        if cacher == "sccache":
            # With dependency files, sccache would pass every nvcc call through uncached.
            self.env["TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES"] = "1"
            in_front = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
            self.server = subprocess.Popen([wrapper], env=self.env | in_front)

    def check_out(self) -> None:
        super().check_out()
        for edit in self.stack.project.for_peers:
            edit.apply(self.source)

    def build(self, pythons: list[str]) -> Timing:
        total = Timing()
        for version in pythons:
            python = self.stack.toolchains[version].environment.python
            env = self.env | {"PATH": f"{python.parent}:{self.env['PATH']}"}
            total += timed([python, "setup.py", "bdist_wheel"], self.source, env)
        return total

    def close(self) -> None:
        if self.server:
            kill_tree(self.server.pid)
            self.server.wait()
