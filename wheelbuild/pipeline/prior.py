"""Which releases came before the one in the making."""

import os
from collections.abc import Iterator
from itertools import tee
from pathlib import Path

from packaging.version import Version

from wheelbuild.common.sites import is_address
from wheelbuild.errors import UnavailableError
from wheelbuild.matrix.model import Matrix
from wheelbuild.records.release import release_folders
from wheelbuild.release.locate import list_releases, version_named
from wheelbuild.release.published import Release


def destination(matrix: Matrix) -> str:
    """Where the matrix says that releases are published, or "" if it does not say."""
    settings = matrix.settings.release
    if not settings.to:
        repository = settings.github or os.environ.get("WHEELBUILD_GITHUB", "")
        return repository and f"github:{repository}"
    if is_address(settings.to):
        return settings.to
    return str(matrix.folder / Path(settings.to).expanduser())


class PriorReleases:
    """Asks a server once, however many wheels look for their prior one."""

    def __init__(self, matrix: Matrix | None) -> None:
        self.matrix = matrix
        self._searches: dict[tuple[Version, str], Iterator[Release]] = {}

    def below(self, version: Version, given: str = "") -> Iterator[Release]:
        """The highest first. There is none before a first release.

        `given` is a release, a place that holds releases, or a tag or version. The default is the
        matrix's destination, or else dist/.
        """
        key = Version(version.public), given
        self._searches[key], again = tee(self._searches.get(key) or _search(self.matrix, *key))
        return again


def _search(matrix: Matrix | None, below: Version, given: str) -> Iterator[Release]:
    if not matrix:
        yield from list_releases(given, below=below) if given else ()
        return
    tag, usual = matrix.settings.release.tag, destination(matrix) or str(matrix.folder / "dist")
    named = version_named(given, tag)
    if given and (not named or Path(given).exists()):
        yield from list_releases(given, tag, below=below)
        return
    is_unmade = not is_address(usual) and not Path(usual).exists()
    releases = iter(()) if is_unmade else list_releases(usual, tag, below=None if named else below)
    wanted = named or _last_recorded(matrix, below)
    first = next((r for r in releases if not named or r.listed_version == named), None)
    if wanted and (not first or (first.listed_version or wanted) < wanted):
        raise UnavailableError(
            f"The prior release, {wanted}, is not in {usual}.",
            "Name its folder or address with --prior, or set `to` or `github` under [release]. "
            f"`validate --prior git:REF` rebuilds it from the commit that added release/{wanted}.",
        )
    if first:
        yield first
        yield from () if named else releases


def _last_recorded(matrix: Matrix, below: Version) -> Version | None:
    """The records in release/ tell of a release even when it cannot be found."""
    return next((v for v in release_folders(matrix.folder / "release") if v < below), None)
