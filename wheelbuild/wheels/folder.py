"""A wheel unpacked for editing, and packed again so that equal files give equal bytes."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from isal import isal_zlib
from packaging.requirements import Requirement
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelbuild.binaries.archive import open_wheel
from wheelbuild.binaries.wheel_info import without_version
from wheelbuild.common.files import replacing
from wheelbuild.common.store import Store
from wheelbuild.errors import InputError
from wheelbuild.wheels.zipping import add_compressed, as_stored, deflated


class WheelFolder:
    def __init__(self, wheel: Path, root: Path) -> None:
        """Unpack `wheel` into `root`."""
        self.root, self._original = root, wheel
        with open_wheel(wheel) as archive:
            files = [info for info in archive.infolist() if not info.is_dir()]
            archive.extractall(root, files)
        # Kept here because Windows' file systems have no such bit.
        self._executables = {
            without_version(i.filename) for i in files if i.external_attr >> 16 & 0o100
        }
        infos = list(root.glob("*.dist-info"))
        if len(infos) != 1 or not all((infos[0] / n).is_file() for n in ("METADATA", "WHEEL")):
            raise InputError(
                f"{wheel.name} does not have one .dist-info folder with METADATA and WHEEL.",
                "Build or fetch it again.",
            )
        self.dist_info = infos[0]

    @property
    def files(self) -> list[Path]:
        return sorted(path for path in self.root.rglob("*") if path.is_file())

    @property
    def version(self) -> Version:
        return Version(self.fields("METADATA", "Version")[0])

    @property
    def tags(self) -> list[Tag]:
        return [tag for line in self.fields("WHEEL", "Tag") for tag in parse_tag(line)]

    @property
    def file_name(self) -> str:
        parts = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in self.tags), strict=True)
        tags = (".".join(sorted(set(part))) for part in parts)
        return "-".join([self.dist_info.stem, *self.fields("WHEEL", "Build"), *tags]) + ".whl"

    def installed_path(self, file: Path) -> Path:
        """Where `file` will lie, relative to site-packages."""
        relative = file.relative_to(self.root).as_posix()
        return Path(re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", relative))

    def fields(self, file: str, name: str) -> list[str]:
        return [match[1].strip() for match in _field(name).finditer(self._header(file)[0])]

    def set_label(self, label: str) -> None:
        self.set_version(f"{self.version.public}+{label}" if label else self.version.public)

    def set_version(self, version: str) -> None:
        normal = str(Version(version))
        self._set_fields("METADATA", "Version", [normal])
        name = canonicalize_name(self.fields("METADATA", "Name")[0]).replace("-", "_")
        for data in self.root.glob("*.data"):
            data.rename(self.root / f"{name}-{normal}.data")
        self.dist_info = self.dist_info.rename(self.root / f"{name}-{normal}.dist-info")

    def set_tags(self, tags: Iterable[Tag]) -> None:
        self._set_fields("WHEEL", "Tag", sorted(set(map(str, tags))))
        self._set_fields("WHEEL", "Root-Is-Purelib", ["false"])

    def drop_requires(self, names: Iterable[str]) -> None:
        dropped = {canonicalize_name(Requirement(name).name) for name in names}
        required = self.fields("METADATA", "Requires-Dist")
        kept = [
            text for text in required if canonicalize_name(Requirement(text).name) not in dropped
        ]
        if kept != required:
            self._set_fields("METADATA", "Requires-Dist", kept)

    def pack(
        self,
        folder: Path,
        *,
        compress: bool = True,
        reuse: bool = False,
        store: Store | None = None,
    ) -> Path:
        """With `reuse`, unchanged files keep the compressed bytes that they had.

        That gives the same wheel as without, if the original was packed here. `store` caches the
        compressed blocks of large files.
        """
        wheel, record = folder / self.file_name, self.dist_info / "RECORD"
        for stale in self.dist_info.glob("RECORD*"):  # with any signature of the old one
            stale.unlink()
        method, rows = ZIP_DEFLATED if compress else ZIP_STORED, io.StringIO()
        table = csv.writer(rows, lineterminator="\n")
        files = sorted(self.files, key=lambda f: (f.is_relative_to(self.dist_info), f.as_posix()))
        with ExitStack() as stack:
            partial = stack.enter_context(replacing(wheel))
            archive = stack.enter_context(ZipFile(partial, "w"))
            original = stack.enter_context(open_wheel(self._original)) if reuse else None
            before = {_identity(info): info for info in original.infolist()} if original else {}
            for file in files:
                info = self._zip_info(file, method)
                info.file_size, (info.CRC, sha256) = file.stat().st_size, _checksums(file)
                if original and (same := before.get(_identity(info))):
                    chunks = as_stored(original, same)
                else:
                    chunks = deflated(file, info.file_size, store) if compress else _chunks(file)
                add_compressed(archive, info, chunks)
                table.writerow([info.filename, f"sha256={sha256}", info.file_size])
            info = self._zip_info(record, method)
            table.writerow([info.filename, "", ""])
            archive.writestr(info, rows.getvalue())
        return wheel

    def _zip_info(self, file: Path, method: int) -> ZipInfo:
        info = ZipInfo(file.relative_to(self.root).as_posix())  # dated 1980
        info.compress_type, info.create_system = method, 3
        is_executable = without_version(info.filename) in self._executables
        info.external_attr = (0o100755 if is_executable else 0o100644) << 16
        return info

    def _header(self, file: str) -> tuple[str, str]:
        """The fields, and the description that follows them."""
        text = (self.dist_info / file).read_text(encoding="utf-8", errors="surrogateescape")
        header, gap, body = text.partition("\n\n")
        return header.rstrip("\n") + "\n", gap[1:] + body

    def _set_fields(self, file: str, name: str, values: list[str]) -> None:
        """Edit the text in place, because the email package would fold long lines anew."""
        header, body = self._header(file)
        first = _field(name).search(header)
        place = first.start() if first else len(header)
        lines = "".join(f"{name}: {value}\n" for value in values)
        text = header[:place] + lines + _field(name).sub("", header[place:]) + body
        (self.dist_info / file).write_bytes(text.encode(errors="surrogateescape"))


def _identity(info: ZipInfo) -> tuple[object, ...]:
    return without_version(info.filename), info.compress_type, info.file_size, info.CRC


def _checksums(file: Path) -> tuple[int, str]:
    """The zip's CRC, and RECORD's hash."""
    crc, hasher = 0, hashlib.sha256()
    for chunk in _chunks(file):
        crc = isal_zlib.crc32(chunk, crc)
        hasher.update(chunk)
    return crc, base64.urlsafe_b64encode(hasher.digest()).rstrip(b"=").decode()


def _chunks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            yield chunk


def _field(name: str) -> re.Pattern[str]:
    return re.compile(rf"^{name}:(.*)\n", re.MULTILINE | re.IGNORECASE)
