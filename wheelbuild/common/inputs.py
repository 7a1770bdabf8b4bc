"""The files that a piece of work read, and the places where a new header would change it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest

from wheelbuild.common.files import sha256_bytes
from wheelbuild.common.parallel import in_threads

_BINARIES = (b"\x7fELF", b"!<arch>\n")
_PROBED_HEADER = re.compile(rb'(?:has_include|HAS_INCLUDE)\w*\s*\(\s*[<"]([^>"\n]+)')
_PROBED_MACRO = re.compile(rb"__has_include\w*\s*\(\s*[A-Za-z_]")


@dataclass(frozen=True, kw_only=True)
class FileFacts:
    sha256: str
    changed_at: int
    probed_headers: tuple[str, ...]
    probes_by_macro: bool
    embeds_files: bool


class FileReader:
    """Reads each file once per build, however many compiles include it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[int, ...], FileFacts]] = {}

    def having_read(self, paths: Iterable[str]) -> "FileReader":
        """Hash the libraries among `paths` on several cores. Headers are too small to gain."""
        in_threads(self.facts, [path for path in paths if re.search(r"\.(a|so[.\d]*)$", path)])
        return self

    def facts(self, path: str) -> FileFacts | None:
        try:
            stat = os.stat(path)
            stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            if (known := self._known.get(path)) and known[0] == stamp:
                return known[1]
            with open(path, "rb") as stream:
                # A library may have a gigabyte, and includes nothing.
                data = b"" if stream.peek().startswith(_BINARIES) else stream.read()
                sha256 = sha256_bytes(data) if data else file_digest(stream, "sha256").hexdigest()
        except OSError:
            return None
        probes = b"has_include" in data or b"HAS_INCLUDE" in data
        facts = FileFacts(
            sha256=sha256,
            # On Windows, st_ctime is when the file was made.
            changed_at=stat.st_mtime_ns if os.name == "nt" else stat.st_ctime_ns,
            probed_headers=tuple(map(os.fsdecode, _PROBED_HEADER.findall(data))) if probes else (),
            probes_by_macro=probes and bool(_PROBED_MACRO.search(data)),
            embeds_files=b".incbin" in data,
        )
        self._known[path] = (stamp, facts)
        return facts


@dataclass(frozen=True, kw_only=True)
class Inputs:
    files: dict[str, str]
    """SHA256 by path."""
    folders: list[str]
    """Where the compiler looks for headers."""
    names: list[str]
    """What it may have looked for there."""
    present: list[str]
    """Which of those existed. A header that shadows another shows as a new one."""

    def changes(self, reader: FileReader) -> Iterator[tuple[str, str]]:
        """Each path that differs now, and how."""
        for path, sha256 in self.files.items():
            facts = reader.facts(path)
            if not facts or facts.sha256 != sha256:
                yield path, "changed" if facts else "is gone"
        for path in sorted(set(find_present(self.folders, self.names)) ^ set(self.present)):
            yield path, "is gone" if path in self.present else "is new"

    def hold(self, reader: FileReader) -> bool:
        return next(self.changes(reader), None) is None

    def renamed(self, rename: Callable[[str], str]) -> "Inputs":
        return Inputs(
            files={rename(path): sha256 for path, sha256 in self.files.items()},
            folders=[rename(folder) for folder in self.folders],
            names=self.names,
            present=[rename(path) for path in self.present],
        )


def find_present(folders: Iterable[str], names: Iterable[str]) -> list[str]:
    by_first_part: dict[str, list[str]] = {}
    for name in names:
        by_first_part.setdefault(name.partition("/")[0].casefold(), []).append(name)
    present = []
    for folder in folders:
        with suppress(OSError):
            for entry in {"..", ".", *map(str.casefold, os.listdir(folder))}:
                paths = (f"{folder}/{name}" for name in by_first_part.get(entry, ()))
                present += [path for path in paths if os.path.isfile(path)]
    return sorted(present)
