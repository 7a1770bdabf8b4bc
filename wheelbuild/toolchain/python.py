"""Python environments: an interpreter from conda-forge, and packages through uv."""

import json
import logging
import os
import re
import runpy
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelbuild.common.files import digest, write_whole
from wheelbuild.common.folders import home, made_once
from wheelbuild.common.process import run_tool
from wheelbuild.errors import UnavailableError
from wheelbuild.matrix.lock import Lock, hashes_of
from wheelbuild.matrix.model import HOST_PLATFORM, WheelPlan
from wheelbuild.matrix.settings import Platform
from wheelbuild.toolchain.conda import SUBDIRS, CondaPackages, pin_conda

log = logging.getLogger(__name__)
UV_PLATFORMS = {"linux": "x86_64-manylinux_2_28", "windows": "x86_64-pc-windows-msvc"}
_DESCRIBE = """
import importlib.metadata as m, json, sys, sysconfig
paths = sysconfig.get_paths()
for torch in reversed(list(m.distributions(name="torch"))):  # A venv may inherit it.
    paths["platlib"] = str(torch.locate_file(""))
print(json.dumps(["%d.%d" % sys.version_info[:2], paths, sys.base_prefix,
    {d.metadata["Name"] or "": d.version for d in reversed(list(m.distributions()))}]))
"""


@dataclass(frozen=True, kw_only=True)
class Environment:
    python: Path
    version: str
    site_packages: Path
    """The one that holds torch, if there are several."""
    include: Path
    base_prefix: Path
    packages: dict[str, str]

    @classmethod
    def of(cls, python: Path) -> "Environment":
        version, paths, base, packages = json.loads(run_tool([python, "-E", "-c", _DESCRIBE]))
        return cls(
            python=python,
            version=version,
            site_packages=Path(paths["platlib"]),
            include=Path(paths["include"]),
            base_prefix=Path(base),
            packages={canonicalize_name(name): found for name, found in packages.items()},
        )

    def lacks(self, requirements: Sequence[str]) -> list[str]:
        markers = {"python_version": self.version, "python_full_version": f"{self.version}.0"}

        def is_met(wanted: Requirement) -> bool:
            if wanted.marker and not wanted.marker.evaluate(markers):
                return True
            found = self.packages.get(canonicalize_name(wanted.name))
            return found is not None and wanted.specifier.contains(found, prereleases=True)

        return [text for text in requirements if not is_met(Requirement(text))]


@dataclass(frozen=True, kw_only=True)
class PinnedEnvironment:
    interpreter: CondaPackages
    packages: tuple[str, ...]
    index_options: tuple[str, ...]

    def install(self) -> Environment:
        base = self.interpreter.install(_drop_own_folders_from_flags)
        folder = home() / "environments" / digest(base.name, self.packages)[:16]
        on_windows = HOST_PLATFORM == "windows"
        python = folder / ("Scripts/python.exe" if on_windows else "bin/python")

        def make(_: Path) -> None:
            log.info("Installing %d Python packages", len(self.packages))
            _uv("venv", "-q", "-p", base / ("python.exe" if on_windows else "bin/python"), folder)
            pins = folder / "requirements.txt"
            pins.write_text("".join(map(_requirement_line, self.packages)), encoding="utf-8")
            options = ["--no-deps", "--compile-bytecode", *self.index_options]
            _uv("pip", "install", "-p", python, "-r", pins, *options, *_progress_options())

        made_once(folder, make)
        return Environment.of(python)


def is_torch(requirement: str) -> bool:
    return canonicalize_name(Requirement(requirement).name) == "torch"


def with_stack_torch(plan: WheelPlan, requirements: Sequence[str]) -> list[str]:
    """The stack's torch in place of whatever the project asks for."""
    return [*(text for text in requirements if not is_torch(text)), f"torch=={plan.torch}"]


def rocm_sdk(plan: WheelPlan) -> str:
    """AMD's package with the compiler and headers."""
    return f"rocm[devel]=={plan.rocm}"


def pin_interpreter(
    plan: WheelPlan, lock: Lock, platform: Platform = HOST_PLATFORM
) -> CondaPackages:
    abi = "cp" + plan.python.replace(".", "")  # not the free-threaded build
    specs = [f"python={plan.python}", f"python_abi {plan.python}.* *_{abi}"]
    return pin_conda(lock, f"Python {plan.python}", specs, SUBDIRS[platform])


