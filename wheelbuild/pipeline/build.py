"""`build`: each wheel from the cache if nothing that decides it has changed, or else afresh."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from wheelbuild.common import folders
from wheelbuild.common.store import open_store
from wheelbuild.errors import InputError
from wheelbuild.matrix.load import load_matrix
from wheelbuild.matrix.model import HOST_PLATFORM, WheelPlan
from wheelbuild.matrix.settings import Platform
from wheelbuild.matrix.targets import Arch
from wheelbuild.pipeline.built import BuildResult as BuildResult
from wheelbuild.pipeline.built import BuiltWheel as BuiltWheel
from wheelbuild.pipeline.current import current_source
from wheelbuild.pipeline.order import Order
from wheelbuild.pipeline.wheel_cache import WheelCache

log = logging.getLogger(__name__)


def build(
    stacks: Sequence[str] = (),
    *,
    file: Path | str = "matrix.toml",
    platform: Platform | Literal["all"] | None = None,
    sass: Sequence[str | float] = (),
    out: Path | str | None = None,
    jobs: int | None = None,
    memory: int | None = None,
    relabel: bool = True,
    builder: Literal["native", "cibuildwheel"] = "native",
    plain: bool = False,
    cluster: str = "",
    shared_cache: str = "",
    read_only: bool = False,
) -> BuildResult:
    """Build and audit wheels into `out`, by default dist/ beside the matrix.

    `platform` is by default this machine's, or the other one for named stacks that have only that.
    `sass` narrows the CUDA stacks to those targets. `jobs` and `memory` (bytes) are the budget.
    With `relabel`, a released wheel is carried over where a build would give the same bytes.
    `plain` turns the shortcuts off. `cluster` is a Dask scheduler's address. `shared_cache` is a
    folder or an s3:// URL, and `read_only` keeps the build from writing to it.
    """
    matrix = load_matrix(file)
    native = {wheel.stack for wheel in matrix.wheels if wheel.platform == HOST_PLATFORM}
    platform = platform or ("all" if stacks and native.isdisjoint(stacks) else HOST_PLATFORM)
    plans = _narrowed(matrix.select(stacks, platform), sass)
    folder = Path(out).absolute() if out else matrix.folder / "dist"
    source = current_source(matrix, folder)
    make = partial(build_order, relabel=relabel and not plain)
    if builder == "cibuildwheel":
        if shared_cache:
            raise InputError(
                "A build under cibuildwheel cannot use --shared-cache.", "Leave one of them out."
            )
        from wheelbuild.pipeline.cibuildwheel import build_through_cibuildwheel

        make = partial(build_through_cibuildwheel)
    with open_store(shared_cache, read_only=read_only) as store:
        order = partial(
            Order,
            matrix=matrix,
            source=source,
            store=store,
            jobs=jobs,
            memory=memory,
            plain=plain,
            cluster=cluster,
        )
        wheels = tuple(make(order(plan=plan), folder) for plan in plans)
    compiled = sorted({entry.source for wheel in wheels for entry in wheel.compiled})
    return BuildResult(wheels=wheels, compiled=tuple(compiled))


def _narrowed(plans: Sequence[WheelPlan], sass: Sequence[str | float]) -> Sequence[WheelPlan]:
    if not sass:
        return plans
    if not any(plan.cuda for plan in plans):
        raise InputError("--sass narrows CUDA stacks, and none is chosen.", "Leave it out.")
    archs = [Arch.parse(target) for target in sass]
    return [plan.narrow(archs) if plan.cuda else plan for plan in plans]


def build_order(order: Order, folder: Path, relabel: bool = True) -> BuiltWheel:
    """One wheel, by the cheapest way that gives its bytes."""
    started = time.monotonic()
    if relabel and (order.matrix.folder / "release").is_dir():
        from wheelbuild.pipeline.carry_over import carry_over

        if carried := carry_over(order, folder):
            return BuiltWheel(
                name=order.plan.name,
                path=folder / carried.wheel,
                sha256=carried.sha256,
                size=(folder / carried.wheel).stat().st_size,
                seconds=time.monotonic() - started,
                from_cache=False,
                relabelled_from=carried.relabelled_from,
            )
    cache, ledger = WheelCache(order), None
    if not (wheel := cache.deliver(folder)):
        with folders.exclusive(order.store.folder / cache.key):
            # Another build of the same wheel may have held the lock.
            if not (wheel := cache.deliver(folder)):
                from wheelbuild.pipeline.fresh_build import fresh_build

                log.info("Building %s", order.plan.name)
                with fresh_build(order) as fresh:
                    wheel, ledger = cache.keep(fresh, folder), fresh.ledger
    return BuiltWheel(
        name=order.plan.name,
        path=folder / wheel.name,
        sha256=wheel.sha256,
        size=(folder / wheel.name).stat().st_size,
        seconds=time.monotonic() - started,
        from_cache=ledger is None,
        compiled=tuple(sorted(ledger.compiled, key=lambda entry: entry.source)) if ledger else (),
        reused=tuple(sorted(ledger.reused)) if ledger else (),
        remarks=wheel.remarks,
    )
