"""Fetch the programs that tests need from conda-forge, with neither root nor Docker.

Run as a script: the installer can crash as its interpreter exits, so callers trust a marker file instead.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

PACKAGES = ["postgresql=18", "redis-server>=8", "docker-compose"]

# Outside the checkout and the home folder: under root, Postgres runs as `nobody`, who must reach it.
PREFIX = Path(tempfile.gettempdir()) / f"stresscast-test-programs-{os.getuid()}"
MARKER = PREFIX / "installed"


def program(name):
    """The path of one of the programs, which are installed on first use."""
    with FileLock(PREFIX.with_suffix(".lock")):
        if not _installed():
            subprocess.run([sys.executable, __file__], check=False)
        if not _installed():
            raise RuntimeError(f"Could not install {', '.join(PACKAGES)} from conda-forge.")
    return str(PREFIX / "bin" / name)


def _installed():
    return MARKER.exists() and MARKER.read_text().split() == PACKAGES


async def _install():
    import rattler

    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, PREFIX, show_progress=False)
    MARKER.write_text("\n".join(PACKAGES))


if __name__ == "__main__":
    asyncio.run(_install())
