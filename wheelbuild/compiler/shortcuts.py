"""Ways to run cicc less: on trimmed text, not after a host edit, and once for a shared PTX."""

import logging
import re
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from wheelbuild.common.files import digest
from wheelbuild.compiler.dryrun import MODULE_ID, Plan, Step
from wheelbuild.compiler.runner import RedundantError, StepFailedError, TooSlowError
from wheelbuild.compiler.spelling import kernel_instances, signatures
from wheelbuild.compiler.step_cache import StepFolder, StepResult
from wheelbuild.matrix.targets import Arch

log = logging.getLogger(__name__)
_LEAST_TEXT = 2_500_000  # CUDA's own headers are half of this
_LEAST_TARGETS = 3  # one is compiled twice
_LEAST_SAVING = 10  # seconds
_SECONDS_SAVED_PER_BYTE = 1.5e-6
_OUTLINE, _SAME_INSTANCES, _INSTANCES = "outline", "same-instances", "instances"
_TRIMMED, _EXTRACTED = "trimmed", "extracted"
_IMPORT_ROOT = str(Path(__file__).parents[2])
_START_TRIMMER = (
    "import sys; sys.path.append(sys.argv.pop(1)); import wheelbuild.compiler.trim.main"
)


def checked_step(plan: Plan) -> Step:
    """The cicc step that always sees its whole text. The host code needs its stub."""
    device = [step for step in plan.steps if step.kind == "cicc"]
    needed = {name for step in plan.steps if step.kind == "host" for name in step.inputs}
    return next((step for step in device if needed & set(step.outputs)), device[-1])


def ptx_leaders(plan: Plan, hashes: dict[str, str]) -> dict[Step, Step]:
    """Under share-ptx: for each step, the lowest target of its major version with the same text."""
    embedded = {name for step in plan.steps if step.kind == "fatbinary" for name in step.inputs}
    first: dict[tuple[int, str], Step] = {}
    leaders = {}
    for step in sorted((step for step in plan.steps if step.kind == "cicc"), key=_arch):
        if not (arch := _arch(step)).variant:
            leader = first.setdefault((arch.major, hashes[step.inputs[0]]), step)
            if step not in (leader, checked_step(plan)) and step.outputs[0] not in embedded:
                leaders[step] = leader
    return leaders


def _arch(step: Step) -> Arch:
    return Arch.parse(step.outputs[0].partition(".")[0])


@dataclass(frozen=True, kw_only=True)
class _Earlier:
    """What an earlier compile of texts with the same outline gave."""

    witness: dict[str, str]
    """The hashes of the checked target's code."""
    files: dict[str, bytes]


class _Trial(NamedTuple):
    """What the checked target gives on a shorter form of its text."""

    form: str
    files: dict[str, bytes]


