"""Cut preprocessed text into declarations at namespace level."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wheelbuild.compiler.trim.declaration import Declaration, Place
from wheelbuild.compiler.trim.grammar import STRUCTURE, ends_with_its_body, goes_on

_FILE_CHANGE = re.compile(rb'\n(?=# \d+ "[^"\n]*" (?:[12]|3?\t))')  # The tab is `texts`' own.
_MARKER = re.compile(rb'# (\d+) ("[^"\n]*")[ 12]*(3?)')
_SCOPE = re.compile(rb'\s*(?:(?:inline\s+)?namespace\b[^=;]*|extern\s*"C(?:\+\+)?"\s*)')
_BLANKS = re.compile(rb"\s*")
_DIRECTIVE = re.compile(rb"^#[^\n]*", re.MULTILINE)
_BELONGS_TO_NEXT = (b"#pragma nv_exec_check_disable", b"#pragma hd_warning_disable")


@dataclass(frozen=True, eq=False)
class Fixed:
    """Text that always stays: a namespace's braces, or a pragma."""

    text: bytes
    file: bytes
    opens: bool = False
    closes: bool = False


Piece = Declaration | Fixed


class Splitter:
    """The texts of a file's targets are mostly the same, so each stretch is cut only once."""

    def __init__(self) -> None:
        self._known: dict[bytes, list[Piece] | None] = {}

    def split(self, text: bytes) -> Iterator[Piece]:
        stretch = b""
        for part in _FILE_CHANGE.split(text):
            stretch += part + b"\n"
            if stretch not in self._known:
                self._known[stretch] = _split(stretch)
            if (pieces := self._known[stretch]) is not None:
                yield from pieces
                stretch = b""
        if stretch:
            raise ValueError("the text ends inside a declaration")


def _split(text: bytes) -> list[Piece] | None:
    """None if a declaration goes on in the next stretch, as around an #include in a class."""
    pieces: list[Piece] = []
    start = depth = body = counted = 0
    line, file, system = 1, b'""', b""
    place: Place | None = None

    def locate() -> Place:
        nonlocal line, counted, start
        start = _BLANKS.match(text, start).end()  # type: ignore[union-attr]
        line, counted = line + text.count(b"\n", counted, start), start
        return Place(b"# %d %s %s" % (line, file, system), start - text.rfind(b"\n", 0, start) - 1)

    for token in STRUCTURE.finditer(text):
        at, end = token.span()
        mark = text[at]
        if mark == 0x23:  # a directive
            is_between = not depth and not text[start:at].strip()
            if not is_between or token[0].startswith(_BELONGS_TO_NEXT):
                place = place or locate()
            if marker := _MARKER.match(token[0]):
                line, file, system, counted = int(marker[1]) - 1, marker[2], marker[3], end
            elif not place:
                pieces.append(Fixed(token[0], file))
            start = start if place else end
            continue
        if mark in b"({":
            if mark == 0x7B and not depth:
                if _SCOPE.fullmatch(opening := _DIRECTIVE.sub(b"", text[start:at])):
                    pieces.append(Fixed(opening.strip() + b" {", file, opens=True))
                    start, place = end, None
                    continue
                body = at
            depth += 1
            continue
        if mark == 0x7D and not depth:
            pieces.append(Fixed(b"}", file, closes=True))
            start, place = end, None
            continue
        depth -= mark in b")}"
        if not depth and (mark == 0x3B or (mark == 0x7D and _is_over(text, start, body, end))):
            place = place or locate()
            pieces.append(Declaration(place, text[start:end], max(body - start, 0)))
            start, place = end, None
    return None if depth or text[start:].strip() else pieces


def _is_over(text: bytes, start: int, body: int, end: int) -> bool:
    """After a closing brace: did it end a function, or does the declaration go on?"""
    return not goes_on(text, end) and ends_with_its_body(text[start:body])
