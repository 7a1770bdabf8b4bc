"""Installed compilers and interpreters, identified by their bytes."""

import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from wheelbuild.common.compilers import Compiler, Compilers, Cuda, Hip
from wheelbuild.common.files import digest, sha256_file
from wheelbuild.common.process import run_tool
from wheelbuild.errors import UnavailableError
from wheelbuild.matrix.document import at_key
from wheelbuild.matrix.load import require_same_major
from wheelbuild.matrix.model import HOST_PLATFORM, SYSTEM, WheelPlan
from wheelbuild.matrix.targets import Arch
from wheelbuild.matrix.toolkits import TOOLKITS, require_targets
from wheelbuild.toolchain.msvc import find_msvc
from wheelbuild.toolchain.python import Environment

_ADVICE = 'Install it, or remove "system" from the stack so that it is fetched.'


def system_host() -> Compilers:
    if HOST_PLATFORM == "windows":
        return find_msvc()
    return Compilers(cc=_gcc("CC", "gcc", "cc1"), cxx=_gcc("CXX", "g++", "cc1plus"))


def _gcc(variable: str, default: str, back_end: str) -> Compiler:
    wanted = os.environ.get(variable) or default
    if not (found := shutil.which(wanted)):
        raise UnavailableError(f"There is no compiler '{wanted}' on PATH ({variable}).", _ADVICE)
    banner = run_tool([found, "--version"])
    helpers = (run_tool([found, f"-print-prog-name={name}"]).strip() for name in (back_end, "as"))
    files = [found, *filter(None, map(shutil.which, helpers))]
    return Compiler(
        path=Path(found).absolute(),
        name="clang" if "clang" in banner else "gcc",
        version=run_tool([found, "-dumpfullversion", "-dumpversion"]).strip(),
        identity=digest(banner, [sha256_file(file) for file in files]),
    )


def system_cuda(plan: WheelPlan, host: Compiler) -> Cuda:
    chosen = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    folders = [f"{chosen}/bin"] if chosen else [*os.get_exec_path(), "/usr/local/cuda/bin"]
    if not (found := shutil.which("nvcc", path=os.pathsep.join(folders))):
        raise UnavailableError(f"There is no nvcc in {chosen or 'CUDA_HOME or on PATH'}.", _ADVICE)
    path = Path(found).resolve()  # nvcc finds its files beside itself, not beside a link
    match = re.search(r"V((\d+\.\d+)\.\d+)", run_tool([path, "--version"]))
    if not match:
        raise UnavailableError(f"{path} does not say which version it is.", _ADVICE)
    version, release = match.groups()
    with at_key(f"stacks.{plan.stack} with {path}"):
        require_same_major(release, plan.cuda)
        supported = TOOLKITS.get(release) or frozenset(
            map(Arch.parse, re.findall(r"'sm_(\d+[af]?)'", run_tool([path, "--help"])))
        )
        require_targets(release, supported, plan.cuda_targets.archs)
    top = path.parent.parent
    parts = [path, *top.glob("nvvm/bin/cicc*"), *top.glob("bin/ptxas*")]
    identity = digest([sha256_file(part) for part in parts])
    nvcc = Compiler(path=path, name="nvcc", version=version, identity=identity)
    return Cuda(nvcc=nvcc, host=host, root=next(top.glob("targets/x86_64-linux"), top))


def system_hip(root: Path | None = None) -> Hip:
    """The ROCm in `root`, or else the installed one."""
    chosen = os.environ.get("ROCM_PATH") or os.environ.get("HIP_PATH") or "/opt/rocm"
    root = (root or Path(chosen)).resolve()
    folders = os.pathsep.join(str(root / name) for name in ("llvm/bin", "lib/llvm/bin", "bin"))
    if not (found := shutil.which("clang++", path=folders)):
        raise UnavailableError(f"There is no clang++ in {root} (ROCM_PATH).", _ADVICE)
    banner = run_tool([found, "--version"]).partition("\n")[0]
    bitcode = sorted(root.glob("amdgcn/bitcode/*.bc")) or sorted(root.glob("lib/**/bitcode/*.bc"))
    identity = digest(banner, [sha256_file(file) for file in [Path(found), *bitcode]])
    version = "".join(re.findall(r"version (\S+)", banner)[:1])
    name = "amdclang" if banner.startswith("AMD") else "clang"
    clang = Compiler(path=Path(found), name=name, version=version, identity=identity)
    if not (hipcc := shutil.which("hipcc", path=folders)):
        return Hip(clang=clang, root=root)
    driver = replace(clang, path=Path(hipcc), identity=digest(identity, sha256_file(hipcc)))
    return Hip(clang=clang, hipcc=driver, root=root)


def system_environments(plan: WheelPlan) -> list[Environment]:
    """The running interpreter and the one on PATH, if they are the stack's version of Python."""
    on_path = shutil.which("python" if HOST_PLATFORM == "windows" else "python3")
    found = dict.fromkeys(filter(None, [sys.executable, on_path]))
    environments = (Environment.of(Path(python)) for python in found)
    return [environment for environment in environments if environment.version == plan.python]


def system_identity(plan: WheelPlan) -> list[object]:
    """What stands in for the lock, for the parts of a toolchain that are installed ones."""
    parts: list[object] = []
    if plan.uses_installed_compilers:
        host = system_host()
        parts += [host.cc.identity, host.cxx.identity]
        if plan.toolkit == SYSTEM:
            device = system_cuda(plan, host.cxx).nvcc if plan.cuda else system_hip().clang
            parts += [device.identity, [env.packages for env in system_environments(plan)]]
    return parts
