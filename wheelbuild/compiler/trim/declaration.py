"""What a declaration declares, and when it is needed."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from wheelbuild.compiler.trim.bodies import DEVICE_ATTRIBUTE
from wheelbuild.compiler.trim.grammar import WORD, Group, declares_pointer, fold, words_of

_LIBRARY = re.compile(
    rb"/torch/include/|/python-include/|/include/c\+\+/"
    rb"|[/-]include/(cccl/|cuda/|cub/|thrust/|cuda_[bf][fp]\d+\.h|cuda\.h|cublas|cusparse|cusolver)"
)
_AFTER_A_NAME = (b",", b";", b"=", b"[", b"(", b":")
_CLASS_KEYS = {b"struct", b"class", b"union", b"enum"}
_EMITS_CODE = re.compile(rb"__attribute__\s*\(\(\s*(?:global|constant|managed|used)\b")


@dataclass(frozen=True)
class Needs:
    """A declaration is needed once one of its `names` is used, and each class among its `types`."""

    names: frozenset[bytes] = frozenset()
    types: frozenset[bytes] = frozenset()
    parameters: frozenset[bytes] = frozenset()
    """Of a function template."""
    deduced: frozenset[bytes] = frozenset()
    """The class templates from which it deduces them."""
    is_class: bool = False
    is_reexport: bool = False
    is_function: bool = False


class Place(NamedTuple):
    """Line tables under -lineinfo hold both."""

    marker: bytes
    column: int


class Declaration:
    def __init__(self, place: Place, text: bytes, body: int) -> None:
        """`body` is where its last braces open, or 0."""
        self.place, self.text, self.body = place, text, body

    @property
    def head(self) -> bytes:
        return self.text[: self.body or None]

    @property
    def is_library(self) -> bool:
        return _is_library(self.place.marker.partition(b'"')[2])

    @property
    def is_toolkits(self) -> bool:
        """Whether it comes from CUDA's own headers, apart from the libraries among them."""
        return b"/wheelbuild/cuda-include/" in self.place.marker and not self.is_library

    @property
    def is_function(self) -> bool:
        return bool(self._declares and self._declares.is_function)

    @property
    def names(self) -> frozenset[bytes]:
        """Too many, if it is not understood."""
        return self._declares.names if self._declares else frozenset(words_of(self.head))

    @cached_property
    def _declares(self) -> Needs | None:
        tokens = fold(self.head)
        return _needs(tokens, self.text[self.body :] if self.body else b"") if tokens else None

    @cached_property
    def needs(self) -> Needs | None:
        """None if it must stay, whatever is used."""
        if not (needs := self._declares):
            return None
        tokens = fold(self.head) or []
        is_template = tokens[:2] == [b"template", b"<"] and bool(_words_in(tokens[1]))
        on_device = DEVICE_ATTRIBUTE.search(self.head)
        is_lazy = (
            is_template
            or not (on_device and self.body)
            or {b"inline", b"constexpr", b"__inline__"} & set(tokens)
        )
        if not is_lazy or (not is_template and _EMITS_CODE.search(self.text)):
            return None
        is_variable = not (is_template or needs.is_function or needs.is_class)
        return None if is_variable and on_device else needs


@cache
def _is_library(file: bytes) -> bool:
    return bool(_LIBRARY.search(file))


def _needs(tokens: list[bytes], rest: bytes) -> Needs | None:
    """`rest` is the body and all that follows it."""
    if tokens[0] == b"static_assert" or tokens[:2] == [b"extern", b"template"]:
        return Needs()
    parameters: set[bytes] = set()
    while tokens[:2] == [b"template", b"<"]:
        parameters |= _words_in(tokens[1])
        tokens = tokens[2:]
    if not tokens or tokens[0] in (b"template", b"namespace", b";") or b"namespace" in tokens[:2]:
        return None
    declarators = tokens[: tokens.index(b"=")] if b"=" in tokens else tokens
    if b"typedef" in tokens or tokens[0] == b"using":
        words = list(filter(WORD.match, tokens))
        keeps_its_name = b"=" not in tokens or (words[1] == words[-1] and b"typename" not in words)
        is_reexport = words[0] == b"using" and keeps_its_name
        names = frozenset(_declared(declarators, rest))
        return Needs(
            names=names, is_class=is_reexport and bool(parameters), is_reexport=is_reexport
        )
    if b"(" in declarators:
        return _function(declarators, parameters)
    if b"=" not in tokens and _CLASS_KEYS & set(tokens) and (rest or len(tokens) <= 4):
        return _class(tokens, rest, parameters)
    return Needs(names=frozenset(_declared(tokens if b"," in tokens else declarators, b"")))


