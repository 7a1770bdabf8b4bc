"""Which declarations the text outside the libraries can reach, by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from wheelbuild.compiler.trim.bodies import ON_DEVICE_OR_LAUNCHES, without_host_bodies
from wheelbuild.compiler.trim.declaration import Declaration, Needs
from wheelbuild.compiler.trim.grammar import words_of
from wheelbuild.compiler.trim.texts import Texts

# What the language itself looks up.
IMPLICIT = (
    b"operator begin end get tuple_size tuple_element initializer_list type_info align_val_t "
    b"nothrow_t bad_alloc size_t nullptr_t byte terminate coroutine_traits coroutine_handle "
    b"strong_ordering weak_ordering partial_ordering"
)
_HOST_LIBRARY = re.compile(
    rb'/torch/include/(?!.*(/cuda/|\.cuh"))|/python-include/|/include/c\+\+/'
)


def trim(texts: Texts) -> list[bytes]:
    """What any target needs stays in all."""
    optional = {
        piece: piece.needs
        for piece in texts.declarations - texts.varying
        if piece.is_library and piece.needs and not _launches_at_once(piece)
    }
    classes = class_names(optional.values())

    def keep(piece: Declaration) -> tuple[bytes, set[bytes]]:
        if piece.body and piece not in texts.varying and _HOST_LIBRARY.search(piece.place.marker):
            return without_host_bodies(piece.text, unless=ON_DEVICE_OR_LAUNCHES)
        return piece.text, words_of(piece.text)

    conditions = {
        piece: [Needs(names=needs.names, types=needs.types & classes)]
        for piece, needs in optional.items()
    }
    return texts.joined(reachable(texts, conditions, keep, set(IMPLICIT.split())))


def _launches_at_once(piece: Declaration) -> bool:
    """It instantiates a kernel, whether or not anything calls it."""
    return b"<<<" in piece.text and not re.match(rb"template\s*<\s*\w", piece.text)


def class_names(declared: Iterable[Needs]) -> set[bytes]:
    """An alias that is never named may still stand for a type that is, so its name is left out."""
    classes, others = set[bytes](), set[bytes]()
    for needs in declared:
        if needs.is_class:
            classes |= needs.names
        elif not (needs.types or needs.is_function or needs.is_reexport):
            others |= needs.names
    return classes - others


def reachable(
    texts: Texts,
    conditions: Mapping[Declaration, Sequence[Needs]],
    keep: Callable[[Declaration], tuple[bytes, set[bytes]]],
    used: set[bytes],
) -> dict[Declaration, bytes]:
    """A declaration with `conditions` stays once one holds. `keep` gives its text and its uses."""
    kept: dict[Declaration, bytes] = {}
    waiting: dict[bytes, list[tuple[Declaration, Needs]]] = defaultdict(list)
    for piece in texts.declarations:
        if piece not in conditions:
            kept[piece], uses = keep(piece)
            used |= uses
        for needs in conditions.get(piece, ()):
            for name in needs.names | needs.types:
                waiting[name].append((piece, needs))
    fresh = list(used)
    while fresh:
        for piece, needs in waiting.pop(fresh.pop(), ()):
            if piece not in kept and not used.isdisjoint(needs.names) and needs.types <= used:
                kept[piece], uses = keep(piece)
                fresh += uses - used
                used |= uses
    return kept
