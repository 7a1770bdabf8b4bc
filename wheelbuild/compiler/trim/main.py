"""Importing this runs `trim` or `extract` on the files of the command line.

It is a process of its own so that it runs within the budget, beside the compilers.
"""

import gc
import sys
from pathlib import Path

from wheelbuild.compiler.trim import instances
from wheelbuild.compiler.trim.extract import extract
from wheelbuild.compiler.trim.outline import outline
from wheelbuild.compiler.trim.reach import trim
from wheelbuild.compiler.trim.texts import Texts

gc.disable()  # Nothing here becomes garbage before the end.
job, *names = sys.argv[1:]
if job == "trim":
    texts = Texts(Path(name).read_bytes() for name in names)
    for name, text in zip(names, trim(texts), strict=True):
        Path(f"trimmed.{name}").write_bytes(text)
    Path("outline").write_text(outline(texts), encoding="ascii")
    Path("same-instances").write_bytes(b"yes" if instances.are_the_same(texts) else b"")
else:
    texts = Texts(Path(f"trimmed.{name}").read_bytes() for name in names)
    kernels = Path("instances").read_bytes().splitlines()
    for name, text in zip(names, extract(texts, kernels), strict=True):
        Path(f"extracted.{name}").write_bytes(text)
