"""What the launcher saw during one build: for the summary, the record and the wheel cache."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from wheelbuild.binaries.containers import read_containers
from wheelbuild.compiler.compiled import Compiled
from wheelbuild.errors import WheelbuildError
from wheelbuild.matrix.targets import sort_targets
from wheelbuild.records.build import ContainerOrigin


@dataclass(kw_only=True)
class Ledger:
    compiled: list[Compiled] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    refusal: WheelbuildError | None = None
    """Why the launcher would not run a call, which says more than the backend's log."""
    origins: dict[str, ContainerOrigin] = field(default_factory=dict)
    device_bytes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By source and target."""
    files_read: dict[str, str] = field(default_factory=dict)
    folders_searched: set[str] = field(default_factory=set)
    names_searched: set[str] = field(default_factory=set)
    linked: set[Path] = field(default_factory=set)
    named: set[Path] = field(default_factory=set)
    """On command lines: option files, version scripts, and libraries that may not exist."""
    is_complete: bool = True
    """False once a command ran whose inputs are not all known."""
    has_precompiled_header: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def libraries(self) -> set[Path]:
        """Those that a link read or named."""
        named = (path for path in self.named if {".a", ".so", ".lib"} & set(path.suffixes))
        return self.linked | {path for path in named if path.is_file()}

    def note_device_code(
        self, file: Path, source: str, planned: tuple[str, ...] | None
    ) -> set[str]:
        """Return the file's targets. With no `planned` ones, those are the plan."""
        containers = read_containers(file)
        for container in containers:
            origin = ContainerOrigin(
                source=source,
                sha256=container.sha256,
                targets=sort_targets(planned or container.targets),
            )
            with self.lock:
                # Files with no kernels give equal containers; the order of calls must not matter.
                known = self.origins.get(origin.sha256)
                self.origins[origin.sha256] = (
                    min(known, origin) if known and planned else known or origin
                )
                for target, size in container.stored_bytes.items():
                    self.device_bytes[source, target] += size
        return {target for container in containers for target in container.targets}

    def size_advice(self) -> str:
        """Where the device code's bytes are, for a library near the linker's 2 GB limit."""

        def largest(part: int) -> str:
            totals: Counter[str] = Counter()
            for pair, size in self.device_bytes.items():
                totals[pair[part]] += size
            return ", ".join(
                f"{name} ({size / 1e6:.1f} MB)" for name, size in totals.most_common(5)
            )

        return (
            "One library can hold 2 GB of code and data.\n"
            f"Largest targets: {largest(1)}\nLargest files: {largest(0)}\n"
            "Drop targets, narrow those files with file-targets, or compress their code with "
            'env = { NVCC_APPEND_FLAGS = "-Xfatbin=-compress-all" }.'
        )
