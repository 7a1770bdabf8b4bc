"""No default shortcut changes the code, even for sources written to defeat it."""

import pytest

from tests.support.project import LINK, compile_cuda

HEADER = "third/torch/include/lib.h"  # trimmed, as torch's own headers are
FILLER = "".join(
    f'struct Unused{n} {{ char text[sizeof("{"x" * 900}")]; }};\n' for n in range(4000)
)
LIBRARY = """
template <class T> struct Width { static constexpr int value = 1; };
struct Wide {};
template <> struct Width<Wide> { static constexpr int value = 4; };
#if __CUDA_ARCH__ == 860
template <> struct Width<float> { static constexpr int value = 7; };
__device__ int only_on_86 = 3;
#endif
__global__ void never_named(int* x) { *x = 5; }
inline __device__ int targets() { int all[] = {__CUDA_ARCH_LIST__}; return all[0] + sizeof(all); }
template <class T> __global__ void fill(T* x) { *x = Width<T>::value; }
template <class T> void launch_fill(T* x) { fill<<<1, 1>>>(x); }
template <class F> void for_each_type(F f) { f(1.0); }
"""
SOURCE = f"""#include "{HEADER}"
using Alias = Wide;
__global__ void scale(float* x) {{ *x *= Width<Alias>::value * Width<float>::value + targets(); }}
extern "C" void launch(float* x) {{ scale<<<1, 32>>>(x); launch_fill(x); }}
"""
PER_TARGET = """constexpr int only_for_86 = 2;
__global__ void special(int* x) {
#if __CUDA_ARCH__ == 860
  *x = only_for_86;
#endif
}
"""
# Only an emptied host template instantiates this kernel, so trimming loses it.
THROUGH_A_HOST_TEMPLATE = "void more() { for_each_type([](auto x) { launch_fill(&x); }); }\n"


@pytest.mark.parametrize(
    ("extra", "whole_texts"), [("", 1), (THROUGH_A_HOST_TEMPLATE, 3)], ids=["holds", "falls-back"]
)
def test_trimming_gives_the_wheel_of_a_plain_build(cold_project, extra, whole_texts):
    project = cold_project
    project.write(HEADER, FILLER + LIBRARY)
    project.write("csrc/scale.cu", SOURCE + extra)
    project.script(compile_cuda(flags="-lineinfo -I$PWD"), LINK)
    project.matrix(sass=[80, 86, 90])
    quick = project.build()
    steps = quick.steps["csrc/scale.cu"]
    assert (steps["trimmed cicc"], steps["cicc"]) == (3, whole_texts)

    plain = project.build("--plain")
    assert not plain.from_cache
    assert plain.steps.get("csrc/scale.cu", {}).get("cicc", 0) == 3 - whole_texts
    assert plain.sha256 == quick.sha256


FOR_EVERY_TARGET = """
template <class T> struct Width { static constexpr int value = 1; };
using Small = short;
template <> struct Width<Small> { static constexpr int value = 7; };
template <class F> void for_each_type(F f) { f(1.0); f((signed long)1); }
"""
HOST_CODE = f"""#include <cassert>
#include "{HEADER}"
enum Mode {{ SUM, MAX }};
namespace {{
template <class T, Mode, int N> __global__ void fill(T* x, void (*)(int)) {{
  assert(x);
#if __CUDA_ARCH__ == 860
  *(int*)x = N * Width<short>::value;
#endif
}}
}}
template <class F> __global__ void apply(F f) {{ f(); }}
__global__ void plain(int* x) {{ *x = 5; }}
extern "C" void launch() {{
  for_each_type([](auto x) {{ fill<decltype(x), MAX, 3><<<1, 1>>>(&x, 0); }});
}}
"""
PER_TARGET_INSTANCE = """
#if __CUDA_ARCH__ == 860
constexpr int size = 2;
#else
constexpr int size = 1;
#endif
void more(int* x) { fill<int, SUM, size><<<1, 1>>>(x, 0); }
"""
# Dropped host code is the first to use Box<long>, and spells it another way.
PER_TARGET_ASSERT = """
template <class T> struct Box { T value; };
int first() { return sizeof(Box<signed long>) + Box<signed long>().value; }
template <class T> __device__ void check(T box) { assert(box.value); }
__global__ void boxed(long x) {
#if __CUDA_ARCH__ == 860
  check(Box<long>{x});
#endif
}
"""
UNNAMEABLE = "void more() { apply<<<1, 1>>>([] __device__ () {}); }\n"


