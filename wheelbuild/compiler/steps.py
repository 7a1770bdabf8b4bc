"""Run an nvcc plan: every step as soon as its inputs exist."""

from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait

from wheelbuild.compiler.calls import Result
from wheelbuild.compiler.dryrun import MODULE_ID, OUTPUT, Plan, Step, UnknownPlanError
from wheelbuild.compiler.headers import Reads, without_search_report
from wheelbuild.compiler.host_code import JOINED, join, with_host_apart
from wheelbuild.compiler.runner import StepFailedError, StoppedError
from wheelbuild.compiler.shortcuts import Shortcuts, checked_step, ptx_leaders
from wheelbuild.compiler.step_cache import StepFolder, StepResult


class PlanRun:
    def __init__(self, folder: StepFolder, plan: Plan, reads: Reads) -> None:
        plan = plan if folder.context.plain else with_host_apart(plan)
        self._folder, self._plan, self._reads = folder, plan, reads
        self._checked = checked_step(plan)
        self._results: dict[str, Future[StepResult]] = {}
        """By the name of each file that a step makes."""
        self._shortcuts: Future[tuple[dict[Step, Step], Shortcuts | None]] = Future()

    def run(self, module_id: str) -> Result:
        folder, steps = self._folder, self._plan.steps
        folder.write(MODULE_ID, module_id.encode())
        folder.job.pending.update(step.kind for step in steps)
        futures = []
        texts = sum(step.kind == "preprocess" for step in steps)
        longest_first = folder.context.runner.costs.estimate(folder.job.source, "cicc").seconds
        with (
            folder.context.texts.slot(texts, longest_first),
            ThreadPoolExecutor(len(steps) + 1) as pool,
        ):
            for step in steps:
                futures.append(pool.submit(self._run, step))
                self._results |= dict.fromkeys(step.outputs, futures[-1])
            choice = pool.submit(self._choose_shortcuts)
            done, _ = wait(futures, return_when=FIRST_EXCEPTION)
            problems = [p for future in futures if future in done and (p := future.exception())]
            if problems:  # The other targets would only say the same again.
                folder.job.cancel()
                raise min(problems, key=lambda problem: isinstance(problem, StoppedError))
        if shortcuts := choice.result():
            shortcuts.remember()
        messages = [self._plan.messages.encode(), *(f.result().messages for f in futures)]
        return Result(
            data=(folder.path / OUTPUT).read_bytes(), messages=b"".join(dict.fromkeys(messages))
        )

    def _run(self, step: Step) -> StepResult:
        folder = self._folder
        for name in step.inputs:
            if name != MODULE_ID:
                self._results[name].result()
        if step.kind == "assembler":
            folder.write(JOINED, join(folder.path))
        if step.kind == "preprocess":
            result = self._preprocess(step)
        else:
            is_other_target = step.kind == "cicc" and step != self._checked
            result = self._other_target(step) if is_other_target else folder.result(step)
            for name in result.files.keys() & step.outputs:
                folder.write(name, result.files[name])
            if is_other_target:
                (folder.path / step.inputs[0]).unlink()
        with folder.job.lock:
            folder.job.pending[step.kind] -= 1
        return result if step == self._checked else StepResult(files={}, messages=result.messages)

    def _other_target(self, step: Step) -> StepResult:
        leaders, shortcuts = self._shortcuts.result()
        if leader := leaders.get(step):
            self._results[leader.outputs[0]].result()
            ptx = (self._folder.path / leader.outputs[0]).read_bytes()
            return StepResult(files={step.outputs[0]: ptx})
        return shortcuts.result(step) if shortcuts else self._folder.result(step)

    def _choose_shortcuts(self) -> Shortcuts | None:
        folder, context = self._folder, self._folder.context
        device = [step for step in self._plan.steps if step.kind == "cicc"]
        try:
            for step in device:
                self._results[step.inputs[0]].result()
        except BaseException as problem:
            self._shortcuts.set_exception(problem)
            raise
        leaders = ptx_leaders(self._plan, folder.hashes) if context.plan.settings.share_ptx else {}
        whole = self._results[self._checked.outputs[0]]
        own = [step for step in device if step not in leaders]
        shortcuts = None if context.plain else Shortcuts(folder, own, self._checked, whole)
        self._shortcuts.set_result((leaders, shortcuts))
        if shortcuts:
            shortcuts.prepare()
        return shortcuts

    def _preprocess(self, step: Step) -> StepResult:
        folder, [name] = self._folder, step.outputs
        paths, text, depfile = folder.context.paths, folder.path / name, folder.path / f"{name}.d"
        command = [str(text) if word == name else word for word in step.command]
        try:
            messages = folder.spawn(step.kind, [*command, *Reads.flags(depfile)], folder.cwd)
        except StepFailedError as failure:
            raise StepFailedError(failure.status, without_search_report(failure.output)) from None
        # These threads share one interpreter, and the host code waits for two of the texts.
        if name not in (first := ("host.ii", self._checked.inputs[0])):
            wait([self._results[text] for text in first if text in self._results])
        data = paths.fix_bytes(text.read_bytes())
        folder.job.text_size = len(data)
        if name == "host.ii" and b".incbin" in data:  # The assembler would read files unseen.
            raise UnknownPlanError
        folder.write(name, data)
        with folder.job.lock:
            messages = self._reads.collect(depfile, messages)
        return StepResult(files={}, messages=paths.fix_bytes(messages))
