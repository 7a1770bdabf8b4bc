"""Where a name is looked up, and where a declaration is found.

A qualifier or a using directive stands for every namespace of that last name, so `detail::` may be
any `detail`. That finds too much, which does no harm.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import product

from wheelbuild.compiler.trim.declaration import Declaration
from wheelbuild.compiler.trim.grammar import WORD, fold, without_noise
from wheelbuild.compiler.trim.split import Fixed, Piece

Space = tuple[bytes, ...]
"""A namespace's names from the outermost in, without the inline ones."""
_QUALIFIED = re.compile(rb"(?:\b(\w++)\s*+)?::\s*(?=(?:template\s+)?(\w+))")
_UNQUALIFIED = re.compile(rb"(?<!\w)(?<!::)[A-Za-z_]\w*")
_DIRECTIVE_OR_ALIAS = re.compile(rb"namespace\s+(?:(\w+)\s*=)?[\w\s:]*?(\w+)\s*;")


class Namespaces:
    def __init__(self, texts: Iterable[list[Piece]]) -> None:
        self.of: dict[Declaration, Space] = {}
        self._names_of: dict[Space, set[bytes]] = defaultdict(set, {(): {b""}})
        self._inline: set[Space] = set()
        self._aliases: dict[bytes, set[bytes]] = defaultdict(set)
        self._importers: dict[bytes, set[Space]] = defaultdict(set)
        self._enter, self._finding = cache(self._inside), cache(self._finders)
        for pieces in texts:
            self._walk(pieces)
        self._known = set[bytes]().union(*self._names_of.values(), *self._aliases.values())

    def lookups(self, text: bytes, words: set[bytes], space: Space) -> set[bytes]:
        """Those of `words` as `text` looks them up from `space`."""
        text = without_noise(text)
        plain = words.intersection(_UNQUALIFIED.findall(text)) | {b"operator"}
        around = [b".".join(space[:depth]) for depth in range(len(space) + 1)]
        found = {b"%s %s" % (outer, name) for outer in around for name in plain}
        for before, name in _QUALIFIED.findall(text):
            found.add(b"%s::%s" % (before if before in self._known else b"", name))
        return found

    def direct(self, space: Space, names: frozenset[bytes]) -> frozenset[bytes]:
        """The lookups that find these members of `space` after its own name."""
        return frozenset(b"%s::%s" % pair for pair in product(self._names_of[space], names))

    def indirect(self, space: Space, names: frozenset[bytes]) -> frozenset[bytes]:
        """Those that find them from inside it, or through an alias or a directive."""
        spaces, qualifiers = self._finding(space)
        starts = [*(b".".join(each) + b" " for each in spaces), *(q + b"::" for q in qualifiers)]
        return frozenset(start + name for start in starts for name in names)

    def _finders(self, space: Space) -> tuple[set[Space], set[bytes]]:
        """The namespaces in which a lookup finds this one's members, and all names of those."""
        spaces, names, fresh = {space}, set[bytes](), list(self._names_of[space])
        while fresh:
            if (name := fresh.pop()) not in names:
                names.add(name)
                spaces |= self._importers[name]
                fresh += self._aliases[name].union(*map(self._names_of.__getitem__, spaces))
        return spaces, names

    def _walk(self, pieces: list[Piece]) -> None:
        spaces: list[Space] = [()]
        for piece in pieces:
            if isinstance(piece, Fixed):
                if piece.opens:
                    spaces.append(self._enter(spaces[-1], piece.text))
                elif piece.closes:
                    spaces.pop()
            elif piece not in self.of:
                self.of[piece] = spaces[-1]
                for alias, name in _DIRECTIVE_OR_ALIAS.findall(piece.text):
                    if alias:
                        self._aliases[name].add(alias)
                    else:
                        self._importers[name].add(spaces[-1])

    def _inside(self, space: Space, opening: bytes) -> Space:
        is_inline = False
        for word in filter(WORD.match, fold(opening.removesuffix(b"{")) or ()):
            if word not in (b"inline", b"namespace", b"extern"):
                if is_inline:  # Only the first opening has to say so.
                    self._inline.add((*space, word))
                if (*space, word) not in self._inline:
                    space = (*space, word)
                self._names_of[space].add(word)
            is_inline = word == b"inline" or (is_inline and word == b"namespace")
        return space
