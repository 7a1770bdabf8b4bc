"""The command line. Each command is a module with `configure(parser)` and `run(args) -> int`."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from wheelbuild.errors import UnavailableError, WheelbuildError

COMMANDS = {
    "build": "Build and audit the wheels of the matrix",
    "inventory": "List the device code in a wheel, and the GPUs that run it",
    "audit": "Check that a wheel is what it claims to be",
    "diff": "Name the kernels that differ between two wheels",
    "validate": "Compare wheels with the prior release, bit for bit",
    "release": "Gather the assets, records and notes of a release",
    "publish": "Upload a release to GitHub, a folder or an S3 store",
    "verify": "Check the sums, audits and records of a release",
    "pick": "Find the wheel of a release for this Python, torch and GPU",
    "relabel": "Give a wheel another label or fewer dependencies",
    "init": "Give a project its matrix, noxfile, first case and workflow",
    "plan": "List the wheels that the matrix declares",
    "lock": "Pin the toolchains, packages and source in matrix.lock",
    "cache": "Show or prune the local cache",
    "doctor": "Check that this machine can build the matrix",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="wheelbuild", description="Build, audit, validate and publish GPU wheels."
    )
    if not words or words[0] not in COMMANDS:  # Finding it would slow every command.
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("wheelbuild"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Only the chosen command is imported.
            module = import_module(f"wheelbuild.cli.{name}")
            command.add_argument("--json", action="store_true", help="print one JSON document")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)

    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("wheelbuild")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a CI time-out sends
    try:
        status: int = args.run(args)
    except WheelbuildError as problem:
        log.error("error: %s", problem)
        return problem.exit_code
    except BrokenPipeError:
        return 141
    except OSError as problem:
        log.error("error: %s\nCheck free space and permissions, then run again.", problem)
        return UnavailableError.exit_code
    except KeyboardInterrupt:
        log.error("Interrupted. Finished work is kept; run again to resume.")
        return 130
    return status
