"""A file's preprocessed text for each of its targets, in pieces, and put together again."""

from collections import Counter
from collections.abc import Iterable, Mapping

from wheelbuild.compiler.trim.declaration import Declaration
from wheelbuild.compiler.trim.split import Fixed, Piece, Splitter


class Texts:
    def __init__(self, texts: Iterable[bytes]) -> None:
        splitter = Splitter()
        self.pieces = [list(splitter.split(text)) for text in texts]
        in_each = [set(pieces) for pieces in self.pieces]
        everywhere = set.intersection(*in_each)
        self.declarations = {p for p in set().union(*in_each) if isinstance(p, Declaration)}
        self._others = [self.declarations & (each - everywhere) for each in in_each]
        self._common = self.declarations & everywhere
        self.varying = self.varying_in("text")
        """Only one target is checked, so whatever differs between targets stays whole."""

    def varying_in(self, part: str) -> set[Declaration]:
        """The declarations whose `text` or `head` some target lacks."""
        common = {getattr(piece, part) for piece in self._common}
        seen = Counter(value for each in self._others for value in {getattr(p, part) for p in each})
        return {
            piece
            for piece in self.declarations - self._common
            if getattr(piece, part) not in common and seen[getattr(piece, part)] < len(self.pieces)
        }

    def joined(self, kept: Mapping[Declaration, bytes]) -> list[bytes]:
        """Each target's text with only these declarations, at their old lines and columns."""
        return [_join(_without_empty_scopes(pieces, kept), kept) for pieces in self.pieces]


def _without_empty_scopes(pieces: list[Piece], kept: Mapping[Declaration, bytes]) -> list[Piece]:
    """A namespace's first opening stays, for a directive or an alias may name it."""
    left: list[Piece] = []
    path: tuple[bytes, ...] = ()
    declared = set()
    for piece in pieces:
        if not isinstance(piece, Fixed):
            if piece in kept:
                left.append(piece)
            continue
        if piece.opens:
            path += (piece.text,)
        elif piece.closes:
            is_needless = path in declared and isinstance(left[-1], Fixed) and left[-1].opens
            declared.add(path)
            path = path[:-1]
            if is_needless:
                left.pop()
                continue
        left.append(piece)
    return left


def _join(pieces: list[Piece], kept: Mapping[Declaration, bytes]) -> bytes:
    parts, marker, column, file = [], b"", 0, b""
    for piece in pieces:
        if isinstance(piece, Fixed):
            parts.append(b"\n" + piece.text)
            marker = b""
            continue
        text, (place, start) = kept[piece], piece.place
        if start >= 1000 and piece.is_library and piece.needs:
            start = 0  # A library's macro may put thousands of declarations on one line.
        if place != marker or start < column:
            before, file = file, place.partition(b'"')[2]
            parts.append((b"\n%s\n" if file == before else b"\n%s\t\n") % place)
            column = 0
        parts += [b" " * (start - column), text]
        marker, column = b"" if b"\n" in text else place, start + len(text)
    return b"".join(parts).lstrip() + b"\n"
