"""The import guard, on a real extension module. A few lines stand in for each torch."""

import ast
import dataclasses
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelbuild.binaries.linkage import read_linkage
from wheelbuild.records.build import TorchBuild
from wheelbuild.wheels.folder import WheelFolder
from wheelbuild.wheels.guard import _import_first, add_guard

MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) { puts("loaded"); return PyModule_Create(&definition); }
"""
BUILT_WITH = TorchBuild(version="2.7.1+cu128", cuda="12.8", hip=None, cxx11_abi=True)


@pytest.fixture(scope="module")
def extension(compilers, tmp_path_factory):
    path = tmp_path_factory.mktemp("guard") / "native.so"
    command = [compilers().cc.path, "-shared", "-fPIC", "-xc", "-", "-o", path]
    # Debian's Python has a part of its headers among the system's.
    headers = ["-I", sysconfig.get_path("include"), "-idirafter", "/usr/include"]
    subprocess.run([*command, *headers], input=MODULE, text=True, check=True)
    return path


@pytest.fixture
def guarded(extension, stack_plan, tmp_path):
    def guard(module="pkg.native", needed=("libtorch_cuda.so",), stack="cu128", **settings):
        with zipfile.ZipFile(tmp_path / "w.whl", "w") as wheel:
            wheel.writestr("w-1.dist-info/METADATA", "Name: w\nRequires-Dist: torch\n")
            wheel.writestr("w-1.dist-info/WHEEL", "")
            wheel.writestr("pkg/__init__.py", "from . import native" * module.startswith("pkg"))
        folder = WheelFolder(tmp_path / "w.whl", tmp_path / "site")
        binary = shutil.copy(extension, folder.root / f"{module.replace('.', '/')}.so")
        plan = stack_plan(stack)
        plan = dataclasses.replace(
            plan, settings=msgspec.structs.replace(plan.settings, **settings)
        )
        linkage = dataclasses.replace(read_linkage(extension), needed=needed)
        add_guard(folder, {binary: linkage}, plan, BUILT_WITH if needed else None)

        def under(version, cuda=None, hip=None, abi=True):
            (folder.root / "torch.py").write_text(
                f"__version__ = {version!r}\ncompiled_with_cxx11_abi = lambda: {abi}\n"
                f"class version: cuda, hip = {cuda!r}, {hip!r}\n"
            )
            script = f"import {module}; print({module}.__file__)"
            command = [sys.executable, "-B", "-c", script]
            done = subprocess.run(command, cwd=folder.root, capture_output=True, text=True)
            assert (
                ("loaded" in done.stdout) == (str(binary) in done.stdout) == (not done.returncode)
            )
            return done.stderr.strip().rpartition("\n")[2]

        return under

    return guard


@pytest.mark.parametrize("module", ["pkg.native", "native"])
def test_a_wheel_that_links_torch_checks_release_runtime_and_abi(guarded, module):
    under = guarded(module)
    assert under("2.7.1+cu126", "12.6") == ""
    assert under("2.8.0+cu128", "12.8").startswith(
        "ImportError: This build of w (cu128torch2.7.1) needs torch 2.7.1 for CUDA 12 with the "
        "C++11 ABI, but found torch 2.8.0+cu128 for CUDA 12.8."
    )
    assert "found torch 2.7.1+cu118 for CUDA 11.8" in under("2.7.1+cu118", "11.8")
    assert "for the CPU only" in under("2.7.1+cpu")
    assert "with the pre-C++11 ABI." in under("2.7.1", "12.8", abi=False)


def test_one_that_does_not_checks_only_the_vendor(guarded):
    under = guarded(needed=())
    assert under("2.11.0+cu130", "13.0") == under("2.7.1+cpu") == ""
    assert "needs a CUDA build of torch, but found" in under("2.7.1+rocm6.3", hip="6.3.42")


def test_exact_demands_the_stacks_build(guarded):
    under = guarded(needed=(), stack="rocm714")
    assert under("2.10.0+rocm7.14.0", hip="7.14.60850") == ""
    assert "needs torch 2.10.0 for ROCm 7.14" in under("2.10.0+rocm7.1", hip="7.1.25424")
    assert "found torch 2.10.0+cpu" in under("2.10.0+cpu")


def test_off_adds_nothing(guarded):
    assert guarded(guard="off")("1.0") == ""


@given(
    head=st.sampled_from(["", "\ufeff", "#!/bin/python\n# coding: utf-8\n"]),
    docstring=st.sampled_from(["", '"""A\n\né."""\n', '"a" "b"  # c\n']),
    future=st.sampled_from(["", "from __future__ import (\n annotations)\n"]),
    code=st.sampled_from(["", "# end", "from . import x", "@d\ndef f(): pass\n", "x = 1\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_the_guard_comes_first_in_any_init(
    tmp_path_factory, head, docstring, future, code, newline
):
    init = tmp_path_factory.mktemp("init") / "__init__.py"
    init.write_bytes((head + docstring + future + code).replace("\n", newline).encode())
    before = [ast.dump(node) for node in ast.parse(init.read_bytes()).body]
    _import_first(init)
    after = [ast.dump(node) for node in ast.parse(init.read_bytes()).body]
    assert "_wheelbuild_guard" in after.pop(bool(docstring) + bool(future))
    assert after == before