def pin_environment(
    plan: WheelPlan, lock: Lock, requirements: Sequence[str], host: Platform = HOST_PLATFORM
) -> PinnedEnvironment:
    """Lock the stack's Python with `requirements`, for a machine that runs `host`."""
    interpreter = pin_interpreter(plan, lock, host)
    from_stack_index = {f"torch=={plan.torch}", rocm_sdk(plan)} & set(requirements)
    index = _index_options(plan) if from_stack_index else ()

    def resolve() -> list[str]:
        log.info("Resolving %s", ", ".join(requirements))
        output = run_tool(
            [
                *uv_command("pip", "compile", "-", "-q", "--format", "pylock.toml", *index),
                *("--python", sys.executable, "--python-version", interpreter.version("python")),
                *("--python-platform", UV_PLATFORMS[host]),
            ],
            stdin="\n".join(requirements),
            cwd=home(),
            failure=f"Cannot resolve the Python packages of stack {plan.stack}",
            advice="Check the network and the versions."
            + (
                ' The stack\'s torch-index says where torch comes from: "pypi" or a URL.'
                if index
                else ""
            ),
        )
        return [_pin_line(package) for package in tomllib.loads(output).get("packages", [])]

    request = [*requirements, *([" ".join(index)] if index else [])]
    packages = lock.pin("python", f"{host} {plan.python}", request, resolve)
    direct = {canonicalize_name(r.name): r.url for r in map(Requirement, requirements) if r.url}
    return PinnedEnvironment(
        interpreter=interpreter,
        packages=tuple(_with_address(line, direct) for line in packages),
        index_options=index,
    )


def _index_options(plan: WheelPlan) -> tuple[str, ...]:
    chosen = plan.settings.torch_index
    if chosen:
        return () if chosen == "pypi" else ("--index", chosen)
    rocm = ".".join(plan.rocm.split(".")[:2])
    return ("--torch-backend", f"rocm{rocm}" if rocm else "cu" + plan.cuda.replace(".", ""))


def _pin_line(package: dict[str, Any]) -> str:
    if commit := package.get("vcs", {}).get("commit-id"):
        return f"{package['name']} commit:{commit}"
    files = package.get("wheels") or [
        package[key] for key in ("sdist", "archive") if key in package
    ]
    hashes = sorted(
        {f"sha256:{sha}" for file in files if (sha := file.get("hashes", {}).get("sha256"))}
    )
    version = f"=={package['version']}" if "version" in package else ""
    return " ".join([package["name"] + version, *hashes])


def _with_address(line: str, direct: dict[Any, str]) -> str:
    """Put back the address of a direct requirement, which the lock does not hold."""
    pinned, _, rest = line.partition(" ")
    name = pinned.partition("==")[0]
    if name not in direct:
        return line
    address, hash_mark, fragment = direct[name].partition("#")
    if rest.startswith("commit:"):
        address, rest = re.sub(r"@[^/@]*$", "", address) + "@" + rest.removeprefix("commit:"), ""
    return f"{name}@{address}{hash_mark}{fragment} {rest}"


def _requirement_line(package: str) -> str:
    hashes = (f" --hash=sha256:{sha}" for sha in hashes_of(package))
    return f"{package.split()[0]}{''.join(hashes)}\n"


def _progress_options() -> list[str]:
    return [] if log.isEnabledFor(logging.INFO) and sys.stderr.isatty() else ["-q"]


def uv_command(*arguments: str | Path) -> list[str | Path]:
    from uv import find_uv_bin

    pip_index = os.environ.get("PIP_INDEX_URL")
    if pip_index and arguments[0] == "pip" and "UV_DEFAULT_INDEX" not in os.environ:
        arguments = (*arguments, "--default-index", pip_index)
    return [find_uv_bin(), "--no-python-downloads", *arguments]


def _uv(*arguments: str | Path) -> None:
    """Run uv where the user can watch its progress. A project's own uv settings do not apply."""
    if subprocess.run(uv_command(*arguments), cwd=home(), stdout=2).returncode:
        raise UnavailableError(
            "Cannot install the locked Python packages; uv's message is above.",
            "Check the network and free space. If a hash differs, the index's file was replaced.",
        )


def _drop_own_folders_from_flags(prefix: Path) -> None:
    """conda-forge's Python lends its other packages' headers and libraries to every extension."""
    own_folder = re.compile(
        rf"(-isystem |-I|-L|-B |-Wl,-rpath(-link)?,){re.escape(str(prefix))}"
        r"/(include|lib|compiler_compat)(?!\S)"
    )
    for module in {path.resolve() for path in prefix.glob("lib/python3*/_sysconfigdata_*.py")}:
        settings = {
            name: own_folder.sub("", value) if isinstance(value, str) else value
            for name, value in runpy.run_path(str(module))["build_time_vars"].items()
        }
        write_whole(module, f"build_time_vars = {settings!a}\n".encode())
        for compiled in module.parent.glob(f"__pycache__/{module.stem}.*"):
            compiled.unlink()
