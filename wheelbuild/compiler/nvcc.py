"""Calls of nvcc: split into cached steps where its plan is understood, and whole where not."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from wheelbuild.common.compilers import Cuda
from wheelbuild.common.files import digest
from wheelbuild.compiler.arguments import (
    input_files,
    last,
    read_response_files,
    split_words,
    take,
    top_level,
)
from wheelbuild.compiler.calls import Compile, launcher_digest, run_cached
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.dryrun import UnknownPlanError, parse_plan
from wheelbuild.compiler.retarget import TARGET_OPTIONS, retarget
from wheelbuild.compiler.runner import Job
from wheelbuild.compiler.server import Call, Reply
from wheelbuild.compiler.step_cache import OWN_STEPS, StepFolder
from wheelbuild.compiler.steps import PlanRun
from wheelbuild.compiler.whole import run_whole
from wheelbuild.errors import needs_msvc

_EXTRA_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_HOST_COMPILER = ("-ccbin", "--compiler-bindir")
_OBJECT = re.compile(r".*\.(o|obj|a|lib|so[.\d]*)")
_PRINTS = re.compile(r"-E|--preprocess|-MM?|--generate-(nonsystem-)?dependencies|--?dryrun")
_ONE_TARGET = re.compile(r"--?(ptx|cubin|optix-ir|ltoir)")
_SHOWS_ITS_WORK = re.compile(
    r"-v|--verbose|--?keep(-dir.*)?|--?save-temps|--?time(=.*)?|-src-in-ptx|--source-in-ptx"
)


def run_nvcc(context: Context, job: Job, call: Call, cuda: Cuda) -> Reply:
    before, after = (split_words(call.env.get(name, "")) for name in _EXTRA_FLAGS)
    words = _open_option_files([*before, *call.args, *after], call.cwd)
    switches, inputs = top_level(words), input_files(words, call.cwd)
    host_flags, host_identity = _host_compiler(context, words, cuda)
    if not inputs or context.is_probe(call.cwd, words) or any(map(_PRINTS.fullmatch, switches)):
        own = take(call.args, *_HOST_COMPILER)[1]
        return Reply(command=[str(cuda.nvcc.path), *host_flags, *own])

    sources = [name for name in inputs if not _OBJECT.fullmatch(name)]
    job.source = context.name_of(call.cwd / (sources or [last(words, "-o") or inputs[0]])[0])
    has_one_target = any(map(_ONE_TARGET.fullmatch, switches))
    if context.compilers.cross and not (has_one_target or {"-fatbin", "--fatbin"} & set(switches)):
        raise needs_msvc(f"nvcc compiles host code for {job.source}")
    words, targets = take(words, *_HOST_COMPILER, "--threads", "-t")[1], None
    words = [word for word in words if not re.fullmatch(r"-t\d+", word)]
    if not has_one_target:
        words, targets = retarget(words, job.source, context.plan)
    command, identities = (
        [str(cuda.nvcc.path), *host_flags, *words],
        (cuda.nvcc.identity, host_identity),
    )
    call = replace(call, env={k: v for k, v in call.env.items() if k not in _EXTRA_FLAGS})
    is_plain = len(inputs) == len(sources) == 1 and not any(
        map(_SHOWS_ITS_WORK.fullmatch, switches)
    )
    if is_plain and os.name == "posix":
        try:
            return Reply(output=_split(context, job, call, command, sources[0], identities))
        except UnknownPlanError:
            job.resume()
    compiler = digest(identities)
    return Reply(
        output=run_whole(
            context, job, call, command, sources=sources, targets=targets, compiler=compiler
        )
    )


def _open_option_files(words: list[str], cwd: Path) -> list[str]:
    """Spell out the files that hold targets or inputs. nvcc itself reads the others."""
    names = take(words, "--options-file", "-optf")[0]
    files = [name for value in names for name in value.split(",")]
    if not all((cwd / name).is_file() for name in files):
        return words
    inner = read_response_files(files, cwd)
    if not take(inner, *TARGET_OPTIONS, "--options-file", "-optf")[0] and not input_files(
        inner, cwd
    ):
        return words
    opened, remaining = [], iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in ("--options-file", "-optf"):
            opened += read_response_files((value if equals else next(remaining)).split(","), cwd)
        else:
            opened.append(word)
    return _open_option_files(opened, cwd)


def _host_compiler(context: Context, words: list[str], cuda: Cuda) -> tuple[list[str], str]:
    """The real compiler behind the one that the project names, or behind nvcc's default."""
    named = last(words, *_HOST_COMPILER)
    if Path(named).is_relative_to(context.workspace) or not Path(named).is_absolute():
        return ["-ccbin", str(cuda.host.path)], cuda.host.identity
    facts = context.reader.facts(named) or context.reader.facts(f"{named}/gcc")
    return ["-ccbin", named], facts.sha256 if facts else named


def _split(
    context: Context,
    job: Job,
    call: Call,
    command: list[str],
    source: str,
    identities: tuple[str, str],
) -> bytes:
    paths = context.paths
    with context.scratch() as folder:
        dry = subprocess.run(
            [*command, "--dryrun", "--keep", "--keep-dir", folder],
            cwd=call.cwd,
            env=call.env,
            capture_output=True,
        )
        if dry.returncode:
            raise UnknownPlanError
        plan = parse_plan(os.fsdecode(dry.stderr), folder, paths.fix)
        module_id = _module_id(
            source, context.unique_name(call.cwd / source, call.cwd / plan.output)
        )
        this = Compile(
            cwd=call.cwd,
            env=call.env,
            source=source,
            output=plan.output,
            compiler=digest(identities),
            flags=[
                module_id,
                *(paths.fix(word) for step in plan.steps for word in step.command[1:]),
            ],
            targets=plan.targets,
            depfile=plan.depfile,
            depfile_target=last(command, "-MT", "--dependency-target-name"),
        )
        device, host = identities
        steps = StepFolder(
            context=context,
            job=job,
            path=folder,
            cwd=call.cwd,
            env=call.env | plan.env,
            identities={
                "cicc": device,
                "host": device + host,
                "assembler": host,
                **dict.fromkeys(OWN_STEPS, launcher_digest()),
            },
        )
        messages = run_cached(
            context, job, this, lambda reads: PlanRun(steps, plan, reads).run(module_id)
        )
    context.ledger.note_device_code(call.cwd / plan.output, job.source, plan.targets)
    return messages


def _module_id(source: str, unique: str) -> str:
    """In nvcc's own form."""
    name = re.sub(r"\W", "_", Path(source).name, flags=re.ASCII)
    return f"_{unique[:8]}_{len(name)}_{name}_{unique[8:]}"