@pytest.mark.parametrize(
    ("extra", "extracted", "whole_texts"),
    [("", 3, 1), (PER_TARGET_INSTANCE, 0, 3), (PER_TARGET_ASSERT, 3, 2), (UNNAMEABLE, 1, 3)],
    ids=["holds", "per-target-instance", "per-target-assert", "unnameable"],
)
def test_dropping_host_code_gives_the_wheel_of_a_plain_build(
    cold_project, extra, extracted, whole_texts
):
    project = cold_project
    project.write(HEADER, FILLER + FOR_EVERY_TARGET)
    project.write("csrc/scale.cu", HOST_CODE + extra)
    project.script(compile_cuda(flags="-lineinfo --extended-lambda -I$PWD"), LINK)
    project.matrix(sass=[80, 86, 90])
    quick = project.build("--jobs", 1)
    steps = quick.steps["csrc/scale.cu"]
    assert (steps.get("extracted cicc", 0), steps["cicc"]) == (extracted, whole_texts)
    assert project.build("--plain").sha256 == quick.sha256


@pytest.mark.parametrize(
    ("old", "new", "is_reused"),
    [
        ("<<<1, 32>>>", "<<<2, 64>>>", True),
        ("launch_fill(x);", "launch_fill((int*)x);", False),
        ("only_for_86 = 2", "only_for_86 = 3", False),
    ],
    ids=["launch-size", "another-kernel", "unchecked-target"],
)
def test_a_host_edit_compiles_one_target_if_it_changes_no_device_code(project, old, new, is_reused):
    project.write(HEADER, FILLER + LIBRARY)
    project.write("csrc/scale.cu", PER_TARGET + SOURCE)
    project.script(compile_cuda(flags="-lineinfo -I$PWD"), LINK)
    project.matrix(sass=[86, 90])
    project.build()
    project.edit("csrc/scale.cu", old, new)
    # On one core, the other target cannot finish before it is known to be needless.
    quick, plain = project.build("--jobs", 1), project.build("--plain")
    assert plain.sha256 == quick.sha256
    assert quick.steps["csrc/scale.cu"]["cicc"] == (1 if is_reused else 2)


def test_another_python_compiles_one_target(cold_project):
    project = cold_project
    project.write(HEADER, FILLER + LIBRARY)
    binding = "#include <patchlevel.h>\nint version() { return PY_MINOR_VERSION; }\n"
    project.write("csrc/scale.cu", binding + SOURCE)
    project.script(
        'top=$PWD temp=temp.$(basename "$1"); mkdir $temp; cd $temp',  # as setuptools does
        'nvcc -c $top/csrc/scale.cu -I$top -I"$1" -Xcompiler -fPIC -o scale.o',
        "cd $top; cp $temp/scale.o .",
        LINK,
    )
    project.matrix(python=["3.10", "3.11"], sass=[86, 90])
    [second] = project.build("--jobs", 1).document["wheels"][1]["compiled"]
    assert (second["steps"]["cicc"], second["steps"].get("ptxas")) == (1, None)


def test_another_folder_reuses_the_steps_and_keeps_its_own_line_tables(cold_project):
    project = cold_project
    project.script(
        'temp=temp.$(basename "$1"); mkdir $temp; cd $temp',
        "nvcc -c ../csrc/scale.cu -I../include -lineinfo -Xcompiler -fPIC -o scale.o",
        "cd ..; cp $temp/scale.o .",
        LINK,
    )
    project.matrix(python=["3.10", "3.11"])
    second = project.build().document["wheels"][1]
    assert not {"cicc", "host"} & second["compiled"][0]["steps"].keys()

    project.matrix(python="3.11")
    alone = project.build(env={"WHEELBUILD_CACHE": str(project.folder / "empty")})
    assert (alone.sha256, alone.steps["csrc/scale.cu"]["cicc"]) == (second["sha256"], 1)


