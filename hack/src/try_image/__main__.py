"""Builds a commit's Dockerfile, and runs releases through the image's controller and server.

Needs root on Debian 12, with buildah, bubblewrap and mmdebstrap. No container registry is used: the
base image is a stand-in made of Debian's packages. Exits 1 if a step fails.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import build
import trial

from helmrunner.tools import pinned


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hack/try-image", description=__doc__)
    parser.add_argument("--revision", default="HEAD", help="the commit to build (default: HEAD)")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--build-only", action="store_true", help="start no sandbox")
    only.add_argument("--reuse", action="store_true", help="run the last build")
    options = parser.parse_args()
    if missing := [name for name in ("buildah", "bwrap", "mmdebstrap") if not shutil.which(name)]:
        parser.error(f"{', '.join(missing)} is missing: install buildah, bubblewrap and mmdebstrap")
    if os.geteuid() != 0:
        parser.error("run this as root, which building and becoming the image's user both need")
    return options


def main() -> None:
    options = _options()
    cache = pinned.cache_directory() / "image"
    image = build.Image(cache / "built")
    if not options.reuse:
        build.build(image, cache, options.revision)
    elif not image.exists():
        sys.exit("there is no build to reuse: run hack/try-image --build-only")
    facts = image.facts
    size, base = facts["size"] / 1e6, facts["base_size"] / 1e6
    print(f"The image of {facts['revision']} has {size:.0f} MB unpacked, {base:.0f} MB of it base")
    trial.check_contents(image)
    if not options.build_only:
        with tempfile.TemporaryDirectory() as directory:
            asyncio.run(trial.run(image, Path(directory)))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} exited {error.returncode}")
