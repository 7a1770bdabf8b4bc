"""Just enough of C++'s grammar to tell where a declaration ends and what it names."""

import re
from functools import lru_cache
from itertools import pairwise

_NOISE = re.compile(rb'^#[^\n]*|"(?:[^"\\\n]|\\.)*"|\[\[.*?\]\]', re.MULTILINE)
WORD = re.compile(rb"[A-Za-z_]\w*")
_TOKEN = re.compile(rb"operator\b\s*(?:\(\s*\)|[^\w\s(]*)|[A-Za-z_]\w*|::|->|<<|[<>!=]=|[^\s\d]")
_IGNORED_CALLS = {
    *(b"__attribute__", b"__attribute", b"alignas", b"decltype", b"__decltype", b"__typeof__"),
    *(b"__typeof", b"typeof", b"noexcept", b"throw", b"asm", b"__asm", b"__asm__"),
}
STRUCTURE = re.compile(
    rb"""[{}();]|\#[^\n]*|R"([^(\s"]*)\(.*?\)\1"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\[^'\n]*)'""",
    re.DOTALL,
)
_NEXT = re.compile(rb"(?:\s|#[^\n]*)*(.?)")


class Group(bytes):
    """Brackets and all between them, as one token: the opening bracket."""

    tokens: list[bytes]


def without_noise(text: bytes) -> bytes:
    """Directives, strings and attributes name no declaration."""
    return _NOISE.sub(b" ", text)


def words_of(text: bytes) -> set[bytes]:
    return set(WORD.findall(without_noise(text)))


def declares_pointer(tokens: list[bytes]) -> bool:
    """Whether the first parentheses hold a pointer's name, and not a function's parameters."""
    first = tokens[tokens.index(b"(")]
    return isinstance(first, Group) and (
        first.tokens[:1] in ([b"*"], [b"&"]) or (b"::", b"*") in pairwise(first.tokens[:4])
    )


def goes_on(text: bytes, position: int) -> bool:
    """Whether the braces that end at `position` were only an initialiser or a lambda's."""
    following = _NEXT.match(text, position)
    return bool(following and following[1] and following[1] in b",{(.")


def ends_with_its_body(head: bytes) -> bool:
    tokens = fold(head)
    return tokens is None or (b"(" in tokens and b"=" not in tokens)


@lru_cache(maxsize=1 << 17)
def fold(head: bytes) -> list[bytes] | None:
    """Brackets are folded and attributes dropped. None if the brackets do not pair up."""
    levels: list[list[bytes]] = [[]]
    closers = [b""]
    for token in _TOKEN.findall(without_noise(head)):
        level = levels[-1]
        opens_arguments = token == b"<" and level and WORD.match(level[-1])
        if opens_arguments or token in b"([{":
            levels.append([])
            closers.append({b"<": b">", b"(": b")", b"[": b"]", b"{": b"}"}[token])
        elif token == closers[-1] or token in b")]}":
            while closers[-1] == b">" != token:  # that `<` was a comparison
                closers.pop()
                levels.pop()
            if closers.pop() != token:
                return None
            group = Group({b">": b"<", b")": b"(", b"]": b"[", b"}": b"{"}[token])
            group.tokens = levels.pop()
            if levels[-1] and levels[-1][-1] in _IGNORED_CALLS and group == b"(":
                levels[-1].pop()
            else:
                levels[-1].append(group)
        else:
            level.append(token)
    return levels[0] if len(levels) == 1 else None
