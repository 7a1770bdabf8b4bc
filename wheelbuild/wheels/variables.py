"""The environment variables that a build gets. All others are withheld, tokens among them."""

import os
from collections.abc import Collection
from pathlib import Path

from wheelbuild.common.compilers import WindowsPython
from wheelbuild.common.files import START_OF_1980
from wheelbuild.matrix.model import Matrix, WheelPlan
from wheelbuild.matrix.targets import Arch

# These can change the wheel, so they are part of its cache key.
_FLAGS = (
    *("CFLAGS", "CPPFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "CMAKE_ARGS", "CMAKE_PREFIX_PATH"),
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"),
)
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
# These only let it reach the network and the system.
_ACCESS = (
    *PROXIES,
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
)
_CROSS = {
    "_PYTHON_HOST_PLATFORM": "win-amd64",
    "LDSHARED": "gcc -shared",
    "LDCXXSHARED": "g++ -shared",
}
_SEARCH_PATHS = ("PATH", "LIBRARY_PATH")


def chosen_variables(matrix: Matrix, plan: WheelPlan) -> dict[str, str]:
    """What the user set: flags from the shell, and over those the matrix's `env`."""
    return _inherited(_FLAGS) | matrix.project.env | plan.settings.env


def build_variables(
    plan: WheelPlan,
    chosen: dict[str, str],
    stand_ins: dict[str, str],
    *,
    python: Path,
    workspace: Path,
    cross: WindowsPython | None,
    torch_archs: Collection[Arch],
) -> dict[str, str]:
    for name in ("home", "tmp"):
        (workspace / name).mkdir(exist_ok=True)
    toolchain_file = workspace / "toolchain.cmake"
    toolchain_file.write_text(_cmake_toolchain(cross), encoding="utf-8")
    setuptools_file = workspace / "setuptools.cfg"  # We pack the wheel again, on all cores.
    setuptools_file.write_text("[bdist_wheel]\ncompression = stored\n", encoding="utf-8")
    defaults = {
        **dict.fromkeys(("HOME", "USERPROFILE"), str(workspace / "home")),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(workspace / "tmp")),
        "PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()]),
        "LC_ALL": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "SOURCE_DATE_EPOCH": str(START_OF_1980),
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_TOOLCHAIN_FILE": str(toolchain_file),
        "DIST_EXTRA_CONFIG": str(setuptools_file),
        "SKBUILD_BUILD_DIR": str(workspace / "build"),  # its default has a random name
        "GIT_CEILING_DIRECTORIES": str(workspace),  # a checkout around it is not the project's
        "CCACHE_DISABLE": "1",  # it would answer in the launcher's place
        "CUDA_VISIBLE_DEVICES": "",  # the wheel must not depend on this machine's GPU
        **_target_variables(plan, torch_archs),
        **(_CROSS if cross else {}),
    }
    env = _inherited(_ACCESS) | defaults | chosen
    for name, value in stand_ins.items():
        joins = name in _SEARCH_PATHS and name in env
        env[name] = os.pathsep.join([value, env[name]]) if joins else value
    if "PATH" in chosen:
        env["PATH"] += os.pathsep + defaults["PATH"]
    return env


def _cmake_toolchain(cross: WindowsPython | None) -> str:
    # The launcher drops absolute library paths, which CMake would expect to find when installing.
    # A probe keeps them: torch's CMake files run one that links the CUDA runtime.
    lines = [
        "get_property(wheelbuild_in_probe GLOBAL PROPERTY IN_TRY_COMPILE)",
        "if(NOT wheelbuild_in_probe)",
        "  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)",
        "endif()",
    ]
    if cross:
        stable, own = cross.libraries
        paths = {"INCLUDE_DIR": cross.include, "LIBRARY": own, "SABI_LIBRARY": stable}
        lines += ["set(CMAKE_SYSTEM_NAME Windows)", "set(CMAKE_SYSTEM_PROCESSOR AMD64)"]
        # The interpreter is this machine's, and FindPython runs it only through an emulator.
        lines.append("set(CMAKE_CROSSCOMPILING_EMULATOR env)")
        lines += [
            f'set({package}_{name} [==[{path}]==] CACHE PATH "" FORCE)'
            for package in ("Python", "Python3")
            for name, path in paths.items()
        ]
    return "\n".join(lines) + "\n"


def _inherited(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _target_variables(plan: WheelPlan, torch_archs: Collection[Arch]) -> dict[str, str]:
    if plan.gfx:
        names = ("PYTORCH_ROCM_ARCH", "GPU_ARCHS", "AMDGPU_TARGETS")
        return dict.fromkeys(names, ";".join(plan.gfx))
    targets = plan.cuda_targets
    # The launcher adds the targets that this torch has not heard of.
    known = [arch for arch in targets.archs if arch in torch_archs or not torch_archs]
    for_torch = (arch.dotted + "+PTX" * (arch in targets.ptx) for arch in known or [Arch(80)])
    for_cmake = [
        *(f"{arch}-real" for arch in targets.sass),
        *(f"{arch}-virtual" for arch in targets.ptx),
    ]
    return {"TORCH_CUDA_ARCH_LIST": ";".join(for_torch), "CUDAARCHS": ";".join(for_cmake)}
