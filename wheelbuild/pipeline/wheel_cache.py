"""Finished wheels, returned without starting the backend or even having the toolchain."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from wheelbuild.common import folders
from wheelbuild.common.files import digest, sha256_bytes, sha256_file, write_whole
from wheelbuild.common.inputs import FileReader, Inputs, find_present
from wheelbuild.matrix.lock import Lock
from wheelbuild.matrix.settings import Platform
from wheelbuild.pipeline.order import Order
from wheelbuild.records.receipt import Receipt, write_receipt

if TYPE_CHECKING:
    from wheelbuild.pipeline.fresh_build import FreshWheel

_PACKERS = ("auditwheel-", "delvewheel-", "patchelf-")
_NO_MAKERS = ("api.py", "audit/", "cli/", "compare/", "publish/", "release/")


@dataclass(frozen=True, kw_only=True)
class CachedWheel:
    name: str
    sha256: str
    remarks: tuple[str, ...]
    pins: dict[str, str]
    outside: Inputs
    listings: dict[str, str]
    """Outside folders that the backend listed, and files that it looked for in vain."""
    existing: dict[str, bool]
    """Outside paths that the backend only asked for."""


class WheelCache:
    def __init__(self, order: Order) -> None:
        self._order, self._system = order, system_digest(order)
        self.key = digest(
            "wheel", _tool_digest(), order.plain, order.recipe, order.source.digest, self._system
        )

    def deliver(self, folder: Path) -> CachedWheel | None:
        """Put the cached wheel into `folder`, if there is one and all that it read is unchanged."""
        store = self._order.store
        wheel = store.get(self.key, CachedWheel)
        if not (
            wheel
            and Path(wheel.name).name == wheel.name
            and Lock(self._order.matrix.lock_path).holds(wheel.pins)
            and wheel.outside.hold(FileReader().having_read(wheel.outside.files))
            and wheel.listings == _listings(wheel.listings)
            and wheel.existing == _existing(wheel.existing)
        ):
            return None
        path = folder / wheel.name
        if not path.is_file() or sha256_file(path) != wheel.sha256:
            if (data := store.get(wheel.sha256, bytes)) is None:
                return None
            write_whole(path, data)
        self._write_receipt(wheel, folder)
        return wheel

    def keep(self, fresh: "FreshWheel", folder: Path) -> CachedWheel:
        """Cache a wheel and put it into `folder`, if it passes its audit."""
        data, ledger, backend = fresh.path.read_bytes(), fresh.ledger, fresh.backend_paths
        ours = folders.beginnings(fresh.workspace, folders.home())

        def outside(paths: Iterable[str | Path]) -> list[str]:
            """By the name that was used, unless that is gone with the workspace."""
            real = {str(path): os.path.realpath(path) for path in paths}
            names = (real[name] if name.startswith(ours) else name for name in real)
            return sorted({name for name in names if not (name + os.sep).startswith(ours)})

        read = outside([*ledger.files_read, *ledger.linked, *ledger.named, *backend.read])
        reader = fresh.reader.having_read(read)
        files = {path: facts for path in read if (facts := reader.facts(path))}
        searched, names = outside(ledger.folders_searched), sorted(ledger.names_searched)
        is_traced = ledger.is_complete and all(f.changed_at < fresh.started for f in files.values())
        sha256 = sha256_bytes(data)
        if is_traced:  # Nothing leads to these bytes until they have passed.
            self._order.store.put(sha256, data)
        wheel = CachedWheel(
            name=fresh.path.name,
            sha256=sha256,
            pins=fresh.pins,
            outside=Inputs(
                files={path: facts.sha256 for path, facts in files.items()},
                folders=searched,
                names=names if searched else [],
                present=find_present(searched, names),
            ),
            listings=_listings(path for path in read if path not in files),
            existing=_existing(backend.asked_for),
            remarks=fresh.remarks.result(),
        )
        if is_traced:
            self._order.store.put(self.key, wheel)
        write_whole(folder / wheel.name, data)
        self._write_receipt(wheel, folder, is_traced)
        return wheel

    def _write_receipt(self, wheel: CachedWheel, folder: Path, is_traced: bool = True) -> None:
        order = self._order
        receipt = Receipt(
            plan=order.plan.name,
            wheel=wheel.name,
            sha256=wheel.sha256,
            narrowed=order.plan.narrowed,
            recipe=order.recipe,
            source=order.source.digest,
            files=order.source.files,
            pins=wheel.pins,
            outside=wheel.outside.files,
            maker=maker_digest(order.plan.platform) if is_traced else "",
            system=self._system,
        )
        write_receipt(folder, receipt)


def _listings(paths: Iterable[str]) -> dict[str, str]:
    def state(path: str) -> object:
        return sorted(os.listdir(path)) if os.path.isdir(path) else os.path.exists(path)

    return {path: digest(state(path)) for path in paths}


def _existing(paths: Iterable[str]) -> dict[str, bool]:
    return {path: os.path.exists(path) for path in paths}


def system_digest(order: Order) -> str:
    """What stands in for the lock when the toolchain is the installed one."""
    if not order.plan.uses_installed_compilers:
        return ""
    from wheelbuild.toolchain.system import system_identity

    return digest(system_identity(order.plan))


def maker_digest(platform: Platform) -> str:
    """Of the code that decides a wheel's bytes. It is the same on every machine."""
    own = {name: sha256 for name, sha256 in _own_files().items() if not name.startswith(_NO_MAKERS)}
    for_windows = platform == "windows"
    return digest(own, [name for name in _packers() if name.startswith("delve") == for_windows])


def _tool_digest() -> str:
    return digest(_own_files(), _packers())


@cache
def _own_files() -> dict[str, str]:
    package = Path(__file__).parent.parent
    return {p.relative_to(package).as_posix(): sha256_file(p) for p in package.rglob("*.py")}


@cache
def _packers() -> list[str]:
    import sysconfig

    installed = os.listdir(sysconfig.get_path("purelib"))
    return sorted(name for name in installed if name.startswith(_PACKERS))
