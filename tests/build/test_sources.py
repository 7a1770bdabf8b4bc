"""Other people's projects: where they come from, and how they are built."""

import re
import shutil
import subprocess
import sys
import tarfile
import venv

import pytest

from tests.support.project import KERNEL, LINK, compile_cuda
from wheelbuild.toolchain.python import Environment

PATCH = """--- a/inner/include/factor.h
+++ b/inner/include/factor.h
@@ -1 +1 @@
-#define FACTOR 2.0f
+#define FACTOR 4.0f
"""


def git(folder, *args):
    options = ["user.name=Test", "user.email=test@example.org", "protocol.file.allow=always"]
    command = ["git", *(word for option in options for word in ("-c", option)), *map(str, args)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")


def test_an_sdist_with_a_subfolder_and_a_patch(project):
    project.script(compile_cuda(), LINK, "cp include/factor.h out/demo")
    with tarfile.open(project.folder / "demo-1.0.tar.gz", "w:gz") as archive:
        archive.add(project.source, "demo-1.0/inner")
    patch = project.folder / "fix it.patch"
    patch.write_bytes(PATCH.replace("\n", "\r\n").encode("utf-8-sig"))
    project.matrix({"source": "demo-1.0.tar.gz", "subdirectory": "inner", "patches": [patch.name]})
    assert project.build().read("factor.h") == b"#define FACTOR 4.0f\n"

    patch.write_text(PATCH.replace("2.0f", "9.0f"))
    assert "fix it.patch does not apply" in project.fail(status=2)


def test_an_sdist_keeps_the_list_of_its_data_files(project):
    """Outside git, setuptools-scm's package data is known only from the sdist's SOURCES.txt."""
    project.write("PKG-INFO", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
    project.write("src/demo.egg-info/SOURCES.txt", "demo/table.json\n")
    project.script(compile_cuda(), LINK, "cp src/demo.egg-info/SOURCES.txt out/demo")
    with tarfile.open(project.folder / "demo-1.0.tar.gz", "w:gz") as archive:
        archive.add(project.source, "demo-1.0")
    project.matrix({"source": "demo-1.0.tar.gz"})
    assert project.build().read("SOURCES.txt") == b"demo/table.json\n"


def test_a_git_source_is_locked_and_has_its_submodules_and_its_tag(project, tmp_path):
    headers = shutil.move(project.source / "include", tmp_path / "headers")
    commit_all(headers)
    project.write("setup.py", "# The version is from `git describe`.\n")
    project.script(compile_cuda(), LINK, "git describe --tags --dirty > out/demo/version.txt")
    git(project.source, "init", "-q")
    git(project.source, "submodule", "add", headers, "include")
    commit_all(project.source)
    git(project.source, "tag", "-a", "v1.0", "-m", "First")
    project.matrix({"source": f"git+{project.source.as_uri()}"})
    first = project.build()
    assert first.read("version.txt") == b"v1.0\n"
    assert (
        git(project.source, "rev-parse", "HEAD").strip()
        in (project.folder / "matrix.lock").read_text()
    )

    project.write("demo/new.py", "")
    commit_all(project.source)
    assert project.build().from_cache
    project.run("lock", "--upgrade")
    assert project.build().read("version.txt").startswith(b"v1.0-1-g")


def test_the_users_tree_is_untouched_and_its_leftovers_are_ignored(project):
    project.script("ls -A . demo > out/demo/seen.txt", compile_cuda(), LINK)
    for leftover in ("demo/old.cpython-310-x86_64-linux-gnu.so", "venv/pyvenv.cfg", "x.egg-info/a"):
        project.write(leftover, "")
    before = sorted(project.source.rglob("*"))
    seen = project.build().read("seen.txt").decode()
    assert sorted(project.source.rglob("*")) == before
    assert not {"old.cpython-310-x86_64-linux-gnu.so", "venv", "x.egg-info"} & set(seen.split())


def test_a_matrix_inside_the_source_does_not_count_as_a_change(project):
    shutil.copytree(project.source, project.folder, dirs_exist_ok=True)
    project.matrix({"source": ".", "config-settings": {"key": "value"}})
    project.source = project.folder
    project.script(compile_cuda(), LINK, 'echo "$2" > out/demo/settings.txt')
    assert project.build().read("settings.txt") == b"{'key': 'value'}\n"
    assert project.build().from_cache


def test_a_cmake_project_with_the_cuda_language_and_an_extra_library(project):
    shutil.rmtree(project.source)
    project.write("demo/__init__.py", "")
    project.write("factor.h", "#include <nvtx3/nvToolsExt.h>\n#define FACTOR 2.0f\n")
    project.write("scale.cu", KERNEL)
    project.write(
        "pyproject.toml",
        '[build-system]\nrequires = ["scikit-build-core"]\n'
        'build-backend = "scikit_build_core.build"\n'
        '[project]\nname = "demo"\nversion = "1.0+own"\n',
    )
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.26)\nproject(demo CXX CUDA)\n"
        "find_package(CUDAToolkit REQUIRED)\nadd_library(demo SHARED scale.cu)\n"
        "set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES 75 CUDA_RUNTIME_LIBRARY Shared)\n"
        "target_link_libraries(demo CUDA::cuda_driver)\ninstall(TARGETS demo DESTINATION demo)\n"
        # As torch's CMake files do, run a probe that links the runtime.
        "try_run(status ok SOURCES ${CMAKE_SOURCE_DIR}/probe.cpp LINK_LIBRARIES CUDA::cudart)\n"
        'if(NOT status EQUAL 0)\nmessage(FATAL_ERROR "The probe did not run")\nendif()\n',
    )
    project.write("probe.cpp", "#include <cuda_runtime.h>\nint main() { cudaGetErrorName({}); }\n")
    project.matrix({"cuda-libraries": ["nvtx"]})
    built = project.build()
    assert (built.compiled, built.targets) == (["scale.cu"], [("sm_80",)])
    assert built.path.name.startswith("demo-1.0+cu128-")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs an installed C++ compiler")
