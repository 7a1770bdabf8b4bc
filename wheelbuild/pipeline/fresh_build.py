"""One clean build: copy the source, run its backend under the launcher, finish and audit."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelbuild.audit.wheel import audit_wheel
from wheelbuild.common import folders
from wheelbuild.common.files import copy_whole, digest
from wheelbuild.common.globs import first_match
from wheelbuild.common.inputs import FileReader
from wheelbuild.common.workspace import workspace
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.launcher import Launcher
from wheelbuild.compiler.ledger import Ledger
from wheelbuild.compiler.programs import Generated, Generator, generate
from wheelbuild.errors import CheckFailedError
from wheelbuild.matrix.lock import Lock
from wheelbuild.matrix.model import HOST_PLATFORM
from wheelbuild.pipeline.build_context import build_context
from wheelbuild.pipeline.cluster import connected
from wheelbuild.pipeline.order import Order
from wheelbuild.records.build import ContainerOrigin
from wheelbuild.toolchain.advice import failure_advice, missing_module, script_advice
from wheelbuild.toolchain.needs import BuildNeeds, read_needs
from wheelbuild.toolchain.provide import Toolchain, provide_toolchain
from wheelbuild.toolchain.python import pin_environment
from wheelbuild.toolchain.torch import archs_known_to_torch
from wheelbuild.wheels.backend import Backend, BackendFailedError, OutsidePaths
from wheelbuild.wheels.finish import BuildFacts, finish_wheel
from wheelbuild.wheels.variables import build_variables

_NEAR_LINK_LIMIT = 1_600_000_000


@dataclass(frozen=True, kw_only=True)
class FreshWheel:
    path: Path
    workspace: Path
    started: int
    ledger: Ledger
    reader: FileReader
    backend_paths: OutsidePaths
    pins: dict[str, str]
    remarks: Future[tuple[str, ...]]
    """The audit runs while the wheel is cached. If it fails, asking for these raises why."""


class _NeedsMoreError(Exception):
    def __init__(self, requirements: list[str]) -> None:
        self.requirements = requirements


@contextmanager
def fresh_build(order: Order) -> Iterator[FreshWheel]:
    """Yield a wheel, which lasts until the block ends."""
    more: list[str] = []
    while True:
        with workspace() as folder, ThreadPoolExecutor(1) as auditor:
            try:
                wheel = _attempt(order, folder, more, auditor)
            except _NeedsMoreError as needed:
                more += needed.requirements
                continue
            yield wheel
            return


def _attempt(order: Order, folder: Path, more: list[str], auditor: Executor) -> FreshWheel:
    started, settings, lock = time.time_ns(), order.matrix.project, Lock(order.matrix.lock_path)
    project = order.source.copy_to(folder / "src")
    needs = read_needs(project, [*settings.build_requires, *more])
    hints = "\n".join(script_advice(folder / "src", project, order.variables))
    toolchain = provide_toolchain(order.plan, lock, needs, settings.cuda_libraries)
    torch = toolchain.torch_package
    with ExitStack() as stack:
        is_remote = order.cluster and order.plan.cuda and HOST_PLATFORM == "linux"
        remote = (
            stack.enter_context(connected(order.cluster, toolchain.toolkit)) if is_remote else None
        )
        context = build_context(order, toolchain, folder, remote)
        stand_ins = stack.enter_context(Launcher(context).running())
        programs = list(_programs(context, lock))
        python = toolchain.environment.python
        env = build_variables(
            order.plan,
            order.variables,
            stand_ins,
            python=python,
            workspace=folder,
            cross=toolchain.compilers.cross,
            torch_archs=archs_known_to_torch(torch) if torch else (),
        )
        backend = Backend(project, python, env, settings.config_settings, folder)
        built = _run_backend(backend, context, toolchain, needs, hints)
    _require_unused_unread(context)

    ledger, torch_lib = context.ledger, torch / "lib" if torch else None
    facts = BuildFacts(
        compilers=toolchain.compilers.versions,
        torch=toolchain.torch,
        torch_lib=torch_lib,
        drop_requires=tuple(settings.drop_requires),
        linked_folders=_library_folders(context),
        programs=tuple(made.record for made in programs),
        program_files={name: data for made in programs for name, data in made.files.items()},
        origin_of=_origins(order, context),
        hints=hints,
    )
    wheel = finish_wheel(built, order.plan, facts, folder / "finish", order.store)
    return FreshWheel(
        path=wheel,
        workspace=folder,
        started=started,
        ledger=ledger,
        reader=context.reader,
        backend_paths=backend.outside_paths(),
        pins=lock.used,
        remarks=auditor.submit(_audit, wheel, order, ledger, torch_lib),
    )


def _audit(wheel: Path, order: Order, ledger: Ledger, torch_lib: Path | None) -> tuple[str, ...]:
    report = audit_wheel(wheel, order.plan, torch_lib=torch_lib)
    if not report.ok:
        raise CheckFailedError(
            "\n".join([f"{wheel.name} failed its audit:", *map(str, report.failures)]),
            "It was not put into the output folder.",
        )
    remarks = [str(finding) for finding in report.findings if finding.severity == "warning"]
    if ledger.device_bytes.total() > _NEAR_LINK_LIMIT:
        remarks.append(ledger.size_advice())
    return tuple(remarks)


def _run_backend(
    backend: Backend, context: Context, toolchain: Toolchain, needs: BuildNeeds, hints: str
) -> Path:
    try:
        if needs.asks_for_more:
            lacking = toolchain.environment.lacks(
                needs.unmet_by_stack(backend.further_requirements())
            )
            if lacking:
                raise _NeedsMoreError(lacking)
        return backend.build_wheel()
    except BackendFailedError:
        output = context.for_user(backend.log_path.read_bytes())
    if context.ledger.refusal:
        raise context.ledger.refusal
    if missing_module(output) == "torch" and not needs.uses_torch:
        raise _NeedsMoreError(["torch"])
    log_path = folders.cache() / "logs" / f"{context.plan.name}.log"
    advice = [f"The whole log is in {log_path}"]
    try:
        copy_whole(backend.log_path, log_path)
    except OSError:  # A full disk must not hide why the build failed.
        advice = []
    reason = _reason(output, context.ledger.errors)
    fix = failure_advice(reason, context.source_folder)
    if fix or (hints and not context.ledger.errors):
        advice.insert(0, fix or hints)
    raise CheckFailedError(f"The build of {context.plan.name} failed:\n{reason}", "\n".join(advice))


def _reason(output: str, compiler_errors: list[str]) -> str:
    """A compiler's error says more than the backend's, unless the build went on after it."""
    last = compiler_errors[-1].strip() if compiler_errors else ""
    tail = output.strip().splitlines()
    if last and last.partition("\n")[0] in "\n".join(tail[-last.count("\n") - 300 :]):
        return last if tail[-1] in last else f"{last}\n{tail[-1][:200]}"
    return "\n".join(tail[-30:])


def _programs(context: Context, lock: Lock) -> Iterator[Generated]:
    for program in context.plan.programs:
        requires = program.settings.requires
        environment = pin_environment(context.plan, lock, requires).install()
        names = (canonicalize_name(Requirement(text).name) for text in requires)
        generator = Generator(
            python=environment.python,
            # By version, not hash: stacks that differ only in their Python share the result.
            identity=digest(environment.packages),
            versions={
                name: environment.packages[name] for name in names if name in environment.packages
            },
        )
        if context.compilers.cuda:
            yield from generate(context, context.compilers.cuda, program, generator)


def _require_unused_unread(context: Context) -> None:
    unused = context.plan.settings.unused
    for path in context.ledger.files_read if unused else ():
        name = context.name_of(path)
        if path.startswith(str(context.source_folder)) and (pattern := first_match(name, unused)):
            raise CheckFailedError(
                f"A compile read {name}, but stacks.{context.plan.stack}.unused has {pattern}.",
                "Narrow that glob: edits to this file do change the wheel.",
            )


def _library_folders(context: Context) -> set[Path]:
    """Where repair finds what was linked. Linux systems have their own C and C++ libraries."""
    prefixes, linked = context.compilers.prefixes, context.ledger.libraries
    if context.plan.platform == "windows":
        runtimes = prefixes["mingw"].glob("x86_64-*/**/*.dll") if "mingw" in prefixes else ()
        return {path.parent for path in [*runtimes, *linked]}
    own = tuple(str(prefix / "x86_64-conda-linux-gnu") for prefix in prefixes.values())
    shared = (path for path in linked if ".so" in path.suffixes and not str(path).startswith(own))
    return {path.parent for path in shared if path.parent.name != "stubs"}


def _origins(order: Order, context: Context) -> Callable[[str], ContainerOrigin | None]:
    ledger = context.ledger

    @cache
    def read_declared_inputs() -> None:
        for name in order.source.files:
            if first_match(name, order.matrix.project.prebuilt):
                ledger.note_device_code(context.source_folder / name, name, None)
        if root := context.compilers.cuda and context.compilers.cuda.root:
            for path in sorted({*ledger.libraries, *root.glob("lib*/libcudadevrt.a")}):
                if path.suffix == ".a" and path.resolve().is_relative_to(root.resolve()):
                    ledger.note_device_code(path, path.name, None)

    def origin_of(sha256: str) -> ContainerOrigin | None:
        if sha256 not in ledger.origins:
            read_declared_inputs()
        return ledger.origins.get(sha256)

    return origin_of
