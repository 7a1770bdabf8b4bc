"""Compile a .cu file's host code apart from its device code, and join them in the assembler.

nvcc pastes the device code into the C++ text, so the host compiler would wait for every target,
and start again after any edit to a kernel. GCC hands that text to the assembler untouched.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelbuild.compiler.arguments import COLLECT_LATE, KEEPS_MORE_THAN_CODE
from wheelbuild.compiler.dryrun import OUTPUT, Plan, Step, UnknownPlanError

JOINED = "joined.s"
_EMPTY, _FILLED, _ASSEMBLY = "fatbin.c", "filled.fatbin.c", "host.s"
_GCC = re.compile(r"(.*-)?(gcc|g\+\+)(-[\d.]+)?")
_DATA = re.compile(rb'(?<=\n"fatbinData:\\n"\n)(?:"\.quad [^\n]*\n)+')
_SIZE = re.compile(rb"fatbinData\[\d+\]")
_SKIPPED_BODY = re.compile(rb"\n#if 0\n# \d.*?\n#endif\n(?=(# \d)?)", re.DOTALL)


def with_host_apart(plan: Plan) -> Plan:
    *steps, host = plan.steps
    if (
        host.kind != "host"
        or not _GCC.fullmatch(Path(host.command[0]).name)
        or any(KEEPS_MORE_THAN_CODE.match(w) or w.startswith("-mcmodel") for w in host.command)
    ):
        return plan
    [fatbinary] = [step for step in steps if step.outputs == (_EMPTY,)]
    steps.remove(fatbinary)
    own = [word for word in fatbinary.command if not word.startswith("--create")]
    filled = _swap(own, {f"--embedded-fatbin={_EMPTY}": f"--embedded-fatbin={_FILLED}"})
    empty = tuple(word for word in own if not word.startswith("--image"))
    to_assembly = _swap(host.command, {"-c": "-S", OUTPUT: _ASSEMBLY})
    steps += [
        Step(kind="wrapper", command=empty, outputs=(_EMPTY,)),
        replace(fatbinary, command=filled, outputs=(_FILLED,)),
        replace(host, command=(*to_assembly, COLLECT_LATE), outputs=(_ASSEMBLY,)),
        Step(
            kind="assembler",
            command=_swap(host.command, {"c++": "assembler", "host.cpp": JOINED}),
            inputs=(_ASSEMBLY, _EMPTY, _FILLED),
            outputs=(OUTPUT,),
        ),
    ]
    return replace(plan, steps=tuple(steps))


def join(folder: Path) -> bytes:
    """The assembly that the host compiler would have written with the device code in its text."""
    assembly, empty, filled = ((folder / n).read_bytes() for n in (_ASSEMBLY, _EMPTY, _FILLED))
    (wrapper, nothing), (same_wrapper, data) = _cut(empty), _cut(filled)
    if wrapper != same_wrapper or assembly.count(nothing) != 1:
        raise UnknownPlanError
    return assembly.replace(nothing, data)


def without_device_bodies(host_text: bytes) -> bytes:
    """cudafe++ leaves them under `#if 0`. A line marker after one makes its length irrelevant."""
    return _SKIPPED_BODY.sub(
        lambda body: b"\n" * (1 if body[1] else body[0].count(b"\n")), host_text
    )


def _cut(text: bytes) -> tuple[bytes, bytes]:
    """The C around the device code, and that as assembly."""
    if not (data := _DATA.search(text)):
        raise UnknownPlanError
    wrapper = text[: data.start()] + _SIZE.sub(b"", text[data.end() :])
    return wrapper, b"fatbinData:\n" + data[0].replace(b'\\n"', b"").replace(b'"', b"")


def _swap(command: Sequence[str], words: dict[str, str]) -> tuple[str, ...]:
    return tuple(words.get(word, word) for word in command)
