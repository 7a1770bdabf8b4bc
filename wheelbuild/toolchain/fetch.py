"""Turn the matrix's `source` into a folder: unpack an sdist, or check out a locked commit."""

import logging
import os
import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from wheelbuild.common.download import download
from wheelbuild.common.files import digest, sha256_file
from wheelbuild.common.folders import home, made_once
from wheelbuild.common.process import run_tool
from wheelbuild.common.tar import tarfile, untar
from wheelbuild.errors import InputError, UnavailableError
from wheelbuild.matrix.lock import Lock, hashes_of
from wheelbuild.matrix.model import Matrix
from wheelbuild.matrix.project import source_kind

log = logging.getLogger(__name__)


def fetch_source(matrix: Matrix, lock: Lock) -> Path:
    """The folder with the project's files, before patches. Never write to it."""
    source = matrix.project.source
    match source_kind(source):
        case "folder":
            return (matrix.folder / source).resolve()
        case "sdist":
            return _unpack(matrix.folder / source)
        case "git":
            return _check_out(source, lock)
        case "url" | "index":
            return _unpack(_download_sdist(source, lock))


def _download_sdist(source: str, lock: Lock) -> Path:
    folder = home() / "downloads" / digest(source)[:16]

    def fetch(sha256: str | None) -> Path:
        url = source if source_kind(source) == "url" else _find_sdist(source)
        name = Path(urlsplit(url).path).name
        log.info("Fetching %s", name)
        return download(url, folder / name, sha256=sha256)

    def resolve() -> list[str]:
        archive = fetch(None)
        return [f"{archive.name} sha256:{sha256_file(archive)}"]

    [pinned] = lock.pin("source", "any", [source], resolve)
    archive, [sha256] = folder / Path(pinned.split()[0]).name, hashes_of(pinned)
    return archive if archive.exists() and sha256_file(archive) == sha256 else fetch(sha256)


def _find_sdist(requirement: str) -> str:
    from packaging.version import Version
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple

    name, version = (part.strip() for part in requirement.split("=="))
    index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("PIP_INDEX_URL")
    try:
        with PyPISimple(index or PYPI_SIMPLE_ENDPOINT) as client:
            files = client.get_project_page(name, timeout=120).packages
    except NoSuchProjectError:
        files = []
    except OSError as problem:
        raise UnavailableError(
            f"Cannot ask the package index for {name} ({type(problem).__name__}).",
            "Check the network, or give source as the path of an sdist.",
        ) from None
    sdists = {file.version: file.url for file in files if file.package_type == "sdist"}
    for found in (version, str(Version(version))):
        if found in sdists:
            return sdists[found]
    raise InputError(
        f"project.source: the package index has no sdist of {name} {version}.",
        f"It has sdists of: {', '.join(map(str, sdists))}." if sdists else "Give a git URL.",
    )


def _unpack(archive: Path) -> Path:
    def unpack(folder: Path) -> None:
        try:
            if zipfile.is_zipfile(archive):
                shutil.unpack_archive(archive, folder, "zip")
            else:
                untar(archive, folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as problem:
            raise InputError(f"Cannot unpack {archive}: {problem}", "Fetch it again.") from None

    folder = made_once(home() / "sources" / sha256_file(archive)[:16], unpack)
    children = list(folder.iterdir())
    return children[0] if len(children) == 1 and children[0].is_dir() else folder


def _check_out(source: str, lock: Lock) -> Path:
    # The first @ of `user@host/path@ref` belongs to the address.
    parts = re.fullmatch(
        r"((?:\w+://[^/]*|git@[^:]*:)[^@]*)(?:@(.+))?", source.removeprefix("git+")
    )
    if not parts:
        raise InputError("project.source: not a git URL.", "Write it like https://host/repo@v1.0.")
    url, ref = parts[1], parts[2] or "HEAD"
    failure, advice = "Cannot fetch project.source", "Check the address and the network."

    def git(*arguments: str | Path, cwd: Path | None = None) -> str:
        settings = ["-c", "core.autocrlf=false", "-c", "core.eol=lf"]  # also for submodules
        return run_tool(["git", *settings, *arguments], cwd=cwd, failure=failure, advice=advice)

    def resolve() -> list[str]:
        if re.fullmatch(r"[0-9a-f]{40}", ref.lower()):
            return [f"commit {ref.lower()}"]
        commits = dict(line.split()[::-1] for line in git("ls-remote", "--", url).splitlines())
        for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
            if name in commits:
                return [f"commit {commits[name]}"]
        raise InputError(
            f"project.source: the repository has no tag or branch '{ref}'.",
            "Name one, or give all 40 digits of a commit.",
        )

    commit = lock.pin("source", "any", [source], resolve)[0].split()[1]

    def clone(folder: Path) -> None:
        log.info("Fetching commit %s", commit[:12])
        git("clone", "-q", "--no-checkout", "--", url, folder)
        git("checkout", "-q", "--detach", commit, cwd=folder)
        local = ["-c", "protocol.file.allow=always"] if url.startswith("file:") else []
        git(*local, "submodule", "update", "-q", "--init", "--recursive", cwd=folder)

    return made_once(home() / "sources" / digest(url, commit)[:16], clone)
