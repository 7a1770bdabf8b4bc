"""Runs as `sitecustomize` in the build's Python.

It lists the outside files that a backend reads or asks for, and lets setuptools build its
extensions at once.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python that the build starts
if TYPE_CHECKING:
    from typing import Any

_LOG = os.environ.get("WHEELBUILD_READS_LOG")
_KNOWN = tuple(
    os.path.join(folder, "")
    for folder in [
        *os.environ.get("WHEELBUILD_KNOWN_FOLDERS", "").split(os.pathsep),
        *(sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev"),
    ]
)
# An import has a path only for native code, which no "open" shows.
_PLACE_OF_PATH = {"open": 0, "os.listdir": 0, "os.scandir": 0, "ctypes.dlopen": 0, "import": 1}
_may_overlap = "WHEELBUILD_OVERLAP" in os.environ and hasattr(os, "fork")


def _watch(event: str, args: tuple[Any, ...]) -> None:
    global _may_overlap
    if event in _PLACE_OF_PATH:
        _note(b"r", args[_PLACE_OF_PATH[event]])
    if _may_overlap and event == "import":
        command = getattr(sys.modules.get("distutils.command.build_ext"), "build_ext", None)
        if hasattr(command, "_build_extensions_serial"):
            _may_overlap = False
            _overlap(command)


def _note(kind: bytes, file: object) -> None:
    if not isinstance(file, (str, bytes, os.PathLike)):
        return
    path = os.path.abspath(os.fsdecode(file)).removeprefix("\\\\?\\")
    if (within := os.path.join(path, "")).startswith(_KNOWN):
        return
    # `realpath` asks for each folder above ours, which another machine would not have.
    if kind == b"?" and any(known.startswith(within) for known in _KNOWN):
        return
    # While bytecode is current, Python does not open the source that decides it.
    folder, is_bytecode, name = path.rpartition(f"{os.sep}__pycache__{os.sep}")
    source = os.path.join(folder, name.partition(".")[0] + ".py") if is_bytecode else path
    os.write(_log, kind + os.fsencode(source) + b"\0")


class _Question:
    """Stands in for `stat` and its kin, which raise no audit event.

    It is no function, since pathlib 3.10 would bind one as a method.
    """

    def __init__(self, ask: Any) -> None:
        self._ask, self.__name__ = ask, ask.__name__
        for name in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if ask in (able := getattr(os, f"supports_{name}")):
                able.add(self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        _note(b"?", args[0] if args else options.get("path"))
        return self._ask(*args, **options)


def _watch_questions() -> None:
    without_stat = ("exists", "lexists", "isfile", "isdir") if os.name == "nt" else ()
    for module, names in [(os, ("stat", "lstat", "access")), (os.path, without_stat)]:
        for name in names:
            setattr(module, name, _Question(getattr(module, name)))


def _overlap(command: Any) -> None:
    in_turn = command._build_extensions_serial

    def at_once(self: Any) -> None:
        # A project's own build_extension, or a library of its own, may depend on the order.
        names = {
            extension.name.rpartition(".")[2].removeprefix("lib") for extension in self.extensions
        }
        is_independent = type(self).build_extension.__module__.startswith(
            ("setuptools.", "distutils.", "Cython.")
        ) and not any(
            names & set(extension.libraries) or extension.extra_objects
            for extension in self.extensions
        )
        if len(self.extensions) < 2 or not is_independent:
            return in_turn(self)  # type: ignore[no-any-return]
        running: list[int] = []
        for number, extension in enumerate(self.extensions):
            if len(running) >= int(os.environ["WHEELBUILD_OVERLAP"]):
                _require_success(running.pop(0))
            running.append(_build_in_child(self, in_turn, extension, number))
        for child in running:
            _require_success(child)
        return None

    command._build_extensions_serial = at_once


def _build_in_child(command: Any, build: Any, extension: Any, number: int) -> int:
    """No thread: torch changes the compiler's state, and writes one ninja file to a folder."""
    if child := os.fork():
        return child
    status = 1
    try:
        command.extensions, command.build_temp = [extension], f"{command.build_temp}.{number}"
        build(command)
        status = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def _require_success(child: int) -> None:
    if os.waitpid(child, 0)[1]:
        raise SystemExit("error: an extension did not build")


if _may_overlap and sys.argv[0].endswith("_in_process.py"):  # the backend itself
    # A third of the time that importing torch costs goes into looking for garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
if _LOG:
    _log = os.open(_LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    sys.addaudithook(_watch)
    _watch_questions()