def _declared(tokens: list[bytes], rest: bytes) -> set[bytes]:
    """Each name that a typedef, using or variable may introduce. Too many do no harm."""
    names, last_word = set(), next(filter(WORD.match, reversed(tokens)), b"")
    for token, following in zip(tokens, [*tokens[1:], b";"], strict=True):
        if (
            isinstance(token, Group)
            and token == b"("
            and (following == b"(" or b"*" in token.tokens[:1])
        ):
            names |= _words_in(token)
        elif WORD.match(token) and (following in _AFTER_A_NAME or token == last_word):
            names.add(token)
    if any(token.startswith(b"operator") for token in tokens):
        names.add(b"operator")
    return names | (words_of(rest) if b"enum" in tokens else _after_the_body(rest))


def _function(tokens: list[bytes], parameters: set[bytes]) -> Needs | None:
    at = tokens.index(b"(")
    path = [token for token in tokens[:at] if token != b"<"]
    arguments = tokens[at]
    if not path or not isinstance(arguments, Group) or declares_pointer(tokens):
        return None
    is_operator = any(token.startswith(b"operator") and not _is_plain(token) for token in path)
    while is_operator and (_is_plain(path[-1]) or path[-1] in b"*&["):  # a conversion, or new[]
        path.pop()
    name, outer = path[-1], [token for token in path[:-1] if token != b"~"]
    owner = frozenset(outer[-2:-1] if outer[-1:] == [b"::"] else ())
    if is_operator:
        name, owner = b"operator", owner or _heads(arguments) - parameters
    deduced = frozenset(
        token
        for token, following in pairwise(arguments.tokens if parameters else ())
        if following == b"<" and _words_in(following) & parameters and token not in parameters
    )
    return Needs(
        names=frozenset([name]),
        types=owner,
        parameters=frozenset(parameters),
        deduced=deduced,
        is_function=True,
    )


def _is_plain(token: bytes) -> bool:
    return token != b"operator" and bool(WORD.fullmatch(token))


def _class(tokens: list[bytes], rest: bytes, parameters: set[bytes]) -> Needs | None:
    head = tokens[: tokens.index(b":")] if b":" in tokens else tokens
    head = [token for token in head if token not in (b"final", b";", b"__extension__")]
    name = next(filter(WORD.match, reversed(head)))
    is_open_enum = b"enum" in head and not {b"class", b"struct"} & set(head)
    others = words_of(rest) if is_open_enum else _after_the_body(rest)
    names = frozenset({name, *others} - _CLASS_KEYS)
    if isinstance(head[-1], Group):  # a specialisation
        return Needs(names=names, types=_heads(head[-1]) - parameters)
    # A variable of it, or an enumerator, would bring the type in without its name.
    return Needs(names=names, is_class=not others and (bool(rest) or head[-2] in _CLASS_KEYS))


def _after_the_body(rest: bytes) -> set[bytes]:
    tail = rest.rpartition(b"}")[2]
    return (
        words_of(tail) if (tokens := fold(tail)) is None else set().union(*map(_words_in, tokens))
    )


def _heads(group: Group) -> frozenset[bytes]:
    """The names in a list that are neither a scope nor inside further brackets."""
    tokens = [token for token in group.tokens if token != b"<"]
    pairs = zip(tokens, [*tokens[1:], b""], strict=False)
    if {b"!", b"|", b"==", b"!="} & set(tokens):
        return frozenset()
    return frozenset(
        token for token, following in pairs if following != b"::" and WORD.match(token)
    )


def _words_in(group: bytes) -> set[bytes]:
    if not isinstance(group, Group):
        return {group} if WORD.match(group) else set()
    return set().union(*map(_words_in, group.tokens))
