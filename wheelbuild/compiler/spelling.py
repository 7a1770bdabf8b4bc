"""How cicc spells templates' arguments. `long` and `signed long` differ in an assert's message."""

import re

from wheelbuild.binaries.names import demangle

_ENTRY = re.compile(rb"\.entry (\w+)")
_STUB = re.compile(rb"__wrapper__device_stub_\w+(<.*?>|)\((?: .*|void)\)\{\s*__device_stub_(\w+)\(")
_BYTES = re.compile(rb"\.b8 [\w$]+\[\d+\] = \{([\d, ]+)\}")
_NAMES_ARGUMENTS = b", ".join(b"%d" % letter for letter in b" [with ")


def kernel_instances(ptx: bytes, stub: bytes) -> list[bytes]:
    """The kernels that are instances of templates, as C++ and in the order of their code."""
    arguments = {symbol: text for text, symbol in _STUB.findall(stub)}
    instances = []
    for symbol in _ENTRY.findall(ptx):
        if symbol in arguments:
            template = demangle(symbol.decode()).removeprefix("void ").partition("<")[0]
            name = template.encode() + (arguments[symbol] or b"<>")
            instances.append(re.sub(rb"(\(anonymous namespace\)|_NV_ANON_NAMESPACE)::", b"", name))
    return instances


def signatures(files: dict[str, bytes]) -> set[bytes]:
    """Each __PRETTY_FUNCTION__ of a template. It spells a type as that type's first use did."""
    code = (data for name, data in files.items() if name.endswith(".ptx"))
    with_any = (ptx for ptx in code if _NAMES_ARGUMENTS in ptx)
    return {text for ptx in with_any for text in _BYTES.findall(ptx) if _NAMES_ARGUMENTS in text}
