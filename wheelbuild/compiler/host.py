"""Calls of the C and C++ compilers: compiles are cached, and links are kept free of our folders."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from wheelbuild.common.compilers import Compiler, WindowsPython
from wheelbuild.compiler.arguments import (
    COLLECT_LATE,
    UNTRACKED,
    input_files,
    last,
    open_response_files,
    take,
    top_level,
)
from wheelbuild.compiler.calls import Compile, Result, run_cached
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.headers import Reads, without_search_report
from wheelbuild.compiler.runner import Job, StepFailedError
from wheelbuild.compiler.server import Call, Reply
from wheelbuild.compiler.twins import once_per_text

_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip"}
_HEADER_SUFFIXES = {".h", ".hh", ".hpp", ".hxx"}
_COMPILES_ONLY = {"-c", "--cuda-device-only", "--offload-device-only", "--genco"}
_NOT_A_BUILD = {"-E", "-M", "-MM", "-fsyntax-only", "-###", "-v", "--version", "-"}
_DEPENDENCY_SWITCHES = ("-MD", "-MMD", "-MP")
_ABSOLUTE_RPATH = re.compile(r"-Wl,(--enable-new-dtags,)?(--?rpath[,=]|-R,?)(/[^,$]*)")
_TRACED_INPUT = re.compile(rb"(?:-l\S+ )?\(?(/?[^()\n]+?\.(?:a|o|obj|lib|so[.\d]*))(?:[()].*)?")


def run_host_compiler(
    context: Context, job: Job, call: Call, compiler: Compiler, gfx: tuple[str, ...] = ()
) -> Reply:
    """`gfx` are the targets, if this is a HIP compile."""
    if context.compilers.cross and not gfx:
        call = replace(call, args=_for_windows(context, call, context.compilers.cross))
    words = open_response_files(call.args, call.cwd)
    switches, inputs = set(top_level(words)), input_files(words, call.cwd)
    if not inputs or switches & _NOT_A_BUILD or context.is_probe(call.cwd, words):
        return Reply(command=[str(compiler.path), *call.args])
    sources = [name for name in inputs if Path(name).suffix.lower() in _SOURCE_SUFFIXES]
    job.source = context.name_of(call.cwd / (sources or [last(words, "-o")])[0])
    if switches & _COMPILES_ONLY and len(inputs) == 1 and sources:
        return Reply(output=_compile(context, job, call, compiler, words, sources[0], gfx))
    precompiles = last(words, "-o").endswith((".gch", ".pch")) or any(
        Path(name).suffix.lower() in _HEADER_SUFFIXES for name in inputs
    )
    if sources or precompiles or switches & {"-c", "-S"}:  # or assembly, or several steps at once
        context.ledger.is_complete = False
        context.ledger.has_precompiled_header |= precompiles
        command = [str(compiler.path), *context.paths.compiler_flags(), *call.args]
        return Reply(output=context.runner.run(job, "whole", command, cwd=call.cwd, env=call.env))
    return Reply(output=_link(context, job, call, compiler, words))


def _for_windows(context: Context, call: Call, python: WindowsPython) -> list[str]:
    """The backend knows only the Python that runs it, so we swap its headers and library."""
    own = context.paths.restore("/wheelbuild/python-include")
    args = [word.replace(own, str(python.include)) for word in call.args]
    if "-shared" not in open_response_files(args, call.cwd):
        return args
    repeatable = "-Wl,--no-insert-timestamp,--disable-auto-image-base"
    return [*args, *map(str, python.libraries), "-static-libgcc", "-static-libstdc++", repeatable]


def _compile(
    context: Context,
    job: Job,
    call: Call,
    compiler: Compiler,
    words: list[str],
    source: str,
    gfx: tuple[str, ...],
) -> bytes:
    output = last(words, "-o") or f"{Path(source).stem}.o"
    depfile = last(words, "-MF") or str(Path(output).with_suffix(".d"))
    flags = [w for w in take(words, "-o", "-MF", "-MT", "-MQ")[1] if w not in _DEPENDENCY_SWITCHES]
    # The dependency list omits such a header, and all that it includes.
    has_precompiled_header = context.ledger.has_precompiled_header or any(
        (call.cwd / f"{header}.gch").exists() for header in take(words, "-include")[0]
    )

    haste = [COLLECT_LATE] if compiler.name == "gcc" and not context.plain else []
    start = [str(compiler.path), *haste, *context.paths.compiler_flags(), *flags]

    def work(reads: Reads) -> Result:
        with context.scratch() as folder:
            listing, env = folder / "reads", call.env
            command = [*start, "-o", output]
            if gfx:  # clang's dependency file leaves out what only the device passes include.
                command.append("-Wp,-v")
                env = env | {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": str(listing)}
                listing.touch()
            else:
                command += [f"-frandom-seed={job.source}", *Reads.flags(listing)]
            job.pending["compile"] = 1
            try:
                messages = context.runner.run(job, "compile", command, cwd=call.cwd, env=env)
            except StepFailedError as failure:
                raise StepFailedError(
                    failure.status, without_search_report(failure.output)
                ) from None
            if gfx:
                shown = os.fsdecode(listing.read_bytes()).replace("\\\\", "\\").splitlines()
                reads.add(files=[source, *(name for name in shown if not name.startswith("<"))])
                messages = reads.collect_folders(messages)
            else:
                messages = reads.collect(listing, messages)
        return Result(
            data=(call.cwd / output).read_bytes(), messages=context.paths.fix_bytes(messages)
        )

    this = Compile(
        cwd=call.cwd,
        env=call.env,
        source=source,
        output=output,
        compiler=compiler.identity,
        flags=context.paths.fix_flags(flags),
        targets=gfx,
        depfile=depfile if {"-MD", "-MMD"} & set(words) else "",
        depfile_target=last(words, "-MT", "-MQ"),
        is_cacheable=not has_precompiled_header and not any(map(UNTRACKED.match, flags)),
    )
    if gfx or context.plain or source.endswith(".c"):  # C compiles about as fast as it is read.
        return run_cached(context, job, this, work)
    return run_cached(context, job, this, partial(once_per_text, context, job, this, start, work))


def _link(context: Context, job: Job, call: Call, compiler: Compiler, words: list[str]) -> bytes:
    """Link, and note what went in. An absolute library path would make the bytes vary by folder."""
    args = [
        word for word in call.args if "-shared" not in words or not _ABSOLUTE_RPATH.fullmatch(word)
    ]
    command = [str(compiler.path), *args, "-Wl,--trace"]

    def without_trace(output: bytes) -> bytes:
        messages = []
        for line in output.splitlines(keepends=True):
            match = _TRACED_INPUT.fullmatch(line.rstrip())
            if match and os.path.isfile(path := call.cwd / os.fsdecode(match[1])):
                context.ledger.linked.add(Path(os.path.normpath(path)))
            else:
                messages.append(line)
        return b"".join(messages)

    try:
        return without_trace(context.runner.run(job, "link", command, cwd=call.cwd, env=call.env))
    except StepFailedError as failure:
        raise StepFailedError(failure.status, without_trace(failure.output)) from None
