"""Turn a backend's wheel into ours: traced, repaired, labelled, guarded and recorded."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import Tag

from wheelbuild.binaries.containers import read_containers
from wheelbuild.binaries.linkage import Linkage, read_linkage
from wheelbuild.common.files import write_whole
from wheelbuild.common.store import Store
from wheelbuild.errors import CheckFailedError
from wheelbuild.matrix.model import WheelPlan
from wheelbuild.records.build import (
    RECORD_NAME,
    BuildRecord,
    ContainerOrigin,
    ProgramRecord,
    TorchBuild,
)
from wheelbuild.records.codec import encode_record
from wheelbuild.wheels.folder import WheelFolder
from wheelbuild.wheels.guard import add_guard
from wheelbuild.wheels.linux import repair_linux
from wheelbuild.wheels.windows import name_for_windows, repair_windows


@dataclass(frozen=True, kw_only=True)
class BuildFacts:
    compilers: dict[str, str]
    torch: TorchBuild | None
    torch_lib: Path | None
    drop_requires: tuple[str, ...]
    linked_folders: Collection[Path]
    programs: tuple[ProgramRecord, ...]
    program_files: Mapping[str, bytes]
    origin_of: Callable[[str], ContainerOrigin | None]
    """By a container's SHA256."""
    hints: str
    """What the project's scripts suggest, if its build compiled no kernels."""


def finish_wheel(
    built: Path, plan: WheelPlan, facts: BuildFacts, scratch: Path, store: Store
) -> Path:
    wheel = WheelFolder(built, scratch / "unpacked")
    for name, data in facts.program_files.items():
        write_whole(wheel.root / name, data)
    binaries = {file: linkage for file in wheel.files if (linkage := read_linkage(file))}
    if plan.platform == "windows":
        binaries = name_for_windows(wheel, binaries)
    device_code = _device_code(wheel)
    _require_known_origin(device_code, plan, facts)
    add_guard(wheel, binaries, plan, facts.torch)
    wheel = _repair(wheel, binaries, plan, facts, store)
    repaired = _device_code(wheel)
    for name in device_code:
        if repaired.get(name) != device_code[name]:
            raise CheckFailedError(
                f"Repair damaged the device code in {name}.", "Upgrade patchelf and auditwheel."
            )
    _require_known_origin(repaired, plan, facts)
    wheel.set_label(plan.label)
    wheel.drop_requires(facts.drop_requires)
    origins = {facts.origin_of(sha256) for hashes in repaired.values() for sha256 in hashes}
    record = BuildRecord(
        stack=plan.stack,
        label=plan.label,
        platform=plan.platform,
        python=plan.python,
        torch=plan.torch,
        torch_build=facts.torch,
        cuda=plan.cuda,
        rocm=plan.rocm,
        compilers=facts.compilers,
        targets=plan.targets,
        narrowed=plan.narrowed,
        dropped_requires=facts.drop_requires,
        containers=tuple(sorted(filter(None, origins))),
        share_ptx=plan.settings.share_ptx,
        programs=facts.programs,
    )
    (wheel.dist_info / RECORD_NAME).write_bytes(encode_record(record))
    return wheel.pack(scratch / "finished", store=store)


def _repair(
    wheel: WheelFolder,
    binaries: Mapping[Path, Linkage],
    plan: WheelPlan,
    facts: BuildFacts,
    store: Store,
) -> WheelFolder:
    torch_lib, folders = facts.torch_lib, facts.linked_folders
    if not binaries:  # Only loose device code, but still one wheel for each platform.
        platform = "win_amd64" if plan.platform == "windows" else "manylinux_2_28_x86_64"
        wheel.set_tags([Tag("cp" + plan.python.replace(".", ""), "none", platform)])
        return wheel
    if plan.platform == "windows":
        return repair_windows(wheel, binaries, torch_lib=torch_lib, linked_folders=folders)
    return repair_linux(
        wheel, binaries, cuda=plan.cuda, torch_lib=torch_lib, linked_folders=folders, store=store
    )


def _device_code(wheel: WheelFolder) -> dict[str, list[str]]:
    """The containers' hashes, by the file that holds them."""
    found = {file.relative_to(wheel.root).as_posix(): read_containers(file) for file in wheel.files}
    return {
        name: [c.sha256 for c in containers] for name, containers in found.items() if containers
    }


def _require_known_origin(
    device_code: Mapping[str, list[str]], plan: WheelPlan, facts: BuildFacts
) -> None:
    if not device_code:
        raise CheckFailedError(
            f"The wheel for {plan.name} has no device code: the project built for the CPU only.",
            facts.hints
            or "Many projects do so when they find no GPU. Look in its build script for a switch, "
            'and set it in the matrix, such as env = { FORCE_CUDA = "1" }.',
        )
    for name, hashes in device_code.items():
        if not all(map(facts.origin_of, hashes)):
            raise CheckFailedError(
                f"{name} has device code that no compile or declared input produced.",
                "If the build fetched a ready-made wheel, turn that off in the matrix, with a "
                'switch such as env = { NAME_FORCE_BUILD = "TRUE" }. If the code is part of the '
                f"source, list its files under project.prebuilt.\n{facts.hints}".rstrip(),
            )
