"""Ways to run cicc less: on shorter text, not after a host edit, and once for a shared PTX."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from wheelbuild.common.files import digest
from wheelbuild.compiler.dryrun import MODULE_ID, Plan, Step
from wheelbuild.compiler.runner import RedundantError, StepFailedError, TooSlowError
from wheelbuild.compiler.short_texts import EXTRACTED, OUTLINE, TRIMMED, ShortTexts, compile_short
from wheelbuild.compiler.spelling import signatures
from wheelbuild.compiler.step_cache import StepFolder, StepResult
from wheelbuild.matrix.targets import Arch

log = logging.getLogger(__name__)
_TOOLKITS_TEXT = 1_250_000  # bytes, which always stay
_LEAST_OTHERS = 2  # The checked target is compiled twice.
_LEAST_SAVING = 10  # seconds
_SECONDS_SAVED_PER_BYTE = 1.5e-6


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

    @property
    def _texts(self) -> ShortTexts:
        return ShortTexts(self._folder, self._steps)

    def prepare(self) -> None:
        """Trim every text and compile the checked one, if that promises to save time."""
        trial = None
        form = EXTRACTED if len(self._others) > self._folder.context.cores else TRIMMED
        try:
            with (  # The others wait for this, and the time left should not count them whole.
                self._folder.job.expecting(
                    f"{form} cicc", instead_of="cicc", count=len(self._others)
                ),
                suppress(StepFailedError, RedundantError, TooSlowError),
            ):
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
            if self._is_vouched_for(files):
                folder.context.store.put(self._key, _Earlier(witness=self._witness(), files=files))

    def _compile(self, step: Step, trial: _Trial | None) -> StepResult:
        folder = self._folder
        if trial and not folder.cached(step):
            with (
                folder.job.expecting(f"{trial.form} cicc", instead_of="cicc"),
                suppress(StepFailedError),  # If the error is real, the whole text has it too.
            ):
                files = compile_short(folder, trial.form, step)
                if self._agree(trial, self._whole.result().files) and self._is_vouched_for(files):
                    return StepResult(files=files)
        return folder.result(step)

    def _try(self) -> _Trial | None:
        folder, text = self._folder, self._checked.inputs[0]
        others = sum(not folder.cached(step) for step in self._others)
        if not others or folder.size(text) < 2 * _TOOLKITS_TEXT:
            return None
        per_byte = others * _SECONDS_SAVED_PER_BYTE if others >= _LEAST_OTHERS else 0
        saving = per_byte * (folder.size(text) - _TOOLKITS_TEXT)
        if saving < _LEAST_SAVING:
            self._texts.outline()
        else:
            self._texts.trim()
            saving = per_byte * (folder.size(text) - folder.size(f"{TRIMMED}.{text}"))
        self._look_back()
        # Where generating code takes the time, a second compile would cost more than it saves.
        return self._shortest(others, time_limit=saving) if saving >= _LEAST_SAVING else None

    def _shortest(self, others: int, time_limit: float) -> _Trial:
        def trial(form: str, folder: StepFolder = self._folder) -> _Trial:
            return _Trial(form, compile_short(folder, form, self._checked, time_limit))

        if not self._texts.may_extract:
            return trial(TRIMMED)
        trimmed = None
        with suppress(RedundantError):  # The first compile to end tells which kernels there are.
            trimmed = trial(TRIMMED, replace(self._folder, unless=_done(self._whole)))
        if trimmed and others <= self._folder.context.cores:  # They can all start now.
            return trimmed
        known = trimmed.files if trimmed else self._whole.result().files
        with suppress(StepFailedError):
            self._texts.extract(known)
            if self._agree(extracted := trial(EXTRACTED), known):
                return extracted
        return trimmed or trial(TRIMMED)

    def _look_back(self) -> None:
        """The other targets still start, since waiting would cost much when the witness differs."""
        folder = self._folder
        outlined = (replace(s, kind="earlier", inputs=(MODULE_ID, OUTLINE)) for s in self._steps)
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

    def _is_vouched_for(self, files: dict[str, bytes]) -> bool:
        """Host code decides how an assert spells a type, which the checked target may not show."""
        return signatures(files) <= signatures(self._whole.result().files)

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
