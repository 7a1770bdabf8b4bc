"""tarfile with its extraction filters, which Debian 12's Python 3.11.2 lacks."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 11, 4):
    import tarfile as tarfile
else:
    from backports import tarfile as tarfile


def untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