class Shortcuts:
    """The checked target is always compiled whole, and its PTX vouches for the others'.

    Theirs comes from an earlier compile if that had the same outline and the same PTX for the
    checked target. Or it comes from a shorter text, if that gives the checked target the same PTX.
    """

    def __init__(
        self, folder: StepFolder, steps: Sequence[Step], checked: Step, whole: Future[StepResult]
    ) -> None:
        """`whole` is the result of `checked` on its whole text."""
        self._folder, self._steps, self._checked, self._whole = folder, steps, checked, whole
        self._others = [step for step in steps if step != checked]
        self._trial: Future[_Trial | None] = Future()
        self._earlier: _Earlier | None = None
        self._key = ""

    def prepare(self) -> None:
        """Trim every text and compile the checked one, if that promises to save time."""
        trial = None
        try:
            with suppress(StepFailedError, RedundantError, TooSlowError):
                trial = self._try()
        finally:
            self._trial.set_result(trial)

    def result(self, step: Step) -> StepResult:
        trial = self._trial.result()
        try:
            return self._compile(step, trial)
        except RedundantError:
            assert self._earlier
            return StepResult(files={name: self._earlier.files[name] for name in _code(step)})

    def remember(self) -> None:
        """Call this once every step has succeeded."""
        folder = self._folder
        if self._key and not (folder.unless and folder.unless.result()):
            names = [name for step in self._others for name in _code(step)]
            files = {name: (folder.path / name).read_bytes() for name in names}
            folder.context.store.put(self._key, _Earlier(witness=self._witness(), files=files))

    def _compile(self, step: Step, trial: _Trial | None) -> StepResult:
        folder = self._folder
        if trial and not folder.cached(step):
            short = _on_text(trial.form, step)
            folder.job.expect(short.kind, instead_of="cicc")
            try:
                with suppress(StepFailedError):  # If the error is real, the whole text has it too.
                    files = _by_own_names(trial.form, folder.result(short))
                    whole = self._whole.result().files
                    ours, checked = files[step.outputs[0]], whole[self._checked.outputs[0]]
                    if self._agree(trial, whole) and signatures(ours) <= signatures(checked):
                        # Its warnings are trimming's own; the checked target gives the real ones.
                        return StepResult(files=files)
            finally:
                folder.job.expect("cicc", instead_of=short.kind)
        return folder.result(step)

    def _try(self) -> _Trial | None:
        folder, text = self._folder, self._checked.inputs[0]
        others = [step for step in self._others if not folder.cached(step)]
        if not others or folder.size(text) < _LEAST_TEXT:
            return None
        self._shorten("trim", self._texts(), (_OUTLINE, _SAME_INSTANCES, *self._texts(_TRIMMED)))
        self._look_back()
        removed = folder.size(text) - folder.size(f"{_TRIMMED}.{text}")
        saving = len(others) * removed * _SECONDS_SAVED_PER_BYTE
        if len(others) + 1 < _LEAST_TARGETS or saving < _LEAST_SAVING:
            return None
        # Where generating code takes the time, a second compile would cost more than it saves.
        if not folder.size(_SAME_INSTANCES):
            return self._trial_of(_TRIMMED, self._folder, saving)
        trimmed = None
        with suppress(RedundantError):  # The first compile to end tells which kernels there are.
            trimmed = self._trial_of(_TRIMMED, replace(folder, unless=_done(self._whole)), saving)
        if trimmed and len(others) <= folder.context.cores:  # Idle cores are quicker than that.
            return trimmed
        extracted = self._extracted(
            trimmed.files if trimmed else self._whole.result().files, saving
        )
        return extracted or trimmed or self._trial_of(_TRIMMED, self._folder, saving)

    def _extracted(self, known: dict[str, bytes], time_limit: float) -> _Trial | None:
        """`known` is what the checked target gives with its host code."""
        ptx, stub = (known[name] for name in self._checked.outputs[:2])
        self._folder.write(_INSTANCES, b"\n".join(kernel_instances(ptx, stub)))
        with suppress(StepFailedError):
            inputs = (_INSTANCES, *self._texts(_TRIMMED))
            self._shorten("extract", inputs, self._texts(_EXTRACTED))
            if self._agree(trial := self._trial_of(_EXTRACTED, self._folder, time_limit), known):
                return trial
        return None

    def _texts(self, form: str = "") -> tuple[str, ...]:
        return tuple(f"{form}.{step.inputs[0]}".removeprefix(".") for step in self._steps)

    def _shorten(self, kind: str, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        start = (sys.executable, "-I", "-S", "-c", _START_TRIMMER, _IMPORT_ROOT)
        step = Step(
            kind=kind, command=(*start, kind, *self._texts()), inputs=inputs, outputs=outputs
        )
        for name, data in self._folder.result(step).files.items():
            self._folder.write(name, data)

    def _trial_of(self, form: str, folder: StepFolder, time_limit: float) -> _Trial:
        result = folder.result(_on_text(form, self._checked), time_limit)
        return _Trial(form, _by_own_names(form, result))

    def _look_back(self) -> None:
        """The other targets still start, since waiting would cost much when the witness differs."""
        folder = self._folder
        outlined = (replace(s, kind=_OUTLINE, inputs=(MODULE_ID, _OUTLINE)) for s in self._steps)
        self._key = digest(list(map(folder.key, outlined)))
        if not (earlier := folder.context.store.get(self._key, _Earlier)):
            return
        is_same: Future[bool] = Future()
        self._earlier, self._folder = earlier, replace(folder, unless=is_same)
        self._whole.add_done_callback(
            lambda whole: is_same.set_result(
                not whole.exception() and self._witness() == earlier.witness
            )
        )

    def _witness(self) -> dict[str, str]:
        return {name: self._folder.hashes[name] for name in _code(self._checked)}

    def _agree(self, trial: _Trial, known: dict[str, bytes]) -> bool:
        same = all(trial.files[name] == known[name] for name in _code(self._checked))
        if not same:
            source = self._folder.job.source
            log.debug("%s: %s text gives other code, so it is not used", source, trial.form)
        return same


def _done(step: Future[StepResult]) -> Future[bool]:
    is_done: Future[bool] = Future()
    step.add_done_callback(lambda _: is_done.set_result(True))
    return is_done


def _code(step: Step) -> list[str]:
    return [name for name in step.outputs if not name.endswith(".stub.c")]


def _on_text(form: str, step: Step) -> Step:
    def rename(word: str) -> str:
        return f"{form}.{word}" if re.match(r"compute_\w+\.", word) else word

    return replace(
        step,
        kind=f"{form} cicc",
        command=tuple(map(rename, step.command)),
        inputs=tuple(map(rename, step.inputs)),
        outputs=tuple(map(rename, step.outputs)),
    )


def _by_own_names(form: str, result: StepResult) -> dict[str, bytes]:
    return {name.removeprefix(f"{form}."): data for name, data in result.files.items()}
