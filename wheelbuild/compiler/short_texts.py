"""The steps that shorten a file's device texts, and cicc's steps on those."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuild.compiler.dryrun import Step
from wheelbuild.compiler.spelling import kernel_instances
from wheelbuild.compiler.step_cache import StepFolder

OUTLINE = "outline"
TRIMMED, EXTRACTED = "trimmed", "extracted"
_SAME_INSTANCES, _INSTANCES = "same-instances", "instances"
_START_TRIMMER = (
    *(sys.executable, "-I", "-S", "-c"),
    "import sys; sys.path.append(sys.argv.pop(1)); import wheelbuild.compiler.trim.main",
    str(Path(__file__).parents[2]),
)


@dataclass(frozen=True)
class ShortTexts:
    folder: StepFolder
    steps: Sequence[Step]
    """cicc's, on the whole texts."""

    def outline(self) -> None:
        self._run(OUTLINE, self._names(), (OUTLINE,))

    def trim(self) -> None:
        """It gives the outline too."""
        self._run("trim", self._names(), (OUTLINE, _SAME_INSTANCES, *self._names(TRIMMED)))

    @property
    def may_extract(self) -> bool:
        return bool(self.folder.size(_SAME_INSTANCES))

    def extract(self, known: dict[str, bytes]) -> None:
        """`known` is what cicc wrote for one target, with the host code."""
        ptx, stub = (
            b"".join(data for name, data in known.items() if name.endswith(ending))
            for ending in (".ptx", ".stub.c")
        )
        self.folder.write(_INSTANCES, b"\n".join(kernel_instances(ptx, stub)))
        self._run("extract", (_INSTANCES, *self._names(TRIMMED)), self._names(EXTRACTED))

    def _names(self, form: str = "") -> tuple[str, ...]:
        return tuple(f"{form}.{step.inputs[0]}".removeprefix(".") for step in self.steps)

    def _run(self, kind: str, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        command = (*_START_TRIMMER, kind, *self._names())
        step = Step(kind=kind, command=command, inputs=inputs, outputs=outputs)
        for name, data in self.folder.result(step).files.items():
            self.folder.write(name, data)


def compile_short(
    folder: StepFolder, form: str, step: Step, time_limit: float | None = None
) -> dict[str, bytes]:
    """The step's files, from that form of its text. Its warnings are only the shortening's own."""

    def rename(word: str) -> str:
        return f"{form}.{word}" if re.match(r"compute_\w+\.", word) else word

    short = replace(
        step,
        kind=f"{form} cicc",
        command=tuple(map(rename, step.command)),
        inputs=tuple(map(rename, step.inputs)),
        outputs=tuple(map(rename, step.outputs)),
    )
    files = folder.result(short, time_limit).files
    return {name.removeprefix(f"{form}."): data for name, data in files.items()}
