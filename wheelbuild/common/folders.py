"""Where the tool keeps what it fetches and what it compiles."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelbuild.common.files import digest, long_path


def home() -> Path:
    """Toolchains, environments and downloads."""
    return _folder("WHEELBUILD_HOME", "home")


def cache() -> Path:
    """Compile results and finished wheels."""
    return _folder("WHEELBUILD_CACHE", "cache")


def beginnings(*folders: Path) -> tuple[str, ...]:
    """What the paths within `folders` start with, and those within `folder-2` do not."""
    return tuple(os.path.join(folder, "") for folder in folders)


def _folder(variable: str, name: str) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return (platformdirs.user_cache_path("wheelbuild", appauthor=False) / name).resolve()


@contextmanager
def exclusive(subject: Path) -> Iterator[None]:
    """Keep other wheelbuild processes and threads away from `subject`."""
    from filelock import FileLock

    locks = home() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / digest(str(subject))[:24]):
        yield


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """Fill `folder` unless that is done. What an interrupted attempt left is thrown away."""
    done = folder.with_name(f"{folder.name}.ready")
    if not (done.exists() and folder.exists()):
        with exclusive(folder):
            if not (done.exists() and folder.exists()):
                done.unlink(missing_ok=True)
                remove_tree(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                make(folder)
                done.touch()
    return folder


def remove_tree(folder: Path) -> None:
    """Remove a folder even if it holds read-only files, as git's folders do."""
    folder = long_path(folder)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for path in [folder, *folder.rglob("*")]:
            if not path.is_symlink():
                path.chmod(0o700)
        shutil.rmtree(folder)
