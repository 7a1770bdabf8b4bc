"""Build a release's wheels again from its source archive, with an empty cache."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import tomli_w

from wheelbuild.common.process import run_tool
from wheelbuild.common.tar import tarfile, untar
from wheelbuild.errors import InputError, UnavailableError, suggest
from wheelbuild.matrix.document import read_toml
from wheelbuild.pipeline.wheel_cache import maker_digest
from wheelbuild.records.evidence import Outcome
from wheelbuild.records.release import Builds, ReleasedWheel, ReleaseRecord

_BUILD = (sys.executable, "-m", "wheelbuild", "build", "--json", "--no-relabel")


def rebuild_release(
    archive: Path, record: ReleaseRecord, builds: Builds, stacks: Sequence[str]
) -> Iterator[tuple[str, Outcome, str]]:
    """Each wheel's name, with how its rebuild went and why."""
    known = {wheel.stack for wheel in record.wheels}
    for stack in set(stacks) - known:
        raise InputError(f"The release has no stack '{stack}'.", suggest(stack, known))
    commands: dict[tuple[str, ...], list[ReleasedWheel]] = defaultdict(list)
    for wheel in record.wheels:
        if wheel.stack in (stacks or known):
            sass = [arch.sass for arch in builds.wheels[wheel.plan].record.sass]
            narrowing = ["--sass", ",".join(sass)] if wheel.narrowed else []
            commands["--platform", wheel.platform, *narrowing, "--", wheel.stack].append(wheel)
    with tempfile.TemporaryDirectory(prefix="wheelbuild-") as scratch:
        matrix = _unpack(archive, record, Path(scratch, "source"))
        # A shared cache would hand back the very wheels that are to be checked.
        empty_cache = {"WHEELBUILD_CACHE": f"{scratch}/cache", "WHEELBUILD_SHARED_CACHE": ""}
        for arguments, wheels in commands.items():
            # A process of its own, because the cache is chosen by the environment.
            done = subprocess.run(
                [*_BUILD, "-f", str(matrix), *arguments],
                env=os.environ | empty_cache,
                stdout=subprocess.PIPE,
            )
            built = json.loads(done.stdout)["wheels"] if done.returncode == 0 else []
            hashes = {entry["name"]: entry["sha256"] for entry in built}
            for wheel in wheels:
                yield wheel.file, *_judge(wheel, hashes.get(wheel.plan), done.returncode, builds)


def _judge(
    wheel: ReleasedWheel, sha256: str | None, status: int, builds: Builds
) -> tuple[Outcome, str]:
    if status == UnavailableError.exit_code:
        return "not run", "This machine cannot build it; the reason is above."
    if not sha256:
        return "failed", "It does not build from the source archive; the reason is above."
    if sha256 == wheel.sha256:
        return "passed", ""
    build, causes = builds.wheels[wheel.plan], ""
    if build.maker and build.maker != maker_digest(wheel.platform):
        causes += " Another version of wheelbuild made the release."
    if build.system:
        causes += " It was built with an installed toolchain, which the lock does not pin."
    return "failed", f"The rebuild has SHA256 {sha256}, not {wheel.sha256}.{causes}"


def _unpack(archive: Path, record: ReleaseRecord, folder: Path) -> Path:
    """Return the matrix, pointed at the archive's own copy of the source and the patches."""
    for name in (record.matrix, record.source_folder, *record.patches):
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{record.FILE} names {name}, which is outside the source archive.")
    try:
        untar(archive, folder)
        [top] = folder.iterdir()
    except (tarfile.TarError, ValueError) as problem:
        raise InputError(f"Cannot unpack {archive.name}: {problem}") from None
    matrix = top / record.matrix
    document = read_toml(matrix)
    project = document.setdefault("project", {})
    project |= {"source": record.source_folder, "patches": list(record.patches)}
    matrix.write_text(tomli_w.dumps(document), encoding="utf-8")
    if record.git_version:
        _add_history(top / record.source_folder, record.git_version)
    return matrix


def _add_history(folder: Path, described: str) -> None:
    """A history with the same tag and distance, for a project that asks git for its version."""

    def git(*arguments: str) -> None:
        settings = ["user.name=wheelbuild", "user.email=", "core.autocrlf=false"]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        run_tool(
            ["git", *(w for s in settings for w in ("-c", s)), *arguments], cwd=folder, env=env
        )

    git("init", "-q")
    git("add", "--all", "--force")
    git("commit", "-qm", "Source archive")
    if parts := re.fullmatch(r"(.+)-(\d+)-g[0-9a-f]+", described):
        git("tag", "-a", "-m", "Release", "--", parts[1])
        for _ in range(int(parts[2])):
            git("commit", "-q", "--allow-empty", "-m", "After the tag")
