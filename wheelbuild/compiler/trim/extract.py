"""Drop all host code from trimmed texts, and name the kernels that it instantiated instead.

Host code names `Tensor`, which brings most of torch and the C++ library with it. Kernels do not.
"""

import re
from collections.abc import Iterable

from wheelbuild.compiler.trim.bodies import DEVICE_ATTRIBUTE, without_host_bodies
from wheelbuild.compiler.trim.declaration import Declaration, Needs
from wheelbuild.compiler.trim.grammar import without_noise, words_of
from wheelbuild.compiler.trim.namespaces import Namespaces, Space
from wheelbuild.compiler.trim.reach import IMPLICIT, class_names, reachable
from wheelbuild.compiler.trim.texts import Texts

_TORCHS = b"/torch/include/"
_TYPE = re.compile(rb"\b\w++(?=\s*[&*<>]|\s+\w)")
_BY_REFERENCE = re.compile(rb"[(,]\s*(\w+)\s*&")
_SPECIALISATION = re.compile(rb"template\s*<\s*>")
_INSTANTIATION = re.compile(rb"template\s+\w")


def extract(texts: Texts, kernels: list[bytes]) -> list[bytes]:
    """`kernels` are the instances of templates, as C++ spells them, in the order of their PTX."""
    naming = b"".join(b"(void)&%s;\n" % kernel for kernel in kernels)
    rules = _Rules(texts)
    used = rules.uses(naming, words_of(naming), ())
    used |= rules.uses(IMPLICIT, words_of(IMPLICIT), (b"std",))
    kept = reachable(texts, rules.conditions(), rules.keep, used)
    return [text + b"void __wheelbuild_kernels() {\n%s}\n" % naming for text in texts.joined(kept)]


class _Rules:
    """Beside names and lookups, `class:X` says that X is kept, and `in:X` a type of namespace X."""

    def __init__(self, texts: Texts) -> None:
        self._texts, self._namespaces = texts, Namespaces(texts.pieces)
        declared = {piece: piece.needs for piece in texts.declarations if piece.needs}
        self._classes = class_names(declared.values())
        self._shortest = {
            (self._namespaces.of[piece], piece.names): len(piece.head)
            for piece in sorted(declared, key=lambda piece: -len(piece.head))
        }
        self._host_types = {
            name
            for piece, needs in declared.items()
            if needs.is_class or (_TORCHS in piece.place.marker and b"using" in piece.head)
            for name in needs.names
        }

    def conditions(self) -> dict[Declaration, list[Needs]]:
        conditions = {}
        for piece in self._texts.declarations - self._texts.varying:
            if piece.is_toolkits:
                continue  # cicc itself looks some of these up.
            if piece.needs:
                conditions[piece] = self._any_of(piece, piece.needs)
            elif _INSTANTIATION.match(piece.text) and not DEVICE_ATTRIBUTE.search(piece.text):
                conditions[piece] = []
        return conditions

    def keep(self, piece: Declaration) -> tuple[bytes, set[bytes]]:
        needs, space = piece.needs or Needs(), self._namespaces.of[piece]
        # Outside its class, a function may have been declared __device__ elsewhere.
        may_be_emptied = piece.body and (not piece.is_function or b"<<<" in piece.text)
        if may_be_emptied and piece not in self._texts.varying:
            text, words = without_host_bodies(piece.text, unless=DEVICE_ATTRIBUTE)
        else:
            text, words = piece.text, words_of(piece.text)
        uses = self.uses(text, words, space)
        if needs.is_function:  # Defined outside its namespace, it still sees what is in there.
            uses |= {b"%s::%s" % (owner, word) for owner in needs.types for word in words}
        else:
            uses |= {_inhabited(space), *_kept(needs.names)}
        return text, uses

    def uses(self, text: bytes, words: set[bytes], space: Space) -> set[bytes]:
        return words | self._namespaces.lookups(text, words, space)

    def _any_of(self, piece: Declaration, needs: Needs) -> list[Needs]:
        space, types = self._namespaces.of[piece], needs.types & self._classes
        with_arguments = types | _kept(needs.deduced & self._classes)
        plain = with_arguments
        if is_hosts := _only_serves_the_host(piece, needs):
            if _SPECIALISATION.match(piece.text):
                return []
            # `std::swap` has an overload for every class.
            with_arguments |= _kept(self._classes.intersection(_BY_REFERENCE.findall(piece.head)))
            # Any `size` or `abs` in a kernel would find one that takes a Tensor.
            named = set(_TYPE.findall(without_noise(piece.head))) - needs.parameters
            plain = with_arguments | _kept(named & self._host_types)
        if needs.is_function and needs.types and b"operator" not in needs.names:  # a member
            return [Needs(names=needs.names, types=plain)]
        # One overload stays, since even a template that is never used must find the name.
        is_shortest = self._shortest[space, needs.names] == len(piece.head)
        direct = plain if b"operator" in needs.names else types if is_shortest else with_arguments
        ways = [
            Needs(names=self._namespaces.direct(space, needs.names), types=direct),
            Needs(names=self._namespaces.indirect(space, needs.names), types=plain),
        ]
        if needs.is_function and not is_hosts:  # through an argument's namespace
            ways.append(Needs(names=needs.names, types=plain | {_inhabited(space)}))
        return ways


def _only_serves_the_host(piece: Declaration, needs: Needs) -> bool:
    """Device code may ask for the type of the project's own functions, or of a bare template."""
    is_librarys = needs.is_function and piece.is_library and (piece.body or not needs.parameters)
    return bool(is_librarys) and not (
        DEVICE_ATTRIBUTE.search(piece.head) or b"constexpr" in piece.head
    )


def _kept(classes: Iterable[bytes]) -> frozenset[bytes]:
    return frozenset(b"class:" + name for name in classes)


def _inhabited(space: Space) -> bytes:
    return b"in:" + b".".join(space)
