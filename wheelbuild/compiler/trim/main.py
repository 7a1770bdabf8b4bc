"""Importing this does the job on the command line, for the files that follow it.

It is a process of its own so that it runs within the budget, beside the compilers.
"""

import gc
import os
import sys
from pathlib import Path

from wheelbuild.compiler.trim import instances
from wheelbuild.compiler.trim.extract import extract
from wheelbuild.compiler.trim.outline import outline
from wheelbuild.compiler.trim.reach import trim
from wheelbuild.compiler.trim.texts import Texts


def _write(form: str, shortened: list[bytes]) -> None:
    for name, text in zip(names, shortened, strict=True):
        Path(f"{form}.{name}").write_bytes(text)


gc.disable()  # Nothing here becomes garbage before the end.
job, *names = sys.argv[1:]
texts = Texts(Path(f"trimmed.{n}" if job == "extract" else n).read_bytes() for n in names)
if job == "extract":
    _write("extracted", extract(texts, Path("instances").read_bytes().splitlines()))
else:
    Path("outline").write_text(outline(texts), encoding="ascii")
if job == "trim":
    _write("trimmed", trim(texts))
    Path("same-instances").write_bytes(b"yes" if instances.are_the_same(texts) else b"")
os._exit(0)  # Freeing millions of objects would take a second.
