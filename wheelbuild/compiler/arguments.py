"""Pick options out of a compiler's command line, leaving the rest as they are."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

# Options whose next word is a value, and so neither an input file nor an option of the compiler.
_TAKES_VALUE = re.compile(
    r"-X[a-z_]+|--(compiler|linker|archive|ptxas|nvlink)-options|-o|--output-file|-x|--x|-M[FTQ]"
    r"|--dependency-(output|target-name)|-include|--pre-include|-imacros|-[IDULlB]|-isystem"
    r"|-iquote|-idirafter|-isysroot|-ccbin|--compiler-bindir|-odir|-mllvm|-z|-T|-u|--param"
    r"|--options-file|-optf|--?time|--?fdevice-time-trace|--archiver-binary|-arbin"
)
# Flags under which a host compile reads or writes files that its dependency list omits.
UNTRACKED = re.compile(
    r"@|-B|--?specs|-fplugin|-fprofile|-fauto-profile|-ftest-coverage|--?coverage|-gsplit-dwarf"
    r"|--?save-temps|-fmodule|-fdump|-fstack-usage|-ftime-trace|-fsanitize-(black|ignore)list"
    r"|-m(arch|tune|cpu)=native|-Wp,-M|-Wa,-a|-include-pch|--options-file|-optf"
)
# Flags under which an object holds more than the code: columns, sizes, or the compiler's own form.
KEEPS_MORE_THAN_CODE = re.compile(r"-g(?!0)|-flto|-fsanitize")
# With torch's headers, GCC spends a sixth of its time collecting half a gigabyte of garbage.
COLLECT_LATE = f"--param=ggc-min-heapsize={2 << 20}"


def take(words: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """The values of an option, given as `name value` or `name=value`, and the other words."""
    values, rest, remaining = [], [], iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else next(remaining, ""))
        else:
            rest.append(word)
            if _TAKES_VALUE.fullmatch(word) and (following := next(remaining, None)) is not None:
                rest.append(following)
    return values, rest


def last(words: Sequence[str], *names: str) -> str:
    return "".join(take(words, *names)[0][-1:])


def top_level(words: Sequence[str]) -> list[str]:
    """The words that are not another option's value."""
    found, remaining = [], iter(words)
    for word in remaining:
        found.append(word)
        if _TAKES_VALUE.fullmatch(word):
            next(remaining, None)
    return found


def input_files(words: Sequence[str], cwd: Path) -> list[str]:
    return [
        word for word in top_level(words) if not word.startswith("-") and os.path.isfile(cwd / word)
    ]


def named_files(args: Sequence[str], cwd: Path) -> set[Path]:
    """Each file that a call names, and each place where it looks for a library."""
    words = take([*args, *open_response_files(args, cwd)], "-o", "--output-file")[1]
    pieces = {piece for word in words for piece in re.split("[,=@]", word)}
    folders, libraries = (
        re.findall(rf"\0-{letter}\0?([^\0]+)", "\0" + "\0".join(words)) for letter in "Ll"
    )
    return {cwd / piece for piece in pieces if os.path.isfile(cwd / piece)} | {
        cwd / folder / f"lib{name}{suffix}"
        for folder in folders
        for name in libraries
        for suffix in (".so", ".a")
    }


def open_response_files(args: Sequence[str], cwd: Path) -> list[str]:
    words = []
    for word in args:
        is_file = word.startswith("@") and os.path.isfile(cwd / word[1:])
        words += read_response_files([word[1:]], cwd) if is_file else [word]
    return words


def read_response_files(names: Iterable[str], cwd: Path) -> list[str]:
    texts = (os.fsdecode((cwd / name).read_bytes()).removeprefix("\ufeff") for name in names)
    return [word for text in texts for word in split_words(text)]


def split_words(text: str) -> list[str]:
    """As this system's compilers do: on Windows a backslash is part of a path."""
    if os.name == "nt":
        import mslex

        return list(mslex.split(text.replace("\r", " ").replace("\n", " "), like_cmd=False))
    return shlex.split(text)
