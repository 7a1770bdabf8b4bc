"""One compile serves all C++ calls that give the same preprocessed text.

Projects build a file for several extensions or Pythons, with macros and folders that it never uses.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache

from wheelbuild.common.files import digest, sha256_bytes
from wheelbuild.common.folders import home
from wheelbuild.compiler.arguments import KEEPS_MORE_THAN_CODE, take
from wheelbuild.compiler.calls import Compile, Result
from wheelbuild.compiler.context import Context
from wheelbuild.compiler.headers import Reads
from wheelbuild.compiler.runner import Job, StepFailedError

_OF_THE_PREPROCESSOR = ("-D", "-U", "-I", "-isystem", "-iquote")
_MARKED_FILE = re.compile(rb'(\n# \d+ )("[^\n]*)')


def once_per_text(
    context: Context,
    job: Job,
    call: Compile,
    command: Sequence[str],
    work: Callable[[Reads], Result],
    reads: Reads,
) -> Result:
    """`command` is the call's, without an output."""
    if not (key := _key(context, job, call, command, reads)):
        return work(reads)
    with context.runner.only_one(key):
        if not (result := context.store.get(key, Result)):
            result = work(reads)
            context.store.put(key, result)
    return result


def _key(context: Context, job: Job, call: Compile, command: Sequence[str], reads: Reads) -> str:
    """Empty if the text does not tell the whole story."""
    if not call.is_cacheable or any(map(KEEPS_MORE_THAN_CODE.match, call.flags)):
        return ""
    with context.scratch() as folder:
        listing, output = folder / "reads", folder / "text"
        preprocess = [*command, "-E", "-o", str(output), *Reads.flags(listing)]
        try:
            messages = context.runner.run(job, "preprocess", preprocess, cwd=call.cwd, env=call.env)
        except StepFailedError:  # The compile will say why.
            return ""
        messages, text = reads.collect(listing, messages), output.read_bytes()
    # A file from elsewhere could be edited between this and the compile.
    ours = (str(context.workspace), str(home()))
    if b".incbin" in text or not all(path.startswith(ours) for path in reads.files):
        return ""
    fix = cache(context.paths.fix_bytes)
    text = _MARKED_FILE.sub(lambda marker: marker[1] + fix(marker[2]), b"\n" + text)
    flags = take(call.flags, *_OF_THE_PREPROCESSOR)[1]
    return digest(
        "text",
        call.compiler,
        [flag for flag in flags if not flag.startswith(_OF_THE_PREPROCESSOR)],
        [call.env.get(name) for name in ("COMPILER_PATH", "GCC_EXEC_PREFIX")],
        job.source,
        sha256_bytes(text + fix(messages)),
    )
