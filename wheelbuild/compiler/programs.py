"""Precompiled programs: run a declared generator for each target, through the cache."""

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from wheelbuild.common.compilers import Cuda
from wheelbuild.common.files import digest, hash_tree, sha256_bytes
from wheelbuild.compiler.compiled import Compiled
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.runner import Job, StepFailedError
from wheelbuild.errors import CheckFailedError
from wheelbuild.matrix.model import Program
from wheelbuild.matrix.targets import Arch
from wheelbuild.records.build import ProgramRecord


@dataclass(frozen=True, kw_only=True)
class Generator:
    """The environment that a program's command runs in."""

    python: Path
    identity: str
    versions: dict[str, str]
    """Of the packages that the program requires."""


@dataclass(frozen=True, kw_only=True)
class Generated:
    record: ProgramRecord
    files: dict[str, bytes]
    """By path in the wheel."""


def generate(
    context: Context, cuda: Cuda, program: Program, generator: Generator
) -> list[Generated]:
    source = context.source_folder
    hashes = hash_tree(source)
    inputs = {name: hashes[name] for name in program.inputs_among(hashes)}
    context.ledger.files_read |= {str(source / name): sha256 for name, sha256 in inputs.items()}

    def for_target(arch: Arch) -> Generated:
        job = Job(source=f"{program.name} for {arch.sass}")
        command = program.settings.command
        key = digest("program", command, inputs, str(arch), generator.identity, cuda.nvcc.identity)
        if (made := context.store.get(key, dict[str, bytes])) is None:
            made = _run(context, job, cuda, generator, command, inputs, arch)
            why = "its inputs or its compiler are new"
            entry = Compiled(source=job.source, why=why, steps=dict(job.ran), seconds=job.seconds)
            context.ledger.compiled.append(entry)
            context.store.put(key, made)
        else:
            context.ledger.reused.append(job.source)
        files = {f"{program.settings.into}/{arch.sass}/{name}": data for name, data in made.items()}
        _note_device_code(context, program, arch, files)
        record = ProgramRecord(
            name=program.name,
            target=arch.sass,
            command=tuple(command),
            compilers=generator.versions | {"ptxas": cuda.nvcc.version},
            inputs=inputs,
            outputs={name: sha256_bytes(data) for name, data in files.items()},
        )
        return Generated(record=record, files=files)

    with ThreadPoolExecutor(len(program.archs)) as pool:
        return list(pool.map(for_target, program.archs))


def _run(
    context: Context,
    job: Job,
    cuda: Cuda,
    generator: Generator,
    command: Sequence[str],
    inputs: dict[str, str],
    arch: Arch,
) -> dict[str, bytes]:
    """The generator sees only its declared inputs, so no other file can make its output stale."""
    with context.scratch() as folder:
        for name in inputs:
            (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(context.source_folder / name, folder / "src" / name)
        output, tools = folder / "out", cuda.nvcc.path.parent
        output.mkdir()
        path = os.pathsep.join([str(generator.python.parent), str(tools), *os.get_exec_path()])
        env = {
            "PATH": path,
            "PYTHONHASHSEED": "0",
            "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),
            **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(folder)),
            # Triton's own ptxas may be of another CUDA major, and its line tables hold paths.
            **dict.fromkeys(
                ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"),
                shutil.which("ptxas", path=path) or "",
            ),
            "TRITON_DISABLE_LINE_INFO": "1",
        }
        words = [w.replace("{target}", str(arch)).replace("{output}", str(output)) for w in command]
        words[0] = shutil.which(words[0], path=path) or words[0]
        try:
            context.runner.run(job, "generator", words, cwd=folder / "src", env=env)
        except StepFailedError as failure:
            messages = context.for_user(
                failure.output.replace(bytes(folder), bytes(context.workspace))
            )
            raise CheckFailedError(
                f"The generator of {job.source} failed:\n{messages.rstrip()}",
                "It sees only the files under its `inputs`, and the packages under its `requires`.",
            ) from None
        files = sorted(path for path in output.rglob("*") if path.is_file())
        return {path.relative_to(output).as_posix(): path.read_bytes() for path in files}


def _note_device_code(
    context: Context, program: Program, arch: Arch, files: dict[str, bytes]
) -> None:
    found: set[str] = set()
    with context.scratch() as folder:
        for number, data in enumerate(files.values()):
            (folder / str(number)).write_bytes(data)
            source = f"program {program.name}"
            found |= context.ledger.note_device_code(folder / str(number), source, None)
    # Triton compiles for sm_90a when asked for 90, which is the same GPU.
    if {name.rstrip("af") for name in found} != {Arch(arch.number).sass}:
        raise CheckFailedError(
            f"The generator of {program.name} was asked for {arch.sass}, and wrote "
            f"{'code for ' + ', '.join(sorted(found)) if found else 'no cubin'}.",
            "Its command must compile for {target} and write into the folder {output}.",
        )
