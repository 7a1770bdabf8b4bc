"""What a finished wheel is: portable, labelled, recorded and reproducible."""

import json
import subprocess

from tests.support.project import LINK, Project, compile_cuda
from wheelbuild.binaries.linkage import read_linkage


def test_other_folders_and_caches_give_the_same_bytes(tmp_path, compilers):
    """The second has spaces and accents in every folder, and its own copy of the toolchain."""
    from wheelbuild.common.folders import home

    other_home = tmp_path / "tools é x"
    other_home.mkdir()
    compilers()
    (other_home / "packages").symlink_to(home() / "packages")  # saves only the download
    built = []
    for name, env in (("a", {}), ("second é b", {"WHEELBUILD_HOME": str(other_home)})):
        project = Project(tmp_path / name, tmp_path / f"cache {name}")
        project.write("csrc/where.c", "#include <Python.h>\nconst char* where = __FILE__;\n")
        project.edit("csrc/scale.cu", "{ x[", "{ assert(x); x[")
        project.edit("include/factor.h", "#define", "#include <cassert>\n#define")
        project.script(
            compile_cuda("$PWD/csrc/scale.cu", "-lineinfo -g -I$CUDA_HOME/include"),
            '$CC -c -g -fPIC -I"$1" $PWD/csrc/where.c',
            f"{LINK} -Wl,-rpath,$CUDA_HOME/lib64",
        )
        built.append(project.build(env=env))
    assert built[0].sha256 == built[1].sha256
    for folder in (tmp_path, home(), "wheelbuild-build-"):
        assert str(folder).encode() not in built[0].read("libdemo.so")


def test_label_record_dependencies_and_library_paths(project, tmp_path):
    project.edit("pyproject.toml", '"1.0"', '"1.0+own.label"')
    project.edit("pyproject.toml", "dependencies = []", 'dependencies = ["Ninja>=1", "einops"]')
    project.matrix({"drop-requires": ["ninja"]}, torch="2.7.1")
    built = project.build()
    assert built.path.name == "demo-1.0+cu128torch2.7.1-cp310-cp310-manylinux_2_28_x86_64.whl"
    assert (
        built.read("METADATA")
        .decode()
        .endswith("Version: 1.0+cu128torch2.7.1\nRequires-Dist: einops\n\nA fixture.\n")
    )
    record = json.loads(built.read("wheelbuild.json"))
    assert record["compilers"]["nvcc"].startswith("12.8.")
    assert [(c["source"], c["targets"]) for c in record["containers"]] == [
        ("csrc/scale.cu", ["sm_80"])
    ]
    folder = built.unpack(tmp_path / "unpacked")
    linkage = read_linkage(folder / "demo/libdemo.so")
    assert (linkage.rpath, linkage.runpath) == ((), ("$ORIGIN/../nvidia/cuda_runtime/lib",))
    assert not list(folder.rglob("_wheelbuild_guard.py")), "it does not use torch"


def test_an_outside_library_is_copied_in_and_counts_for_the_cache(project, compilers, tmp_path):
    def make_library(answer):
        command = [compilers().cc.path, "-shared", "-xc", "-", "-o", tmp_path / "libextra.so"]
        subprocess.run(command, input=f"int extra() {{ return {answer}; }}", text=True, check=True)

    make_library(1)
    project.write("csrc/use.c", "int extra(); int use() { return extra(); }\n")
    link = f"{LINK} -L{tmp_path} -lextra -Wl,-rpath,{tmp_path}"
    project.script(compile_cuda(), "$CC -c -fPIC csrc/use.c", link)
    first = project.build()
    folder = first.unpack(tmp_path / "unpacked")
    assert [path.name[:9] for path in (folder / "demo.libs").iterdir()] == ["libextra-"]
    make_library(2)
    assert project.build().sha256 != first.sha256


def test_a_cached_verdict_of_auditwheel_gives_the_same_wheel(cold_project):
    first = cold_project.build()
    cold_project.write("notes.txt", "This is not in the wheel.\n")
    again = cold_project.build()
    assert (again.from_cache, again.sha256) == (False, first.sha256)


def test_newer_symbols_raise_the_tag(project):
    assert project.build().path.name.endswith("manylinux_2_28_x86_64.whl")
    project.write(
        "csrc/new.cpp", "#include <sstream>\nbool f() { return std::stringstream().good(); }\n"
    )
    project.script(compile_cuda(), "$CXX -c -fPIC csrc/new.cpp", LINK)
    assert project.build().path.name.endswith("manylinux_2_31_x86_64.whl")
