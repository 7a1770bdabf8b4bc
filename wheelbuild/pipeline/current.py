"""The wheel in dist/ that belongs to a plan now. It is found by identity, never by its name."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from wheelbuild.common import folders
from wheelbuild.common.files import sha256_file
from wheelbuild.common.phrases import some
from wheelbuild.common.store import Store
from wheelbuild.errors import CheckFailedError
from wheelbuild.matrix.lock import Lock
from wheelbuild.matrix.model import Matrix, WheelPlan
from wheelbuild.pipeline.order import Order
from wheelbuild.records.receipt import Receipt
from wheelbuild.toolchain.fetch import fetch_source
from wheelbuild.toolchain.source import Source, read_source


def current_source(matrix: Matrix, folder: Path) -> Source:
    """The project's files, for a build into `folder`."""
    root = fetch_source(matrix, Lock(matrix.lock_path))
    return read_source(matrix, root, [folder, folders.home(), folders.cache()])


def orders_of(matrix: Matrix, plans: Iterable[WheelPlan], folder: Path) -> list[Order]:
    """What a build of these plans into `folder` would start from."""
    source = current_source(matrix, folder)
    store = Store(folders.cache())
    return [Order(matrix=matrix, plan=plan, source=source, store=store) for plan in plans]


def current_wheel(
    order: Order, folder: Path, receipts: Sequence[Receipt], *, narrowed: bool = False
) -> tuple[Order, Receipt]:
    """The receipt of the wheel that `order` would give, or an error that says why there is none.

    With `narrowed`, the latest such build does if there is no whole one; its order is returned.
    """
    own = [r for r in receipts if r.plan == order.plan.name and (folder / r.wheel).is_file()]
    own.sort(key=lambda r: (r.narrowed, -(folder / r.wheel).stat().st_mtime_ns))
    problems = []
    for receipt in own:
        if receipt.narrowed and not narrowed:
            problem = "was narrowed with --sass"
        elif sha256_file(folder / receipt.wheel) != receipt.sha256:
            problem = "is unaudited: it is not the file that `build` wrote"
        else:
            built = _as_built(order, folder, receipt)
            if not (problem := _staleness(built, receipt)):
                return built, receipt
        problems.append(f"{receipt.wheel} {problem}.")
    raise CheckFailedError(
        f"{order.plan.name}: {next(iter(problems), None) or _absence(order.plan, folder)}",
        f"Run `wheelbuild build {order.plan.stack} --platform {order.plan.platform}`.",
    )


def changed_files(old: dict[str, str], new: dict[str, str], *, modes: bool = True) -> list[str]:
    """Without `modes`, the executable bit does not count. A checkout on Windows has none."""

    def state(files: dict[str, str], name: str) -> str:
        return files.get(name, "") if modes else files.get(name, "").removesuffix("+x")

    return sorted(name for name in old.keys() | new.keys() if state(old, name) != state(new, name))


def _as_built(order: Order, folder: Path, receipt: Receipt) -> Order:
    from wheelbuild.records.build import read_build_record  # An unchanged build never needs it.

    record = read_build_record(folder / receipt.wheel) if receipt.narrowed else None
    return replace(order, plan=order.plan.narrow(record.sass)) if record else order


def _staleness(order: Order, receipt: Receipt) -> str:
    source = order.source
    changed = changed_files(receipt.files, source.files, modes=order.plan.platform != "windows")
    changed += [
        os.path.basename(path)
        for path, sha256 in receipt.outside.items()
        if os.path.isfile(path) and sha256_file(path) != sha256
    ]
    if changed:
        return f"is stale: {some(changed, 3)} changed since it was built"
    if replace(source, files=receipt.files).digest != receipt.source:
        return "is stale: a patch, or the version that git gives, changed since it was built"
    if receipt.recipe != order.recipe:
        return "is stale: the matrix, or a variable such as CFLAGS, changed since it was built"
    if not Lock(order.matrix.lock_path).holds(receipt.pins):
        return f"is stale: {order.matrix.lock_path.name} changed since it was built"
    return ""


def _absence(plan: WheelPlan, folder: Path) -> str:
    system = "win_" if plan.platform == "windows" else "linux"
    for path in folder.glob(f"*+{plan.label}-*{system}*.whl"):
        if not (folder / "receipts" / f"{path.name}.json").exists():
            return f"{path.name} is unaudited: `build` left no receipt for it in receipts/."
    return f"its wheel is missing from {folder.name}/."
