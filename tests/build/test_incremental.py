"""Exactly the affected steps rerun, and the result is that of a cold build."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.project import LINK, Project, compile_cuda
from wheelbuild.common.folders import home

HOST = '#include "host.h"\nint answer() { return ANSWER; }\n'
COMPILE_HOST = "$CXX -c csrc/host.cpp -Ifirst -Iinclude -fPIC -g -o host.o"


def with_host_file(project, flags=""):
    project.write("csrc/host.cpp", HOST)
    project.write("include/host.h", "#define ANSWER 42\n")
    project.script(compile_cuda(flags=flags), COMPILE_HOST, LINK)


def test_nothing_recompiles_after_a_touch_or_a_move(cold_project, tmp_path):
    with_host_file(cold_project)
    first = cold_project.build()
    assert first.compiled == ["csrc/host.cpp", "csrc/scale.cu"]
    assert set(first.why.values()) == {"first build"}

    moved = Project(tmp_path / "moved é here", cold_project.cache)
    shutil.copytree(cold_project.source, moved.source, dirs_exist_ok=True)
    shutil.copy(cold_project.folder / "matrix.lock", moved.folder)
    for path in moved.source.rglob("*"):
        os.utime(path, (5, 5))
    again = moved.build()
    assert (again.from_cache, again.compiled, again.sha256) == (True, [], first.sha256)

    moved.write("notes.txt", "No compile reads this.")
    rebuilt = moved.build()
    assert (rebuilt.from_cache, rebuilt.compiled, rebuilt.sha256) == (False, [], first.sha256)


def test_each_edit_reruns_only_its_steps(cold_project, tmp_path):
    project = cold_project
    with_host_file(project)
    project.matrix(sass=[80, 90])
    project.build()

    project.edit("include/factor.h", "2.0f", "3.0f")
    header = project.build()
    assert header.why == {"csrc/scale.cu": "include/factor.h changed"}
    assert header.steps["csrc/scale.cu"]["ptxas"] == 2

    project.edit("csrc/scale.cu", "<<<1, 32>>>", "<<<2, 32>>>")
    assert "ptxas" not in project.build().steps["csrc/scale.cu"]

    project.edit("csrc/scale.cu", "(x); }", "(x); } // a comment")
    with_host_file(project, "-DUNUSED=1")
    assert project.build().compiled == []

    project.matrix(sass=[80, 86, 90])
    added = project.build()
    assert added.why == {"csrc/scale.cu": "targets changed: +sm_86"}
    assert added.steps["csrc/scale.cu"]["ptxas"] == 1

    flag = project.build(env={"NVCC_APPEND_FLAGS": "-Xptxas -O1"})
    assert flag.why == {"csrc/scale.cu": "flags changed: +-O1"}
    assert "cicc" not in flag.steps["csrc/scale.cu"]

    project.cache = tmp_path / "empty"
    assert project.build().sha256 == added.sha256


def test_a_new_header_that_shadows_an_old_one_is_seen(project):
    with_host_file(project)
    before = project.build()
    project.write("first/host.h", "#define ANSWER 43\n")  # earlier on the search path
    project.write("csrc/factor.h", "#define FACTOR 5.0f\n")  # beside the including file
    after = project.build()
    assert after.why == {
        "csrc/host.cpp": "first/host.h is new",
        "csrc/scale.cu": "csrc/factor.h is new",
    }
    assert after.sha256 != before.sha256


def test_a_shadowing_header_is_seen_in_a_call_that_nvcc_runs_whole(project):
    project.write("include/lib/factor.h", "#define FACTOR 2.0f\n")
    project.edit("csrc/scale.cu", '"factor.h"', "<lib/factor.h>")
    project.script(
        "nvcc -cubin -arch=sm_80 -Iempty,first,include csrc/scale.cu -o out/demo/k.cubin"
    )
    before = project.build().read("k.cubin")
    project.write("first/lib/factor.h", "#define FACTOR 6.0f\n")
    assert project.build().read("k.cubin") != before


def test_an_edit_to_a_precompiled_header_is_seen(project):
    with_host_file(project)
    project.script(compile_cuda(), "$CXX -fPIC -g include/host.h", COMPILE_HOST, LINK)
    before = project.build().read("libdemo.so")
    project.write("include/host.h", "#define ANSWER 44\n")
    assert project.build().read("libdemo.so") != before


def test_a_header_that_is_only_probed_for_is_seen(project):
    with_host_file(project)
    probe = '#if __has_include("opt/extra.h")\n#define ANSWER 1\n#else\n#define ANSWER 2\n#endif\n'
    project.write("include/host.h", probe)
    project.build()
    project.write("include/opt/extra.h", "")
    assert project.build().why == {"csrc/host.cpp": "include/opt/extra.h is new"}


def test_files_outside_the_source_count(project, tmp_path):
    outside = tmp_path / "outside"
    (outside / "late").mkdir(parents=True)
    (outside / "late/factor.h").write_text("#define FACTOR 7.0f\n")
    (outside / "data.txt").write_text("one")
    (project.source / "include/factor.h").unlink()
    copy = f"python -c \"import shutil; shutil.copy('{outside}/data.txt', 'out/demo')\""
    project.script(compile_cuda(flags=f"-I{outside}/early -I{outside}/late"), LINK, copy)
    hashes = [project.build().sha256]
    assert project.build().from_cache

    (outside / "late/factor.h").write_text("#define FACTOR 8.0f\n")
    hashes.append(project.build().sha256)
    (outside / "early").mkdir()
    (outside / "early/factor.h").write_text("#define FACTOR 9.0f\n")
    hashes.append(project.build().sha256)
    assert len(set(hashes)) == 3
    (outside / "data.txt").write_text("two")
    assert project.build().read("data.txt") == b"two"


def with_outside_python(project, outside, code):
    """`code` may import from `outside`, and sets `value`, which goes into the wheel."""
    outside.mkdir()
    start = f"import sys\nsys.path.append({str(outside)!r})\n"
    project.write("stamp.py", f"{start}{code}\nprint(value, end='')\n")
    project.script(compile_cuda(), LINK, "python stamp.py > out/demo/stamp.txt")


def test_an_outside_module_counts_by_its_source_and_not_its_bytecode(project, tmp_path):
    module = tmp_path / "outside/helper.py"
    with_outside_python(project, module.parent, "from helper import value")
    module.write_text("value = 1")
    project.build()
    assert list(module.parent.glob("__pycache__/*.pyc"))
    project.write("README", "This build reads only the bytecode.")
    project.build()
    module.write_text("value = 22")
    assert project.build().read("stamp.txt") == b"22"
    assert project.build().from_cache


def test_an_outside_module_counts_when_it_appears(project, tmp_path):
    module = tmp_path / "outside/helper.py"
    optional = "try: from helper import value\nexcept ImportError: value = 1"
    with_outside_python(project, module.parent, optional)
    assert project.build().read("stamp.txt") == b"1"
    module.write_text("value = 2")
    assert project.build().read("stamp.txt") == b"2"


@pytest.mark.parametrize(
    "ask",
    [
        "os.path.isfile({!r})",
        "pathlib.Path({!r}).exists()",
        "os.access({!r}, os.R_OK)",
        "bool(glob.glob({!r}))",
    ],
)
def test_an_outside_file_that_the_backend_only_asks_for_counts(project, tmp_path, ask):
    header = tmp_path / "outside/include/nccl.h"
    code = f"import glob, os, pathlib; value = {ask.format(str(header))}"
    with_outside_python(project, tmp_path / "outside", code)
    header.parent.mkdir()
    assert project.build().read("stamp.txt") == b"False"
    header.touch()
    assert project.build().read("stamp.txt") == b"True"
    assert project.build().from_cache
    header.unlink()
    assert project.build().read("stamp.txt") == b"False"


def test_a_folder_whose_name_begins_like_the_tools_own_is_outside(project):
    with tempfile.TemporaryDirectory(prefix=home().name, dir=home().parent) as beside:
        header, note = Path(beside, "host.h"), Path(beside, "note")
        project.write("csrc/host.cpp", HOST)
        project.write("stamp.py", f"print(open({str(note)!r}).read(), end='')")
        compile_host = f"{COMPILE_HOST} -I'{beside}'"
        project.script(compile_cuda(), compile_host, LINK, "python stamp.py > out/demo/stamp.txt")
        header.write_text("#define ANSWER 42\n")
        note.write_text("1")
        project.build()
        note.write_text("2")
        assert project.build().read("stamp.txt") == b"2"
        header.write_text("#define ANSWER 43\n")
        assert project.build().compiled == ["csrc/host.cpp"]


@pytest.mark.parametrize(
    "load", ["from native import value", "import ctypes; value = ctypes.CDLL('{}').value()"]
)
def test_outside_native_code_that_the_backend_runs_counts(project, compilers, tmp_path, load):
    library = tmp_path / "outside/native.so"
    with_outside_python(project, library.parent, load.format(library))
    native = """
        extern void *PyModule_Create2(void*, int); extern int PyModule_AddIntConstant();
        struct { long head[5]; char* name; char* doc; long size, rest[5]; } definition
            = {{1}, "native", 0, -1};
        int value(void) { return VALUE; }
        void* PyInit_native(void) {
            void* module = PyModule_Create2(&definition, 3);
            PyModule_AddIntConstant(module, "value", (long)VALUE);
            return module;
        }"""
    for value in ("1", "2"):
        command = [compilers().cc.path, f"-DVALUE={value}", "-shared", "-fPIC", "-xc", "-"]
        subprocess.run([*command, "-o", library], input=native, text=True, check=True)
        assert project.build().read("stamp.txt") == value.encode()


@pytest.mark.parametrize("option", ["--options-file=", "--options-file ", "-t0 -optf "])
def test_an_outside_option_file_and_library_count(cold_project, compilers, tmp_path, option):
    project, options, tools = cold_project, tmp_path / "options", compilers()
    options.write_text("-O1")
    link = f"nvcc -shared scale.o -L {tmp_path} -lm -cudart shared -o out/demo/libdemo.so"
    project.script(compile_cuda(flags=f"{option}{options}"), link)
    project.build()
    assert project.build().from_cache
    options.write_text("-O2")
    assert project.build().compiled == ["csrc/scale.cu"]
    subprocess.run([tools.programs["ar"], "rc", tmp_path / "libm.a"], check=True)
    assert not project.build().from_cache


def test_a_file_that_the_assembler_embeds_is_never_stale(project):
    project.write("csrc/blob.c", 'asm(".section .rodata\\n.incbin \\"blob.txt\\"\\n.text");\n')
    project.script(compile_cuda(), "$CC -c csrc/blob.c -o blob.o", LINK)
    for text in ("first-blob-text", "second-blob-text"):
        project.write("blob.txt", text)
        assert text.encode() in project.build().read("libdemo.so")


def test_a_call_that_goes_to_nvcc_whole_is_cached_too(cold_project):
    project = cold_project
    project.script(
        "nvcc -cubin -arch=sm_80 csrc/scale.cu -Ifirst -Iinclude -o out/demo/scale.cubin"
    )
    assert project.build().steps == {"csrc/scale.cu": {"nvcc": 1}}
    project.write("notes.txt", "")
    assert project.build().compiled == []
    project.write("first/factor.h", "#define FACTOR 9.0f\n")
    assert project.build().why == {"csrc/scale.cu": "first/factor.h is new"}


def test_another_compiler_recompiles(project):
    project.build()
    project.matrix(cuda="13.0", toolkit="13.1")
    assert project.build().why == {"csrc/scale.cu": "the compiler changed"}


def test_only_listed_variables_reach_the_build(project):
    project.script(compile_cuda(), LINK, "env > out/demo/env.txt")
    project.matrix({"env": {"FROM_PROJECT": "1", "BOTH": "project"}}, env={"BOTH": "stack"})
    seen = project.build(env={"GITHUB_TOKEN": "secret", "CFLAGS": "-O1"}).read("env.txt").decode()
    expected = {"FROM_PROJECT=1", "BOTH=stack", "CFLAGS=-O1", "TORCH_CUDA_ARCH_LIST=8.0"}
    assert expected | {"CUDAARCHS=80-real"} <= set(seen.splitlines())
    assert "secret" not in seen
    assert project.build(env={"GITHUB_TOKEN": "another", "CFLAGS": "-O1"}).from_cache
    assert not project.build(env={"CFLAGS": "-O2"}).from_cache
