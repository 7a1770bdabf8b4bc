"""Make a Linux wheel portable: package-relative library paths, and a manylinux tag."""

import os
import re
import sys
import sysconfig
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path

from packaging.tags import Tag

from wheelbuild.binaries.archive import open_wheel
from wheelbuild.binaries.containers import host_sections
from wheelbuild.binaries.linkage import Linkage
from wheelbuild.binaries.provided import provider
from wheelbuild.binaries.span import Span
from wheelbuild.common.files import digest, sha256_chunks, sha256_file
from wheelbuild.common.process import run_tool
from wheelbuild.common.store import Store
from wheelbuild.errors import CheckFailedError
from wheelbuild.wheels.folder import WheelFolder

_OLDEST_GLIBC = (2, 28)  # that of the sysroot, and of torch's own wheels
# NVIDIA's CUDA 12 packages that are not named after their library.
_NVIDIA_FOLDERS = {
    "cudart": "cuda_runtime",
    "cublaslt": "cublas",
    "cufftw": "cufft",
    "cupti": "cuda_cupti",
    "cusolvermg": "cusolver",
    "nvrtc": "cuda_nvrtc",
    "nvshmem_host": "nvshmem",
    "nvtoolsext": "nvtx",
}


def repair_linux(
    wheel: WheelFolder,
    binaries: Mapping[Path, Linkage],
    *,
    cuda: str,
    torch_lib: Path | None,
    linked_folders: Collection[Path],
    store: Store,
) -> WheelFolder:
    """Return the repaired wheel, which may be another folder."""
    # A second OpenMP runtime beside torch's would start a second thread pool.
    from_torch = {path.name for path in torch_lib.iterdir()} if torch_lib else set()
    shipped = {file.name: wheel.installed_path(file).parent for file in binaries}
    homes = {
        name: shipped.get(name) or _provided_in(name, cuda, from_torch)
        for linkage in binaries.values()
        for name in linkage.needed
    }
    for file, linkage in binaries.items():
        _set_search_path(file, wheel.installed_path(file).parent, linkage, homes)
    excluded = {
        name for name in homes if name not in shipped and (provider(name) or name in from_torch)
    }
    wheel.set_tags(Tag(tag.interpreter, tag.abi, "linux_x86_64") for tag in wheel.tags)
    key = _verdict_key(wheel, binaries, excluded)
    if tagged := store.get(key, bytes, shared=False):
        (wheel.dist_info / "WHEEL").write_bytes(tagged)
        return wheel
    repaired, is_only_tagged = _confirm_policy(wheel, excluded, linked_folders)
    if is_only_tagged:  # Otherwise it read libraries from outside the wheel.
        store.put(key, (repaired.dist_info / "WHEEL").read_bytes(), shared=False)
    return repaired


def _verdict_key(wheel: WheelFolder, binaries: Mapping[Path, Linkage], excluded: set[str]) -> str:
    """All that auditwheel looks at. It takes seconds to unpack and pack what it does not."""
    seen = {
        file.relative_to(wheel.root).as_posix(): [
            linkage.needed,
            linkage.imports,
            sorted(linkage.undefined),
            [
                sha256_chunks(content.chunks())
                for name, content in host_sections(Span.of_file(file))
                if name in (".dynstr", ".interp", ".note.gnu.property")
            ],
            linkage.machine,
        ]
        for file, linkage in binaries.items()
    }
    texts = [sha256_file(file) for file in (__file__, wheel.dist_info / "WHEEL")]
    return digest("policy", version("auditwheel"), texts, seen, sorted(excluded))


def _provided_in(library: str, cuda: str, from_torch: set[str]) -> Path | None:
    """The folder in site-packages where installing torch puts a library."""
    if library in from_torch or provider(library) in ("torch", "rocm"):
        return Path("torch/lib")
    if provider(library) != "cuda":
        return None
    name, major = re.sub(r"^lib|\.so.*", "", library.lower()), cuda.partition(".")[0]
    if major != "12" and name not in ("cudnn", "nccl", "cusparselt", "nvshmem_host"):
        return Path(f"nvidia/cu{major}/lib")
    return Path("nvidia", _NVIDIA_FOLDERS.get(name, name), "lib")


def _set_search_path(
    file: Path, folder: Path, linkage: Linkage, homes: Mapping[str, Path | None]
) -> None:
    old = [*linkage.rpath, *linkage.runpath]
    wanted = (os.path.relpath(home, folder) for name in linkage.needed if (home := homes[name]))
    kept = (path for path in old if path.startswith(("$ORIGIN", "${ORIGIN}")))
    new = list(dict.fromkeys([*kept, *(f"$ORIGIN/{path}".removesuffix("/.") for path in wanted)]))
    if new != old:
        change = ["--set-rpath", ":".join(new)] if new else ["--remove-rpath"]
        run_tool(
            [Path(sysconfig.get_path("scripts"), "patchelf"), *change, file], error=CheckFailedError
        )


def _confirm_policy(
    wheel: WheelFolder, excluded: set[str], linked_folders: Collection[Path]
) -> tuple[WheelFolder, bool]:
    """The repaired wheel, and whether only its tags changed."""
    scratch = wheel.root.with_name("auditwheel")
    plain = wheel.pack(scratch, compress=False)
    run_tool(
        [
            *(
                sys.executable,
                "-m",
                "auditwheel",
                "repair",
                plain,
                "-w",
                scratch / "out",
                "-z",
                "0",
            ),
            *(f"--exclude={name}" for name in sorted(excluded)),
        ],
        env={
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(sorted(map(str, linked_folders))),
            "TMPDIR": str(scratch),
        },
        failure="auditwheel cannot make the wheel portable",
        advice="Link only libraries that it can find. If it asks for an older toolchain, set gcc.",
        error=CheckFailedError,
    )
    [confirmed] = (scratch / "out").glob("*.whl")
    repaired = WheelFolder(confirmed, scratch / "repaired")
    policies = re.findall(r"manylinux_(\d+)_(\d+)", confirmed.name)
    major, minor = max(_OLDEST_GLIBC, min((int(a), int(b)) for a, b in policies))
    platform = f"manylinux_{major}_{minor}_x86_64"
    repaired.set_tags(Tag(tag.interpreter, tag.abi, platform) for tag in wheel.tags)
    return repaired, _contents(confirmed) == _contents(plain)


def _contents(wheel: Path) -> dict[str, tuple[int, int]]:
    """Each file's checksum, and whether it is executable."""
    with open_wheel(wheel) as archive:
        files = (info for info in archive.infolist() if not info.is_dir())
        own = (".dist-info/WHEEL", ".dist-info/RECORD")
        return {
            info.filename: (info.CRC, info.external_attr >> 16 & 0o100)
            for info in files
            if not info.filename.endswith(own)
        }