def test_the_system_toolkit_fetches_nothing(project, compilers, tmp_path):
    """A fetched toolkit, named by CUDA_HOME, plays the installed one."""
    (project.folder / "matrix.lock").unlink()
    project.matrix(toolkit="system", python="{}.{}".format(*sys.version_info))
    home, toolkit = tmp_path / "home", tmp_path / "cuda"
    # A copy, because other tests' toolchains link to the same files, which looks like an edit.
    for part in ("bin", "nvvm", "targets"):
        shutil.copytree(compilers().cuda.nvcc.path.parents[1] / part, toolkit / part, symlinks=True)
    env = {"CUDA_HOME": str(toolkit), "WHEELBUILD_HOME": str(home)}
    assert project.build(env=env).targets == [("sm_80",)]
    assert project.build(env=env).from_cache
    assert [path.name for path in home.iterdir()] == ["locks"]
    assert not (project.folder / "matrix.lock").exists()

    project.matrix(toolkit="system", cuda="13.0")
    assert "same major" in project.fail(env=env, status=2)
    assert "no nvcc" in project.fail(env={"CUDA_HOME": str(tmp_path)}, status=3)


def test_an_environment_finds_a_torch_that_it_inherits(tmp_path):
    venv.create(tmp_path / "venv")
    own = Environment.of(tmp_path / "venv/bin/python")
    assert own.site_packages.is_relative_to(tmp_path / "venv")
    info = tmp_path / "base/torch-2.11.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: torch\nVersion: 2.11.0\n")
    (own.site_packages / "base.pth").write_text(str(info.parent))
    assert Environment.of(own.python).site_packages == info.parent


def test_a_package_that_fails_its_hash_is_refused(project):
    lock = project.folder / "matrix.lock"
    project.run("lock")
    head, request, tail = lock.read_text().rpartition('request = [\n    "ninja",\n]')
    lock.write_text(head + request + re.sub(r"sha256:\w+", "sha256:" + "0" * 64, tail))
    assert "Hash mismatch" in project.fail(status=3)
