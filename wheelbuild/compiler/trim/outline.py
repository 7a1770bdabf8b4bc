"""A digest of all in a file's texts that device code can depend on.

It stays the same when a host function's body is edited, and between Python versions. Such a
change may still instantiate other kernels, which `shortcuts` sees in the target that it compiles.
"""

import hashlib
import re

from wheelbuild.compiler.trim.bodies import DEVICE_ATTRIBUTE, EMPTIED, without_host_bodies
from wheelbuild.compiler.trim.declaration import Declaration
from wheelbuild.compiler.trim.grammar import words_of
from wheelbuild.compiler.trim.split import Fixed, Piece
from wheelbuild.compiler.trim.texts import Texts

_FETCHED = re.compile(rb'"/wheelbuild/(?!src/|work/)')
_BINDINGS = re.compile(
    rb'"/wheelbuild/(python-include|site-packages/torch/include/(pybind11|torch/csrc))/'
)
_PYTHONS_NAME = re.compile(rb"\b(_?Py[A-Z_]|THP|pybind11\b|py\s*::)")
_TYPE_OR_CONSTANT = re.compile(
    rb"\b(using|typedef|struct|class|union|enum|constexpr|consteval|auto)\b|\bconst\b[^(]*[={]"
)
_LINE_BREAKS = re.compile(rb"(?:^# \d[^\n]*\n|\n)+", re.MULTILINE)


def outline(texts: Texts) -> str:
    own = {piece for piece in texts.declarations if not _FETCHED.search(piece.place.marker)}
    on_device = texts.varying | {piece for piece in own if DEVICE_ATTRIBUTE.search(piece.text)}
    device_words = set[bytes]().union(*(words_of(piece.text) for piece in on_device))
    forms = {piece: _whole(piece) for piece in set[Piece]().union(*texts.pieces)}
    usable = [piece.text for piece in on_device]
    for piece in own - on_device:
        text = without_host_bodies(piece.text, unless=DEVICE_ATTRIBUTE)[0]
        is_function = text.startswith(EMPTIED, piece.body)
        if is_function and piece.names & device_words:  # It may be declared __device__ elsewhere.
            usable.append(piece.text)
        elif is_function or not _TYPE_OR_CONSTANT.search(text):  # Where it stands cannot matter.
            forms[piece] = _LINE_BREAKS.sub(b" ", text) + b"\0"
        else:
            forms[piece] = _placed(piece, text)
            usable.append(text)
    if not any(map(_PYTHONS_NAME.search, usable)):
        forms |= {piece: b"" for piece in forms.keys() - on_device if _is_binding(piece)}
    summary = hashlib.sha256()
    for pieces in texts.pieces:
        summary.update(hashlib.sha256(b"".join(map(forms.__getitem__, pieces))).digest())
    return summary.hexdigest()


def _whole(piece: Piece) -> bytes:
    return piece.text + b"\0" if isinstance(piece, Fixed) else _placed(piece, piece.text)


def _placed(piece: Declaration, text: bytes) -> bytes:
    return b"%s %d %s\0" % (*piece.place, text)


def _is_binding(piece: Piece) -> bool:
    file = piece.file if isinstance(piece, Fixed) else piece.place.marker
    return bool(_BINDINGS.search(file)) and not DEVICE_ATTRIBUTE.search(piece.text)
