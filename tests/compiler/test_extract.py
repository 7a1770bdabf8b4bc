"""Texts without their host code. GCC says whether what is left is still C++."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelbuild.compiler.trim.extract import extract
from wheelbuild.compiler.trim.instances import are_the_same
from wheelbuild.compiler.trim.reach import trim
from wheelbuild.compiler.trim.texts import Texts

SPACES = {
    f"__{name}__": f"__attribute__(({name}))" for name in ("device", "global", "host", "constant")
}
TENSOR = """
namespace c10 { struct Tensor { int dim() const; }; template <class T> struct List { T* all; }; }
namespace at { using namespace c10; int size(const Tensor& of); namespace ops { struct abs; } }
namespace at { namespace ops { struct abs { Tensor call(); }; } }
namespace c10 { template <class T> constexpr void swap(List<T>& a, List<T>& b) {} }
template <class T> struct Caster; template <> struct Caster<c10::Tensor> { c10::Tensor value; };
"""
# Each line gives the kernel one more way to find a name.
WAYS = [
    ("namespace c10 { constexpr int direct = 1; }", "c10::direct"),
    ("namespace c10 { constexpr int imported = 1; }", "at::imported"),
    ("namespace a::b { constexpr int nested = 1; } namespace ab = a::b;", "ab::nested"),
    ("namespace lib { inline namespace v1 {} namespace v1 { enum { inner }; } }", "lib::inner"),
    ("namespace open { constexpr int bare = 1; } using namespace open;", "bare"),
    (
        "namespace { constexpr int unnamed = 1; } namespace empty {} using namespace empty;",
        "unnamed",
    ),
    (
        "namespace x { struct X {}; constexpr int by_argument(X) { return 1; } }",
        "by_argument(x::X{})",
    ),
    ("namespace y { constexpr int one = 1; } namespace z { using y::one; }", "z::one"),
    ("constexpr int global = 1; namespace q { constexpr int f() { return ::global; } }", "q::f()"),
    (
        "namespace o { enum { in }; constexpr int g(); } constexpr int o::g() { return in; }",
        "o::g()",
    ),
    (
        "namespace t { template <class> struct Box {}; using Number = long; "
        "template <> struct Box<Number> { enum { special }; }; }",
        "t::Box<long>::special",
    ),
]
OWN = """
namespace at { template <int N> __global__ void kernel(int* size, int abs) { swap(*size = USES); } }
template <class T> void launch(T, c10::Tensor t) { at::kernel<2><<<at::size(t), 1>>>(0, 0); }
template void launch(int, c10::Tensor);
void run(c10::Tensor t, Caster<c10::Tensor>* c) { at::ops::abs(); launch(1.0, t); }
"""


def texts(library, own):
    text = (
        f'# 1 "k.cu"\n# 1 "/wheelbuild/site-packages/torch/include/lib.h" 1\n{library}\n'
        f'# 2 "/wheelbuild/src/k.cu" 2\n{own}'
    )
    for short, attribute in SPACES.items():
        text = text.replace(short, attribute)
    return Texts(text.replace("ARCH", arch).encode() for arch in ("800", "900"))


def extracted(ways):
    library = "\n".join([TENSOR, "__device__ void swap(int);", *(way for way, _ in ways)])
    own = OWN.replace("USES", " + ".join(["0", *(use for _, use in ways)]))
    return extract(Texts(trim(texts(library, own))), [b"at::kernel<2>"])[0]


def test_a_kernel_finds_each_of_its_names_and_no_tensor(compilers):
    text = extracted(WAYS)
    for name in (b"Tensor", b"List", b"launch", b"<<<"):
        assert name not in text
    assert b"&at::kernel<2>;" in text
    command = [compilers().cxx.path, "-fsyntax-only", "-std=c++17", "-w", "-xc++-cpp-output", "-"]
    subprocess.run(command, input=text, check=True)


@pytest.mark.parametrize(
    ("own", "use", "needed"),
    [
        (
            "struct Tile { __device__ int size(); }; inline int Tile::size() { return 16; }",
            "Tile().size()",
            b"return 16",
        ),
        (
            "struct Wide { char c[9]; }; Wide pick(int); char pick(...);",
            "sizeof(pick(1))",
            b"Wide pick",
        ),
        (
            "template <class T> struct Own {}; __device__ int rank(...); "
            "template <template <class> class List, class T> __device__ int rank(List<T>);",
            "rank(Own<int>())",
            b"rank(List<T>)",
        ),
    ],
    ids=["declared-for-the-device-elsewhere", "only-its-type-is-used", "named-like-a-class"],
)
def test_what_would_go_without_an_error_stays(own, use, needed):
    """The checked target would not show the loss, if only another target's code uses it."""
    source = f"{own} __global__ void kernel(int* x) {{ *x = {use}; }} void f(c10::List<int>);"
    assert needed in extract(Texts(trim(texts(TENSOR, source))), [])[0]


@given(st.lists(st.sampled_from(WAYS), unique=True))
def test_only_the_ways_in_use_are_kept(ways):
    unused = [(way, "0") for way, use in WAYS if (way, use) not in ways]
    text = extracted(ways + unused)
    assert text.count(b"{") == text.count(b"}")
    for (way, use), name in zip(WAYS[:3], (b"direct", b"imported", b"nested"), strict=True):
        assert (name in text) == ((way, use) in ways)


LAUNCHERS = """
template <int N> __global__ void kernel() {}
template <int N> void launch() { kernel<N><<<1, 1>>>(); }
template <int N> void dispatch() { launch<N>(); }
"""


@pytest.mark.parametrize(
    ("own", "is_same"),
    [
        ("__device__ int arch() { return ARCH; }", True),
        ("template <int> __global__ void other(int* x) { *x = ARCH; }", True),
        ("__host__ __device__ int arch() { return ARCH; }", True),
        ("constexpr int tile = ARCH; __device__ int size() { return tile; }", True),
        ("constexpr int tile = ARCH; void run() { launch<tile>(); }", False),
        ("constexpr int tile = ARCH; template <int = tile> __global__ void other() {}", False),
        ("template <int = ARCH> __global__ void other() {}", False),
        (
            "constexpr __device__ int tile() { return ARCH; } void run() { launch<tile()>(); }",
            False,
        ),
        ("using Tile = char[ARCH]; void run() { launch<sizeof(Tile)>(); }", False),
        ("void run() { kernel<ARCH><<<1, 1>>>(); }", False),
        ("void* address() { return (void*)&kernel<ARCH>; }", False),
        ("__host__ __device__ void run() { dispatch<ARCH>(); }", False),
        ("template <class F> __host__ __device__ void call(F f) { f(Int<ARCH>()); }", False),
        ("struct Runner { void run() { dispatch<ARCH>(); } };", False),
        ("template void launch<ARCH>();", False),
        ("__device__ Int<ARCH> probe(); void run() { launch<sizeof(probe())>(); }", False),
    ],
)
def test_host_code_that_may_launch_other_kernels_for_another_target_is_seen(own, is_same):
    assert are_the_same(texts(LAUNCHERS, own)) == is_same
