"""Write a zip's members on several cores, or with the bytes that another zip has for them."""

import copy
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from zipfile import ZIP64_LIMIT, ZIP_STORED, ZipFile, ZipInfo

from wheelbuild.binaries.containers import read_containers
from wheelbuild.common.files import digest, sha256_chunks
from wheelbuild.common.parallel import in_threads
from wheelbuild.common.store import Store

_BLOCK, _WINDOW = 1 << 20, 1 << 15
_BLOCKS_AT_ONCE = 64
_LARGE_FILE, _LARGE_CONTAINER = 64 * _BLOCK, 2 * _BLOCK


def deflated(file: Path, size: int, store: Store | None = None) -> Iterator[bytes]:
    """One deflate stream, made block by block. Neither the cores nor `store` change its bytes."""

    def block(bounds: tuple[int, int]) -> bytes:
        start, end = bounds
        with file.open("rb") as stream:
            stream.seek(max(start - _WINDOW, 0))
            before, data = stream.read(min(start, _WINDOW)), stream.read(end - start)
        if not store or end == size:
            return _deflate(before, data, is_last=end == size)
        key = digest("block", zlib.ZLIB_RUNTIME_VERSION, len(data), sha256_chunks([before, data]))
        if not (packed := store.get(key, bytes, shared=False)):
            store.put(key, packed := _deflate(before, data, is_last=False), shared=False)
        return packed

    blocks = list(pairwise([*_block_starts(file, size), size]))
    for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
        yield from in_threads(block, blocks[first : first + _BLOCKS_AT_ONCE])


def _block_starts(file: Path, size: int) -> list[int]:
    """Blocks start afresh with each large container, so that one which only moved keeps its own."""
    containers = read_containers(file) if size > _LARGE_FILE else []
    anchors = {0, *(each.span.start for each in containers if each.span.size > _LARGE_CONTAINER)}
    return [
        start
        for first, end in pairwise([*sorted(anchors), size or 1])
        for start in range(first, end, _BLOCK)
    ]


def _deflate(before: bytes, data: bytes, *, is_last: bool) -> bytes:
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=before)
    return packer.compress(data) + packer.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)


def as_stored(archive: ZipFile, info: ZipInfo) -> Iterator[bytes]:
    """A member's bytes, still compressed."""
    raw = copy.copy(info)
    raw.compress_type, raw.file_size = ZIP_STORED, info.compress_size
    del raw.CRC  # It is that of the content.
    with archive.open(raw) as stream:
        yield from iter(partial(stream.read, _BLOCK), b"")


def add_compressed(archive: ZipFile, info: ZipInfo, chunks: Iterable[bytes]) -> None:
    """`info` has the method, and the content's size and CRC.

    zipfile takes no compressed data, so they are written as stored and the header is corrected.
    """
    content = info.compress_type, info.file_size, info.CRC
    info.compress_type, is_large = ZIP_STORED, info.file_size * 1.05 > ZIP64_LIMIT
    with archive.open(info, "w", force_zip64=is_large) as member:
        member.writelines(chunks)
    info.compress_type, info.file_size, info.CRC = content
    assert archive.fp
    archive.fp.seek(info.header_offset)
    archive.fp.write(info.FileHeader(is_large))
    archive.fp.seek(archive.start_dir)
