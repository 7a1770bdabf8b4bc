"""The trimmer on texts written for it. GCC says whether what is left is still C++."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelbuild.compiler.trim import reach
from wheelbuild.compiler.trim.outline import outline
from wheelbuild.compiler.trim.texts import Texts

LIBRARY = [
    "namespace lib { struct Used { int get() const { return only_in_a_body(); } int size; }; }",
    "namespace lib { struct Unused { Used part; }; bool operator==(Unused, Unused); }",
    "namespace lib { inline bool operator==(Used a, Used b) { return a.size == b.size; } }",
    "namespace lib { template <class T> struct Traits { static constexpr int size = 1; }; }",
    "namespace lib { using Alias = Used; template <> struct Traits<Alias> { enum {size = 2}; }; }",
    "namespace lib { template <> struct Traits<Unused> { int unused_member; }; }",
    'extern "C" { typedef struct { char text[2]; } Plain, *Pointer; auto unused_text = "};"; }',
    "enum Colour { red, green }; constexpr int twice(int x) { return 2 * x; }",
    "struct Made { Made(int x) : a{x}, b(x) { only_in_a_body(); } int a, b; void (*call)(){}; };",
    "template <int N> auto deduced() { return N < 3; } __attribute__((device)) int on_device;",
]
USE = """static_assert(lib::Traits<lib::Used>::size == twice(green), "");
bool same(lib::Used a, Pointer p) { return a == a && Made(1).a && deduced<1>() && p->text; }
"""


def trim(texts):
    return reach.trim(Texts(texts))


def preprocessed(lines, use=USE):
    header = "\n".join(["int only_in_a_body();", *lines])
    return f'# 1 "k.cu"\n# 1 "/x/torch/include/lib.h" 1\n{header}\n# 2 "k.cu" 2\n{use}'.encode()


def test_what_is_unreachable_goes_and_the_rest_compiles(compilers):
    [text] = trim([preprocessed(LIBRARY)])
    for name in (b"Unused", b"unused_member", b"unused_text", b"only_in_a_body"):
        assert name not in text
    assert b"on_device" in text
    command = [compilers().cxx.path, "-fsyntax-only", "-w", "-xc++-cpp-output", "-"]
    subprocess.run(command, input=text, check=True)


def test_lines_and_columns_stay(compilers):
    library = ["void unused() {\n\n}", "int gone; inline void host() {\n\n}  int broken = nothing;"]
    [text] = trim([preprocessed(library, "int x = broken; void f() { host(); }")])
    command = [compilers().cxx.path, "-fsyntax-only", "-xc++-cpp-output", "-"]
    assert b"lib.h:7:17: error" in subprocess.run(command, input=text, capture_output=True).stderr


def test_what_differs_between_targets_stays_whole():
    texts = [preprocessed([f"inline int unused() {{ return {arch}; }}"], "") for arch in (800, 900)]
    assert [b"return 800" in text for text in trim(texts)] == [True, False]
    assert b"return 900" in trim(texts)[1]


def test_a_text_that_ends_early_is_refused():
    with pytest.raises(ValueError, match="inside a declaration"):
        trim([preprocessed(["struct Open {"])])


@given(
    st.lists(st.sampled_from(LIBRARY)),
    st.sampled_from([" ", "\n", '\n# 9 "/x/torch/include/b.h" 1\n']),
)
def test_the_projects_own_text_is_never_touched(lines, gap):
    [text] = trim([preprocessed([line.replace("{ ", "{" + gap) for line in lines])])
    assert all(line.encode() in text for line in USE.splitlines())
    assert text.count(b"{") == text.count(b"}")


OWN = """constexpr int width = 4;
struct Tile { __attribute__((device)) int size() const; };
struct Launcher { void print() const { puts("a"); } };
int Tile::size() const { return 16; }
__attribute__((host, device)) int both() { return 1; }
template <int N> __attribute__((global)) void kernel(int* x) { *x = N; }
template <class T> void launch(const T& x) {
  kernel<2><<<1, 32>>>(x);
}
void with_lambda() { run([] __attribute__((device)) () { return 5; }); }
static PyMethodDef methods[1];
"""


def outline_of(own=OWN, python="struct PyObject { int count; };", library="using Size = int;"):
    text = (
        f'# 1 "/wheelbuild/python-include/object.h" 1\nextern "C" {{ {python} }}\n'
        f'# 1 "/wheelbuild/site-packages/torch/include/c10/lib.h" 1\n{library}\n'
        f'# 1 "/wheelbuild/src/k.cu" 2\n{own}'
    )
    return outline(Texts(text.replace("ARCH", arch).encode() for arch in ("800", "900")))


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("1, 32", "2, 64", True),
        ('puts("a")', 'puts("b")', True),
        ("static PyMethodDef", "\n\nstatic PyMethodDef", True),
        ("width = 4", "width = 8", False),
        ("return 16", "return 32", False),
        ("return 1;", "return 2;", False),
        ("*x = N", "*x = -N", False),
        ("return 5", "return 6", False),
        ("template <int N>", "\ntemplate <int N>", False),
        ("1, 32", "1, ARCH", False),
        ("const T& x", "T& x", False),
    ],
)
def test_the_outline_ignores_only_host_bodies(old, new, is_same):
    assert (outline_of(OWN.replace(old, new)) == outline_of()) == is_same


def test_the_outline_ignores_python_unless_device_code_may_name_it():
    other = "struct PyObject { long count; }; namespace more {}"
    assert outline_of(python=other) == outline_of()
    assert outline_of(library="using Size = long;") != outline_of()
    for use in ("using Head = PyObject;", "int size() { return ARCH * sizeof(PyObject); }"):
        assert outline_of(OWN + use, python=other) != outline_of(OWN + use)
