"""An extension that links a real torch, built by torch's own setuptools commands."""

import shutil
import subprocess

import pytest

from tests.support.project import REPOSITORY
from wheelbuild.matrix.load import load_matrix
from wheelbuild.matrix.lock import Lock
from wheelbuild.toolchain.python import pin_environment

DISPATCH = """#include <ATen/ATen.h>
template <class T> __global__ void halve(T* x) { assert(x); *x = *x / T(2); }
void launch_halve(at::Tensor x) {
  AT_DISPATCH_ALL_TYPES_AND(at::kHalf, x.scalar_type(), "halve", [&] {
    halve<<<1, 1>>>(x.data_ptr<scalar_t>());
  });
}
"""


@pytest.mark.slow
def test_an_aten_extension_with_openmp_builds_imports_and_is_guarded(project, tmp_path):
    shutil.rmtree(project.source)
    shutil.copytree(REPOSITORY / "tests/fixtures/aten/source", project.source)
    project.edit("setup.py", '"add_one.cu"]', '"add_one.cu"], extra_link_args=["-lgomp"]')
    project.edit("add_one.cu", "void launch_add_one", DISPATCH + "void launch_add_one")
    project.matrix(torch="2.7.1", torch_index="pypi", sass=[60, 80, 86, 90])
    built = project.build("--jobs", 2)
    assert built.compiled == ["add_one.cu", "bindings.cpp"]
    assert built.targets == [("sm_60", "sm_80", "sm_86", "sm_90")]
    steps = built.steps["add_one.cu"]
    assert (steps["cicc"], steps["extracted cicc"]) == (1, 4)  # It holds on torch's real headers.
    site = built.unpack(tmp_path / "site")
    assert not list(site.rglob("libgomp*"))

    matrix = load_matrix(project.folder / "matrix.toml")
    requirements = ["setuptools", "ninja", "torch==2.7.1"]
    python = (
        pin_environment(matrix.wheels[0], Lock(matrix.lock_path), requirements).install().python
    )

    def run(script):
        return subprocess.run([python, "-c", script], cwd=site, capture_output=True, text=True)

    use = "import aten_fixture, torch; print(aten_fixture.add_one(torch.ones(1)).item())"
    assert run(use).stdout == "2.0\n"
    refused = run(f"import torch; torch.__version__ = '2.8.0'; {use}").stderr
    assert "needs torch 2.7.1 for CUDA 12 with the C++11 ABI, but found torch 2.8.0" in refused

    project.matrix(torch="2.7.1", torch_index="pypi", cuda="13.0")
    assert "is built for CUDA 12.6, not CUDA 13.0" in project.fail(status=2)
