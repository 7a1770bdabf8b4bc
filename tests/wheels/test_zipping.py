import random
import struct
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wheelbuild.binaries.archive import open_wheel
from wheelbuild.common import parallel
from wheelbuild.common.store import Store
from wheelbuild.wheels import zipping
from wheelbuild.wheels.folder import WheelFolder

MIB = 1 << 20
SIZES = (0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB)
TEXT = random.Random(0).randbytes(20_000).hex().encode() * 60


@pytest.fixture
def theirs(tmp_path):
    with ZipFile(
        path := tmp_path / "a-1-py3-none-any.whl", "w", ZIP_DEFLATED, compresslevel=1
    ) as z:
        z.writestr("a-1.dist-info/METADATA", "Name: a\nVersion: 1\n")
        z.writestr("a-1.dist-info/WHEEL", "Tag: py3-none-any\n")
        for size in SIZES:
            z.writestr(f"a-1.data/data/é{size}", TEXT[:size])
    return path


@pytest.mark.parametrize("options", [{}, {"compress": False}, {"reuse": True}])
def test_files_of_any_size_come_back(theirs, tmp_path, options):
    packed = WheelFolder(theirs, tmp_path / "tree").pack(tmp_path / "out", **options)
    with ZipFile(packed) as archive:
        for size in SIZES:
            assert archive.read(f"a-1.data/data/é{size}") == TEXT[:size]
        for info in archive.infolist():  # Installers that stream read these headers instead.
            assert packed.read_bytes().startswith(info.FileHeader(), info.header_offset)


def test_neither_the_cores_nor_reuse_change_the_bytes(theirs, tmp_path, monkeypatch):
    wheel = WheelFolder(WheelFolder(theirs, tmp_path / "a").pack(tmp_path / "ours"), tmp_path / "b")
    wheel.set_version("2")
    (wheel.root / "a-2.data/data/é1").write_bytes(b"?")
    fresh = wheel.pack(tmp_path / "fresh").read_bytes()
    assert wheel.pack(tmp_path / "reused", reuse=True).read_bytes() == fresh
    monkeypatch.setattr(parallel, "workers", lambda: 1)
    monkeypatch.setattr(zipping, "_BLOCKS_AT_ONCE", 1)
    assert wheel.pack(tmp_path / "alone").read_bytes() == fresh


def fatbin(code):
    entry = struct.pack("<HHIQI4xHHI8xQ8xQ", 2, 0x101, 64, len(code), 0, 0, 0, 80, 0, 0)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry) + len(code)) + entry + code


def test_device_code_that_only_moved_is_not_compressed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(zipping, "_LARGE_FILE", MIB)
    file, store = tmp_path / "kernels.fatbin", Store(tmp_path / "cache")
    large, new_blocks = fatbin(random.Random(0).randbytes(6 * MIB)), []
    for edited in (b"a" * 80, b"b" * 800):
        file.write_bytes(content := fatbin(edited) + large)
        before = store.prune(None).entries
        packed = b"".join(zipping.deflated(file, len(content), store))
        new_blocks.append(store.prune(None).entries - before)
        assert zlib.decompress(packed, -zlib.MAX_WBITS) == content
        assert packed == b"".join(zipping.deflated(file, len(content)))
    assert new_blocks == [7, 2]  # The edited one, and the next, which may refer back to it.


@settings(max_examples=40)
@given(
    parts=st.lists(st.tuples(st.binary(max_size=40), st.integers(1, 9000)), max_size=5),
    level=st.integers(0, 9),
    first=st.integers(0, 70_000),
)
def test_reading_gives_what_zlib_packed(tmp_path_factory, parts, level, first):
    data, path = b"".join(a * n for a, n in parts), tmp_path_factory.getbasetemp() / "any.zip"
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=level) as archive:
        archive.writestr("a", data)
    with open_wheel(path) as archive, archive.open("a") as stream:
        assert b"".join([stream.read(first), *iter(lambda: stream.read(5000), b"")]) == data
