"""Stage one wheel as a project for cibuildwheel, with options made from the matrix.

cibuildwheel supplies the machine. The project's backend starts this tool there, so the launcher,
cache, label, guard and audit are the usual ones, and cibuildwheel's own repair is off.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import msgspec
import tomli_w
from packaging.requirements import Requirement

from wheelbuild.common import folders
from wheelbuild.common.files import digest
from wheelbuild.matrix.model import SYSTEM, Matrix, WheelPlan
from wheelbuild.wheels.variables import PROXIES

_MOUNTS = "/mnt/wheelbuild"
_CONTAINER_PYTHON = "/opt/python/cp312-cp312/bin/python"
# A container inherits no variable, and fetches its own toolchain.
_WHERE_TO_FETCH = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "WHEELBUILD_CONDA_CHANNEL", *PROXIES)
_BUILD_SYSTEM = {"requires": [], "build-backend": "backend", "backend-path": ["."]}


def build_identifier(plan: WheelPlan) -> str:
    machine = "manylinux_x86_64" if plan.platform == "linux" else "win_amd64"
    return f"cp{plan.python.replace('.', '')}-{machine}"


def container_engine() -> str | None:
    return next(filter(shutil.which, ("docker", "podman")), None)


def stage(
    matrix: Matrix,
    plan: WheelPlan,
    variables: dict[str, str],
    job: Path,
    options_of_build: Sequence[str] = (),
) -> Path:
    """Fill `job`, which already holds the patched source in `source`. Return the project."""
    in_container = plan.platform == "linux"
    places = {
        "WHEELBUILD_JOB": job,
        # Toolchains hold their own absolute path, so the container needs its own copies.
        "WHEELBUILD_HOME": folders.home() / "container" if in_container else folders.home(),
        "WHEELBUILD_CACHE": folders.cache(),
    }
    options: dict[str, object] = {
        "build": build_identifier(plan),
        "archs": ["x86_64" if in_container else "AMD64"],
        "build-frontend": "build",
        "repair-wheel-command": "",
        "audit-command": "",
        "environment": {name: path.as_posix() for name, path in places.items()},
    }
    if in_container:
        inside = {name: f"{_MOUNTS}/{name.rpartition('_')[2].lower()}" for name in places}
        volumes = [f"--volume={path}:{inside[name]}" for name, path in places.items()]
        engine = container_engine() or "docker"
        options |= {
            "environment": inside,
            "environment-pass": [*_WHERE_TO_FETCH, "WHEELBUILD_CACHE_SIZE"],
            "manylinux-x86_64-image": "manylinux_2_28",
            "container-engine": {
                "name": engine,
                "create-args": volumes,
                "disable-host-mount": True,
            },
        }
    project = job.with_name("project")
    for folder in (project, *places.values()):
        folder.mkdir(parents=True, exist_ok=True)
    document = {"build-system": _BUILD_SYSTEM, "tool": {"cibuildwheel": options}}
    (project / "pyproject.toml").write_text(tomli_w.dumps(document), encoding="utf-8")
    shutil.copy(Path(__file__).with_name("cibuildwheel_backend.py"), project / "backend.py")

    package = Path(__file__).parent.parent
    shutil.copytree(package, job / "tool/wheelbuild", ignore=shutil.ignore_patterns("__pycache__"))
    (job / "matrix.toml").write_text(_one_wheel_matrix(matrix, plan, variables), encoding="utf-8")
    if matrix.lock_path.exists():
        shutil.copy(matrix.lock_path, job / "matrix.lock")
    requirements = _own_requirements() if in_container else []
    narrowing = [f"--sass={','.join(map(str, plan.cuda_targets.sass))}"] * plan.narrowed
    settings = {
        "python": _CONTAINER_PYTHON if in_container else sys.executable,
        "requirements": requirements,
        "tool": f"tool-{digest(requirements)[:16]}",
        "arguments": [*narrowing, *options_of_build],
    }
    (job / "job.json").write_text(json.dumps(settings), encoding="utf-8")
    return project


def _one_wheel_matrix(matrix: Matrix, plan: WheelPlan, variables: dict[str, str]) -> str:
    document = msgspec.to_builtins(matrix.settings)
    document["project"] |= {"source": "source", "patches": [], "env": variables}
    stack = document["stacks"][plan.stack]
    stack |= {"python": plan.python, "torch": plan.torch or [], "platforms": [plan.platform]}
    stack["gcc"] = SYSTEM  # The image's GCC is what keeps C++ within manylinux_2_28.
    document["stacks"] = {plan.stack: {k: v for k, v in stack.items() if v is not None}}
    document["programs"] = {
        program.name: document["programs"][program.name] | {"sass": [*map(str, program.archs)]}
        for program in plan.programs
    }
    return tomli_w.dumps(document)


def _own_requirements() -> list[str]:
    """This tool's dependencies on Linux, at the versions installed here."""
    on_linux, pins = {"sys_platform": "linux", "extra": ""}, []
    for wanted in map(Requirement, metadata.requires("wheelbuild") or []):
        if not wanted.marker or wanted.marker.evaluate(on_linux):
            installed = next(iter(metadata.distributions(name=wanted.name)), None)
            pins.append(
                wanted.name + (f"=={installed.version}" if installed else str(wanted.specifier))
            )
    return pins
