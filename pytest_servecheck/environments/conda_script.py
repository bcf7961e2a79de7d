"""Runs beside py-rattler: prints a package's versions, and installs the one that is named."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path


async def main(job: dict[str, str]) -> list[str]:
    import rattler

    config = rattler.Config.load_from_default_locations("pixi")
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = rattler.Channel("conda-forge", rattler.ChannelConfig(alias) if alias else None)
    cache, platforms = Path(job["cache"]), [rattler.Subdir.current(), "noarch"]
    gateway = rattler.Gateway.from_config(config, cache / "index")
    wanted = f"{job['package']} * cpu*"
    listed = await gateway.query([channel], platforms, [wanted], recursive=False)
    versions = list(dict.fromkeys(map(str, sorted(r.version for each in listed for r in each))))
    if job.get("version") in versions:
        records = await rattler.solve(
            [channel],
            [f"{job['package']} =={job['version']} cpu*"],
            gateway=gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            job["prefix"],
            cache / "packages",
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=job["final"],
            config=config,
        )
    return versions


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(json.load(sys.stdin)))))
