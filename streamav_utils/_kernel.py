"""A Jupyter kernel in the environment that launched us, whatever kernels the user has registered."""

import os
import subprocess
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager


def own_kernel(env: dict[str, str]) -> type[AsyncKernelManager]:
    class OwnKernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # With no folders to search, `python3` is ipykernel on sys.executable.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options | {"env": os.environ | env, "stderr": subprocess.DEVNULL})

    return OwnKernel
