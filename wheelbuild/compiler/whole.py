"""Run an nvcc call as it is. That of one file is still cached, which is how Windows builds are."""

import os
import re
import subprocess
from pathlib import Path

from wheelbuild.compiler.arguments import UNTRACKED, last, take, top_level
from wheelbuild.compiler.calls import Compile, Result, run_cached
from wheelbuild.compiler.compiled import Compiled
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.headers import Reads, parse_depfile
from wheelbuild.compiler.msvc import include_folders
from wheelbuild.compiler.runner import Job
from wheelbuild.compiler.server import Call
from wheelbuild.matrix.targets import CudaTargets

_COMPILES_ONLY = {
    "-c",
    "--compile",
    "-dc",
    "--device-c",
    "-dw",
    "--device-w",
    "-fatbin",
    "--fatbin",
}
_ONE_OUTPUT = _COMPILES_ONLY | {"-cubin", "--cubin", "-ptx", "--ptx"}
_MORE_OUTPUTS = re.compile(r"--?keep(-dir.*)?|--?save-temps|--?time(=.*)?|-odir|--output-directory")
_DEPFILE, _DEPFILE_TARGET = ("-MF", "--dependency-output"), ("-MT", "--dependency-target-name")
_DEPFILE_SWITCH = re.compile(r"-MM?D|-MP|--generate-(nonsystem-)?dependencies-with-compile")
_LONGEST_COMMAND = 8000  # cmd.exe, through which nvcc runs its steps, takes 8,191 characters


def run_whole(
    context: Context,
    job: Job,
    call: Call,
    command: list[str],
    *,
    sources: list[str],
    targets: CudaTargets | None,
    compiler: str,
) -> bytes:
    switches, output = set(top_level(command)), last(command, "-o", "--output-file")
    pieces = [piece for word in command for piece in re.split("[ ,=]", word)]
    job.pending["nvcc"] = 1
    if (
        len(sources) == 1
        and output
        and switches & _ONE_OUTPUT
        and not any(map(_MORE_OUTPUTS.fullmatch, switches))
        and not any(UNTRACKED.match(piece) or piece[1:] in ("Zi", "ZI") for piece in pieces)
        and not any(re.search("[$`]", word) for word in command)  # nvcc's shell expands these
    ):
        messages = _cached(context, job, call, command, sources[0], output, compiler)
    else:
        messages = _run(context, job, call, command)
        _note_uncached(context, job, call, sources)
    # A link adds containers of its own, which hold no PTX.
    planned = targets.names if targets and sources and switches & _COMPILES_ONLY else None
    for path in [call.cwd / output] if output else _default_outputs(command, sources, call.cwd):
        context.ledger.note_device_code(path, job.source, planned)
    return messages


def _cached(
    context: Context,
    job: Job,
    call: Call,
    command: list[str],
    source: str,
    output: str,
    compiler: str,
) -> bytes:
    own = take(command, "-o", "--output-file", *_DEPFILE, *_DEPFILE_TARGET)[1]
    flags = [word for word in own if not _DEPFILE_SWITCH.fullmatch(word)]

    def work(reads: Reads) -> Result:
        with context.scratch() as folder:
            listing = ["-MD", "-MF", str(folder / "reads.d"), "-MT", "target"]
            messages = _run(context, job, call, [*flags, *listing, "-o", output])
            files = parse_depfile((folder / "reads.d").read_bytes())
        reads.add(files=[source, *files], folders=include_folders(flags, call.env))
        return Result(data=(call.cwd / output).read_bytes(), messages=messages)

    this = Compile(
        cwd=call.cwd,
        env=call.env,
        source=source,
        output=output,
        compiler=compiler,
        flags=context.paths.fix_flags(flags[1:]),
        depfile=last(command, *_DEPFILE) or (f"{Path(output).with_suffix('.d')}" * (own != flags)),
        depfile_target=last(command, *_DEPFILE_TARGET),
    )
    return run_cached(context, job, this, work)


def _run(context: Context, job: Job, call: Call, command: list[str]) -> bytes:
    # On Windows nvcc refuses to run if the cl.exe on PATH is not the one that it was told to use.
    ours = str(context.workspace)
    path = (folder for folder in call.env["PATH"].split(os.pathsep) if not folder.startswith(ours))
    env = call.env | {"PATH": os.pathsep.join(path)}
    with context.scratch() as folder:
        if os.name == "nt" and len(line := subprocess.list2cmdline(command[1:])) > _LONGEST_COMMAND:
            (folder / "options").write_text(line, encoding="utf-8")
            command = [command[0], "--options-file", str(folder / "options")]
        return context.runner.run(job, "nvcc", command, cwd=call.cwd, env=env)


def _note_uncached(context: Context, job: Job, call: Call, sources: list[str]) -> None:
    for name in sources:
        context.ledger.is_complete = False
        entry = Compiled(
            source=context.name_of(call.cwd / name),
            why="this form of nvcc call is not cached",
            steps={"nvcc": 1},
            seconds=job.seconds,
        )
        context.ledger.compiled.append(entry)


def _default_outputs(command: list[str], sources: list[str], cwd: Path) -> list[Path]:
    folder = cwd / last(command, "-odir", "--output-directory")
    stems = [Path(source).stem for source in sources] or ["a_dlink"]
    kinds = ("o", "obj", "fatbin", "cubin")
    return [
        path for stem in stems for kind in kinds if (path := folder / f"{stem}.{kind}").exists()
    ]