@pytest.mark.parametrize(
    ("cuda", "flags", "is_apart"),
    [("12.8", "-O3", True), ("13.1", "-dc", True), ("12.8", "-g", False)],
)
def test_a_kernel_edit_compiles_no_host_code(project, cuda, flags, is_apart):
    link = "nvcc -dlink scale.o -Xcompiler -fPIC -o linked.o" if flags == "-dc" else ""
    project.script(compile_cuda(flags=flags), link, LINK)
    project.matrix(cuda=cuda)
    project.edit("csrc/scale.cu", "\nextern", "\ntemplate <int> __global__ void next() {}\nextern")
    project.build()
    project.edit("csrc/scale.cu", "*= FACTOR", "-= 7 * FACTOR")
    quick = project.build()
    steps = quick.steps["csrc/scale.cu"]
    assert ("assembler" in steps, "host" not in steps) == (is_apart, is_apart)
    assert project.build("--plain").sha256 == quick.sha256

    project.edit("csrc/scale.cu", "1, 32", "1, 96")
    assert project.build().steps["csrc/scale.cu"]["host"] == 1


def test_share_ptx_compiles_equal_texts_once(cold_project):
    project = cold_project
    project.write(
        "include/factor.h",
        "#if __CUDA_ARCH__ == 890\n#define FACTOR 3\n#else\n#define FACTOR 2\n#endif\n",
    )
    project.matrix(sass=[80, 86, 87, 89, 90], share_ptx=True)
    built = project.build()
    steps = built.steps["csrc/scale.cu"]
    assert (steps["cicc"], steps["ptxas"]) == (3, 5)  # 80 for 86 and 87 too; 89; 90
    assert built.targets == [("sm_80", "sm_86", "sm_87", "sm_89", "sm_90")]


@pytest.mark.parametrize(
    ("second", "compiles"), [("-DUNUSED -Iinclude", 1), ("-DUSED", 2), ("-O2", 2)]
)
def test_cpp_calls_with_one_text_are_compiled_once(project, second, compiles):
    text = f"#ifdef USED\nint used;\n#endif\nint same_text_{len(second)}() {{ return 1; }}\n"
    project.write("csrc/twice.cpp", text)
    project.script(
        compile_cuda(),
        LINK,
        "$CXX -c csrc/twice.cpp -o first.o",
        f"$CXX -c csrc/twice.cpp {second} -o second.o",
        "cat first.o second.o | sha256sum > out/demo/objects.txt",
    )
    quick = project.build()
    ran = [entry["source"] for entry in quick.document["wheels"][0]["compiled"]]
    assert ran.count("csrc/twice.cpp") == compiles
    project.write("csrc/twice.cpp", text + "// Only --plain compiles it again.\n")
    assert project.build("--plain").sha256 == quick.sha256


SETUP = """import subprocess
from setuptools import Extension, setup
subprocess.run("nvcc -fatbin csrc/scale.cu -Iinclude -o demo/scale.fatbin".split(), check=True)
setup(name="demo", version="1.0", packages=["demo"], package_data={"demo": ["*.fatbin"]},
      ext_modules=[Extension(f"demo.{name}", [f"{name}.c"]) for name in ("one", "two")])
"""


def test_setuptools_extensions_overlap_and_give_the_same_wheel(project):
    (project.source / "pyproject.toml").unlink()
    project.write("setup.py", SETUP)
    for name in ("one", "two"):
        project.write(f"{name}.c", f"int {name}(void) {{ return 1; }}\n")
    overlapped, in_turn = (project.run("build", "-v", *options) for options in ([], ["--plain"]))
    assert "cpython-310.1/two.o" in overlapped.stderr
    assert "cpython-310/two.o" in in_turn.stderr
    assert overlapped.stdout.split()[-1] == in_turn.stdout.split()[-1]

    project.write("two.c", "not C\n")
    assert project.fail().count("two.c:1:1: error: unknown type") == 1
