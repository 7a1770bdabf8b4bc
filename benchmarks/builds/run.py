"""Time builds of real projects with wheelbuild and with its peers, on the same cores.

By default: torchsort for three targets, cold and unchanged. --full takes hours.
"""

import argparse
import logging
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from contenders import Contender, Peer, Stack, Timing, Wheelbuild
from projects import PROJECTS

from wheelbuild.api import diff
from wheelbuild.compiler.budget import Budget

PYTHONS = ["3.10", "3.11", "3.12"]
EDITS = ["kernel-edit", "host-edit", "large-host-edit"]
ROWS = ["cold", "three-pythons", "unchanged", "fresh-checkout", *EDITS]
PEERS = {"ninja": "", "ccache": "ccache", "sccache": "sccache"}
# Only --full runs these. They repeat another cell's work: ninja's cold build, or ninja's own row.
REPEATS = ["ninja:fresh-checkout", *(f"ccache:{row}" for row in ["three-pythons", *EDITS])]


def measure(
    contender: Contender, rows: list[str], cold_wheel: Path
) -> Iterator[tuple[str, Timing]]:
    """Each row starts from what the rows before it left, so the cold build always runs."""
    first, others = contender.stack.pythons[:1], contender.stack.pythons[1:]
    cold = contender.build(first)
    shutil.copy(contender.wheel(first[0]), cold_wheel)
    yield "cold", cold
    if "unchanged" in rows:
        yield "unchanged", contender.build(first)
    if "three-pythons" in rows:
        yield "three-pythons", cold + contender.build(others)
    if "fresh-checkout" in rows:
        contender.check_out()
        yield "fresh-checkout", contender.build(first)
    for row, edit in contender.stack.project.edits.items():
        if row in rows:
            edit.apply(contender.source)
            yield row, contender.build(first)


def best_settings(stack: Stack, folder: Path, cores: int) -> tuple[int, int]:
    """The MAX_JOBS and --threads under which the project's own cold build is quickest."""

    def seconds(settings: tuple[int, int]) -> float:
        peer = Peer(stack, folder / "tuning-{}-{}".format(*settings), "", *settings)
        timing = peer.build(stack.pythons[:1])
        print("ninja at MAX_JOBS={}, --threads {}:".format(*settings), timing, file=sys.stderr)
        return timing.seconds

    return min({(cores, 1), (cores, cores), (max(cores // 4, 1), min(cores, 4))}, key=seconds)


def compare(name: str, args: argparse.Namespace, folder: Path) -> bool:
    """Print one project's table, and return whether our device code equals plain nvcc's."""
    project, cores = PROJECTS[name], Budget().cores
    pythons = PYTHONS if "three-pythons" in args.rows else PYTHONS[:1]
    pythons = [sysconfig.get_python_version()] if args.offline else pythons
    stack = Stack(project, args.sass or project.sass, pythons, folder, args.offline)
    settings = best_settings(stack, folder, cores) if args.tune else (cores, cores)
    ours = {"wheelbuild": {}, **({"share-ptx": {"share-ptx": True}} if args.share_ptx else {})}
    results: dict[str, dict[str, Timing]] = {row: {} for row in ROWS}
    for who in [*ours, *args.peers]:
        place = folder / who
        contender = (
            Wheelbuild(stack, place, **ours[who])
            if who in ours
            else Peer(stack, place, PEERS[who], *settings)
        )
        rows = [row for row in args.rows if f"{who}:{row}" not in args.skip]
        with closing(contender):
            for row, timing in measure(
                contender, ["cold"] if who == "share-ptx" else rows, folder / f"{who}.whl"
            ):
                results[row][who] = timing
                print(name, who, row, repr(timing), file=sys.stderr)
                if args.timeline:
                    print(*timing.timeline, sep="\n", file=sys.stderr)

    print(
        f"\n{name}: {len(stack.targets.sass)} targets, {cores} cores; "
        f"peers at MAX_JOBS={settings[0]}, --threads {settings[1]}\n"
    )
    columns = [*ours, *args.peers]
    print("| Case |", " | ".join(columns), "| Against the fastest peer |")
    print("|---" * (len(columns) + 2) + "|")
    for row, timings in results.items():
        if timings:
            cells = (str(timings.get(who, "")) for who in columns)
            peers = [timings[who].seconds for who in args.peers if who in timings]
            ours_took = timings.get("wheelbuild")
            ratio = f"{min(peers) / ours_took.seconds:.2f}x" if peers and ours_took else ""
            print(f"| {row} |", " | ".join(cells), f"| {ratio} |")
    if not args.peers:
        return True
    report = diff(folder / f"{args.peers[0]}.whl", folder / "wheelbuild.whl")
    print(f"\nKernels: {report.unchanged} the same, {len(report.changed)} changed")
    return not report.device_code_differs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="every project, row and target")
    parser.add_argument("--projects", nargs="+", choices=PROJECTS)
    parser.add_argument("--rows", nargs="+", choices=ROWS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--skip", nargs="*", metavar="PEER:ROW", help="cells to leave out")
    parser.add_argument("--sass", nargs="+", help="default: the project's targets, if it is named")
    parser.add_argument("--share-ptx", action="store_true", help="time a cold build with it too")
    parser.add_argument("--tune", action="store_true", help="find the peers' best jobs and threads")
    parser.add_argument("--timeline", action="store_true", help="show when each compiler ran")
    parser.add_argument(
        "--offline",
        type=Path,
        metavar="SDISTS",
        help="take the projects from this folder, and use the installed Python, torch and CUDA",
    )
    args = parser.parse_args()
    args.share_ptx |= args.full
    args.tune |= args.full
    if args.skip is None:
        args.skip = [] if args.full else REPEATS
    if not (args.full or args.projects):
        args.projects, args.sass = ["torchsort"], args.sass or ["80", "90", "120"]
    args.rows = args.rows or (ROWS if args.full else ["cold", "unchanged"])
    if args.offline and "three-pythons" in args.rows:
        parser.error("--offline has only one Python. Leave three-pythons out of --rows.")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    same = []
    for name in args.projects or PROJECTS:
        with tempfile.TemporaryDirectory() as folder:
            same.append(compare(name, args, Path(folder)))
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
