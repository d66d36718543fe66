import asyncio
import subprocess
import sys

import pytest


@pytest.fixture
def doctor(cluster, tools, namespace):
    async def run(*flags):
        command = [sys.executable, "-m", "helmrunner", "doctor", "-n", namespace]
        command += [f"--kubeconfig={cluster.kubeconfig}", *flags]
        return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)

    return run
