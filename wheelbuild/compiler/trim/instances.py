"""Whether host code instantiates the same kernels for every target.

CUDA asks for that but does not check it, and `extract` gives all targets the checked one's kernels.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from wheelbuild.compiler.trim.bodies import DEVICE_ATTRIBUTE
from wheelbuild.compiler.trim.declaration import Declaration
from wheelbuild.compiler.trim.grammar import words_of
from wheelbuild.compiler.trim.texts import Texts

_KERNEL, _HOST = (
    re.compile(rb"__attribute__\s*\(\(\s*(?:\w+\s*,\s*)*%s\b" % space)
    for space in (b"global", b"host")
)
# CUB and Thrust launch kernels, so they count as any other library.
_NVIDIAS = re.compile(rb"/wheelbuild/cuda-include/(?!(cccl/)?(cub|thrust)/)")
_GENERIC = re.compile(rb"template|auto")
_GIVES_A_VALUE_OR_TYPE = re.compile(rb"\b(constexpr|consteval|auto)\b")
_UNEVALUATED = re.compile(rb"(?:decltype|sizeof|noexcept|typeof_*)\s*\([^;{]*|requires\b[^}]*")


def are_the_same(texts: Texts) -> bool:
    launchers, new_heads = _launchers(texts.declarations), texts.varying_in("head")
    values, nvidias, overloads = set[bytes](), set[bytes](), set[bytes]()
    for piece in texts.varying:
        if _may_launch(piece, launchers) or (piece in new_heads and _KERNEL.search(piece.head)):
            return False
        if piece.is_function and not _GIVES_A_VALUE_OR_TYPE.search(piece.head):
            is_member = piece.needs and piece.needs.types  # Its class declares it for all.
            overloads |= piece.names if piece in new_heads and not is_member else set()
        elif not piece.needs:
            return False
        elif not _NVIDIAS.search(piece.place.marker):
            values |= piece.names
        # __nv_bfloat16 and isnan only take other instructions on each target.
        elif not (piece.needs.is_class or (piece.is_function and _HOST.search(piece.head))):
            nvidias |= piece.names
    overloads.discard(b"operator")
    return not any(
        _names_any(piece, values)
        if piece.is_library or piece.is_toolkits
        else _names_any(piece, values | nvidias) or _probes_any(piece, overloads)
        for piece in texts.declarations - texts.varying
    )


def _launchers(declarations: Iterable[Declaration]) -> set[bytes]:
    """The templates through which a kernel may be instantiated, by name."""
    generic = [piece for piece in declarations if _GENERIC.search(piece.text)]
    found = {piece for piece in generic if b"<<<" in piece.text or _KERNEL.search(piece.text)}
    users, fresh = defaultdict(list), list(found)
    for piece in generic:
        for word in words_of(piece.text):
            users[word].append(piece)
    while fresh:
        launcher = fresh.pop()
        for piece in (user for name in launcher.names for user in users[name]):
            # A library's `fill` or `apply` is never the project's kernel of that name.
            if piece not in found and (launcher.is_library or not piece.is_library):
                found.add(piece)
                fresh.append(piece)
    return {name for piece in found for name in piece.names}


def _may_launch(piece: Declaration, launchers: set[bytes]) -> bool:
    if b"<<<" in piece.text:
        return True
    if _is_device_only(piece) or _NVIDIAS.search(piece.place.marker):
        return False
    # A template may call whatever it is given.
    is_generic = _GENERIC.search(piece.text) and b"(" in piece.text
    return bool(is_generic or launchers & words_of(piece.text))


def _names_any(piece: Declaration, values: set[bytes]) -> bool:
    if not any(name in piece.text for name in values):
        return False
    return bool(values & words_of(piece.head if _is_device_only(piece) else piece.text))


def _probes_any(piece: Declaration, functions: set[bytes]) -> bool:
    """Host code cannot call a device function, but it can ask for its type."""
    unevaluated = b"" if _is_device_only(piece) else b" ".join(_UNEVALUATED.findall(piece.text))
    return bool(functions & words_of(unevaluated))


def _is_device_only(piece: Declaration) -> bool:
    return (
        piece.is_function
        and bool(DEVICE_ATTRIBUTE.search(piece.head))
        and not (_HOST.search(piece.head) or _GIVES_A_VALUE_OR_TYPE.search(piece.head))
    )
