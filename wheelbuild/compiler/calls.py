"""The cache of whole compiler calls. A hit needs no preprocessing: only its inputs are hashed."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wheelbuild.common.files import digest, sha256_file, write_whole
from wheelbuild.common.folders import beginnings, home
from wheelbuild.common.inputs import Inputs, find_present
from wheelbuild.common.phrases import some
from wheelbuild.compiler.compiled import Compiled
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.headers import Reads, format_depfile, spellings
from wheelbuild.compiler.runner import Job

_VARIANTS_KEPT = 6
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("SOURCE_DATE_EPOCH", "INCLUDE", "CL", "_CL_", "HIPCC_COMPILE_FLAGS_APPEND"),
)


@dataclass(frozen=True, kw_only=True)
class Compile:
    """One source to one output."""

    cwd: Path
    env: dict[str, str]
    source: str
    output: str
    compiler: str
    flags: list[str]
    """All that decides the output, apart from files and the environment, with folders fixed."""
    targets: tuple[str, ...] = ()
    depfile: str = ""
    depfile_target: str = ""
    is_cacheable: bool = True


@dataclass(frozen=True, kw_only=True)
class Result:
    data: bytes
    messages: bytes


@dataclass(frozen=True, kw_only=True)
class _Seen:
    compiler: str
    flags: list[str]
    targets: tuple[str, ...]
    inputs: Inputs
    result: str


def run_cached(context: Context, job: Job, call: Compile, work: Callable[[Reads], Result]) -> bytes:
    """Write the call's output from the cache or by `work`, and return the compiler's messages."""
    store, paths = context.store, context.paths
    flags = [*call.flags, *(f"{n}={paths.fix(call.env[n])}" for n in _VARIABLES if n in call.env)]
    place = [paths.fix(str(call.cwd)), paths.fix(call.source)]
    source = context.reader.facts(os.path.join(call.cwd, call.source))
    manner = [launcher_digest(), context.plain, context.plan.settings.share_ptx]
    key = digest("call", manner, call.compiler, flags, place, source and source.sha256)
    last_key = digest("last", context.project, context.plan.name, place)
    variants = store.get(key, list[_Seen]) or []
    for seen in variants if call.is_cacheable else []:
        inputs = seen.inputs.renamed(paths.restore)
        if inputs.hold(context.reader) and (result := store.get(seen.result, Result)):
            break
    else:
        started, reads = time.time_ns(), Reads(cwd=call.cwd)
        result = work(reads)
        inputs, is_whole = _observe(context, reads, started)
        fixed = inputs.renamed(paths.fix)
        seen = _Seen(
            compiler=call.compiler,
            flags=flags,
            targets=call.targets,
            inputs=fixed,
            result=digest(key, fixed.files, fixed.present),
        )
        if is_whole and call.is_cacheable:
            store.put(seen.result, result)
            others = [other for other in variants if other.result != seen.result]
            store.put(key, [seen, *others][:_VARIANTS_KEPT])
        else:
            context.ledger.is_complete = False

    write_whole(call.cwd / call.output, result.data)
    if call.depfile:
        rule = format_depfile(call.depfile_target or call.output, inputs.files)
        write_whole(call.cwd / call.depfile, rule)
    _note(
        context, job, inputs, lambda: _why(context, store.get(last_key, _Seen, shared=False), seen)
    )
    store.put(last_key, seen, shared=False)
    return result.messages


def _observe(context: Context, reads: Reads, started: int) -> tuple[Inputs, bool]:
    """The inputs, and whether they tell the whole story."""
    files = {path: facts for path in sorted(reads.files) if (facts := context.reader.facts(path))}
    own = beginnings(context.workspace / "src")
    fetched = beginnings(home(), context.workspace / "cuda")
    is_whole = len(files) == len(reads.files) and not any(
        facts.changed_at >= started  # edited while the compiler ran
        or facts.embeds_files
        or (facts.probes_by_macro and path.startswith(own))
        for path, facts in files.items()
        # Nobody edits these, but installing another environment links them, which looks the same.
        if not path.startswith(fetched)
    )
    # `#include "x"` looks beside the including file first. Nobody adds headers to fetched folders.
    folders = reads.folders | {os.path.dirname(p) for p in files if not p.startswith(fetched)}
    folders.add(str(reads.cwd))  # for -include
    names = spellings(files, folders).union(*(facts.probed_headers for facts in files.values()))
    inputs = Inputs(
        files={path: facts.sha256 for path, facts in files.items()},
        folders=sorted(folders),
        names=sorted(names),
        present=find_present(folders, names),
    )
    return inputs, is_whole


def _note(context: Context, job: Job, inputs: Inputs, why: Callable[[], str]) -> None:
    ledger = context.ledger
    steps = {
        kind: count for kind, count in job.ran.items() if kind not in ("preprocess", "wrapper")
    }
    reason = why() if steps else ""
    with ledger.lock:
        ledger.files_read |= inputs.files
        ledger.folders_searched.update(inputs.folders)
        ledger.names_searched.update(inputs.names)
        if steps:
            entry = Compiled(
                source=job.source,
                why=reason,
                steps=steps,
                seconds=job.seconds,
                remote_steps=job.ran_remotely,
            )
            ledger.compiled.append(entry)
        else:
            ledger.reused.append(job.source)


def _why(context: Context, last: _Seen | None, now: _Seen) -> str:
    if not last:
        return "first build"
    if last.compiler != now.compiler:
        return "the compiler changed"
    if last.targets != now.targets:
        return f"targets changed: {_difference(last.targets, now.targets)}"
    if last.flags != now.flags:
        return f"flags changed: {_difference(last.flags, now.flags) or 'their order'}"
    changes = last.inputs.renamed(context.paths.restore).changes(context.reader)
    named = (f"{context.name_of(path)} {how}" for path, how in changes)
    return some(named, 3) or "not in the cache"


def _difference(old: Sequence[str], new: Sequence[str]) -> str:
    # fatbinary is told the other tools' flags, which would name each change twice.
    old, new = ([word for word in words if "cmdline=" not in word] for words in (old, new))
    added = [f"+{word}" for word in dict.fromkeys(new) if word not in old]
    removed = [f"no {word}" for word in dict.fromkeys(old) if word not in new]
    return some(added + removed, 3)


@cache
def launcher_digest() -> str:
    return digest([sha256_file(path) for path in sorted(Path(__file__).parent.rglob("*.py"))])
