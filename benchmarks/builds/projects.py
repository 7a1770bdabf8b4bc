"""The projects that are timed, and the edits that are made to them."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str

    def apply(self, source: Path) -> None:
        text = (source / self.file).read_text(encoding="utf-8")
        if self.old not in text:
            raise SystemExit(f"{self.file} does not hold {self.old!r}.")
        (source / self.file).write_text(text.replace(self.old, self.new, 1), encoding="utf-8")


@dataclass(frozen=True, kw_only=True)
class Project:
    requirement: str
    sass: list[str] | str
    env: dict[str, str] = field(default_factory=dict)
    edits: dict[str, Edit]
    """By the row that times the build after it."""
    for_peers: tuple[Edit, ...] = ()
    """What a maintainer would change by hand to get these targets, and ninja."""


_ASSIGNMENT_CU = "src/torch_linear_assignment_cuda_kernel.cu"

PROJECTS = {
    "torchsort": Project(
        requirement="torchsort==0.1.10",
        sass="all",
        edits={
            "kernel-edit": Edit("torchsort/isotonic_cuda.cu", "c[b][i] = 1.0;", "c[b][i] = 2.0;"),
            "host-edit": Edit("torchsort/isotonic_cuda.cu", "threads = 1024", "threads = 512"),
        },
    ),
    "torch-scatter": Project(
        requirement="torch-scatter==2.1.2",
        sass="all",
        env={"FORCE_CUDA": "1"},
        edits={
            "kernel-edit": Edit("csrc/cuda/scatter_cuda.cu", "_idx % K", "_idx % (K + 1)"),
            "host-edit": Edit("csrc/cuda/scatter_cuda.cu", "THREADS 256", "THREADS 128"),
        },
        for_peers=(Edit("setup.py", "use_ninja=False", "use_ninja=True"),),
    ),
    "torch-linear-assignment": Project(
        requirement="torch-linear-assignment==0.0.6",
        sass="all",
        env={"FORCE_CUDA": "1"},
        edits={
            "kernel-edit": Edit(_ASSIGNMENT_CU, "minVal = 0;", "minVal = 1;"),
            "host-edit": Edit(_ASSIGNMENT_CU, "return 192;", "return 96;"),
        },
    ),
    "causal-conv1d": Project(
        requirement="causal-conv1d==1.7.0",
        sass=["80", "90", "120"],
        env={"CAUSAL_CONV1D_FORCE_BUILD": "TRUE"},
        edits={
            "kernel-edit": Edit("csrc/causal_conv1d_update.cu", "(1 + expf(", "(2 + expf("),
            "host-edit": Edit("csrc/causal_conv1d_update.cu", "kNThreads - 1)", "kNThreads + 0)"),
            "large-host-edit": Edit(
                "csrc/causal_conv1d_bwd.cu", "params.dim);", "params.dim + 1);"
            ),
        },
        for_peers=(
            *[Edit("setup.py", "+ cc_flag", "")] * 2,
            Edit("setup.py", '["--threads", "4"]', "[]"),
        ),
    ),
}
