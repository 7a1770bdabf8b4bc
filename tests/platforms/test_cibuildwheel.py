"""No container engine is needed: cibuildwheel reads the options, and the job runs in place."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cibuildwheel.options import CommandLineArguments, compute_options

from wheelbuild.common.store import Store
from wheelbuild.matrix.load import load_matrix
from wheelbuild.pipeline.cibuildwheel import collect
from wheelbuild.pipeline.order import Order
from wheelbuild.records.receipt import read_receipts
from wheelbuild.toolchain.source import read_source
from wheelbuild.wheels.cibuildwheel import stage


@pytest.fixture
def staged(project, tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELBUILD_CACHE", str(project.cache))

    def stage_for(platform):
        project.matrix(
            {"env": {"A": "$(b) c"}}, python=["3.10", "3.12"], platforms=["linux", "windows"]
        )
        matrix, job = load_matrix(project.folder / "matrix.toml"), tmp_path / "the job/job"
        plan = matrix.select(platform=platform)[0]
        order = Order(
            matrix=matrix,
            plan=plan,
            source=read_source(matrix, project.source),
            store=Store(project.cache),
        )
        order.source.copy_to(job / "source")
        return order, job, stage(matrix, plan, order.variables, job)

    return stage_for


@pytest.mark.parametrize(
    ("platform", "identifier"),
    [("linux", "cp310-manylinux_x86_64"), ("windows", "cp310-win_amd64")],
)
def test_cibuildwheel_selects_the_one_wheel_and_accepts_the_options(staged, platform, identifier):
    _, job, folder = staged(platform)
    command = [
        sys.executable,
        "-m",
        "cibuildwheel",
        "--platform",
        platform,
        "--print-build-identifiers",
    ]
    assert subprocess.check_output(command, cwd=folder, text=True).split() == [identifier]

    arguments = CommandLineArguments.defaults()
    arguments.package_dir = folder
    outside = {"PIP_INDEX_URL": "https://mirror.example/$simple", "GH_TOKEN": "secret"}
    options = compute_options(platform, arguments, outside).build_options(identifier)
    variables = options.environment.as_dictionary({})
    assert not options.repair_command
    if platform == "linux":
        assert (
            f"--volume={job}:{variables['WHEELBUILD_JOB']}" in options.container_engine.create_args
        )
        assert variables.items() & outside.items() == {("PIP_INDEX_URL", outside["PIP_INDEX_URL"])}
        assert "manylinux_2_28_x86_64" in options.manylinux_images["x86_64"]
    else:
        assert Path(variables["WHEELBUILD_JOB"]) == job
    [inner] = load_matrix(job / "matrix.toml").wheels
    assert (inner.python, inner.platform, inner.label) == ("3.10", platform, "cu128")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs an installed GCC, as the image has")
def test_the_job_gives_a_labelled_audited_wheel_through_the_same_cache(
    staged, project, tmp_path, monkeypatch
):
    order, job, folder = staged("linux")
    settings = json.loads((job / "job.json").read_text())
    assert any(pin.startswith("auditwheel==") for pin in settings["requirements"])
    (job / "job.json").write_text(
        json.dumps(settings | {"python": sys.executable, "requirements": []})
    )
    monkeypatch.setenv("WHEELBUILD_JOB", str(job))
    build_wheel = runpy.run_path(str(folder / "backend.py"))["build_wheel"]
    name = build_wheel(str(tmp_path))

    wheel = collect(order, job, project.folder / "dist")
    assert wheel.path.name == name
    assert name.startswith("demo-1.0+cu128-cp310-cp310-manylinux")
    [receipt] = read_receipts(project.folder / "dist")
    assert (receipt.recipe, receipt.source) == (order.recipe, order.source.digest)
    build_wheel(str(tmp_path))
    assert collect(order, job, project.folder / "dist").from_cache


def test_with_no_engine_it_says_what_is_missing(project, tmp_path):
    message = project.fail("--builder", "cibuildwheel", status=3, env={"PATH": str(tmp_path)})
    assert "Docker or Podman" in message
