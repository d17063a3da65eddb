"""Creates a conda environment. Arguments: its folder, a scratch folder, then the packages."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def create(prefix: Path, scratch: Path, specs: list[str]) -> None:
    gateway = Gateway(cache_dir=scratch / "index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
# rattler's threads can crash an interpreter that is shutting down.
os._exit(0)
