"""A checked matrix, and the wheels that it declares."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from wheelbuild.common.globs import first_match
from wheelbuild.errors import InputError, suggest
from wheelbuild.matrix.settings import (
    EvidencePolicy,
    MatrixSettings,
    Platform,
    ProgramSettings,
    ProjectSettings,
    StackSettings,
)
from wheelbuild.matrix.targets import Arch, CudaTargets
from wheelbuild.matrix.toolkits import TOOLKITS, require_targets

HOST_PLATFORM: Platform = "windows" if sys.platform == "win32" else "linux"
SYSTEM = "system"

FileTargets = Mapping[str, CudaTargets | Literal["keep"]]


@dataclass(frozen=True, kw_only=True)
class Program:
    name: str
    archs: tuple[Arch, ...]
    settings: ProgramSettings

    def inputs_among(self, files: Iterable[str]) -> list[str]:
        return sorted(name for name in files if first_match(name, self.settings.inputs))


def programs_for(programs: Iterable[Program], targets: CudaTargets) -> tuple[Program, ...]:
    """Each program, for those of its GPUs that get machine code."""
    numbers = {arch.number for arch in targets.sass}
    kept = (replace(p, archs=tuple(a for a in p.archs if a.number in numbers)) for p in programs)
    return tuple(program for program in kept if program.archs)


@dataclass(frozen=True, kw_only=True)
class WheelPlan:
    """One wheel of the matrix. Versions that do not apply are empty."""

    stack: str
    platform: Platform
    python: str
    torch: str
    cuda: str
    rocm: str
    toolkit: str
    cuda_targets: CudaTargets
    gfx: tuple[str, ...]
    file_targets: FileTargets
    programs: tuple[Program, ...] = ()
    label: str
    narrowed: bool = False
    settings: StackSettings

    @property
    def uses_installed_compilers(self) -> bool:
        return HOST_PLATFORM == "windows" or SYSTEM in (self.toolkit, self.settings.gcc)

    @property
    def name(self) -> str:
        """Unique in the matrix, and usable as a file name."""
        torch = f"-torch{self.torch}" if self.torch else ""
        return f"{self.stack}-py{self.python}{torch}-{self.platform}"

    @property
    def targets(self) -> tuple[str, ...]:
        return (*self.cuda_targets.names, *self.gfx)

    @property
    def gpu_evidence(self) -> EvidencePolicy:
        policy = self.settings.gpu_evidence
        return policy if isinstance(policy, str) else policy.get(self.platform, "required")

    def narrow(self, sass: Sequence[Arch]) -> "WheelPlan":
        """The same wheel for only these targets, under a label that says so."""
        if self.toolkit in TOOLKITS:
            require_targets(self.toolkit, TOOLKITS[self.toolkit], sass)
        targets = CudaTargets.of(sass, default_ptx(sass) if self.cuda_targets.ptx else ())
        label = ".".join([self.label, "only", *(f"sm{arch}" for arch in targets.sass)])
        programs = programs_for(self.programs, targets)
        return replace(self, programs=programs, cuda_targets=targets, label=label, narrowed=True)


def default_ptx(sass: Sequence[Arch]) -> list[Arch]:
    return sorted(arch for arch in sass if not arch.variant)[-1:]


@dataclass(frozen=True, kw_only=True)
class Matrix:
    path: Path
    settings: MatrixSettings
    wheels: tuple[WheelPlan, ...]

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def project(self) -> ProjectSettings:
        return self.settings.project

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def select(
        self, stacks: Sequence[str] = (), platform: Platform | Literal["all"] = HOST_PLATFORM
    ) -> tuple[WheelPlan, ...]:
        """The wheels of these stacks (default: all) for a platform."""
        for stack in stacks:
            if stack not in self.settings.stacks:
                raise InputError(
                    f"{self.path} has no stack '{stack}'.", suggest(stack, self.settings.stacks)
                )
        chosen = tuple(
            wheel
            for wheel in self.wheels
            if (not stacks or wheel.stack in stacks) and platform in ("all", wheel.platform)
        )
        missing = [stack for stack in stacks if all(wheel.stack != stack for wheel in chosen)]
        if missing or not chosen:
            raise InputError(
                f"{self.path} declares no {platform} wheel"
                + (f" for {', '.join(missing)}." if missing else "."),
                f'Choose another with --platform, or add "{platform}" to the stack\'s platforms.',
            )
        return chosen
