"""What `build` returns."""

from dataclasses import dataclass
from pathlib import Path

from wheelbuild.compiler.compiled import Compiled


@dataclass(frozen=True, kw_only=True)
class BuiltWheel:
    name: str
    path: Path
    sha256: str
    size: int
    seconds: float
    from_cache: bool
    compiled: tuple[Compiled, ...] = ()
    reused: tuple[str, ...] = ()
    """Sources whose every step was in the cache."""
    remarks: tuple[str, ...] = ()
    """The audit's warnings."""
    relabelled_from: str = ""


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    wheels: tuple[BuiltWheel, ...]
    compiled: tuple[str, ...]
    """Source files that missed the cache."""
